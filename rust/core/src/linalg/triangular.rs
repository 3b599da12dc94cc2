//! Cholesky factors and what is done with them. Large triangles are halved until faer can finish
//! them on one thread, which leaves nearly all the work to products.

use faer::Par;
use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::cholesky::llt::factor::{cholesky_in_place, cholesky_in_place_scratch};
use faer::linalg::triangular_inverse::invert_lower_triangular;
use faer::linalg::triangular_solve::solve_lower_triangular_in_place;
use ndarray::{Array2, ArrayRef2, ArrayView2, ArrayViewMut2, Axis, ShapeBuilder, s};

use super::{Shape, multiply_into, shaped_product, to_faer, to_faer_mut};
use crate::runtime::shortcut::Shortcut;
use crate::runtime::threads;

const LEAF: usize = 96;

fn is_leaf(size: usize) -> bool {
    size <= LEAF || !Shortcut::BlockedCholesky.is_on()
}

fn half_of(size: usize) -> usize {
    (size / 2).next_multiple_of(24)
}

/// The lower triangular `L` with `L Lᵗ = symmetric`, or `None` if that is not positive definite.
pub fn cholesky(symmetric: &ArrayRef2<f64>) -> Option<Array2<f64>> {
    into_cholesky(symmetric.as_standard_layout().into_owned())
}

/// As [`cholesky`], in the memory of a row-major matrix.
pub fn into_cholesky(symmetric: Array2<f64>) -> Option<Array2<f64>> {
    let size = symmetric.nrows();
    // By symmetry a row-major matrix is also column-major, which faer prefers.
    let mut factor = symmetric.reversed_axes();
    factorise(factor.view_mut())?;
    for (j, column) in factor.as_slice_memory_order_mut()?.chunks_mut(size.max(1)).enumerate() {
        column[..j].fill(0.0);
    }
    Some(factor)
}

fn factorise(mut matrix: ArrayViewMut2<f64>) -> Option<()> {
    let (size, half) = (matrix.nrows(), half_of(matrix.nrows()));
    if is_leaf(size) {
        let mut scratch =
            MemBuffer::new(cholesky_in_place_scratch::<f64>(size, Par::Seq, Default::default()));
        let (matrix, stack) = (to_faer_mut(matrix), MemStack::new(&mut scratch));
        return cholesky_in_place(matrix, Default::default(), Par::Seq, stack, Default::default())
            .ok()
            .map(drop);
    }
    let (mut head, mut below, mut rest) =
        matrix.multi_slice_mut((s![..half, ..half], s![half.., ..half], s![half.., half..]));
    factorise(head.view_mut())?;
    solve_lower(&head, below.view_mut().reversed_axes());
    let out = (rest.view_mut(), Shape::Lower);
    multiply_into(out, Some(-1.0), (below.view(), Shape::Full), (below.t(), Shape::Full));
    factorise(rest)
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
    invert_into(inverse.view_mut(), lower.view());
    inverse
}

fn invert_into(mut out: ArrayViewMut2<f64>, lower: ArrayView2<f64>) {
    let (size, half) = (lower.nrows(), half_of(lower.nrows()));
    if is_leaf(size) {
        return invert_lower_triangular(to_faer_mut(out), to_faer(lower), Par::Seq);
    }
    let (mut head, below, mut rest) =
        out.multi_slice_mut((s![..half, ..half], s![half.., ..half], s![half.., half..]));
    threads::join(
        (size as f64).powi(3) / 6.0,
        || invert_into(head.view_mut(), lower.slice(s![..half, ..half])),
        || invert_into(rest.view_mut(), lower.slice(s![half.., half..])),
    );
    let link = lower.slice(s![half.., ..half]);
    let partial = shaped_product((head.t(), Shape::Upper), (link.t(), Shape::Full));
    multiply_into(
        (below, Shape::Full),
        Some(-1.0),
        (rest.view(), Shape::Lower),
        (partial.t(), Shape::Full),
    );
}

/// Replaces `columns` by `lower⁻¹ · columns`, by substitution.
pub fn solve_lower(lower: &ArrayRef2<f64>, columns: ArrayViewMut2<f64>) {
    let flops = columns.len() as f64 * lower.nrows() as f64;
    let width = columns.ncols().div_ceil(4).clamp(48, 192).next_multiple_of(24);
    let strips = columns.into_axis_chunks_iter_mut(Axis(1), width);
    threads::distribute(
        strips,
        flops,
        |strip| strip.len(),
        |strip| {
            solve_lower_triangular_in_place(to_faer(lower.view()), to_faer_mut(strip), Par::Seq);
        },
    );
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
