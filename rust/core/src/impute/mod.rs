//! Filling the gaps in one view with their expected values, given the rest of their row.
//!
//! Confounds are regressed out first and unshrunk, since any part of them left in a filled value
//! would show as dependence between views whose gaps coincide. What remains is taken as Gaussian,
//! with the smaller eigenvalues of its correlation matrix shrunk to their mean.

mod conditional;
mod learn;
mod spectrum;

use ndarray::{Array1, Array2, ArrayView1, ArrayView2, ArrayViewMut2, Axis, Zip};

pub use learn::learn;

use self::conditional::fill_rows;
use crate::linalg::{product, reciprocal};
use crate::rows::Rows;
use crate::runtime::threads;
use crate::{Result, require};

/// What was learned of a view of p columns with c confounds.
pub struct Filler {
    /// Each column's expected value where the confounds are at `confound_centre`.
    pub centre: Array1<f64>,
    pub confound_centre: Array1<f64>,
    /// Shape (c, p).
    pub coefficients: Array2<f64>,
    /// Of the residuals; 0 for a constant column.
    pub std: Array1<f64>,
    /// Shape (p, k), row-major. The inverse of the shrunk correlation matrix is a multiple of
    /// `I − axes · axesᵗ`.
    pub axes: Array2<f64>,
}

impl Filler {
    /// Copies the one view of `rows` to `out`, and fills its gaps. A row with a missing confound, or
    /// with nothing to go by, keeps them.
    pub fn fill(&self, rows: &Rows, mut out: ArrayViewMut2<f64>) -> Result<()> {
        let (p, c) = (rows.layout().views_width(), rows.width() - rows.layout().views_width());
        require!(
            [self.centre.len(), self.std.len(), self.axes.nrows()] == [p; 3]
                && (self.confound_centre.len(), self.coefficients.dim()) == (c, (c, p)),
            "the filler of gaps does not fit these columns; fit again"
        );
        let (step, inverse) = (block_rows(p), self.std.mapv(reciprocal));
        let flops = out.len() as f64 * (20 + 2 * (c + self.axes.ncols())) as f64;
        let blocks = out.axis_chunks_iter_mut(Axis(0), step).enumerate();
        threads::for_each(blocks, flops, |(index, mut values)| {
            let mut confounds = Array2::zeros((values.nrows(), c));
            learn::load(rows, index * step, values.view_mut(), confounds.view_mut())?;
            if !values.iter().any(|value| value.is_nan()) {
                return Ok(());
            }
            let expected = product(&(confounds - &self.confound_centre), &self.coefficients);
            let mut residuals = &values - &self.centre;
            residuals -= &expected;
            residuals *= &inverse;
            let mut gaps = values.mapv(f64::is_nan);
            for (mut gaps, expected) in gaps.outer_iter_mut().zip(expected.outer_iter()) {
                if expected[0].is_nan() || !is_informative(gaps.view(), &self.std) {
                    gaps.fill(false);
                }
            }
            fill_rows(residuals.view_mut(), gaps.view(), self.axes.view());
            Zip::indexed(&gaps).and(values).for_each(|(i, j), &gap, value| {
                if gap {
                    *value = self.centre[j] + (expected[[i, j]] + residuals[[i, j]] * self.std[j]);
                }
            });
            Ok(())
        })
    }
}

/// Whether a row has a value in a column that varies; or, if none does, any value.
fn is_informative(gaps: ArrayView1<bool>, sizes: &Array1<f64>) -> bool {
    gaps.iter().zip(sizes).any(|(&gap, &size)| !gap && size > 0.0)
        || (gaps.iter().any(|&gap| !gap) && sizes.iter().all(|&size| size == 0.0))
}

/// Enough rows for an efficient product, and few enough to stay in the cache where they can.
fn block_rows(width: usize) -> usize {
    (32_768 / width).clamp(16, 1024)
}

/// Each block of rows with the same rows of `gaps`, and the first one's number.
fn blocks<'a>(
    values: &'a mut Array2<f64>,
    gaps: &'a Array2<bool>,
) -> impl Iterator<Item = (usize, (ArrayViewMut2<'a, f64>, ArrayView2<'a, bool>))> {
    let step = block_rows(values.ncols());
    let both = values.axis_chunks_iter_mut(Axis(0), step).zip(gaps.axis_chunks_iter(Axis(0), step));
    (0..).step_by(step).zip(both)
}
