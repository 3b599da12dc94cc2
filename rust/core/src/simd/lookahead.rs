//! Fetching the next block of rows while this one is multiplied.

use std::ops::Range;

const LINE_BYTES: usize = 64;

/// Memory that will be read next. The product kernel requests it a few lines at a time, so that
/// the wait overlaps the arithmetic; requests in bursts fill the miss queue and stall.
#[derive(Default)]
pub struct Lookahead {
    lines: Vec<usize>,
    requested: usize,
    lines_per_tile: usize,
    pace: usize,
}

/// The requests to make during one tile, one per step of its loop.
pub(super) struct Hints<'a> {
    lines: &'a [usize],
    /// The place in `lines` and its increase per step, both in 65,536ths.
    place: usize,
    pace: usize,
}

impl Lookahead {
    pub fn clear(&mut self) {
        self.lines.clear();
        (self.requested, self.lines_per_tile) = (0, 0);
    }

    /// Adds a range of addresses. They are only hinted at, never read.
    pub fn push(&mut self, addresses: Range<usize>) {
        let (first, end) = (addresses.start / LINE_BYTES, addresses.end.div_ceil(LINE_BYTES));
        self.lines.extend((first..end).map(|line| line * LINE_BYTES));
    }

    pub(super) fn is_empty(&self) -> bool {
        self.lines.is_empty()
    }

    /// Paces the requests over this many tiles of this many steps.
    pub(super) fn spread_over(&mut self, tiles: usize, steps: usize) {
        self.lines_per_tile = self.lines.len().div_ceil(tiles.max(1)).min(steps);
        self.pace = (self.lines_per_tile << 16) / steps.max(1);
    }

    #[inline(always)]
    pub(super) fn take(&mut self) -> Hints<'_> {
        let Some(last_start) = self.lines.len().checked_sub(self.lines_per_tile.max(1)) else {
            return Hints { lines: &[], place: 0, pace: 0 };
        };
        let start = self.requested.min(last_start);
        self.requested += self.lines_per_tile;
        Hints { lines: &self.lines[start..], place: 0, pace: self.pace }
    }
}

impl Hints<'_> {
    #[inline(always)]
    pub(super) fn request(&mut self) {
        if let Some(&line) = self.lines.get(self.place >> 16) {
            prefetch(line);
        }
        self.place += self.pace;
    }
}

#[inline(always)]
fn prefetch(_address: usize) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch is a hint, which cannot fault at any address.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T1>(std::ptr::without_provenance(_address));
    }
}
