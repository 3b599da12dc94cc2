//! What is done to standardised columns on their way into a Gram matrix.

use ndarray::{Array1, Array2, Axis};

use crate::linalg::solve_lower;
use crate::whiten::columns::Columns;

/// How each standardised column is changed before it is summed.
#[derive(Clone, Default)]
pub(super) struct Scaling {
    /// For principal components: the standard deviation that counts as 1.
    pub unit: Option<f64>,
    /// For a second pass: the lower triangle by whose inverse it is multiplied.
    pub preconditioner: Option<Array2<f64>>,
}

impl Scaling {
    pub fn units(&self, columns: &Columns) -> Array1<f64> {
        self.unit.map_or_else(|| columns.indicator(), |unit| &columns.std / unit)
    }

    /// Applies it to columns that are held one per row.
    pub fn apply(&self, vectors: &mut Array2<f64>, columns: &Columns) {
        if self.unit.is_some() {
            *vectors *= &self.units(columns).insert_axis(Axis(1));
        }
        if let Some(lower) = &self.preconditioner {
            solve_lower(lower, vectors.view_mut().reversed_axes());
        }
    }
}
