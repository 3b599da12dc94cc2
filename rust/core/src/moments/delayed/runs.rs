//! The runs of consecutive rows that count, found by reading each table once.

use std::ops::Range;

use super::plan::Plan;
use crate::Result;
use crate::kernels::Padded;
use crate::rows::{Block, Rows, all_finite};
use crate::runtime::{chunks, threads};

type Runs = Vec<Range<usize>>;

/// The runs, and the incomplete rows left out; `None` for weights other than 0 and 1.
pub(super) fn usable(rows: &Rows, plan: &Plan, range: Range<usize>) -> Result<Option<(Runs, u64)>> {
    let pieces = rows.runs_in(range.clone());
    if !rows.is_filtered() {
        return Ok(Some((pieces.collect(), 0)));
    }
    if !range.clone().all(|row| [0.0, 1.0].contains(&rows.weight(row))) {
        return Ok(None);
    }
    let (mut runs, mut dropped, mut block) = (Runs::new(), 0, Block::new(1, rows.width()));
    for piece in pieces {
        let mut complete = vec![true; piece.len()];
        for series in &plan.series {
            let (mut values, mut read) = (Padded::zeros(64, series.width), 0);
            for copy in &series.copies {
                for part in chunks(read.max(copy.offset)..copy.offset + piece.len(), values.rows())
                {
                    let first = piece.start + part.start - copy.offset;
                    rows.copy_to(
                        first..first + part.len(),
                        copy.column..copy.column + series.width,
                        &mut values,
                        0,
                    );
                    if all_finite(&values.as_slice()[..part.len() * values.stride()]) {
                        continue;
                    }
                    for i in (0..part.len()).filter(|&i| !all_finite(values.row(i))) {
                        rows.load(first + i..first + i + 1, &mut block)?;
                        let holders = series
                            .copies
                            .iter()
                            .filter_map(|c| (part.start + i).checked_sub(c.offset));
                        holders
                            .filter(|&row| row < piece.len())
                            .for_each(|row| complete[row] = false);
                    }
                }
                read = copy.offset + piece.len();
            }
        }
        dropped += complete.iter().filter(|&&complete| !complete).count() as u64;
        complete
            .iter_mut()
            .zip(piece.clone())
            .for_each(|(counts, row)| *counts &= rows.weight(row) > 0.0);
        let mut start = piece.start;
        for alike in complete.chunk_by(bool::eq) {
            runs.extend(alike[0].then_some(start..start + alike.len()));
            start += alike.len();
        }
        threads::check_interrupt()?;
    }
    Ok(Some((runs, dropped)))
}
