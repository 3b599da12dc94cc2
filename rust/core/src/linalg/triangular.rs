//! Cholesky factors and what is done with them.

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::cholesky::llt::factor::{cholesky_in_place, cholesky_in_place_scratch};
use faer::linalg::triangular_inverse::invert_lower_triangular;
use faer::linalg::triangular_solve::solve_lower_triangular_in_place;
use ndarray::{Array2, ArrayRef2, ArrayViewMut2, Axis, ShapeBuilder, s};

use super::{Shape, multiply_into, to_faer, to_faer_mut, with_par};

/// The lower triangular `L` with `L Lᵗ = symmetric`, or `None` if that is not positive definite.
pub fn cholesky(symmetric: &ArrayRef2<f64>) -> Option<Array2<f64>> {
    let size = symmetric.nrows();
    // By symmetry a row-major matrix is also column-major, which faer prefers.
    let mut factor = symmetric.as_standard_layout().into_owned().reversed_axes();
    let view = to_faer_mut(factor.view_mut());
    with_par((size as f64).powi(3) / 30.0, |par| {
        let scratch = cholesky_in_place_scratch::<f64>(size, par, Default::default());
        let mut scratch = MemBuffer::new(scratch);
        let stack = MemStack::new(&mut scratch);
        cholesky_in_place(view, Default::default(), par, stack, Default::default()).ok()
    })?;
    for (j, column) in factor.as_slice_memory_order_mut()?.chunks_mut(size.max(1)).enumerate() {
        column[..j].fill(0.0);
    }
    Some(factor)
}

/// The factor of a correlation matrix, and the columns whose pivots were not above `threshold`.
/// Those get a pivot of 1 and no effect on the columns after them.
///
/// faer's own regularisation will not serve: between its blocks it divides by the old, tiny pivot.
pub fn cholesky_skipping(
    correlation: &ArrayRef2<f64>,
    threshold: f64,
) -> (Array2<f64>, Vec<usize>) {
    const BLOCK: usize = 32;
    let (size, mut skipped) = (correlation.nrows(), Vec::new());
    let mut lower = correlation.as_standard_layout().into_owned();
    for first in (0..size).step_by(BLOCK) {
        let (width, known) = (BLOCK.min(size - first), skipped.len());
        let (mut panel, rest) = lower.slice_mut(s![first.., first..]).split_at(Axis(1), width);
        let (mut head, mut below) = panel.view_mut().split_at(Axis(0), width);
        for j in 0..width {
            let pivot = head[[j, j]];
            let (root, inverse) =
                if pivot > threshold { (pivot.sqrt(), 1.0 / pivot.sqrt()) } else { (1.0, 0.0) };
            skipped.extend((inverse == 0.0).then_some(first + j));
            head[[j, j]] = root;
            for i in j + 1..width {
                head[[i, j]] *= inverse;
                (j + 1..=i).for_each(|k| head[[i, k]] -= head[[i, j]] * head[[k, j]]);
            }
        }
        solve_lower(&head, below.view_mut().reversed_axes());
        skipped[known..].iter().for_each(|&j| below.column_mut(j - first).fill(0.0));
        let trailing = (rest.slice_move(s![width.., ..]), Shape::Lower);
        multiply_into(trailing, Some(-1.0), (below.view(), Shape::Full), (below.t(), Shape::Full));
    }
    lower
        .outer_iter_mut()
        .enumerate()
        .for_each(|(i, mut row)| row.slice_mut(s![i + 1..]).fill(0.0));
    (lower, skipped)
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
            let (lower, skipped) = cholesky_skipping(&gram(&select_rows(&vectors, &order)), 1e-11);
            assert_eq!(skipped, [2]);
            let kept: Vec<usize> = (0..=size).filter(|&j| j != 2).collect();
            let lower = select_rows(&select_rows(&lower.t(), &kept).t(), &kept);
            assert_close(&lower, &cholesky(&gram(&vectors)).unwrap(), 1e-13);
        }
    }
}
