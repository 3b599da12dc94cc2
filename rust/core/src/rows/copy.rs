//! Converting a rectangle of the user's numbers to float64, shifting and summing it on the way.

use std::ops::Range;

use ndarray::ArrayView2;

use crate::kernels::{Padded, vectorised};

/// Row-major input is walked this many rows at a time, which the processor can stream at once.
const STREAMS: usize = 16;

pub(super) trait Number: Copy {
    fn to_f64(self) -> f64;
}

/// What to subtract from each column, and the running sums of what is left.
#[derive(Clone)]
pub struct Shift {
    pub centre: Vec<f64>,
    pub sums: Vec<f64>,
}

impl Shift {
    pub fn new(centre: Vec<f64>) -> Self {
        Self { sums: vec![0.0; centre.len()], centre }
    }
}

/// Where a rectangle goes.
pub(super) struct Target<'a> {
    pub block: &'a mut Padded,
    pub corner: (usize, usize),
    pub shift: Option<&'a mut Shift>,
}

impl Target<'_> {
    pub fn fill<T: Number>(
        mut self,
        view: &ArrayView2<T>,
        rows: Range<usize>,
        columns: Range<usize>,
    ) {
        assert!(rows.end <= view.nrows() && columns.end <= view.ncols());
        assert!(self.corner.0 + rows.len() <= self.block.rows());
        assert!(self.corner.1 + columns.len() <= self.block.columns());
        let (down, across) = (view.strides()[0], view.strides()[1]);
        let start = view
            .as_ptr()
            .wrapping_offset(rows.start as isize * down + columns.start as isize * across);
        let (height, width) = (rows.len(), columns.len());
        vectorised(
            #[inline(always)]
            || match across {
                // Spelling out the stride lets the compiler load whole vectors.
                1 if width >= 4 => {
                    for first in (0..height).step_by(STREAMS) {
                        self.strips(start, (down, 1), first..height.min(first + STREAMS), width);
                    }
                }
                _ => self.strips(start, (down, across), 0..height, width),
            },
        );
    }

    /// Four separate columns, as Arrow holds them. One at a time, each number would be its own store.
    pub fn gather<T: Number>(mut self, columns: [&[T]; 4], rows: Range<usize>) {
        let [a, b, c, d] = columns.map(|column| &column[rows.clone()]);
        assert!(self.corner.0 + rows.len() <= self.block.rows());
        assert!(self.corner.1 + 4 <= self.block.columns());
        let values = a.iter().zip(b).zip(c).zip(d);
        let values = values.map(|(((a, b), c), d)| [a, b, c, d].map(|value| value.to_f64()));
        vectorised(
            #[inline(always)]
            || self.write::<4>(values, (0, 0)),
        );
    }

    #[inline(always)]
    fn strips<T: Number>(
        &mut self,
        start: *const T,
        steps: (isize, isize),
        rows: Range<usize>,
        width: usize,
    ) {
        let mut column = 0;
        while column < width {
            let rows = rows.clone();
            column += match width - column {
                8.. if steps.1 == 1 => self.strip::<T, 8>(start, steps, rows, column),
                4.. => self.strip::<T, 4>(start, steps, rows, column),
                3 => self.strip::<T, 3>(start, steps, rows, column),
                2 => self.strip::<T, 2>(start, steps, rows, column),
                _ => self.strip::<T, 1>(start, steps, rows, column),
            };
        }
    }

    /// Copies `WIDTH` columns, and returns `WIDTH`.
    #[inline(always)]
    fn strip<T: Number, const WIDTH: usize>(
        &mut self,
        start: *const T,
        (down, across): (isize, isize),
        rows: Range<usize>,
        column: usize,
    ) -> usize {
        let from = start.wrapping_offset(column as isize * across);
        let values = rows.clone().map(|row| {
            let from = from.wrapping_offset(row as isize * down);
            // SAFETY: `fill` checked that the rectangle lies within the view. Rows are often short,
            // and checking each one doubles the cost of the copy.
            std::array::from_fn(|j| unsafe { *from.offset(j as isize * across) }.to_f64())
        });
        self.write::<WIDTH>(values, (rows.start, column));
        WIDTH
    }

    /// Writes rows from a place in the rectangle on. Their shifts and sums stay in registers.
    #[inline(always)]
    fn write<const WIDTH: usize>(
        &mut self,
        rows: impl Iterator<Item = [f64; WIDTH]>,
        (row, column): (usize, usize),
    ) {
        let (place, stride) = (self.corner.1 + column, self.block.stride());
        let (mut centre, mut sums) = ([0.0; WIDTH], [0.0; WIDTH]);
        if let Some(shift) = &self.shift {
            centre.copy_from_slice(&shift.centre[place..place + WIDTH]);
        }
        let first = (self.corner.0 + row) * stride + place;
        let mut to = self.block.as_mut_slice().as_mut_ptr().wrapping_add(first);
        for mut values in rows {
            for j in 0..WIDTH {
                values[j] -= centre[j];
                sums[j] += values[j];
            }
            // SAFETY: `fill` and `gather` checked that the rectangle lies within the block.
            unsafe { to.cast::<[f64; WIDTH]>().write(values) };
            to = to.wrapping_add(stride);
        }
        if let Some(shift) = &mut self.shift {
            let totals = &mut shift.sums[place..place + WIDTH];
            (0..WIDTH).for_each(|j| totals[j] += sums[j]);
        }
    }
}

/// Copies each column of `view`, less its centre, into a row of `out`, from `corner` on.
pub(super) fn transpose<T: Number>(
    view: ArrayView2<T>,
    centre: &[f64],
    out: &mut Padded,
    corner: (usize, usize),
) {
    vectorised(
        #[inline(always)]
        || {
            for (j, (column, &centre)) in view.columns().into_iter().zip(centre).enumerate() {
                let out = &mut out.row_mut(corner.0 + j)[corner.1..corner.1 + column.len()];
                match column.as_slice() {
                    Some(column) => {
                        out.iter_mut().zip(column).for_each(|(out, v)| *out = v.to_f64() - centre)
                    }
                    None => (0..column.len()).for_each(|i| out[i] = column[i].to_f64() - centre),
                }
            }
        },
    );
}
