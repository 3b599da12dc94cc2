//! Filling the gaps in one argument's rows.

use ndarray::Ix2;
use numpy::{IntoPyArray, PyArray2};
use ppa_core::impute::{self, Filler};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::arrays::{allocate, floats, frozen};
use crate::call::run;
use crate::rows::GivenRows;

/// The fields of a filler, and the share of each column that it `filled`.
#[pyfunction]
fn learn_filler<'py>(py: Python<'py>, given: GivenRows<'py>) -> PyResult<Bound<'py, PyDict>> {
    let (rows, weights) = (given.rows()?, given.weights.as_ref().map(floats).transpose()?);
    let numbers = rows.len().saturating_mul(rows.width());
    let (filler, filled) = run(py, numbers, || impute::learn(&rows, weights))?;
    let fields = PyDict::new(py);
    fields.set_item("centre", frozen(py, filler.centre))?;
    fields.set_item("confound_centre", frozen(py, filler.confound_centre))?;
    fields.set_item("coefficients", frozen(py, filler.coefficients))?;
    fields.set_item("std", frozen(py, filler.std))?;
    fields.set_item("axes", frozen(py, filler.axes))?;
    fields.set_item("filled", frozen(py, filled))?;
    Ok(fields)
}

/// A filled copy of the rows' one view.
#[pyfunction]
fn fill<'py>(
    given: GivenRows<'py>,
    fields: Bound<'py, PyAny>,
) -> PyResult<Bound<'py, PyArray2<f64>>> {
    let vector = |name| Ok::<_, PyErr>(floats(&fields.get_item(name)?)?.to_owned());
    let matrix =
        |name| Ok::<_, PyErr>(floats(&fields.get_item(name)?)?.as_standard_layout().into_owned());
    let filler = Filler {
        centre: vector("centre")?,
        confound_centre: vector("confound_centre")?,
        coefficients: matrix("coefficients")?,
        std: vector("std")?,
        axes: matrix("axes")?,
    };
    let (py, rows) = (fields.py(), given.rows()?);
    let mut out = allocate(Ix2(rows.len(), rows.layout().views_width()), "the filled rows")?;
    run(py, out.len(), || filler.fill(&rows, out.view_mut()))?;
    Ok(out.into_pyarray(py))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(learn_filler, module)?)?;
    module.add_function(wrap_pyfunction!(fill, module)?)
}
