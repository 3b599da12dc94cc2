//! Rows that are not in this process's memory. Python sums them where they lie (on a cluster,
//! through the functions here) and the core's one `fit` decides what to ask for.

use ndarray::Array1;
use numpy::ToPyArray;
use ppa_core::moments::{Moments, Preconditioner, Source};
use ppa_core::rows::{Layout, Rows};
use ppa_core::runtime::{memory, threads};
use ppa_core::whiten::Input;
use pyo3::prelude::*;

use crate::arrays::GivenTable;
use crate::call::{run, stop_with, to_python};
use crate::fitting::{Solver, solve_input};
use crate::moments::{
    Object, moments_from_python, moments_to_python, preconditioner_from_python,
    preconditioner_to_python, vector,
};
use crate::rows::with_options;

/// A Python `RemoteRows`.
struct RemoteRows {
    rows: Py<PyAny>,
    layout: Layout,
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
    rows: Object<'py>,
    view_widths: Vec<usize>,
    confound_width: Option<usize>,
    solver: Solver,
    bits_only: bool,
) -> PyResult<Object<'py>> {
    let source = RemoteRows {
        rows: rows.clone().unbind(),
        layout: Layout::new(view_widths, confound_width),
    };
    solve_input(rows.py(), || Input::from_source(&source), usize::MAX, &solver.0, bits_only)
}

/// One argument's share of a block: its rows, its name, and where they start in the whole.
type Part<'py> = (GivenTable<'py>, String, usize);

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
    preconditioner: Object<'py>,
) -> PyResult<Object<'py>> {
    let (py, preconditioner) = (preconditioner.py(), preconditioner_from_python(&preconditioner)?);
    let rows = block(&parts, weights.as_ref(), drop_missing)?;
    let moments = run(py, usize::MAX, || threads::alone(|| rows.moments(&preconditioner)))?;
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
