//! Size checks. A failed allocation aborts the process, so large work asks first.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::{Error, Result, require};

/// The most columns that a square matrix may have.
pub const MAX_COLUMNS: usize = 32_768;

static MOST_BYTES: AtomicUsize = AtomicUsize::new(usize::MAX);

/// Refuses work that needs more than this. A system that overcommits memory grants any request, and
/// kills the process when the memory is used, so a host that knows the machine's size should say.
pub fn set_limit(bytes: usize) {
    MOST_BYTES.store(bytes, Relaxed);
}

/// Checks that `count` float64 numbers can be allocated. Counts are floats so they cannot overflow.
pub fn check_room(count: f64, purpose: &str) -> Result<()> {
    // A process that cannot find a megabyte is lost anyway, and small calls stay quick.
    if count < 131_072.0 {
        return Ok(());
    }
    let mut trial = Vec::<f64>::new();
    let within_limit = count * 8.0 <= MOST_BYTES.load(Relaxed) as f64;
    let granted = within_limit && trial.try_reserve_exact(count as usize).is_ok();
    std::hint::black_box(&trial);
    granted.then_some(()).ok_or_else(|| {
        Error::OutOfMemory(format!(
            "{purpose} needs {:.3} GB of memory, more than this process can have; \
             ask for less, or work in pieces",
            count * 8e-9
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
