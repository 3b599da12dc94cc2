//! Dense linear algebra on `ndarray` types. No other module names faer or nalgebra.
//!
//! Sets of vectors (eigenvectors, singular vectors) are the *rows* of their matrix, as maps are.

mod eigen;
mod large;
mod nonsymmetric;
mod product;
mod sparse;
mod svd;
mod transpose;
mod triangular;

pub use eigen::{Eigen, leading_eigen, symmetric_eigen};
use faer::{MatMut, MatRef};
use ndarray::{Array1, ArrayRef2, ArrayView1, ArrayView2, ArrayViewMut2};
pub use nonsymmetric::{
    Balanced, balance, exponential, invert_square, largest_entry, schur_vectors, solve_square,
    spectral_abscissa, spectral_radius,
};
pub use product::{
    Shape, gram, multiply_into, product, shaped_product, subtract_product, symmetric_product,
};
pub use sparse::Entries;
pub use svd::{Svd, select_rows, singular_values, svd};
pub use transpose::{mirror_lower, transposed};
pub use triangular::{cholesky, cholesky_skipping, into_cholesky, invert_lower, solve_lower};

use crate::kernels::arch;

/// Over the length of the shorter. Left to itself, the compiler keeps such sums in scalar registers.
pub fn dot(a: &[f64], b: &[f64]) -> f64 {
    struct Dot<'a>(&'a [f64], &'a [f64]);

    impl pulp::WithSimd for Dot<'_> {
        type Output = f64;

        #[inline(always)]
        fn with_simd<S: pulp::Simd>(self, simd: S) -> f64 {
            let (a, b) = (S::as_simd_f64s(self.0).0, S::as_simd_f64s(self.1).0);
            let (mut sums, mut done) = ([simd.splat_f64s(0.0); 2], 0);
            for (a, b) in a.as_chunks::<2>().0.iter().zip(b.as_chunks::<2>().0) {
                sums[0] = simd.mul_add_e_f64s(a[0], b[0], sums[0]);
                sums[1] = simd.mul_add_e_f64s(a[1], b[1], sums[1]);
                done += 2 * S::F64_LANES;
            }
            let rest: f64 = self.0[done..].iter().zip(&self.1[done..]).map(|(a, b)| a * b).sum();
            simd.reduce_sum_f64s(simd.add_f64s(sums[0], sums[1])) + rest
        }
    }
    arch().dispatch(Dot(a, b))
}

/// The sum of the squared entries.
pub fn squared_norm(matrix: &ArrayRef2<f64>) -> f64 {
    match matrix.as_slice_memory_order() {
        Some(entries) => dot(entries, entries),
        None => matrix.rows().into_iter().map(|row| row.dot(&row)).sum(),
    }
}

/// The dot product of each row of one matrix with the same row of another.
pub fn row_products(a: &ArrayRef2<f64>, b: &ArrayRef2<f64>) -> Array1<f64> {
    let dot = |(a, b): (ArrayView1<f64>, ArrayView1<f64>)| match (a.to_slice(), b.to_slice()) {
        (Some(a), Some(b)) => crate::kernels::vectorised(
            #[inline(always)]
            || crate::kernels::vectors::dot(a, b),
        ),
        _ => a.dot(&b),
    };
    a.outer_iter().zip(b.outer_iter()).map(dot).collect()
}

/// One or more matrices, one after another along `axis`. Their other sizes must agree.
pub fn joined(axis: ndarray::Axis, blocks: &[ndarray::Array2<f64>]) -> ndarray::Array2<f64> {
    let blocks: Vec<_> = blocks.iter().map(|block| block.view()).collect();
    ndarray::concatenate(axis, &blocks).expect("the blocks fit together")
}

/// `1 / value`, with 0 for 0: a constant column gets no weight.
pub fn reciprocal(value: f64) -> f64 {
    if value == 0.0 { 0.0 } else { 1.0 / value }
}

/// `a + b` rounded, and exactly what rounding lost (Knuth).
#[inline(always)]
pub fn two_sum(a: f64, b: f64) -> (f64, f64) {
    let sum = a + b;
    let from_b = sum - a;
    (sum, (a - (sum - from_b)) + (b - from_b))
}

/// The power of two that brings `size` near 1. Scaling by it is exact.
pub fn unit_scale(size: f64) -> f64 {
    let exponent = (size.to_bits() >> 52 & 0x7ff).clamp(1, 2045);
    if size == 0.0 { 1.0 } else { f64::from_bits((2046 - exponent) << 52) }
}

/// A fixed, patternless number in (−1, 1), for probes and starting vectors.
pub fn scatter(index: usize) -> f64 {
    let mixed = (index as u64 + 1).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    let mixed = (mixed ^ mixed >> 29).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    (mixed ^ mixed >> 32) as i64 as f64 / i64::MAX as f64
}

/// How faer is run where it stands in for our own routines: on its own threads.
fn faer_threads() -> faer::Par {
    #[cfg(feature = "races")]
    return faer::Par::rayon(crate::runtime::threads::thread_count());
    #[cfg(not(feature = "races"))]
    faer::Par::Seq
}

fn to_faer<T>(matrix: ArrayView2<'_, T>) -> MatRef<'_, T> {
    let ((rows, columns), strides) = (matrix.dim(), matrix.strides());
    // SAFETY: both types describe the same borrowed entries by a pointer, a shape and strides.
    unsafe { MatRef::from_raw_parts(matrix.as_ptr(), rows, columns, strides[0], strides[1]) }
}

fn to_faer_mut<T>(mut matrix: ArrayViewMut2<'_, T>) -> MatMut<'_, T> {
    let ((rows, columns), down, across) = (matrix.dim(), matrix.strides()[0], matrix.strides()[1]);
    // SAFETY: as in `to_faer`; the exclusive borrow moves into the result.
    unsafe { MatMut::from_raw_parts_mut(matrix.as_mut_ptr(), rows, columns, down, across) }
}

#[cfg(test)]
pub(crate) mod testing {
    use ndarray::{Array2, ArrayRef, Dimension};

    /// A reproducible matrix with entries spread over (−1, 1).
    pub fn scattered(rows: usize, columns: usize, seed: usize) -> Array2<f64> {
        Array2::from_shape_fn((rows, columns), |(i, j)| {
            super::scatter((seed << 32) + i * columns + j)
        })
    }

    #[track_caller]
    pub fn assert_close<D: Dimension>(a: &ArrayRef<f64, D>, b: &ArrayRef<f64, D>, tolerance: f64) {
        assert_eq!(a.shape(), b.shape());
        for (a, b) in a.iter().zip(b.iter()) {
            assert!((a - b).abs() <= tolerance, "{a} differs from {b} by {:e}", a - b);
        }
    }
}
