//! The moments kernel: one pass that shifts, sums and multiplies each block while it is in cache.

use std::ops::Range;

use ndarray::{Axis, Slice};
use pulp::{Simd, WithSimd};

use super::{Moments, Transform};
use crate::linalg::{Shape, multiply_into};
use crate::rows::{Block, Rows, chunks};
use crate::simd::{self, Padded, add_product};
use crate::{Result, threads};

/// From this width on, a library product's packing pays for itself.
const LIBRARY_WIDTH: usize = 200;
/// From this width on, threads share each product, since a matrix for each would be large.
pub(super) const SHARED_PRODUCT_WIDTH: usize = 768;
/// Sums about a shift this many variances from the mean lose four bits; beyond it, sum again.
const FARTHEST_SQUARED_OFFSET: f64 = 16.0;
/// Below this width a side's products are too cheap to be worth sharing between lagged sides.
const SHARING_WIDTH: usize = 8;

/// Reusable scratch space that turns a run of rows into their [`Moments`].
pub struct Accumulator {
    block: Block,
    /// Row 0 is the shift, row 1 the weighted sum of the shifted rows.
    linear: Padded,
    products: Padded,
}

impl Accumulator {
    /// Scratch for rows of this width, in runs of at most `longest` (longer ones are only slower).
    pub fn new(width: usize, longest: usize) -> Self {
        Self {
            block: Block::new(Self::block_rows(width).min(longest.max(1)), width),
            linear: Padded::zeros(2, width),
            products: Padded::zeros(width, width),
        }
    }

    fn block_rows(width: usize) -> usize {
        match width {
            ..LIBRARY_WIDTH => Block::capacity_for(width),
            LIBRARY_WIDTH..SHARED_PRODUCT_WIDTH => 256,
            _ => 512,
        }
    }

    /// The longest run to sum in one go: long enough to make merging free, short enough to keep
    /// rounding small and threads evenly loaded.
    pub fn run_length(width: usize) -> usize {
        Self::block_rows(width)
            * match width {
                ..64 => 64,
                64..SHARED_PRODUCT_WIDTH => 16,
                _ => 128,
            }
    }

    /// The moments of a run of rows. They are not finite if a value was not, or if sums overflowed.
    pub fn sum(
        &mut self,
        rows: &Rows,
        run: Range<usize>,
        transform: &Transform,
    ) -> Result<Moments> {
        // The shift is a guess at the mean, made before the run is read and judged after.
        let mut moments = self.sum_about(None, rows, run.clone(), transform)?;
        for _ in 0..3 {
            let far = |j: usize| {
                moments.offset[j].powi(2) > FARTHEST_SQUARED_OFFSET * moments.variance(j)
            };
            let movable = |j: usize| moments.origin[j] + moments.offset[j] != moments.origin[j];
            if !(0..moments.width()).any(|j| far(j) && movable(j)) {
                break;
            }
            moments = self.sum_about(Some(&moments), rows, run.clone(), transform)?;
        }
        Ok(moments)
    }

    fn sum_about(
        &mut self,
        earlier: Option<&Moments>,
        rows: &Rows,
        run: Range<usize>,
        transform: &Transform,
    ) -> Result<Moments> {
        let width = rows.width();
        let (mut moments, side) = (Moments::empty(width), width / 2);
        self.linear.clear();
        self.products.clear();
        // Lagged sides have the same rows but for `lag` at each end, so most are multiplied once.
        let shared = rows.repeating_lag(run.clone()).filter(|&lag| {
            transform.is_identity() && side >= SHARING_WIDTH && lag <= run.len() / 8
        });
        let mut shift_known = earlier.is_some();
        if let Some(earlier) = earlier {
            let mean = earlier.mean();
            self.set_shift(|j| mean[j], shared.is_some());
        }
        let middle = run.start + shared.unwrap_or(0)..run.end;
        for range in chunks(middle, self.block.values.rows()) {
            self.load(rows, range, transform)?;
            if !shift_known && self.block.len > 0 {
                self.guess_shift(shared.is_some());
                shift_known = true;
            }
            self.count_and_shift(&mut moments);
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
            rows.load(range, &mut self.block)?;
            self.count_and_shift(moments);
            self.multiply(0..width, side)?;
        }
        let sums = self.linear.clone();
        std::mem::swap(&mut self.products, &mut later);
        for range in chunks(run.end - lag..run.end, self.block.values.rows()) {
            rows.load(range, &mut self.block)?;
            self.shift();
            self.multiply(side..width, width)?;
        }
        std::mem::swap(&mut self.products, &mut later);
        self.linear = sums;
        for i in side..width {
            let part = i * stride + side..i * stride + width;
            self.products.as_mut_slice()[part.clone()].copy_from_slice(&later.as_slice()[part]);
        }
        Ok(())
    }

    fn load(&mut self, rows: &Rows, range: Range<usize>, transform: &Transform) -> Result<()> {
        rows.load(range, &mut self.block)?;
        transform.apply(&mut self.block);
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
        let shift = self.linear.row_mut(0);
        let period = if same_for_both_sides { shift.len() / 2 } else { shift.len() };
        shift.iter_mut().zip((0..period).cycle()).for_each(|(shift, j)| *shift = value(j));
    }

    fn count_and_shift(&mut self, moments: &mut Moments) {
        let Block { len, dropped, ref weights, .. } = self.block;
        moments.rows += len as u64;
        moments.dropped += dropped as u64;
        let unit_weights = if weights.is_empty() { len as f64 } else { 0.0 };
        moments.weight += unit_weights + weights.iter().sum::<f64>();
        moments.squared_weight += unit_weights + weights.iter().map(|w| w * w).sum::<f64>();
        self.shift();
    }

    fn shift(&mut self) {
        simd::arch().dispatch(Shift { block: &mut self.block, linear: &mut self.linear });
    }

    /// Adds the block's products to the lower triangle, for the given rows and first `columns`.
    fn multiply(&mut self, rows: Range<usize>, columns: usize) -> Result<()> {
        let Block { values, len, lookahead, .. } = &mut self.block;
        let block = values.view().slice_axis_move(Axis(0), Slice::from(..*len));
        if values.columns() < LIBRARY_WIDTH {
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
        if moments.weight == 0.0 {
            return;
        }
        let (width, weight) = (moments.width(), moments.weight);
        moments.origin.copy_from_slice(self.linear.row(0));
        moments.offset.iter_mut().zip(self.linear.row(1)).for_each(|(o, sum)| *o = sum / weight);
        // A reciprocal of a denormal weight would overflow.
        let (share, offset) = (1.0 / weight.max(f64::MIN_POSITIVE), &moments.offset);
        simd::vectorised(
            #[inline(always)]
            || {
                for (i, out) in moments.products.chunks_exact_mut(width).enumerate() {
                    for ((out, sum), other) in
                        out[..=i].iter_mut().zip(self.products.row(i)).zip(offset)
                    {
                        *out = sum * share - offset[i] * other;
                    }
                }
            },
        );
    }
}

/// Subtracts the shift from each row, adds the row to the sums, and scales it by its root weight.
struct Shift<'a> {
    block: &'a mut Block,
    linear: &'a mut Padded,
}

impl WithSimd for Shift<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let Block { values, weights, len, .. } = self.block;
        let (stride, used) = (values.stride(), values.columns().div_ceil(S::F64_LANES));
        let (shift, sums) = self.linear.as_mut_slice().split_at_mut(stride);
        let (shift, sums) =
            (&S::as_simd_f64s(shift).0[..used], &mut S::as_mut_simd_f64s(sums).0[..used]);
        let vectors = S::as_mut_simd_f64s(&mut values.as_mut_slice()[..*len * stride]).0;
        // Eight rows at a time, so that a column's shift and partial sum stay in registers.
        let per_row = stride / S::F64_LANES;
        for (group, rows) in vectors.chunks_mut(8 * per_row).enumerate() {
            let weights = weights.get(8 * group..).unwrap_or_default();
            if weights.is_empty() && rows.len() == 8 * per_row {
                for j in 0..used {
                    let mut sum = simd.splat_f64s(0.0);
                    for i in 0..8 {
                        let value = &mut rows[i * per_row + j];
                        *value = simd.sub_f64s(*value, shift[j]);
                        sum = simd.add_f64s(sum, *value);
                    }
                    sums[j] = simd.add_f64s(sums[j], sum);
                }
                continue;
            }
            for (i, row) in rows.chunks_exact_mut(per_row).enumerate() {
                let root = simd.splat_f64s(weights.get(i).map_or(1.0, |weight| weight.sqrt()));
                for ((value, &shift), sum) in row.iter_mut().zip(shift).zip(&mut *sums) {
                    *value = simd.mul_f64s(simd.sub_f64s(*value, shift), root);
                    *sum = simd.mul_add_e_f64s(*value, root, *sum);
                }
            }
        }
    }
}
