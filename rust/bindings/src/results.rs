//! The core's results as the fields of their Python classes, by the core's table of fields.

use ppa_core::solve::fields::{FIELDS, Value};
use ppa_core::solve::{Answer, Bits, Pairs};
use ppa_core::whiten::Options;
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyDict, PyString, PyTuple};

use crate::arrays::frozen;

/// An answer of the solver that can be handed to Python.
pub trait IntoResult: Answer {
    fn into_result<'py>(self, py: Python<'py>, options: &Options) -> PyResult<Bound<'py, PyAny>>;
}

impl IntoResult for Bits {
    fn into_result<'py>(self, py: Python<'py>, _: &Options) -> PyResult<Bound<'py, PyAny>> {
        self.0.into_bound_py_any(py)
    }
}

/// The fields of `ppa_rs.Pairs`, leaving out those that have their default.
impl IntoResult for Pairs {
    fn into_result<'py>(
        mut self,
        py: Python<'py>,
        options: &Options,
    ) -> PyResult<Bound<'py, PyAny>> {
        static NAMES: PyOnceLock<Vec<Py<PyString>>> = PyOnceLock::new();
        let names = NAMES.get_or_init(py, || {
            FIELDS.map(|field| PyString::intern(py, field.name).unbind()).into()
        });
        let fields = PyDict::new(py);
        for (field, name) in FIELDS.iter().zip(names) {
            if let Some(value) = to_object(py, field.take(&mut self, options), !field.is_shared())?
            {
                fields.set_item(name, value)?;
            }
        }
        Ok(fields.into_any())
    }
}

/// With `as_int`, a whole number becomes an `int`.
pub fn to_object(py: Python<'_>, value: Value, as_int: bool) -> PyResult<Option<Bound<'_, PyAny>>> {
    Ok(Some(match value {
        Value::Vector(vector) => frozen(py, vector).into_any(),
        Value::Matrix(matrix) => frozen(py, matrix).into_any(),
        Value::Number(number) if as_int && number == number as u64 as f64 => {
            (number as u64).into_bound_py_any(py)?
        }
        Value::Number(number) => number.into_bound_py_any(py)?,
        Value::Flag(flag) => flag.into_bound_py_any(py)?,
        Value::PerView(values) => {
            let items = values.into_iter().map(|value| to_object(py, value, as_int));
            PyTuple::new(py, items.collect::<PyResult<Vec<_>>>()?)?.into_any()
        }
        Value::Default => return Ok(None),
    }))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    let table = FIELDS.map(|field| {
        let (kind, [least, most]) = (format!("{:?}", field.kind()).to_lowercase(), field.range);
        (field.name, (field.axes, kind, least, most, field.is_shared()))
    });
    module.add("FIELDS", table)
}
