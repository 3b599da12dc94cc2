//! Locks and address space, as both the threads and the size checks need them.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// The address space of one more working thread: its stack, the heap that the allocator sets aside
/// for it, its blocks of rows and faer's packing space.
pub(super) const THREAD_BYTES: f64 = 76e6;

/// Locks a mutex whose contents stay valid even if a holder panicked.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The memory that this process holds and the system cannot take back; 0 where that is unknown.
pub(super) fn resident_bytes() -> f64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let line = status.lines().find_map(|line| line.strip_prefix("RssAnon:"));
    let kilobytes = line.and_then(|line| line.split_whitespace().next()?.parse().ok());
    1024.0 * kilobytes.unwrap_or(0.0)
}

/// Holds this much address space, if the process can have it. No page is touched.
pub(super) fn reserve(bytes: f64) -> Option<Vec<u8>> {
    let mut held = Vec::new();
    held.try_reserve_exact(bytes as usize).ok()?;
    // An allocation that is never used could be optimised away.
    Some(std::hint::black_box(held))
}
