//! The thread count, the memory limit, and what this build is.

use ppa_core::kernels;
use ppa_core::runtime::{memory, threads};
use pyo3::prelude::*;

#[pyfunction]
fn set_threads(count: Option<usize>) {
    threads::set_threads(count);
}

#[pyfunction]
fn set_memory_limit(bytes: u64) {
    memory::set_limit(bytes.try_into().unwrap_or(usize::MAX));
}

/// The version, the instruction set in use and the thread count.
#[pyfunction]
fn build_info() -> (&'static str, &'static str, usize) {
    threads::read_environment();
    (env!("CARGO_PKG_VERSION"), kernels::level_name(), threads::thread_count())
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(set_threads, module)?)?;
    module.add_function(wrap_pyfunction!(set_memory_limit, module)?)?;
    module.add_function(wrap_pyfunction!(build_info, module)?)
}
