//! Users' arrays as the core's rows, and what is done to rows without fitting them.

use std::borrow::Cow;

use ndarray::{Array1, Ix1, Ix2};
use numpy::prelude::*;
use numpy::{PyArray1, PyArray2};
use ppa_core::rows::{Affine, Missing, Rows};
use pyo3::prelude::*;

use crate::arrays::{GivenTable, floats, values};
use crate::call::{run, to_python};

pub fn side_by_side<'a>(
    inputs: &'a [GivenTable<'_>],
    labels: impl IntoIterator<Item: Into<Cow<'static, str>>>,
) -> PyResult<Rows<'a>> {
    let tables = inputs.iter().zip(labels).map(|(input, label)| input.table(label));
    Rows::new(tables.collect::<PyResult<_>>()?).map_err(to_python)
}

/// A Python `Rows`: the views, any confounds, a lag, the weights and whether to drop incomplete
/// rows. With a lag, the tables are trajectories.
#[derive(FromPyObject)]
pub struct GivenRows<'py>(
    Vec<GivenTable<'py>>,
    Option<GivenTable<'py>>,
    Option<usize>,
    pub Option<Bound<'py, PyAny>>,
    bool,
);

impl GivenRows<'_> {
    pub fn rows(&self) -> PyResult<Rows<'_>> {
        let Self(tables, confounds, lag, weights, drop_missing) = self;
        let label = |i: usize| match (lag, tables.len()) {
            (Some(_), 1) => Cow::from("z"),
            (Some(_), _) => format!("z[{i}]").into(),
            (None, 2) => ["x", "y"][i].into(),
            (None, _) => format!("views[{i}]").into(),
        };
        let tables = tables.iter().enumerate().map(|(i, given)| given.table(label(i)));
        let tables = tables.collect::<PyResult<Vec<_>>>()?;
        let confounds = confounds.as_ref().map(|given| given.table("confounds")).transpose()?;
        let rows = match lag {
            Some(lag) => Rows::lagged(&tables, *lag),
            None => Rows::with_confounds(tables, confounds),
        };
        with_options(rows.map_err(to_python)?, weights.as_ref(), *drop_missing)
    }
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

/// The machine epsilon to which each column was rounded, by its type and by its values.
#[pyfunction]
fn precision<'py>(py: Python<'py>, table: GivenTable<'py>) -> PyResult<Bound<'py, PyArray1<f64>>> {
    Ok(side_by_side(&[table], ["the table"])?.precision().into_pyarray(py))
}

/// The indices of the rows that hold no NaN. Infinity is refused, and so is NaN unless dropped.
#[pyfunction]
fn complete_rows<'py>(
    py: Python<'py>,
    tables: Vec<GivenTable<'py>>,
    labels: Vec<String>,
    drop_missing: bool,
) -> PyResult<Bound<'py, PyArray1<isize>>> {
    let rows = side_by_side(&tables, labels)?.with_missing(missing(drop_missing));
    let mut complete = Vec::new();
    run(py, rows.len().saturating_mul(rows.width()), || {
        ppa_core::runtime::memory::check_room(
            2.0 * rows.len() as f64,
            "the list of complete rows",
        )?;
        rows.usable(|_, kept| complete.extend(kept.iter().map(|&row| row as isize)))
    })?;
    Ok(complete.into_pyarray(py))
}

/// `(tables side by side − centre) @ matrix.T + offset`.
#[pyfunction]
fn affine<'py>(
    tables: Vec<GivenTable<'py>>,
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
    let result = run(py, rows.len().saturating_mul(rows.width()), || map.apply(&rows))?;
    Ok(result.into_pyarray(py))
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
    module.add_function(wrap_pyfunction!(precision, module)?)?;
    module.add_function(wrap_pyfunction!(is_plain, module)?)?;
    module.add_function(wrap_pyfunction!(complete_rows, module)?)?;
    module.add_function(wrap_pyfunction!(affine, module)?)
}
