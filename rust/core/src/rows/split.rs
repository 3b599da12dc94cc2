//! Sparse rows as a dense part and a sparse one.
//!
//! A column that is mostly zero has a mean smaller than its standard deviation, so it can be centred
//! after it is summed, at no loss. The others are written out a block at a time, and centred first.

use std::ops::Range;

use super::csr::Csr;
use super::table::{Table, Values};
use super::{Block, Rows, all_finite};
use crate::Result;
use crate::kernels::Padded;
use crate::linalg::Entries;
use crate::runtime::chunks;

/// From about this share of filled rows on, a column is quicker in a dense product.
pub const DENSE_SHARE: f64 = 0.15;
/// The numbers that are written out at once, for the dense part or for the sparse one.
const PART_NUMBERS: usize = 1 << 17;

pub struct Split<'a, 'rows> {
    rows: &'a Rows<'rows>,
    run: Range<usize>,
    /// One for each row of the run, and 0 for those left out; empty for unit weights.
    pub weights: Vec<f64>,
    pub dropped: u64,
    pub dense_columns: Vec<usize>,
    /// Each column's place among those, if it is one.
    places: Vec<Option<u32>>,
}

/// Each panel of some tables that lie side by side, with its first column.
fn panels<'a, 'rows>(
    tables: &'a [Table<'rows>],
) -> impl Iterator<Item = (usize, Values<'rows>)> + 'a {
    tables.iter().flat_map(Table::panels).scan(0, |next, panel| {
        Some((std::mem::replace(next, *next + panel.values.dim().1), panel.values))
    })
}

fn sparse_panels<'rows>(tables: &[Table<'rows>]) -> Vec<(usize, Csr<'rows>)> {
    let sparse =
        |(first, values)| if let Values::Sparse(csr) = values { Some((first, csr)) } else { None };
    panels(tables).filter_map(sparse).collect()
}

impl Rows<'_> {
    /// The entries that sparse tables store for these rows.
    pub fn stored_count(&self, range: Range<usize>) -> usize {
        let count = |(tables, rows, _): (&[Table], Range<usize>, _)| -> usize {
            sparse_panels(tables).iter().map(|(_, csr)| csr.entries(rows.clone()).len()).sum()
        };
        self.pieces_in(range).map(count).sum()
    }

    /// The stored entries of these runs of rows, if all of `columns` are sparse. Their places count
    /// from the first of those.
    pub fn stored_entries(&self, runs: &[Range<usize>], columns: Range<usize>) -> Option<Entries> {
        let mut entries = Entries::default();
        for (tables, rows, _) in runs.iter().flat_map(|run| self.pieces_in(run.clone())) {
            let mut parts = Vec::new();
            for (first, values) in panels(tables) {
                let wanted = columns.start.max(first)..columns.end.min(first + values.dim().1);
                match values {
                    _ if wanted.is_empty() => {}
                    Values::Sparse(csr) => {
                        parts.push((first, csr, wanted.start - first..wanted.end - first))
                    }
                    _ => return None,
                }
            }
            for row in rows {
                for (first, csr, own) in &parts {
                    csr.visit(row, own.clone(), |j, value| {
                        entries.push(first + j - columns.start, value)
                    });
                }
                entries.end_list();
            }
        }
        Some(entries)
    }
}

impl<'a, 'rows> Split<'a, 'rows> {
    pub fn new(rows: &'a Rows<'rows>, run: Range<usize>) -> Result<Self> {
        let (weights, dense_columns, places) = (Vec::new(), Vec::new(), Vec::new());
        let mut split = Self { rows, run: run.clone(), weights, dropped: 0, dense_columns, places };
        if rows.is_filtered() {
            split.filter()?;
        }
        let mut filled = vec![0.0; rows.width()];
        for (tables, own, at) in rows.pieces_in(run.clone()) {
            for (first, values) in panels(tables) {
                let (filled, all) = (&mut filled[first..], 0..values.dim().1);
                let Values::Sparse(csr) = values else {
                    filled[all].fill(f64::INFINITY);
                    continue;
                };
                for (place, row) in (at..).zip(own.clone()) {
                    let weight = split.weights.get(place).copied().unwrap_or(1.0);
                    csr.visit(row, all.clone(), |column, _| filled[column] += weight);
                }
            }
        }
        let total = if rows.is_filtered() { split.weights.iter().sum() } else { run.len() as f64 };
        for (column, filled) in filled.into_iter().enumerate() {
            let is_dense = filled > DENSE_SHARE * total;
            split.places.push(is_dense.then_some(split.dense_columns.len() as u32));
            split.dense_columns.extend(is_dense.then_some(column));
        }
        Ok(split)
    }

    /// Finds the weights. Only a row that is not all finite is written out, to be refused or dropped.
    fn filter(&mut self) -> Result<()> {
        let (rows, start) = (self.rows, self.run.start);
        let mut finite = vec![true; self.run.len()];
        for (tables, own, at) in rows.pieces_in(self.run.clone()) {
            for (_, values) in panels(tables) {
                let (finite, width) = (&mut finite[at..at + own.len()], values.dim().1);
                if let Values::Sparse(csr) = values {
                    for (finite, row) in finite.iter_mut().zip(own.clone()) {
                        csr.visit(row, 0..width, |_, value| *finite &= value.is_finite());
                    }
                    continue;
                }
                let mut block = Padded::zeros(32, width);
                for (finite, part) in finite.chunks_mut(32).zip(chunks(own.clone(), 32)) {
                    values.copy_to(part, &mut block, (0, 0), None);
                    finite
                        .iter_mut()
                        .enumerate()
                        .for_each(|(i, own)| *own &= all_finite(block.row(i)));
                }
            }
        }
        let mut block = Block::new(1, rows.width());
        for (row, finite) in (start..).zip(finite) {
            if !finite {
                rows.load(row..row + 1, &mut block)?;
                self.dropped += 1;
            }
            self.weights.push(if finite { rows.weight(row) } else { 0.0 });
        }
        Ok(())
    }

    /// The run in parts that stay in cache, unless they must hold `least` entries to pay their way.
    pub fn parts(&self, least: usize) -> impl Iterator<Item = Range<usize>> + use<> {
        let per_row = self.rows.stored_count(self.run.clone()).div_ceil(self.run.len().max(1));
        let by_entries = PART_NUMBERS.max(least) / per_row.max(1);
        let by_columns = (8 * PART_NUMBERS / self.dense_columns.len().max(1)).max(256);
        chunks(self.run.clone(), by_entries.min(by_columns).max(1))
    }

    /// The weights of a part, unless they are all 1.
    pub fn weights_of(&self, part: &Range<usize>) -> Option<&[f64]> {
        self.weights.get(part.start - self.run.start..part.end - self.run.start)
    }

    /// The dense columns of a part. Rows that do not count are zero.
    pub fn dense(&self, part: Range<usize>) -> Padded {
        let mut block = Padded::zeros(part.len(), self.dense_columns.len());
        for (tables, own, at) in self.rows.pieces_in(part.clone()) {
            for (first, values) in panels(tables) {
                let (places, width) = (&self.places[first..], values.dim().1);
                let Values::Sparse(csr) = values else {
                    let place = places[0].expect("all of a dense panel is dense") as usize;
                    values.copy_to(own.clone(), &mut block, (at, place), None);
                    continue;
                };
                for (at, row) in (at..).zip(own.clone()) {
                    let out = block.row_mut(at);
                    csr.visit(row, 0..width, |column, value| {
                        places[column].inspect(|&place| out[place as usize] = value);
                    });
                }
            }
        }
        let weights = self.weights_of(&part).into_iter().flatten();
        weights
            .enumerate()
            .filter(|(_, w)| **w == 0.0)
            .for_each(|(i, _)| block.row_mut(i).fill(0.0));
        block
    }

    /// Sets `entries` to those of the other columns, with a list for each row of a part.
    pub fn sparse(&self, part: Range<usize>, entries: &mut Entries) {
        entries.clear();
        let weights = self.weights_of(&part);
        for (tables, own, at) in self.rows.pieces_in(part) {
            let panels = sparse_panels(tables);
            for (at, row) in (at..).zip(own) {
                for (first, csr) in panels.iter().filter(|_| weights.is_none_or(|w| w[at] > 0.0)) {
                    csr.visit(row, 0..csr.dim().1, |column, value| {
                        if self.places[first + column].is_none() {
                            entries.push(first + column, value);
                        }
                    });
                }
                entries.end_list();
            }
        }
    }
}
