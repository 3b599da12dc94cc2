//! Products in single precision, at twice the speed, for corrections too small to need more.

use faer::linalg::matmul::matmul;
use faer::{Accum, Par};
use ndarray::{ArrayView2, ArrayViewMut2};

use super::{to_faer, to_faer_mut};

/// `out = a · b`, on this thread alone, so that the rounding never depends on the thread count.
pub fn multiply_single(out: ArrayViewMut2<f32>, a: ArrayView2<f32>, b: ArrayView2<f32>) {
    let (a, b) = (to_faer(a).transpose(), to_faer(b).transpose());
    matmul(to_faer_mut(out).transpose_mut(), Accum::Replace, b, a, 1.0, Par::Seq);
}
