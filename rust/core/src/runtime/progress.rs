//! How far long work has got, for another thread to display.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use super::threads;
use crate::{Error, Result};

/// Counts of resamples or folds. Work that finds it needs another round plans more.
#[derive(Default)]
pub struct Progress {
    planned: AtomicUsize,
    done: AtomicUsize,
    interrupted: AtomicBool,
}

impl Progress {
    /// What is done, and what is planned.
    pub fn read(&self) -> (usize, usize) {
        (self.done.load(Relaxed), self.planned.load(Relaxed))
    }

    pub(crate) fn plan(&self, count: usize) {
        self.planned.fetch_add(count, Relaxed);
    }

    pub(crate) fn advance(&self, count: usize) {
        self.done.fetch_add(count, Relaxed);
    }

    /// Only the calling thread hears Ctrl-C; this passes it on to threads deep in a long resample.
    pub(crate) fn check_interrupt(&self) -> Result<()> {
        if threads::check_interrupt().is_err() {
            self.interrupted.store(true, Relaxed);
        }
        if self.interrupted.load(Relaxed) { Err(Error::Interrupted) } else { Ok(()) }
    }
}
