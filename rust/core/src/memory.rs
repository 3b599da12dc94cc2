//! Size checks. A failed allocation aborts the process, so large work asks first.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::{Error, Result, linalg, require, threads};

/// The most columns that a square matrix may have.
pub const MAX_COLUMNS: usize = 32_768;

/// Work on fewer numbers than this multiplies nothing large enough for a library's packing.
const TINY: f64 = 512.0;
/// A process that cannot find a megabyte is lost anyway, and small calls stay quick.
const SMALL: f64 = 131_072.0;
/// What one thread may add: its blocks and partial sums, and the allocator's reserve for it.
const THREAD_BYTES: f64 = 64e6;
const MOST_MARGIN_BYTES: f64 = 1e9;

static MOST_BYTES: AtomicUsize = AtomicUsize::new(usize::MAX);

/// Refuses work that needs more than this. A system that overcommits memory grants any request, and
/// kills the process when the memory is used, so a host that knows the machine's size should say.
pub fn set_limit(bytes: usize) {
    MOST_BYTES.store(bytes, Relaxed);
}

/// Holds this much address space, if the process can have it. No page is touched.
pub(crate) fn trial(bytes: f64) -> Option<Vec<u8>> {
    let mut held = Vec::new();
    held.try_reserve_exact(bytes as usize).ok()?;
    // An allocation that is never used could be optimised away.
    Some(std::hint::black_box(held))
}

/// Checks that `count` float64 numbers can be allocated, beside what the threads need to work on
/// them. Counts are floats so they cannot overflow.
pub fn check_room(count: f64, purpose: &str) -> Result<()> {
    if count < TINY {
        return Ok(());
    }
    let (mut margin, mut fits) = (0.0, linalg::claim_scratch());
    if !fits {
        margin = linalg::scratch_bytes();
    } else if count >= SMALL {
        margin = (threads::start() as f64 * THREAD_BYTES).min(MOST_MARGIN_BYTES);
        let within_limit = 8.0 * count <= MOST_BYTES.load(Relaxed) as f64;
        fits = within_limit && trial(8.0 * count).is_some_and(|_held| trial(margin).is_some());
    }
    fits.then_some(()).ok_or_else(|| {
        Error::OutOfMemory(format!(
            "{purpose} needs {:.3} GB of memory, more than this process can have; \
             ask for less, work in pieces, or use fewer threads",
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
