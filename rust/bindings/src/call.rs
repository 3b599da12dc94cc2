//! Calling the core: the GIL, Ctrl-C, errors and panics.

use std::cell::RefCell;
use std::panic::{AssertUnwindSafe, catch_unwind};

use ppa_core::Error;
use pyo3::exceptions::{PyKeyboardInterrupt, PyMemoryError, PyRuntimeError, PyValueError};
use pyo3::prelude::*;

/// Work on fewer numbers than this is over before another thread could use the GIL.
const TINY: usize = 4096;

thread_local! {
    /// What a signal handler raised, kept until the core has unwound.
    static RAISED: RefCell<Option<PyErr>> = const { RefCell::new(None) };
}

/// Runs Python's signal handlers, and says whether one raised.
pub fn signal_raised() -> bool {
    let raised = Python::try_attach(|py| py.check_signals().err()).flatten();
    raised.map(stop_with).is_some()
}

/// Stops the core's work on this thread; the exception reaches the caller of [`run`].
pub fn stop_with(exception: PyErr) -> Error {
    RAISED.set(Some(exception));
    Error::Interrupted
}

pub fn to_python(error: Error) -> PyErr {
    match error {
        Error::Members { indices, cause } => Python::attach(|py| {
            let error = PyValueError::new_err(cause.to_string());
            error.value(py).setattr("indices", indices).err().unwrap_or(error)
        }),
        Error::TooFewRows(message) => Python::attach(|py| {
            let error = PyValueError::new_err(message);
            error.value(py).setattr("too_few_rows", true).err().unwrap_or(error)
        }),
        Error::OutOfMemory(message) => PyMemoryError::new_err(message),
        Error::Interrupted => RAISED.take().unwrap_or_else(|| PyKeyboardInterrupt::new_err(())),
        refusal => PyValueError::new_err(refusal.to_string()),
    }
}

/// Runs `work` on about `numbers` numbers, without the GIL unless they are few.
pub fn run<T: Send>(
    py: Python<'_>,
    numbers: usize,
    work: impl FnOnce() -> ppa_core::Result<T> + Send,
) -> PyResult<T> {
    if numbers >= TINY {
        // While the GIL still keeps other threads from changing it.
        ppa_core::runtime::threads::read_environment();
    }
    let guarded = || catch_unwind(AssertUnwindSafe(work));
    match if numbers < TINY { guarded() } else { py.detach(guarded) } {
        Ok(outcome) => outcome.map_err(to_python),
        // PyO3 would raise a BaseException, which hosts do not catch.
        Err(_) => {
            Err(PyRuntimeError::new_err("a bug in ppa-rs stopped this call; please report it"))
        }
    }
}
