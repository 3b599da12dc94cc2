//! Rows that are not in this process's memory. Python sums them where they lie (on a cluster,
//! through the functions here) and the core's one `fit` decides what to ask for.

use ndarray::Array1;
use numpy::{PyArray1, ToPyArray};
use ppa_core::moments::{Moments, Preconditioner, Source};
use ppa_core::rows::Layout;
use ppa_core::runtime::{memory, threads};
use ppa_core::whiten::Input;
use pyo3::prelude::*;

use crate::call::{run, stop_with, to_python};
use crate::fitting::{Solver, solve_input};
use crate::moments::{
    Object, moments_from_python, moments_to_python, preconditioner_from_python,
    preconditioner_to_python, vector,
};
use crate::rows::{GivenRows, layout_of_rows};

/// A Python `RemoteRows`.
pub struct RemoteRows {
    rows: Py<PyAny>,
    layout: Layout,
}

impl<'py> FromPyObject<'_, 'py> for RemoteRows {
    type Error = PyErr;

    fn extract(source: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        let layout = layout_of_rows(&source.getattr("rows")?)?;
        Ok(Self { rows: source.to_owned().unbind(), layout })
    }
}

impl Source for RemoteRows {
    fn layout(&self) -> &Layout {
        &self.layout
    }

    fn precision(&self) -> ppa_core::Result<Vec<f64>> {
        let precision = Python::attach(|py| vector(&self.rows.bind(py).getattr("precision")?));
        Ok(precision.map_err(stop_with)?.to_vec())
    }

    fn moments(&self, preconditioner: &Preconditioner) -> ppa_core::Result<Moments> {
        Python::attach(|py| {
            let arguments = (preconditioner_to_python(py, preconditioner)?,);
            let fields = self.rows.bind(py).call_method1("moments", arguments)?;
            moments_from_python(&fields, self.layout.width())
        })
        .map_err(stop_with)
    }

    fn magnitudes(&self) -> ppa_core::Result<Array1<f64>> {
        Python::attach(|py| vector(&self.rows.bind(py).call_method0("magnitudes")?))
            .map_err(stop_with)
    }
}

#[pyfunction]
fn fit_remote<'py>(
    py: Python<'py>,
    source: RemoteRows,
    solver: Solver,
    bits_only: bool,
) -> PyResult<Object<'py>> {
    solve_input(py, || Input::from_source(&source), usize::MAX, &solver.0, bits_only)
}

/// For each set of ranges of the rows, their moments; and then each column's machine epsilon. On
/// this thread alone, since a scheduler gives each task one core.
#[pyfunction]
fn block_moments<'py>(
    rows: GivenRows<'py>,
    blocks: Vec<Vec<(usize, usize)>>,
    preconditioner: Object<'py>,
) -> PyResult<(Vec<Object<'py>>, Bound<'py, PyArray1<f64>>)> {
    let (py, preconditioner) = (preconditioner.py(), preconditioner_from_python(&preconditioner)?);
    let rows = rows.rows()?;
    let ranges = |block: Vec<(usize, usize)>| {
        block.into_iter().map(|(start, end)| start..end.min(rows.len())).collect()
    };
    let blocks: Vec<_> = blocks.into_iter().map(ranges).collect();
    let sum = || ppa_core::moments::block_moments(&rows, &blocks, &preconditioner);
    let found = run(py, usize::MAX, || threads::alone(sum))?;
    let found = found.iter().map(|moments| moments_to_python(py, moments));
    Ok((found.collect::<PyResult<_>>()?, rows.precision().to_pyarray(py)))
}

/// Each column's largest absolute value. Refuses what a fit must refuse.
#[pyfunction]
fn block_magnitudes<'py>(py: Python<'py>, rows: GivenRows<'py>) -> PyResult<Object<'py>> {
    let rows = rows.rows()?;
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
