//! Moments and preconditioners, as they travel to and from Python.

use ndarray::{Array1, Ix1, Ix2};
use numpy::ToPyArray;
use ppa_core::moments::{Moments, Preconditioner};
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::arrays::floats;

pub type Object<'py> = Bound<'py, PyAny>;

pub fn vector(array: &Object<'_>) -> PyResult<Array1<f64>> {
    Ok(floats::<Ix1>(array)?.to_owned())
}

/// [`Moments`] travel as a tuple of their fields.
pub fn moments_to_python<'py>(py: Python<'py>, moments: &Moments) -> PyResult<Object<'py>> {
    let Moments { rows, dropped, weight, squared_weight, origin, offset, products } = moments;
    let [origin, offset, products] = [origin, offset, products].map(|v| v.to_pyarray(py));
    (rows, dropped, weight, squared_weight, origin, offset, products).into_bound_py_any(py)
}

pub fn moments_from_python(fields: &Object<'_>, width: usize) -> PyResult<Moments> {
    let (rows, dropped, weight, squared_weight, origin, offset, products) = fields.extract()?;
    let entries = |array: Object<'_>, count: usize| match floats::<Ix1>(&array)? {
        values if values.len() == count => Ok(values.to_vec()),
        _ => Err(PyValueError::new_err("blocks differ in width; give each the same columns")),
    };
    let (origin, offset) = (entries(origin, width)?, entries(offset, width)?);
    let products = entries(products, width * width)?;
    Ok(Moments { rows, dropped, weight, squared_weight, origin, offset, products })
}

/// A [`Preconditioner`] travels likewise.
pub fn preconditioner_to_python<'py>(
    py: Python<'py>,
    preconditioner: &Preconditioner,
) -> PyResult<Object<'py>> {
    let Preconditioner { swap_sides, scale, whitening } = preconditioner;
    let scale = scale.as_ref().map(|scale| scale.to_pyarray(py));
    let whitening =
        whitening.as_ref().map(|(centre, lower)| (centre.to_pyarray(py), lower.to_pyarray(py)));
    (swap_sides, scale, whitening).into_bound_py_any(py)
}

pub fn preconditioner_from_python<'py>(fields: &Object<'py>) -> PyResult<Preconditioner> {
    type Whitening<'py> = Option<(Object<'py>, Object<'py>)>;
    let (swap_sides, scale, whitening): (bool, Option<Object>, Whitening) = fields.extract()?;
    let whitening = match whitening {
        Some((centre, lower)) => Some((vector(&centre)?, floats::<Ix2>(&lower)?.to_owned())),
        None => None,
    };
    Ok(Preconditioner { swap_sides, scale: scale.as_ref().map(vector).transpose()?, whitening })
}
