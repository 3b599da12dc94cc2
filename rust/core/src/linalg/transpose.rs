//! Moving entries across the diagonal, a small square at a time so that both sides stay in cache.

use ndarray::{Array2, ArrayRef2, ArrayView2, ArrayViewMut2, Axis};

use super::{Real, written};
use crate::simd::vectorised;
use crate::threads;

const SQUARE: usize = 8;
/// Rows of the result that are made together: a few cache lines of each row of the source.
const BAND: usize = 32;
/// Threads gain on moving an entry as on this many operations of a product.
const FLOPS_PER_ENTRY: f64 = 10.0;

/// The transpose, row-major.
pub fn transposed<T: Real>(matrix: &ArrayRef2<T>) -> Array2<T> {
    let write = |mut out: ArrayViewMut2<T>| {
        let bands =
            out.axis_chunks_iter_mut(Axis(0), BAND).zip(matrix.axis_chunks_iter(Axis(1), BAND));
        let flops = FLOPS_PER_ENTRY * matrix.len() as f64;
        threads::spread(bands, flops, |_| 1, |(out, band)| transpose_into(out, band));
    };
    // SAFETY: the bands cover the result.
    unsafe { written((matrix.ncols(), matrix.nrows()), write) }
}

/// Copies the lower triangle onto the upper one.
pub fn mirror_lower<T: Real>(matrix: &mut ArrayRef2<T>) {
    let (size, flops) = (matrix.nrows(), 0.5 * FLOPS_PER_ENTRY * matrix.len() as f64);
    let bands = (0..size).step_by(BAND).scan(Some(matrix.view_mut()), |corner, first| {
        let width = BAND.min(size - first);
        let (left, right) = corner.take()?.split_at(Axis(1), width);
        let ((head, below), (beside, rest)) =
            (left.split_at(Axis(0), width), right.split_at(Axis(0), width));
        *corner = Some(rest);
        Some((head, below, beside))
    });
    threads::spread(
        bands,
        flops,
        |(_, below, _)| below.len(),
        |(mut head, below, beside)| {
            (0..head.nrows()).for_each(|i| (0..i).for_each(|j| head[[j, i]] = head[[i, j]]));
            transpose_into(beside, below.view());
        },
    );
}

/// `out = matrixᵗ`.
///
/// # Panics
/// If the shapes do not agree.
pub fn transpose_into<T: Real>(mut out: ArrayViewMut2<T>, matrix: ArrayView2<T>) {
    let (rows, columns) = matrix.dim();
    assert!(out.dim() == (columns, rows));
    if rows.min(columns) < SQUARE || matrix.strides()[1] != 1 || out.strides()[1] != 1 {
        return out.assign(&matrix.t());
    }
    let (from, down) = (matrix.as_ptr(), matrix.strides()[0]);
    let (to, across) = (out.as_mut_ptr(), out.strides()[0]);
    // The last square of each axis overlaps the one before it.
    let starts =
        |size: usize| (0..size).step_by(SQUARE).map(move |i| i.min(size - SQUARE) as isize);
    vectorised(
        #[inline(always)]
        || {
            for i in starts(rows) {
                for j in starts(columns) {
                    // SAFETY: the square lies within both matrices, whose rows are contiguous.
                    unsafe {
                        move_square(
                            from.offset(i * down + j),
                            down,
                            to.offset(j * across + i),
                            across,
                        )
                    };
                }
            }
        },
    );
}

/// Each row is read once and written once: rows 4,096 bytes apart evict each other from the cache.
#[inline(always)]
unsafe fn move_square<T: Real>(from: *const T, down: isize, to: *mut T, across: isize) {
    let mut square = [[T::zero(); SQUARE]; SQUARE];
    for (row, i) in square.iter_mut().zip(0..) {
        *row = unsafe { from.offset(i * down).cast::<[T; SQUARE]>().read() };
    }
    for j in 0..SQUARE {
        let mut column = [T::zero(); SQUARE];
        column.iter_mut().zip(&square).for_each(|(entry, row)| *entry = row[j]);
        unsafe { to.offset(j as isize * across).cast::<[T; SQUARE]>().write(column) };
    }
}
