//! Rows that are not in this process's memory. Python sums them where they lie (on a cluster,
//! through the functions here) and the core's one `fit` decides what to ask for.

use ndarray::{Array1, Ix1, Ix2};
use numpy::ToPyArray;
use ppa_core::moments::{Moments, Source, Transform};
use ppa_core::rows::Rows;
use ppa_core::{memory, threads};
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::arrays::{Input, floats};
use crate::call::{run, stop_with, to_python};
use crate::fitting::{Solver, fit_source};
use crate::rows::with_options;

type Object<'py> = Bound<'py, PyAny>;

fn vector(array: &Object<'_>) -> PyResult<Array1<f64>> {
    Ok(floats::<Ix1>(array)?.to_owned())
}

/// [`Moments`] travel as a tuple of their fields, `_remote.rows.Moments`.
pub fn moments_to_python<'py>(py: Python<'py>, moments: &Moments) -> PyResult<Object<'py>> {
    let Moments { rows, dropped, weight, squared_weight, origin, offset, products } = moments;
    let [origin, offset, products] = [origin, offset, products].map(|v| v.to_pyarray(py));
    (rows, dropped, weight, squared_weight, origin, offset, products).into_bound_py_any(py)
}

fn moments_from_python(fields: &Object<'_>, width: usize) -> PyResult<Moments> {
    let (rows, dropped, weight, squared_weight, origin, offset, products) = fields.extract()?;
    let entries = |array: Object<'_>, count: usize| match floats::<Ix1>(&array)? {
        values if values.len() == count => Ok(values.to_vec()),
        _ => Err(PyValueError::new_err("blocks differ in width; give each the same columns")),
    };
    let (origin, offset) = (entries(origin, width)?, entries(offset, width)?);
    let products = entries(products, width * width)?;
    Ok(Moments { rows, dropped, weight, squared_weight, origin, offset, products })
}

/// A [`Transform`] travels as `_remote.rows.Transform`.
fn transform_to_python<'py>(py: Python<'py>, transform: &Transform) -> PyResult<Object<'py>> {
    let Transform { swap_sides, scale, whitening } = transform;
    let scale = scale.as_ref().map(|scale| scale.to_pyarray(py));
    let whitening =
        whitening.as_ref().map(|(centre, lower)| (centre.to_pyarray(py), lower.to_pyarray(py)));
    (swap_sides, scale, whitening).into_bound_py_any(py)
}

fn transform_from_python<'py>(fields: &Object<'py>) -> PyResult<Transform> {
    type Whitening<'py> = Option<(Object<'py>, Object<'py>)>;
    let (swap_sides, scale, whitening): (bool, Option<Object>, Whitening) = fields.extract()?;
    let whitening = match whitening {
        Some((centre, lower)) => Some((vector(&centre)?, floats::<Ix2>(&lower)?.to_owned())),
        None => None,
    };
    Ok(Transform { swap_sides, scale: scale.as_ref().map(vector).transpose()?, whitening })
}

/// A `_remote.rows.RemoteRows`.
struct RemoteRows {
    rows: Py<PyAny>,
    widths: Vec<usize>,
    precision: Array1<f64>,
}

impl Source for RemoteRows {
    fn widths(&self) -> &[usize] {
        &self.widths
    }

    fn precision(&self) -> Array1<f64> {
        self.precision.clone()
    }

    fn moments(&self, transform: &Transform) -> ppa_core::Result<Moments> {
        Python::attach(|py| {
            let arguments = (transform_to_python(py, transform)?,);
            let fields = self.rows.bind(py).call_method1("moments", arguments)?;
            moments_from_python(&fields, self.precision.len())
        })
        .map_err(stop_with)
    }

    fn magnitudes(&self) -> ppa_core::Result<Array1<f64>> {
        Python::attach(|py| vector(&self.rows.bind(py).call_method0("magnitudes")?))
            .map_err(stop_with)
    }
}

#[pyfunction]
fn fit_remote<'py>(rows: Object<'py>, solver: Solver, bits_only: bool) -> PyResult<Object<'py>> {
    let widths = rows.getattr("widths")?.extract()?;
    let precision = vector(&rows.getattr("precision")?)?;
    let source = RemoteRows { rows: rows.clone().unbind(), widths, precision };
    fit_source(rows.py(), &source, usize::MAX, solver, bits_only)
}

/// One argument's share of a block: its rows, its name, and where they start in the whole.
type Part<'py> = (Input<'py>, String, usize);

fn block<'a>(
    parts: &'a [Part<'_>],
    weights: Option<&'a Object<'_>>,
    drop_missing: bool,
) -> PyResult<Rows<'a>> {
    let tables = parts
        .iter()
        .map(|(input, label, first_row)| Ok(input.table(label.clone())?.starting_at(*first_row)));
    let rows = Rows::new(tables.collect::<PyResult<_>>()?).map_err(to_python)?;
    with_options(rows, weights, drop_missing)
}

/// The moments of one block, on this thread alone: a scheduler gives each task one core.
#[pyfunction]
fn block_moments<'py>(
    parts: Vec<Part<'py>>,
    weights: Option<Object<'py>>,
    drop_missing: bool,
    transform: Object<'py>,
) -> PyResult<Object<'py>> {
    let (py, transform) = (transform.py(), transform_from_python(&transform)?);
    let rows = block(&parts, weights.as_ref(), drop_missing)?;
    let moments = run(py, usize::MAX, || threads::alone(|| rows.moments(&transform)))?;
    moments_to_python(py, &moments)
}

/// Each column's largest absolute value in one block. Refuses what a fit must refuse.
#[pyfunction]
fn block_magnitudes<'py>(
    py: Python<'py>,
    parts: Vec<Part<'py>>,
    weights: Option<Object<'py>>,
    drop_missing: bool,
) -> PyResult<Object<'py>> {
    let rows = block(&parts, weights.as_ref(), drop_missing)?;
    Ok(run(py, usize::MAX, || rows.magnitudes())?.to_pyarray(py).into_any())
}

#[pyfunction]
fn merge_moments<'py>(
    py: Python<'py>,
    blocks: Vec<Object<'py>>,
    width: usize,
) -> PyResult<Object<'py>> {
    memory::check_square(width, 3).map_err(to_python)?;
    let mut total = Moments::empty(width);
    for fields in &blocks {
        total.merge(&moments_from_python(fields, width)?);
    }
    moments_to_python(py, &total)
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(fit_remote, module)?)?;
    module.add_function(wrap_pyfunction!(block_moments, module)?)?;
    module.add_function(wrap_pyfunction!(block_magnitudes, module)?)?;
    module.add_function(wrap_pyfunction!(merge_moments, module)?)
}
