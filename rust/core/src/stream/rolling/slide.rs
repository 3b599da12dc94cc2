//! The moments of evenly spaced windows, by merging alone.
//!
//! Neighbouring windows form a tile. Each is a suffix of the tile's first rows, a core that all of
//! them share, and a prefix of its last rows. The cores are evenly spaced windows too.

use std::ops::Range;

use crate::Result;
use crate::moments::{Moments, run_length};
use crate::rows::Rows;
use crate::runtime::chunks;
use crate::runtime::threads;
use crate::stream::range::sum_checked;

/// The most numbers in the moments of one tile.
const TILE_NUMBERS: usize = 1 << 20;

/// Window `i` covers `length` rows from `start + i · step` on.
#[derive(Clone, Copy)]
pub struct Windows {
    pub start: usize,
    pub step: usize,
    pub length: usize,
    pub count: usize,
}

impl Windows {
    pub fn rows(&self, window: usize) -> Range<usize> {
        let start = self.start + window * self.step;
        start..start + self.length
    }

    /// What the windows of each tile of this size share.
    pub fn cores(&self, tile: usize) -> Self {
        let edge = (tile - 1) * self.step;
        let (start, length) = (self.start + edge, self.length - edge);
        Self { start, step: tile * self.step, length, count: self.count.div_ceil(tile) }
    }
}

/// The moments of any run of checked rows.
pub fn sum(rows: &Rows, run: Range<usize>) -> Result<Moments> {
    let mut parts = chunks(run, run_length(rows.width()));
    let mut total = sum_checked(rows, parts.next().unwrap_or(0..0), None)?;
    for part in parts {
        total.merge(&sum_checked(rows, part, None)?);
        threads::check_interrupt()?;
    }
    Ok(total)
}

/// Shows `visit` the moments of each window in turn.
pub fn slide(
    rows: &Rows,
    windows: Windows,
    visit: &mut dyn FnMut(Moments) -> Result<()>,
) -> Result<()> {
    let (Windows { step, length, count, .. }, width) = (windows, rows.width());
    let tile = count.min(length / step).min((TILE_NUMBERS / (width * width)).clamp(4, 1024));
    if tile < 3 {
        return (0..count).try_for_each(|i| visit(sum(rows, windows.rows(i))?));
    }
    let mut first = 0;
    let piece = |start: usize| sum(rows, start..start + step);
    slide(rows, windows.cores(tile), &mut |core| {
        let mut suffixes = vec![core];
        for window in (first..first + tile - 1).rev() {
            let mut suffix = piece(windows.rows(window).start)?;
            suffix.merge(&suffixes[suffixes.len() - 1]);
            suffixes.push(suffix);
        }
        let mut prefix = Moments::empty(width);
        for (window, mut moments) in (first..count).zip(suffixes.into_iter().rev()) {
            if window > first {
                prefix.merge(&piece(windows.rows(window).end - step)?);
                moments.merge(&prefix);
            }
            visit(moments)?;
        }
        first += tile;
        Ok(())
    })
}
