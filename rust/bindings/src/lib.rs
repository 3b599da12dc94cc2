//! The extension module: converts arrays and errors and releases the GIL. It holds no mathematics.

#[cfg(target_os = "linux")]
mod allocator;
mod arrays;
mod call;
mod fitting;
mod impute;
mod inference;
mod moments;
mod nonlinear;
mod process;
mod remote;
mod results;
mod rows;
mod runtime;
mod stacks;
mod streams;
mod tails;
mod tasks;

use pyo3::prelude::*;

#[pymodule]
fn _ppa_core(module: &Bound<'_, PyModule>) -> PyResult<()> {
    ppa_core::runtime::threads::set_interrupt_check(call::signal_raised);
    results::register(module)?;
    fitting::register(module)?;
    impute::register(module)?;
    inference::register(module)?;
    nonlinear::register(module)?;
    remote::register(module)?;
    process::register(module)?;
    rows::register(module)?;
    runtime::register(module)?;
    stacks::register(module)?;
    streams::register(module)?;
    tails::register(module)?;
    tasks::register(module)?;
    Ok(())
}
