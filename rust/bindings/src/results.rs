//! The core's results as the fields of their Python classes.

use ppa_core::pairs::{Bits, Options, Pairs};
use pyo3::prelude::*;
use pyo3::types::PyDict;
use pyo3::{IntoPyObjectExt, intern};

use crate::arrays::frozen;

/// An answer of the solver that can be handed to Python.
pub trait IntoResult: ppa_core::pairs::Answer {
    fn into_result<'py>(self, py: Python<'py>, options: &Options) -> PyResult<Bound<'py, PyAny>>;
}

impl IntoResult for Bits {
    fn into_result<'py>(self, py: Python<'py>, _: &Options) -> PyResult<Bound<'py, PyAny>> {
        self.0.into_bound_py_any(py)
    }
}

/// The fields of `ppa_rs.Pairs`, leaving out those that have their default.
impl IntoResult for Pairs {
    fn into_result<'py>(self, py: Python<'py>, options: &Options) -> PyResult<Bound<'py, PyAny>> {
        let fields = PyDict::new(py);
        macro_rules! set {
            ($($name:literal => $value:expr),* $(,)?) => {{$(fields.set_item(intern!(py, $name), $value)?;)*}};
        }
        let Pairs { correlations, information, x, y, sample, confounds } = self;
        set! {
            "correlations" => frozen(py, correlations),
            "information" => frozen(py, information),
            "x_map" => frozen(py, x.map),
            "y_map" => frozen(py, y.map),
            "x_loadings" => frozen(py, x.loadings),
            "y_loadings" => frozen(py, y.loadings),
            "x_mean" => frozen(py, x.mean),
            "y_mean" => frozen(py, y.mean),
            "x_spread" => frozen(py, x.spread),
            "y_spread" => frozen(py, y.spread),
            "rank" => (x.rank, y.rank),
        }
        match sample.n_samples {
            Some(n) if n == n as u64 as f64 => set!("n_samples" => n as u64),
            Some(n) => set!("n_samples" => n),
            None => {}
        }
        if sample.dropped > 0 {
            set!("rows_dropped" => sample.dropped);
        }
        if options.is_shrunk() {
            set!("shrinkage" => (options.shrinkage[0], options.shrinkage[1]));
        }
        if options.pca != [None; 2] {
            set!("pca_sides" => (options.pca[0].is_some(), options.pca[1].is_some()));
        }
        if sample.has_fractional_weights() {
            set!("fractional_weights" => true);
        }
        if options.reversible {
            set!("reversible" => true);
        }
        if let Some(confounds) = confounds {
            set! {
                "confound_mean" => frozen(py, confounds.mean),
                "confound_coefficients" => frozen(py, confounds.coefficients),
                "confound_rank" => sample.confound_rank,
            }
        }
        Ok(fields.into_any())
    }
}
