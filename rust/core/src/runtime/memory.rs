//! Size checks. A failed allocation aborts the process, so large work asks first.

use std::cell::Cell;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::system::{THREAD_BYTES, reserve, resident_bytes};
use super::threads;
use crate::{Error, Result, require};

/// The most columns that a square matrix may have.
pub const MAX_COLUMNS: usize = 32_768;

/// Work on fewer numbers than this multiplies nothing large enough for a library's packing.
const TINY: f64 = 512.0;
/// A process that cannot find a megabyte is lost anyway, and small calls stay quick.
const SMALL: f64 = 131_072.0;
/// A thread's first product takes 4 MiB for faer to pack into, and aborts if it cannot.
const FIRST_PRODUCT_BYTES: f64 = 8e6;
/// From this size on, work takes far longer than asking the system what the process holds already.
const LARGE_BYTES: f64 = 32e6;
const MOST_MARGIN_BYTES: f64 = 1e9;

thread_local! {
    static HAS_HAD_ROOM: Cell<bool> = const { Cell::new(false) };
}

static MOST_BYTES: AtomicUsize = AtomicUsize::new(usize::MAX);

/// Refuses work that would take the process past this. A system that overcommits memory grants any
/// request, and kills the process when the memory is used, so a host that knows the limit should say.
pub fn set_limit(bytes: usize) {
    MOST_BYTES.store(bytes, Relaxed);
}

/// Checks that `count` float64 numbers can be allocated, beside what the threads need to work on
/// them. Counts are floats so they cannot overflow.
pub fn check_room(count: f64, purpose: &str) -> Result<()> {
    if count < TINY || (count < SMALL && HAS_HAD_ROOM.get()) {
        return Ok(());
    }
    let threads = if count < SMALL { 0 } else { threads::start() };
    let margin = (threads as f64 * THREAD_BYTES).clamp(FIRST_PRODUCT_BYTES, MOST_MARGIN_BYTES);
    let held = if 8.0 * count < LARGE_BYTES { 0.0 } else { resident_bytes() };
    let fits = 8.0 * count + held <= MOST_BYTES.load(Relaxed) as f64
        && reserve(8.0 * count).is_some_and(|_held| reserve(margin).is_some());
    HAS_HAD_ROOM.set(fits);
    fits.then_some(()).ok_or_else(|| {
        Error::OutOfMemory(format!(
            "{purpose} needs {:.3} GB of memory, more than this process can have beside what it \
             holds; ask for less, work in pieces, or use fewer threads",
            (8.0 * count + margin) * 1e-9
        ))
    })
}

/// Checks that `copies` square matrices of this width are within the limit and fit in memory.
pub fn check_square(columns: usize, copies: usize) -> Result<()> {
    require!(
        columns <= MAX_COLUMNS,
        "{columns} columns are too many for a square matrix (the limit is {MAX_COLUMNS}); \
         use fewer columns, or, with more columns than rows, call fit with shrinkage"
    );
    check_room((columns * columns * copies) as f64, "the work on the square matrices")
}
