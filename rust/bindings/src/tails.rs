//! Tails of the F, chi-squared and t distributions.

use ppa_core::tails;
use pyo3::prelude::*;

#[pyfunction]
fn f_tail(f: f64, numerator: f64, denominator: f64) -> f64 {
    tails::f_tail(f, numerator, denominator)
}

#[pyfunction]
fn chi_squared_tail(value: f64, freedom: f64) -> f64 {
    tails::chi_squared_tail(value, freedom)
}

#[pyfunction]
fn t_tail(t: f64, freedom: f64) -> f64 {
    tails::t_tail(t, freedom)
}

#[pyfunction]
fn t_quantile(tail: f64, freedom: f64) -> f64 {
    tails::t_quantile(tail, freedom)
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(f_tail, module)?)?;
    module.add_function(wrap_pyfunction!(chi_squared_tail, module)?)?;
    module.add_function(wrap_pyfunction!(t_tail, module)?)?;
    module.add_function(wrap_pyfunction!(t_quantile, module)?)
}
