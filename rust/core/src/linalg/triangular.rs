//! Cholesky factors and what is done with them.

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::cholesky::llt::factor::{
    LltRegularization, cholesky_in_place, cholesky_in_place_scratch,
};
use faer::linalg::triangular_inverse::invert_lower_triangular;
use faer::linalg::triangular_solve::solve_lower_triangular_in_place;
use ndarray::{Array2, ArrayRef2, ArrayViewMut2, ShapeBuilder};

use super::{to_faer, to_faer_mut, with_par};

/// The lower triangular `L` with `L Lᵗ = symmetric`, or `None` if that is not positive definite.
pub fn cholesky(symmetric: &ArrayRef2<f64>) -> Option<Array2<f64>> {
    factor(symmetric, LltRegularization::default())
}

/// The factor of a correlation matrix, and the columns whose pivots were not above `threshold`.
/// Those get a large pivot, so that they have no effect on the columns after them.
pub fn cholesky_skipping(
    correlation: &ArrayRef2<f64>,
    threshold: f64,
) -> Option<(Array2<f64>, Vec<usize>)> {
    let rule = LltRegularization {
        dynamic_regularization_delta: 4.0,
        dynamic_regularization_epsilon: threshold,
    };
    let mut lower = factor(correlation, rule)?;
    // faer divides a column by the root of the new pivot, but leaves the old one on the diagonal.
    let skipped: Vec<usize> = (0..lower.nrows()).filter(|&j| lower[[j, j]] <= threshold).collect();
    skipped.iter().for_each(|&j| lower[[j, j]] = 2.0);
    Some((lower, skipped))
}

fn factor(symmetric: &ArrayRef2<f64>, rule: LltRegularization<f64>) -> Option<Array2<f64>> {
    let size = symmetric.nrows();
    // By symmetry a row-major matrix is also column-major, which faer prefers.
    let mut factor = symmetric.as_standard_layout().into_owned().reversed_axes();
    let view = to_faer_mut(factor.view_mut());
    with_par((size as f64).powi(3) / 30.0, |par| {
        let scratch = cholesky_in_place_scratch::<f64>(size, par, Default::default());
        let mut scratch = MemBuffer::new(scratch);
        let stack = MemStack::new(&mut scratch);
        cholesky_in_place(view, rule, par, stack, Default::default()).ok()
    })?;
    for (j, column) in factor.as_slice_memory_order_mut()?.chunks_mut(size.max(1)).enumerate() {
        column[..j].fill(0.0);
    }
    Some(factor)
}

pub fn invert_lower(lower: &ArrayRef2<f64>) -> Array2<f64> {
    let mut inverse = Array2::zeros(lower.dim().f());
    let (out, lower) = (to_faer_mut(inverse.view_mut()), to_faer(lower.view()));
    with_par((lower.nrows() as f64).powi(3) / 30.0, |par| invert_lower_triangular(out, lower, par));
    inverse
}

/// Replaces `columns` by `lower⁻¹ · columns`, by substitution.
pub fn solve_lower(lower: &ArrayRef2<f64>, columns: ArrayViewMut2<f64>) {
    let flops = 0.1 * columns.len() as f64 * lower.nrows() as f64;
    let (lower, columns) = (to_faer(lower.view()), to_faer_mut(columns));
    with_par(flops, |par| solve_lower_triangular_in_place(lower, columns, par));
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::linalg::testing::{assert_close, scattered};
    use crate::linalg::{gram, select_rows};

    #[test]
    fn a_repeated_column_is_skipped_and_disturbs_no_other() {
        for size in [4, 70, 300] {
            let vectors = scattered(size, 3 * size, 1) / (size as f64).sqrt();
            let order: Vec<usize> = [0, 1, 0].into_iter().chain(2..size).collect();
            let (lower, skipped) =
                cholesky_skipping(&gram(&select_rows(&vectors, &order)), 1e-11).unwrap();
            assert_eq!(skipped, [2]);
            let kept: Vec<usize> = (0..=size).filter(|&j| j != 2).collect();
            let lower = select_rows(&select_rows(&lower.t(), &kept).t(), &kept);
            assert_close(&lower, &cholesky(&gram(&vectors)).unwrap(), 1e-13);
        }
    }
}
