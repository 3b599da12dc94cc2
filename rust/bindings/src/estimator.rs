//! A fit that keeps its moments, so that scikit-learn's `partial_fit` can go on from it.

use std::sync::Mutex;

use ndarray::Array1;
use ppa_core::Result;
use ppa_core::moments::{Moments, Source, Transform};
use ppa_core::rows::Rows;
use ppa_core::threads::lock;
use pyo3::prelude::*;

use crate::arrays::Input;
use crate::fitting::{Solver, fit_source};
use crate::remote::moments_to_python;
use crate::rows::{side_by_side, with_options};

struct Recorded<'a> {
    rows: Rows<'a>,
    /// Empty for wide rows, which have no moments taken, and for rows that had to be rescaled.
    moments: Mutex<Option<Moments>>,
}

impl Source for Recorded<'_> {
    fn widths(&self) -> &[usize] {
        self.rows.widths()
    }

    fn precision(&self) -> Array1<f64> {
        self.rows.precision()
    }

    fn moments(&self, transform: &Transform) -> Result<Moments> {
        let moments = self.rows.moments(transform)?;
        if transform.whitening.is_none() {
            *lock(&self.moments) = transform.is_identity().then(|| moments.clone());
        }
        Ok(moments)
    }

    fn magnitudes(&self) -> Result<Array1<f64>> {
        self.rows.magnitudes()
    }

    fn in_memory(&self) -> Option<&Rows<'_>> {
        Some(&self.rows)
    }
}

#[pyfunction]
fn fit_keeping_moments<'py>(
    py: Python<'py>,
    tables: [Input<'py>; 2],
    weights: Option<Bound<'py, PyAny>>,
    solver: Solver,
) -> PyResult<(Bound<'py, PyAny>, Option<Bound<'py, PyAny>>)> {
    let rows = with_options(side_by_side(&tables, ["X", "y"])?, weights.as_ref(), false)?;
    let numbers = rows.len().saturating_mul(rows.width());
    let source = Recorded { rows, moments: Mutex::default() };
    let fields = fit_source(py, &source, numbers, solver, false)?;
    let moments = lock(&source.moments).take();
    Ok((fields, moments.map(|moments| moments_to_python(py, &moments)).transpose()?))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(fit_keeping_moments, module)?)
}
