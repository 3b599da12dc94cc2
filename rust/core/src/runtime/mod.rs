//! What all the mathematics stands on: errors, memory, threads and interrupts.

pub mod error;
mod helpers;
mod interrupt;
pub mod memory;
mod pool;
mod progress;
pub mod shortcut;
mod system;
pub mod threads;

use std::ops::Range;

pub use progress::Progress;

/// `range` cut into consecutive parts of at most `size`.
pub fn chunks(range: Range<usize>, size: usize) -> impl ExactSizeIterator<Item = Range<usize>> {
    let end = range.end;
    range.step_by(size).map(move |start| start..end.min(start + size))
}
