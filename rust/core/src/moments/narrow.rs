//! The moments of a handful of columns, too few to fill a vector: here lanes run along the rows.

use std::ops::Range;

use crate::kernels::vectors::dot;
use crate::kernels::{Padded, vectorised};
use crate::rows::{Rows, Shift};
use crate::runtime::chunks;

/// Up to this width, dot products along the rows beat tiles across the columns.
pub(super) const NARROW_WIDTH: usize = 4;
const BLOCK_ROWS: usize = 512;

/// Adds the shifted rows of `run` to the sums, and their products to the lower triangle.
pub(super) fn add_rows(rows: &Rows, run: Range<usize>, shift: &mut Shift, products: &mut Padded) {
    let mut columns = Padded::zeros(rows.width(), BLOCK_ROWS.min(run.len()));
    let ones = vec![1.0; columns.columns()];
    for range in chunks(run, BLOCK_ROWS) {
        let len = range.len();
        rows.copy_transposed(range, &shift.centre, &mut columns);
        vectorised(
            #[inline(always)]
            || {
                for (i, sum) in shift.sums.iter_mut().enumerate() {
                    let column = &columns.row(i)[..len];
                    *sum += dot(column, &ones[..len]);
                    for j in 0..=i {
                        products.row_mut(i)[j] += dot(column, &columns.row(j)[..len]);
                    }
                }
            },
        );
    }
}
