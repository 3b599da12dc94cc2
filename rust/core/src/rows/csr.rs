//! A sparse matrix in compressed rows, read where it lies.

use std::ops::Range;

use super::copy::Target;
use crate::{Result, require};

#[derive(Clone, Copy)]
pub enum Stored<'a> {
    F64(&'a [f64]),
    F32(&'a [f32]),
}

#[derive(Clone, Copy)]
pub struct Csr<'a> {
    /// Where each row's entries start, and the last one's end.
    starts: &'a [i64],
    columns: &'a [i32],
    pub(super) values: Stored<'a>,
    width: usize,
}

impl<'a> Csr<'a> {
    /// SciPy's `indptr`, `indices` and `data`, with each row's columns ascending.
    pub fn new(
        starts: &'a [i64],
        columns: &'a [i32],
        values: Stored<'a>,
        width: usize,
    ) -> Result<Self> {
        let count = match values {
            Stored::F64(values) => values.len(),
            Stored::F32(values) => values.len(),
        };
        let is_sound = |ends: &[i64]| {
            let row = usize::try_from(ends[0]).ok().zip(usize::try_from(ends[1]).ok());
            let row = row.and_then(|(start, end)| columns.get(start..end));
            row.is_some_and(|row| {
                let ascending = row.windows(2).fold(true, |all, two| all & (two[0] < two[1]));
                let within = |column: &i32| (0..width as i64).contains(&i64::from(*column));
                ascending && row.first().is_none_or(within) && row.last().is_none_or(within)
            })
        };
        require!(
            !starts.is_empty() && count == columns.len() && starts.windows(2).all(is_sound),
            "the indices of a sparse matrix are out of range or out of order; build it again, or \
             call its check_format()"
        );
        Ok(Self { starts, columns, values, width })
    }

    pub fn dim(&self) -> (usize, usize) {
        (self.starts.len() - 1, self.width)
    }

    pub(super) fn slice_rows(self, rows: Range<usize>) -> Self {
        Self { starts: &self.starts[rows.start..=rows.end], ..self }
    }

    /// Where the entries of these rows are stored.
    #[inline(always)]
    pub(super) fn entries(&self, rows: Range<usize>) -> Range<usize> {
        self.starts[rows.start] as usize..self.starts[rows.end] as usize
    }

    /// Shows `visit` the column and the value of each stored entry of a row among `columns`.
    #[inline(always)]
    pub(super) fn visit(
        &self,
        row: usize,
        columns: Range<usize>,
        mut visit: impl FnMut(usize, f64),
    ) {
        let mut entries = self.entries(row..row + 1);
        if columns.len() < self.width {
            let own = &self.columns[entries.clone()];
            let [first, end] = [columns.start, columns.end].map(|edge| {
                entries.start + own.partition_point(|&column| (column as usize) < edge)
            });
            entries = first..end;
        }
        let columns = self.columns[entries.clone()].iter().map(|&column| column as usize);
        match self.values {
            Stored::F64(values) => columns.zip(&values[entries]).for_each(|(j, &v)| visit(j, v)),
            Stored::F32(values) => {
                columns.zip(&values[entries]).for_each(|(j, &v)| visit(j, v.into()))
            }
        }
    }

    /// Writes out a rectangle in full, zeros and all.
    pub(super) fn fill(&self, target: Target, rows: Range<usize>, columns: Range<usize>) {
        let Target { block, corner, mut shift } = target;
        let place = corner.1..corner.1 + columns.len();
        for (at, row) in (corner.0..).zip(rows) {
            let out = &mut block.row_mut(at)[place.clone()];
            out.fill(0.0);
            self.visit(row, columns.clone(), |column, value| out[column - columns.start] = value);
            if let Some(shift) = &mut shift {
                let (centre, sums) = (&shift.centre[place.clone()], &mut shift.sums[place.clone()]);
                for ((value, centre), sum) in out.iter_mut().zip(centre).zip(sums) {
                    *value -= centre;
                    *sum += *value;
                }
            }
        }
    }
}
