//! The moments kernel: one pass that shifts, sums and multiplies each block while it is in cache.

use std::cell::Cell;
use std::ops::Range;

use ndarray::{Axis, Slice};

use super::narrow::{self, NARROW_WIDTH};
use super::{Moments, Preconditioner};
use crate::Result;
use crate::kernels::{Padded, add_product};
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
/// Below this width a side's products are too cheap to be worth sharing between lagged sides.
const SHARING_WIDTH: usize = 8;

thread_local! {
    /// The last narrow accumulator used here. A new one costs as much as a hundred rows.
    static SPARE: Cell<Option<Accumulator>> = const { Cell::new(None) };
}

/// The moments of a run of rows. They are not finite if a value was not, or if sums overflowed.
pub fn sum_run(rows: &Rows, run: Range<usize>, preconditioner: &Preconditioner) -> Result<Moments> {
    if rows.is_sparse() && preconditioner.is_identity() {
        return super::sparse::sum(rows, run);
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

/// The longest run to sum in one go: long enough to make merging free, short enough to keep
/// rounding small and threads evenly loaded.
pub fn run_length(width: usize) -> usize {
    Accumulator::block_rows(width)
        * match width {
            ..=NARROW_WIDTH => 128,
            5..64 => 64,
            64..SHARED_PRODUCT_WIDTH => 16,
            _ => 256,
        }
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
            block: Block::new(Self::block_rows(width), width),
            shift: Shift::new(vec![0.0; width]),
            products: Padded::zeros(width, width),
            fresh: true,
        }
    }

    fn block_rows(width: usize) -> usize {
        match width {
            ..LIBRARY_WIDTH => Block::capacity_for(width),
            _ => 256,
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
            let far = |j: usize| {
                moments.offset[j].powi(2) > FARTHEST_SQUARED_OFFSET * moments.variance(j)
            };
            let movable = |j: usize| moments.origin[j] + moments.offset[j] != moments.origin[j];
            if !(0..moments.width()).any(|j| far(j) && movable(j)) {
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
        let (mut moments, side) = (Moments::empty(width), width / 2);
        self.shift.sums.fill(0.0);
        if !std::mem::take(&mut self.fresh) {
            self.products.clear();
        }
        // Lagged sides have the same rows but for `lag` at each end, so most are multiplied once.
        let shared = rows.repeating_lag(run.clone()).filter(|&lag| {
            Shortcut::SharedLaggedRows.is_on()
                && preconditioner.is_identity()
                && side >= SHARING_WIDTH
                && lag <= run.len() / 8
        });
        let mut shift_known = earlier.is_some();
        if let Some(earlier) = earlier {
            let mean = earlier.mean();
            self.set_shift(|j| mean[j], shared.is_some());
        }
        let middle = run.start + shared.unwrap_or(0)..run.end;
        let plain = !rows.is_filtered() && preconditioner.is_identity();
        if plain && !shift_known && middle.len() >= SAMPLED_RUN {
            let sample = [middle.start, middle.start.midpoint(middle.end), middle.end - 1];
            for (at, row) in sample.into_iter().enumerate() {
                rows.copy_to(row..row + 1, 0..width, &mut self.block.values, at);
            }
            (self.block.len, shift_known) = (sample.len(), true);
            self.guess_shift(shared.is_some());
        }
        for range in chunks(middle, self.block.values.rows()) {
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
                    self.guess_shift(shared.is_some());
                    shift_known = true;
                }
                self.block.shift_and_weigh(&mut self.shift);
            }
            self.count(&mut moments);
            self.multiply(0..width, if shared.is_some() { side } else { width })?;
        }
        if let Some(lag) = shared {
            self.add_ends(rows, run, lag, &mut moments)?;
        }
        self.finish(&mut moments);
        Ok(moments)
    }

    /// Completes lagged sums: y has the middle rows of x and its own last; x has its own first.
    /// Nothing is subtracted, so an outlier at one end leaves no trace in the other side.
    fn add_ends(
        &mut self,
        rows: &Rows,
        run: Range<usize>,
        lag: usize,
        moments: &mut Moments,
    ) -> Result<()> {
        let (width, side, stride) = (rows.width(), rows.width() / 2, self.products.stride());
        let mut later = Padded::zeros(width, width);
        for i in 0..side {
            later.row_mut(side + i)[side..].copy_from_slice(&self.products.row(i)[..side]);
        }
        for range in chunks(run.start..run.start + lag, self.block.values.rows()) {
            rows.load_every_row(range, &mut self.block, Some(&mut self.shift));
            self.count(moments);
            self.multiply(0..width, side)?;
        }
        let mut uncounted = self.shift.clone();
        std::mem::swap(&mut self.products, &mut later);
        for range in chunks(run.end - lag..run.end, self.block.values.rows()) {
            rows.load_every_row(range, &mut self.block, Some(&mut uncounted));
            self.multiply(side..width, width)?;
        }
        std::mem::swap(&mut self.products, &mut later);
        for i in side..width {
            let part = i * stride + side..i * stride + width;
            self.products.as_mut_slice()[part.clone()].copy_from_slice(&later.as_slice()[part]);
        }
        Ok(())
    }

    /// The median of three rows: no single outlier moves it, and a constant column becomes exactly 0.
    fn guess_shift(&mut self, same_for_both_sides: bool) {
        let (values, len) = (&self.block.values, self.block.len);
        let [a, b, c] = [0, len / 2, len - 1].map(|row| values.row(row));
        let medians: Vec<f64> =
            (0..a.len()).map(|j| a[j].min(b[j]).max(a[j].max(b[j]).min(c[j]))).collect();
        self.set_shift(|j| medians[j], same_for_both_sides);
    }

    fn set_shift(&mut self, value: impl Fn(usize) -> f64, same_for_both_sides: bool) {
        let shift = &mut self.shift.centre;
        let period = if same_for_both_sides { shift.len() / 2 } else { shift.len() };
        shift.iter_mut().zip((0..period).cycle()).for_each(|(shift, j)| *shift = value(j));
    }

    fn count(&self, moments: &mut Moments) {
        let Block { len, dropped, ref weights, .. } = self.block;
        moments.dropped += dropped as u64;
        moments.count(len, weights);
    }

    /// Adds the block's products to the lower triangle, for the given rows and first `columns`.
    fn multiply(&mut self, rows: Range<usize>, columns: usize) -> Result<()> {
        let Block { values, len, lookahead, .. } = &mut self.block;
        let block = values.view().slice_axis_move(Axis(0), Slice::from(..*len));
        if values.columns() < LIBRARY_WIDTH && Shortcut::SmallProduct.is_on() {
            let needed = |i: usize| if i < rows.start { 0 } else { (i + 1).min(columns) };
            add_product(&mut self.products, block.t(), values, needed, lookahead);
            return Ok(());
        }
        let part = |range: &Range<usize>| block.slice_axis(Axis(1), Slice::from(range.clone()));
        let (square, below) = (rows.start..columns, columns..rows.end);
        for (rows, shape) in [(&square, Shape::Lower), (&below, Shape::Full)] {
            let out =
                self.products.view_mut().slice_move(ndarray::s![rows.clone(), square.clone()]);
            let (left, right) = (part(rows).reversed_axes(), part(&square));
            multiply_into((out, shape), Some(1.0), (left, Shape::Full), (right, Shape::Full));
        }
        threads::check_interrupt()
    }

    fn finish(&self, moments: &mut Moments) {
        if moments.weight > 0.0 {
            moments.set_from_sums(&self.shift.centre, &self.shift.sums, &self.products);
        }
    }
}
