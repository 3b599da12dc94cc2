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

    /// Shares the requests among this many tiles.
    pub(super) fn share_among(&mut self, tiles: usize) {
        self.lines_per_tile = self.lines.len().div_ceil(tiles.max(1));
    }

    /// The lines to request during the next tile.
    #[inline(always)]
    pub(super) fn take(&mut self) -> &[usize] {
        let first = self.requested;
        self.requested = self.lines.len().min(first + self.lines_per_tile);
        &self.lines[first..self.requested]
    }
}

/// Requests a line for the second-level cache.
#[inline(always)]
pub(super) fn prefetch(address: usize) {
    request::<false>(address);
}

/// Requests a line for the first-level cache if `NEAR`, and otherwise for the second.
#[inline(always)]
pub(super) fn request<const NEAR: bool>(_address: usize) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch is a hint, which cannot fault at any address.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _MM_HINT_T1, _mm_prefetch};
        let line = std::ptr::without_provenance(_address);
        if NEAR { _mm_prefetch::<_MM_HINT_T0>(line) } else { _mm_prefetch::<_MM_HINT_T1>(line) }
    }
}
