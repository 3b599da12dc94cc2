//! Tests, intervals and held-out checks.

use ndarray::{Array2, Ix1, Ix2};
use numpy::prelude::*;
use numpy::{PyArray1, PyArray2, PyReadonlyArray1};
use ppa_core::inference::{self, Autocorrelation, Class, Movement, Plan, Scores, Shuffles};
use ppa_core::runtime::memory::check_room;
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;

use crate::arrays::{floats, frozen};
use crate::call::{run, to_python};
use crate::fitting::Solver;
use crate::rows::GivenRows;

/// Resampling is long even on few numbers, so it always releases the GIL.
const LONG: usize = usize::MAX;

type Matrix<'py> = Bound<'py, PyArray2<f64>>;

#[pyclass(frozen)]
#[derive(Default)]
pub struct Progress(pub ppa_core::runtime::Progress);

#[pymethods]
impl Progress {
    #[new]
    fn new() -> Self {
        Self::default()
    }

    fn read(&self) -> (usize, usize) {
        self.0.read()
    }
}

/// The indices of the rows that count.
#[pyfunction]
fn usable_rows<'py>(
    py: Python<'py>,
    study: GivenRows<'py>,
) -> PyResult<Bound<'py, PyArray1<isize>>> {
    let rows = study.rows()?;
    let usable = run(py, LONG, || inference::usable_rows(&rows))?;
    Ok(PyArray1::from_iter(py, usable.into_iter().map(|row| row as isize)))
}

/// The whitened x and y, and the directions removed from both.
#[pyfunction]
fn scores<'py>(
    py: Python<'py>,
    study: GivenRows<'py>,
    solver: Solver,
) -> PyResult<[Matrix<'py>; 3]> {
    let rows = study.rows()?;
    let Scores { x, y, removed, .. } = run(py, LONG, || Scores::new(&rows, &solver.0))?;
    Ok([x, y, removed].map(|table| table.into_pyarray(py)))
}

#[pyfunction]
fn serial_evidence<'py>(
    table: Bound<'py, PyAny>,
    removed: Bound<'py, PyAny>,
    runs: Vec<usize>,
) -> PyResult<f64> {
    let (py, table, removed) = (table.py(), floats::<Ix2>(&table)?, floats::<Ix2>(&removed)?);
    run(py, LONG, || Ok(Autocorrelation::of(&table, &removed, &runs)?.evidence()))
}

/// The p-values, and the resamples' bits.
#[pyfunction]
fn step_down<'py>(
    py: Python<'py>,
    scores: (Bound<'py, PyAny>, Bound<'py, PyAny>, Bound<'py, PyAny>),
    shrunk: bool,
    shuffles: (Vec<(usize, usize, bool)>, String),
    draws: (usize, u64),
    needed: usize,
    progress: &Progress,
) -> PyResult<(Bound<'py, PyArray1<f64>>, Matrix<'py>)> {
    let ((x, y, removed), (classes, movement), (wanted, seed)) = (scores, shuffles, draws);
    let (x, y, removed) = (floats::<Ix2>(&x)?, floats::<Ix2>(&y)?, floats::<Ix2>(&removed)?);
    let movement = match movement.as_str() {
        "permutation" => Movement::Permute,
        "shift" => Movement::Shift,
        _ => Movement::Stay,
    };
    let classes = classes.into_iter().map(|(units, size, flip)| Class { units, size, flip });
    let shuffles = Shuffles { classes: classes.collect(), movement, wanted, seed };
    let found = run(py, LONG, || {
        check_room((x.len() + y.len() + removed.len()) as f64, "the test")?;
        let [x, y, removed] = [x.to_owned(), y.to_owned(), removed.to_owned()];
        inference::step_down(&Scores { x, y, removed, shrunk }, &shuffles, needed, &progress.0)
    })?;
    Ok((frozen(py, found.p_values), frozen(py, found.null)))
}

/// A row for each pair: lambda, F, its two degrees of freedom, and the p-value.
#[pyfunction]
fn wilks(
    py: Python<'_>,
    information: Vec<f64>,
    rank: (usize, usize),
    freedom: f64,
) -> PyResult<Matrix<'_>> {
    let lines = inference::wilks(&information, rank, freedom).map_err(to_python)?;
    let numbers = |line: inference::Wilks| {
        [line.lambda, line.f, line.degrees_of_freedom.0, line.degrees_of_freedom.1, line.p_value]
    };
    Ok(frozen(py, Array2::from(lines.into_iter().map(numbers).collect::<Vec<_>>())))
}

/// The intervals of the correlations, the bits and each side's loadings, and the block length.
#[pyfunction]
fn bootstrap<'py>(
    py: Python<'py>,
    study: GivenRows<'py>,
    solver: Solver,
    groups: Option<PyReadonlyArray1<'py, usize>>,
    plan: (Option<usize>, usize, f64, u64),
    progress: &Progress,
) -> PyResult<Bound<'py, PyAny>> {
    let rows = study.rows()?;
    let groups = groups.as_ref().map(|groups| groups.as_slice()).transpose()?;
    let (block, resamples, level, seed) = plan;
    let plan = Plan { groups, block, resamples, level, seed };
    let found = run(py, LONG, || inference::bootstrap(&rows, &solver.0, &plan, &progress.0))?;
    let bits = frozen(py, ndarray::arr1(&found.mutual_information));
    let (x, y) = (frozen(py, found.x_loadings), frozen(py, found.y_loadings));
    (frozen(py, found.correlations), bits, x, y, found.block).into_bound_py_any(py)
}

/// For each shrinkage, the held-out and training correlations; `None` if the rows are too few.
#[pyfunction]
fn cross_validate<'py>(
    py: Python<'py>,
    study: GivenRows<'py>,
    solver: Solver,
    folds: PyReadonlyArray1<'py, usize>,
    grid: Vec<[f64; 2]>,
    progress: &Progress,
) -> PyResult<Vec<Option<[Matrix<'py>; 2]>>> {
    let (rows, folds) = (study.rows()?, folds.as_slice()?);
    let weights = study.weights.as_ref().map(floats::<Ix1>).transpose()?;
    let trials = run(py, LONG, || {
        inference::cross_validate(&rows, weights, folds, &solver.0, &grid, &progress.0)
    })?;
    let convert = |trial: inference::Trial| [trial.held_out, trial.training].map(|r| frozen(py, r));
    Ok(trials.into_iter().map(|trial| trial.map(convert)).collect())
}

/// In place, with one row per variable.
#[pyfunction]
fn gaussianize<'py>(py: Python<'py>, variables: Matrix<'py>) -> PyResult<()> {
    let mut variables = variables.try_readwrite()?;
    let mut variables = variables.as_array_mut();
    run(py, variables.len(), || inference::gaussianize_rows(&mut variables))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Progress>()?;
    module.add_function(wrap_pyfunction!(usable_rows, module)?)?;
    module.add_function(wrap_pyfunction!(scores, module)?)?;
    module.add_function(wrap_pyfunction!(serial_evidence, module)?)?;
    module.add_function(wrap_pyfunction!(step_down, module)?)?;
    module.add_function(wrap_pyfunction!(wilks, module)?)?;
    module.add_function(wrap_pyfunction!(bootstrap, module)?)?;
    module.add_function(wrap_pyfunction!(cross_validate, module)?)?;
    module.add_function(wrap_pyfunction!(gaussianize, module)?)
}
