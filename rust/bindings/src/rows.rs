//! Users' arrays as the core's rows, and what is done to rows without fitting them.

use std::borrow::Cow;

use ndarray::{Array1, Ix1, Ix2};
use numpy::prelude::*;
use numpy::{PyArray1, PyArray2};
use ppa_core::rows::{Affine, Missing, Rows};
use pyo3::prelude::*;

use crate::arrays::{Input, allocate, floats, values};
use crate::call::{run, to_python};

pub fn side_by_side<'a>(
    inputs: &'a [Input<'_>],
    labels: impl IntoIterator<Item: Into<Cow<'static, str>>>,
) -> PyResult<Rows<'a>> {
    let tables = inputs.iter().zip(labels).map(|(input, label)| input.table(label));
    Rows::new(tables.collect::<PyResult<_>>()?).map_err(to_python)
}

pub fn lagged<'a>(trajectories: &'a [Input<'_>], lag: usize) -> PyResult<Rows<'a>> {
    let label = |i: usize| if trajectories.len() == 1 { "z".into() } else { format!("z[{i}]") };
    let tables = trajectories.iter().enumerate().map(|(i, input)| input.table(label(i)));
    Rows::lagged(&tables.collect::<PyResult<Vec<_>>>()?, lag).map_err(to_python)
}

pub fn missing(drop: bool) -> Missing {
    if drop { Missing::Drop } else { Missing::Refuse }
}

pub fn with_options<'a>(
    rows: Rows<'a>,
    weights: Option<&'a Bound<'_, PyAny>>,
    drop_missing: bool,
) -> PyResult<Rows<'a>> {
    let weights = weights.map(floats).transpose()?;
    rows.with_missing(missing(drop_missing)).weighted(weights).map_err(to_python)
}

/// Whether this is a matrix that the core reads in place.
#[pyfunction]
fn is_plain(object: Bound<'_, PyAny>) -> bool {
    values::<Ix2>(&object).is_some()
}

/// The indices of the rows that hold no NaN. Infinity is refused, and so is NaN unless dropped.
#[pyfunction]
fn complete_rows<'py>(
    py: Python<'py>,
    tables: Vec<Input<'py>>,
    labels: Vec<String>,
    drop_missing: bool,
) -> PyResult<Bound<'py, PyArray1<isize>>> {
    let rows = side_by_side(&tables, labels)?.with_missing(missing(drop_missing));
    let mut complete = Vec::new();
    run(py, rows.len().saturating_mul(rows.width()), || {
        ppa_core::memory::check_room(2.0 * rows.len() as f64, "the list of complete rows")?;
        rows.usable(|_, kept| complete.extend(kept.iter().map(|&row| row as isize)))
    })?;
    Ok(complete.into_pyarray(py))
}

/// `(tables side by side − centre) @ matrix.T + offset`.
#[pyfunction]
fn affine<'py>(
    tables: Vec<Input<'py>>,
    labels: Vec<String>,
    centre: Bound<'py, PyAny>,
    matrix: Bound<'py, PyAny>,
    offset: Option<Bound<'py, PyAny>>,
) -> PyResult<Bound<'py, PyArray2<f64>>> {
    let (py, rows) = (matrix.py(), side_by_side(&tables, labels)?);
    let (centre, matrix) = (floats::<Ix1>(&centre)?, floats::<Ix2>(&matrix)?);
    let zeros = Array1::zeros(matrix.nrows());
    let offset = offset.as_ref().map_or(Ok(zeros.view()), floats)?;
    let map = Affine { centre: centre.view(), matrix: matrix.view(), offset: offset.view() };
    let result = allocate(py, Ix2(rows.len(), map.matrix.nrows()))?;
    let mut entries = result.readwrite();
    let entries = entries.as_slice_mut()?;
    run(py, rows.len().saturating_mul(rows.width()), || map.apply(&rows, entries))?;
    Ok(result.clone())
}

#[pyfunction]
fn column_correlations<'py>(
    u: Bound<'py, PyAny>,
    v: Bound<'py, PyAny>,
) -> PyResult<Bound<'py, PyArray1<f64>>> {
    let (py, u, v) = (u.py(), floats(&u)?, floats(&v)?);
    Ok(run(py, u.len(), || ppa_core::moments::column_correlations(u, v))?.into_pyarray(py))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(column_correlations, module)?)?;
    module.add_function(wrap_pyfunction!(is_plain, module)?)?;
    module.add_function(wrap_pyfunction!(complete_rows, module)?)?;
    module.add_function(wrap_pyfunction!(affine, module)?)
}
