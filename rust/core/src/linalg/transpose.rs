//! Moving entries across the diagonal, a band at a time so that both sides stay in cache.

use ndarray::{Array2, ArrayRef2, Axis};

use crate::kernels::transpose_into;
use crate::runtime::threads;

/// Rows of the result that are made together: a few cache lines of each row of the source.
const BAND: usize = 32;
/// Threads gain on moving an entry as on this many operations of a product.
const FLOPS_PER_ENTRY: f64 = 10.0;

/// The transpose, row-major.
pub fn transposed(matrix: &ArrayRef2<f64>) -> Array2<f64> {
    let mut out = Array2::zeros((matrix.ncols(), matrix.nrows()));
    let bands = out.axis_chunks_iter_mut(Axis(0), BAND).zip(matrix.axis_chunks_iter(Axis(1), BAND));
    let flops = FLOPS_PER_ENTRY * matrix.len() as f64;
    threads::distribute(bands, flops, |_| 1, |(out, band)| transpose_into(out, band));
    out
}

/// Copies the lower triangle onto the upper one.
pub fn mirror_lower(matrix: &mut ArrayRef2<f64>) {
    let (size, flops) = (matrix.nrows(), 0.5 * FLOPS_PER_ENTRY * matrix.len() as f64);
    let bands = (0..size).step_by(BAND).scan(Some(matrix.view_mut()), |corner, first| {
        let width = BAND.min(size - first);
        let (left, right) = corner.take()?.split_at(Axis(1), width);
        let ((head, below), (beside, rest)) =
            (left.split_at(Axis(0), width), right.split_at(Axis(0), width));
        *corner = Some(rest);
        Some((head, below, beside))
    });
    threads::distribute(
        bands,
        flops,
        |(_, below, _)| below.len(),
        |(mut head, below, beside)| {
            (0..head.nrows()).for_each(|i| (0..i).for_each(|j| head[[j, i]] = head[[i, j]]));
            transpose_into(beside, below.view());
        },
    );
}
