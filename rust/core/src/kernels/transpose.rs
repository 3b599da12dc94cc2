//! Transposing four rows by four at a time, with shuffles where the processor has them.

use ndarray::{ArrayView2, ArrayViewMut2};
use pulp::{Simd, WithSimd};

const SQUARE: usize = 4;

/// `out = matrixᵗ`.
///
/// # Panics
/// If the shapes do not agree.
#[inline]
pub fn transpose_into<T: Copy>(mut out: ArrayViewMut2<T>, matrix: ArrayView2<T>) {
    let (rows, columns) = matrix.dim();
    assert!(out.dim() == (columns, rows));
    if rows.min(columns) < SQUARE || matrix.strides()[1] != 1 || out.strides()[1] != 1 {
        return out.assign(&matrix.t());
    }
    super::arch().dispatch(Transpose { out, matrix });
}

struct Transpose<'a, 'b, T> {
    out: ArrayViewMut2<'a, T>,
    matrix: ArrayView2<'b, T>,
}

impl<T: Copy> WithSimd for Transpose<'_, '_, T> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(mut self, _: S) {
        let ((rows, columns), from, to) =
            (self.matrix.dim(), self.matrix.as_ptr(), self.out.as_mut_ptr());
        let (down, across) = (self.matrix.strides()[0], self.out.strides()[0]);
        // Two squares at a time write whole cache lines. The last of each axis overlap earlier ones.
        for first in (0..rows).step_by(2 * SQUARE) {
            for j in (0..columns).step_by(SQUARE) {
                let j = j.min(columns - SQUARE) as isize;
                for i in [first, first + SQUARE] {
                    let i = i.min(rows - SQUARE) as isize;
                    // SAFETY: the square lies within both matrices, whose rows are contiguous.
                    unsafe {
                        move_square::<S, T>(
                            from.offset(i * down + j),
                            down,
                            to.offset(j * across + i),
                            across,
                        )
                    };
                }
            }
        }
    }
}

#[inline(always)]
unsafe fn move_square<S: Simd, T: Copy>(from: *const T, down: isize, to: *mut T, across: isize) {
    #[cfg(target_arch = "x86_64")]
    if S::F64_LANES >= SQUARE && size_of::<T>() == 8 {
        use std::arch::x86_64::{
            _mm256_loadu2_m128d, _mm256_storeu_pd, _mm256_unpackhi_pd, _mm256_unpacklo_pd,
        };
        let (from, to) = (from.cast::<f64>(), to.cast::<f64>());
        for j in [0, 2] {
            // SAFETY: vectors this wide mean AVX, and the bits are only moved.
            unsafe {
                let even = _mm256_loadu2_m128d(from.offset(2 * down + j), from.offset(j));
                let odd = _mm256_loadu2_m128d(from.offset(3 * down + j), from.offset(down + j));
                _mm256_storeu_pd(to.offset(j * across), _mm256_unpacklo_pd(even, odd));
                _mm256_storeu_pd(to.offset((j + 1) * across), _mm256_unpackhi_pd(even, odd));
            }
        }
        return;
    }
    for j in 0..SQUARE as isize {
        for i in 0..SQUARE as isize {
            unsafe { to.offset(j * across + i).write(from.offset(i * down + j).read()) };
        }
    }
}

#[cfg(test)]
mod tests {
    use ndarray::Array2;

    use super::*;
    use crate::linalg::testing::scattered;

    #[test]
    fn every_instruction_set_moves_every_entry() {
        for (name, arch) in crate::kernels::available() {
            for (rows, columns) in [(4, 4), (5, 7), (8, 13), (23, 4), (17, 18)] {
                let (matrix, mut out) =
                    (scattered(rows, columns, 1), Array2::zeros((columns, rows)));
                arch.dispatch(Transpose { out: out.view_mut(), matrix: matrix.view() });
                assert_eq!(out, matrix.t(), "{name}");
            }
        }
    }
}
