//! NumPy arrays in, NumPy arrays out.

use std::borrow::Cow;

use ndarray::{Array, ArrayView, Dimension, Ix2};
use numpy::npyffi::{_PyArray_GET_ITEM_DATA, NPY_ARRAY_WRITEABLE};
use numpy::prelude::*;
use numpy::{Element, PyArray, PyUntypedArray};
use ppa_core::rows::{Csr, Panel, Stored, Table, Values};
use pyo3::exceptions::PyTypeError;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use crate::call::to_python;

/// The kind and size of the elements, if this is a plain array that Rust may read as it lies:
/// no subclass, aligned, and in this machine's byte order.
#[inline(always)]
fn element_type(object: &Bound<'_, PyAny>, dimensions: usize) -> Option<(u8, usize)> {
    let array = object.cast_exact::<PyUntypedArray>().ok()?;
    let dtype = array.dtype();
    let plain = array.is_aligned()
        && array.ndim() == dimensions
        && dtype.is_native_byteorder() != Some(false);
    plain.then(|| (dtype.kind(), dtype.itemsize()))
}

/// Borrows an array without rust-numpy's borrow tracking, which costs more than a small update.
///
/// # Safety
/// [`element_type`] must have found `D`'s dimensions and `T`'s layout. Nothing here writes to a
/// user's array; as with any NumPy function, another thread that does so gets a mixed result.
unsafe fn view<'a, T: Element, D: Dimension>(object: &'a Bound<'_, PyAny>) -> ArrayView<'a, T, D> {
    unsafe { object.cast_unchecked::<PyArray<T, D>>().as_raw_array().deref_into_view() }
}

/// The array in place, if it has `D`'s dimensions and a type that the core reads.
/// A 1-D array is one row.
pub fn values<'a, D: Dimension>(object: &'a Bound<'_, PyAny>) -> Option<Values<'a>> {
    fn matrix<T, D: Dimension>(view: ArrayView<'_, T, D>) -> Option<ArrayView<'_, T, Ix2>> {
        match view.ndim() {
            1 => view.insert_axis(ndarray::Axis(0)).into_dimensionality().ok(),
            _ => view.into_dimensionality().ok(),
        }
    }
    // SAFETY: each arm names the type that was just found.
    unsafe {
        match element_type(object, D::NDIM?)? {
            (b'f', 8) => matrix(view::<f64, D>(object)).map(Values::from),
            (b'f', 4) => matrix(view::<f32, D>(object)).map(Values::from),
            (b'i', 8) => matrix(view::<i64, D>(object)).map(Values::from),
            (b'i', 4) => matrix(view::<i32, D>(object)).map(Values::from),
            (b'i', 2) => matrix(view::<i16, D>(object)).map(Values::from),
            (b'u', 1) => matrix(view::<u8, D>(object)).map(Values::from),
            _ => None,
        }
    }
}

/// Sets `found` to the [`values`] of one or two dimensions, if there are any. Making a general view
/// and moving it about costs as much as the rest of a one-row update.
#[inline(always)]
pub fn read_row_or_rows<'a>(object: &'a Bound<'_, PyAny>, found: &mut Values<'a>) -> bool {
    if let Ok(array) = object.cast_exact::<PyUntypedArray>()
        && let &[columns] | &[_, columns] = array.shape()
        && array.is_c_contiguous()
        && element_type(object, array.ndim()) == Some((b'f', 8))
        && !array.is_empty()
    {
        let rows = if array.ndim() == 2 { array.shape()[0] } else { 1 };
        // SAFETY: as in `view`, for aligned, contiguous float64 of this shape.
        *found = Values::F64(unsafe {
            let data = object.cast_unchecked::<numpy::PyArrayDyn<f64>>().data();
            ArrayView::from_shape_ptr((rows, columns), data)
        });
        return true;
    }
    let general = values::<Ix2>(object).or_else(|| values::<ndarray::Ix1>(object));
    general.map(|general| *found = general).is_some()
}

/// The matrices along the first axis of a plain float array.
pub enum Layers<'a> {
    F64(ndarray::ArrayView3<'a, f64>),
    F32(ndarray::ArrayView3<'a, f32>),
}

impl<'a> Layers<'a> {
    pub fn new(object: &'a Bound<'_, PyAny>) -> PyResult<Self> {
        match element_type(object, 3) {
            // SAFETY: the type and the dimensions were just checked.
            Some((b'f', 4)) => Ok(Self::F32(unsafe { view(object) })),
            _ => floats(object).map(Self::F64),
        }
    }

    pub fn dim(&self) -> (usize, usize, usize) {
        match self {
            Self::F64(layers) => layers.dim(),
            Self::F32(layers) => layers.dim(),
        }
    }

    pub fn get(&self, index: usize) -> Values<'a> {
        match *self {
            Self::F64(layers) => layers.index_axis_move(ndarray::Axis(0), index).into(),
            Self::F32(layers) => layers.index_axis_move(ndarray::Axis(0), index).into(),
        }
    }
}

/// A plain array, or the row starts, columns, values and width of a SciPy matrix in CSR format.
enum GivenPanel<'py> {
    Dense(Bound<'py, PyAny>),
    Sparse([Bound<'py, PyAny>; 3], usize),
}

impl<'py> GivenPanel<'py> {
    fn new(object: Bound<'py, PyAny>) -> PyResult<Self> {
        if object.is_instance_of::<PyUntypedArray>() {
            return Ok(Self::Dense(object));
        }
        let contiguous = object.py().import("numpy")?.getattr("ascontiguousarray")?;
        let part = |name, dtype: Option<&str>| contiguous.call1((object.getattr(name)?, dtype));
        let parts =
            [part("indptr", Some("i8"))?, part("indices", Some("i4"))?, part("data", None)?];
        Ok(Self::Sparse(parts, object.getattr("shape")?.get_item(1)?.extract()?))
    }

    fn values(&self) -> PyResult<Values<'_>> {
        fn slice<'a, T: Element>(array: &'a Bound<'_, PyAny>, kind: u8) -> Option<&'a [T]> {
            let plain = element_type(array, 1) == Some((kind, size_of::<T>()));
            // SAFETY: the type and the dimensions were just checked.
            plain.then(|| unsafe { view::<T, ndarray::Ix1>(array) }.to_slice()).flatten()
        }
        let ([starts, columns, entries], width) = match self {
            Self::Dense(array) => return values::<Ix2>(array).ok_or_else(unprepared),
            Self::Sparse(parts, width) => (parts, *width),
        };
        let stored =
            slice(entries, b'f').map(Stored::F64).or_else(|| slice(entries, b'f').map(Stored::F32));
        let ((starts, columns), stored) =
            slice(starts, b'i').zip(slice(columns, b'i')).zip(stored).ok_or_else(unprepared)?;
        Csr::new(starts, columns, stored, width).map(Values::Sparse).map_err(to_python)
    }
}

fn unprepared() -> PyErr {
    PyTypeError::new_err("an array reached the core unprepared; call it through ppa_rs")
}

/// A plain float64 array, as `as_floats` makes it in Python.
pub fn floats<'a, D: Dimension>(object: &'a Bound<'_, PyAny>) -> PyResult<ArrayView<'a, f64, D>> {
    match D::NDIM.and_then(|dimensions| element_type(object, dimensions)) {
        // SAFETY: the type and the dimensions were just checked.
        Some((b'f', 8)) => Ok(unsafe { view(object) }),
        _ => Err(unprepared()),
    }
}

/// One argument's rows, as `as_table` makes them in Python: a plain array or a `Columns`.
pub struct GivenTable<'py> {
    panels: Vec<GivenPanel<'py>>,
    /// Each panel's machine epsilon; empty where its type tells.
    precisions: Vec<f64>,
    names: Option<Vec<String>>,
}

impl<'py> FromPyObject<'_, 'py> for GivenTable<'py> {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        if object.is_exact_instance_of::<PyUntypedArray>() {
            return Ok(Self {
                panels: vec![GivenPanel::Dense(object.to_owned())],
                precisions: Vec::new(),
                names: None,
            });
        }
        let py = object.py();
        // They are only for messages, so a name that is not valid Unicode may lose a character.
        let names: Option<Vec<Bound<'py, PyAny>>> =
            object.getattr(intern!(py, "names"))?.extract()?;
        let panels = object.getattr(intern!(py, "panels"))?;
        Ok(Self {
            panels: panels
                .cast::<PyTuple>()?
                .iter()
                .map(GivenPanel::new)
                .collect::<PyResult<_>>()?,
            precisions: object.getattr(intern!(py, "precisions"))?.extract()?,
            names: names.map(|names| names.iter().map(|name| name.to_string()).collect()),
        })
    }
}

impl GivenTable<'_> {
    /// `label` is the argument's name in error messages.
    pub fn table(&self, label: impl Into<Cow<'static, str>>) -> PyResult<Table<'_>> {
        let mut panels = Vec::with_capacity(self.panels.len());
        for (index, array) in self.panels.iter().enumerate() {
            let mut panel = Panel::new(array.values()?);
            panel.precision = self.precisions.get(index).copied().unwrap_or(panel.precision);
            panels.push(panel);
        }
        Table::from_panels(label, panels, self.names.clone()).map_err(to_python)
    }
}

/// A read-only NumPy array, for the members of an immutable result.
pub fn frozen<D: Dimension>(py: Python<'_>, array: Array<f64, D>) -> Bound<'_, PyArray<f64, D>> {
    // Handing over the allocation needs a second Python object, which costs more than a short copy.
    let array = if array.len() <= 512 { array.to_pyarray(py) } else { array.into_pyarray(py) };
    // SAFETY: the pointer is that of a live array, which nothing else has seen yet.
    unsafe { (*_PyArray_GET_ITEM_DATA(array.as_array_ptr())).flags &= !NPY_ARRAY_WRITEABLE };
    array
}

/// Zeros for a result that NumPy will take over, or a `MemoryError` where Rust would abort.
pub fn allocate<D: Dimension>(shape: D, purpose: &str) -> PyResult<Array<f64, D>> {
    let count = shape.slice().iter().map(|&length| length as f64).product();
    ppa_core::runtime::memory::check_room(count, purpose).map_err(to_python)?;
    Ok(Array::zeros(shape))
}
