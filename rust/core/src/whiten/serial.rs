//! How much larger chance correlations are between filtered series than between independent rows.

use std::ops::Range;

use ndarray::{Array1, s};

use super::columns::Columns;
use crate::kernels::Padded;
use crate::linalg::{dot, scatter};
use crate::rows::Rows;

const SAMPLED_ROWS: usize = 2048;
const SAMPLED_COLUMNS: usize = 4;

/// The steps from row to row of a mixture of some columns, over the middle of the rows. Steps show a
/// filter's band, and hardly show that the rows were sorted. The default is independent rows.
#[derive(Default)]
pub(super) struct Steps(Vec<f64>);

impl Steps {
    /// `columns` are the columns `range` of `rows`.
    pub fn of(rows: &Rows, range: Range<usize>, columns: &Columns) -> Self {
        let Some(&first) = columns.varying().first() else { return Self::default() };
        let (len, width) = (rows.len().min(SAMPLED_ROWS), SAMPLED_COLUMNS.min(range.len() - first));
        let (top, left) = ((rows.len() - len) / 2, range.start + first);
        let mut block = Padded::zeros(len, width);
        rows.copy_to(top..top + len, left..left + width, &mut block, 0);
        let weights = Array1::from_shape_fn(width, scatter)
            * columns.inverse_std().slice(s![first..first + width]);
        let mixture = Vec::from_iter(block.view().outer_iter().map(|row| row.dot(&weights)));
        let steps = mixture.windows(2).map(|pair| pair[1] - pair[0]);
        Self(steps.map(|step| if step.is_finite() { step } else { 0.0 }).collect())
    }

    /// How many rows count as one in a correlation with `other`, by Bartlett's formula.
    pub fn rows_per_sample(&self, other: &Self) -> f64 {
        // What the formula gives for the steps of independent rows.
        const INDEPENDENT: f64 = 1.5;
        let len = self.0.len().min(other.0.len());
        let term = |lag: usize| -> f64 {
            [self, other]
                .iter()
                .map(|Self(steps)| dot(&steps[lag..len], &steps[..len - lag]))
                .product()
        };
        let lagged: f64 = (1..len / 4).map(term).sum();
        let factor = (1.0 + 2.0 * lagged / term(0)) / INDEPENDENT;
        if factor.is_finite() { factor.max(1.0) } else { 1.0 }
    }
}
