//! Asking the host whether to stop.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use super::pool::own_pool;
use crate::{Error, Result};

pub(super) const POLL_INTERVAL: Duration = Duration::from_millis(50);

static INTERRUPT_CHECK: OnceLock<fn() -> bool> = OnceLock::new();

thread_local! {
    static UNINTERRUPTED: Cell<bool> = const { Cell::new(false) };
    static LAST_POLL: Cell<Option<Instant>> = const { Cell::new(None) };
}

/// Installs the host's test for "stop now". It is called only on threads that entered this crate.
pub fn set_interrupt_check(check: fn() -> bool) {
    INTERRUPT_CHECK.get_or_init(|| check);
}

/// Fails if the host wants the work stopped. Costs a clock read, so call it every few microseconds
/// at most.
pub fn check_interrupt() -> Result<()> {
    if let Some(pool) = own_pool() {
        return pool.map(drop).ok_or(Error::Interrupted);
    }
    let Some(interrupted) = INTERRUPT_CHECK.get() else { return Ok(()) };
    let due = LAST_POLL.get().is_none_or(|last| last.elapsed() > POLL_INTERVAL);
    if due && !UNINTERRUPTED.get() {
        LAST_POLL.set(Some(Instant::now()));
        if interrupted() {
            return Err(Error::Interrupted);
        }
    }
    Ok(())
}

/// Runs a short job that must finish, or that holds a lock which the host's check might want.
pub fn uninterrupted<T>(job: impl FnOnce() -> T) -> T {
    let before = UNINTERRUPTED.replace(true);
    let outcome = catch_unwind(AssertUnwindSafe(job));
    UNINTERRUPTED.set(before);
    outcome.unwrap_or_else(|panic| resume_unwind(panic))
}
