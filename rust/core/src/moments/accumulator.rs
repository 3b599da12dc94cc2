//! The moments kernel: one pass that shifts, sums and multiplies each block while it is in cache.

use std::cell::Cell;
use std::ops::Range;

use ndarray::{ArrayView2, Axis, Slice};

use super::narrow::{self, NARROW_WIDTH};
use super::{Moments, Preconditioner};
use crate::Result;
use crate::kernels::{Lookahead, Padded, add_product};
use crate::linalg::{Shape, multiply_into};
use crate::rows::{Block, Rows, Shift};
use crate::runtime::chunks;
use crate::runtime::shortcut::Shortcut;
use crate::runtime::threads;

/// From this width on, a library product's packing pays for itself.
pub(super) const LIBRARY_WIDTH: usize = 320;
/// From this width on, threads share each product, since a matrix for each would be large.
pub(super) const SHARED_PRODUCT_WIDTH: usize = 768;
/// Sums about a shift this many variances from the mean lose four bits; beyond it, sum again.
pub const FARTHEST_SQUARED_OFFSET: f64 = 16.0;
/// From this length on, it is quicker to read three rows twice than to shift a block afterwards.
const SAMPLED_RUN: usize = 64;

thread_local! {
    /// The last narrow accumulator used here. A new one costs as much as a hundred rows.
    static SPARE: Cell<Option<Accumulator>> = const { Cell::new(None) };
}

/// The moments of a run of rows. They are not finite if a value was not, or if sums overflowed.
pub fn sum_run(rows: &Rows, run: Range<usize>, preconditioner: &Preconditioner) -> Result<Moments> {
    if rows.is_sparse() && preconditioner.is_identity() {
        return super::sparse::sum(rows, run);
    }
    if preconditioner.is_identity()
        && let Some(moments) = super::delayed::sum(rows, run.clone())?
    {
        return Ok(moments);
    }
    let width = rows.width();
    let spare = SPARE
        .take()
        .filter(|spare| Shortcut::SpareAccumulator.is_on() && spare.products.rows() == width);
    let mut accumulator = spare.unwrap_or_else(|| Accumulator::new(width));
    let moments = accumulator.sum(rows, run, preconditioner)?;
    SPARE.set((width < LIBRARY_WIDTH).then_some(accumulator));
    Ok(moments)
}

/// The moments of `len` rows of bounded values, which `fill` makes, with any weights, a block at a time.
pub fn sum_blocks(
    width: usize,
    len: usize,
    mut fill: impl FnMut(Range<usize>, &mut Block) -> Result<()>,
) -> Result<Moments> {
    let (mut accumulator, mut moments) = (Accumulator::new(width), Moments::empty(width));
    let Accumulator { block, shift, products, .. } = &mut accumulator;
    for range in chunks(0..len, block.values.rows()) {
        block.len = range.len();
        block.weights.clear();
        fill(range.clone(), block)?;
        if range.start == 0 {
            shift.centre = medians(&block.values, block.len);
        }
        block.shift_and_weigh(shift);
        moments.count(block.len, &block.weights);
        add_block_products(products, block.view(), &block.values, true, &mut Lookahead::default());
        threads::check_interrupt()?;
    }
    accumulator.finish(&mut moments);
    Ok(moments)
}

/// The longest run to sum in one go: long enough to make merging free, short enough to keep
/// rounding small and threads evenly loaded.
pub fn run_length(width: usize) -> usize {
    block_rows(width)
        * match width {
            ..=NARROW_WIDTH => 128,
            5..64 => 64,
            64..SHARED_PRODUCT_WIDTH => 16,
            _ => 256,
        }
}

pub(super) fn block_rows(width: usize) -> usize {
    match width {
        ..LIBRARY_WIDTH => Block::capacity_for(width),
        _ => 320,
    }
}

/// Adds `leftᵗ · right` to `out`, or only to its lower triangle.
pub(super) fn add_block_products(
    out: &mut Padded,
    left: ArrayView2<f64>,
    right: &Padded,
    lower: bool,
    lookahead: &mut Lookahead,
) {
    if right.columns() < LIBRARY_WIDTH && Shortcut::SmallProduct.is_on() {
        return add_product(
            out,
            left.t(),
            right,
            |i| if lower { i + 1 } else { usize::MAX },
            lookahead,
        );
    }
    let right = right.view().slice_axis_move(Axis(0), Slice::from(..left.nrows()));
    let out = (out.view_mut(), if lower { Shape::Lower } else { Shape::Full });
    multiply_into(out, Some(1.0), (left.t(), Shape::Full), (right, Shape::Full));
}

/// The median of three rows: no single outlier moves it, and a constant column becomes exactly 0.
pub(super) fn medians(values: &Padded, len: usize) -> Vec<f64> {
    let [a, b, c] = [0, len / 2, len - 1].map(|row| values.row(row));
    (0..a.len()).map(|j| a[j].min(b[j]).max(a[j].max(b[j]).min(c[j]))).collect()
}

/// Scratch space that turns a run of rows into their [`Moments`].
struct Accumulator {
    block: Block,
    shift: Shift,
    products: Padded,
    /// Whether `products` is still all zeros.
    fresh: bool,
}

impl Accumulator {
    fn new(width: usize) -> Self {
        Self {
            block: Block::new(block_rows(width), width),
            shift: Shift::new(vec![0.0; width]),
            products: Padded::zeros(width, width),
            fresh: true,
        }
    }

    fn sum(
        &mut self,
        rows: &Rows,
        run: Range<usize>,
        preconditioner: &Preconditioner,
    ) -> Result<Moments> {
        // The shift is a guess at the mean, made before the run is read and judged after.
        let mut moments = self.sum_about(None, rows, run.clone(), preconditioner)?;
        for _ in 0..3 {
            if moments.is_near_its_origin() {
                break;
            }
            moments = self.sum_about(Some(&moments), rows, run.clone(), preconditioner)?;
        }
        Ok(moments)
    }

    fn sum_about(
        &mut self,
        earlier: Option<&Moments>,
        rows: &Rows,
        run: Range<usize>,
        preconditioner: &Preconditioner,
    ) -> Result<Moments> {
        let width = rows.width();
        let mut moments = Moments::empty(width);
        self.shift.sums.fill(0.0);
        if !std::mem::take(&mut self.fresh) {
            self.products.clear();
        }
        let mut shift_known = earlier.is_some();
        if let Some(earlier) = earlier {
            self.shift.centre = earlier.mean().to_vec();
        }
        let plain = !rows.is_filtered() && preconditioner.is_identity();
        if plain && !shift_known && run.len() >= SAMPLED_RUN {
            let sample = [run.start, run.start.midpoint(run.end), run.end - 1];
            for (at, row) in sample.into_iter().enumerate() {
                rows.copy_to(row..row + 1, 0..width, &mut self.block.values, at);
            }
            (self.block.len, shift_known) = (sample.len(), true);
            self.shift.centre = medians(&self.block.values, self.block.len);
        }
        for range in chunks(run.clone(), self.block.values.rows()) {
            if shift_known && plain && width <= NARROW_WIDTH && Shortcut::NarrowMoments.is_on() {
                let rest = range.start..run.end;
                narrow::add_rows(rows, rest.clone(), &mut self.shift, &mut self.products);
                moments.count(rest.len(), &[]);
                break;
            } else if shift_known && plain {
                rows.load_every_row(range, &mut self.block, Some(&mut self.shift));
            } else {
                rows.load(range, &mut self.block)?;
                preconditioner.apply(&mut self.block);
                if !shift_known && self.block.len > 0 {
                    self.shift.centre = medians(&self.block.values, self.block.len);
                    shift_known = true;
                }
                self.block.shift_and_weigh(&mut self.shift);
            }
            self.count(&mut moments);
            let Block { values, len, lookahead, .. } = &mut self.block;
            let block = values.view().slice_axis_move(Axis(0), Slice::from(..*len));
            add_block_products(&mut self.products, block, values, true, lookahead);
            if width >= LIBRARY_WIDTH {
                threads::check_interrupt()?;
            }
        }
        self.finish(&mut moments);
        Ok(moments)
    }

    fn count(&self, moments: &mut Moments) {
        let Block { len, dropped, ref weights, .. } = self.block;
        moments.dropped += dropped as u64;
        moments.count(len, weights);
    }

    fn finish(&self, moments: &mut Moments) {
        if moments.weight > 0.0 {
            moments.set_from_sums(&self.shift.centre, &self.shift.sums, &self.products);
        }
    }
}
