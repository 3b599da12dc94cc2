//! Linear processes, and the bits that given maps keep.

use ndarray::{Ix2, Ix3};
use numpy::prelude::*;
use numpy::{PyArray1, PyArray2, PyArray3};
use ppa_core::pairs::Covariance;
use ppa_core::process::{self, Names};
use pyo3::prelude::*;

use crate::arrays::{allocate, floats};
use crate::call::{run, to_python};

type Matrix<'py> = Bound<'py, PyArray2<f64>>;

/// Work on a square matrix is like work on several times as many rows.
fn numbers_in(matrix: ndarray::ArrayView2<f64>) -> usize {
    matrix.len().saturating_mul(4)
}

/// Refuses a process with too many states before its matrices are built.
#[pyfunction]
fn check_states(states: usize) -> PyResult<()> {
    process::check_states(states).map_err(to_python)
}

#[pyfunction]
fn lyapunov<'py>(
    transition: Bound<'py, PyAny>,
    noise: Bound<'py, PyAny>,
    precision: f64,
    transition_name: &str,
    noise_name: &str,
) -> PyResult<Matrix<'py>> {
    let (py, a, q) = (transition.py(), floats(&transition)?, floats(&noise)?);
    let names = Names { transition: transition_name, noise: noise_name };
    Ok(run(py, numbers_in(a), || process::lyapunov(a, q, precision, names))?.into_pyarray(py))
}

/// The transition, noise, covariance and mean of the process behind a `Pairs` at lag 1.
#[pyfunction]
fn fitted_process<'py>(
    pairs: Bound<'py, PyAny>,
) -> PyResult<([Matrix<'py>; 3], Bound<'py, PyArray1<f64>>)> {
    let fields = [
        "correlations",
        "information",
        "x_map",
        "y_loadings",
        "x_mean",
        "y_mean",
        "x_spread",
        "y_spread",
    ];
    let (py, held) =
        (pairs.py(), fields.iter().map(|&name| pairs.getattr(name)).collect::<PyResult<Vec<_>>>()?);
    let step = process::OneStep {
        correlations: floats(&held[0])?,
        information: floats(&held[1])?,
        x_map: floats(&held[2])?,
        y_loadings: floats(&held[3])?,
        means: [floats(&held[4])?, floats(&held[5])?],
        spreads: [floats(&held[6])?, floats(&held[7])?],
    };
    let (matrices, mean) = run(py, numbers_in(step.x_map), || step.process())?;
    Ok((matrices.map(|matrix| matrix.into_pyarray(py)), mean.into_pyarray(py)))
}

#[pyfunction]
fn transition_over(drift: Bound<'_, PyAny>, step: f64) -> PyResult<Matrix<'_>> {
    let (py, drift) = (drift.py(), floats(&drift)?);
    Ok(run(py, numbers_in(drift), || process::transition_over(drift, step))?.into_pyarray(py))
}

#[pyfunction]
fn covariance_root(covariance: Bound<'_, PyAny>) -> PyResult<Matrix<'_>> {
    let (py, covariance) = (covariance.py(), floats(&covariance)?);
    Ok(run(py, numbers_in(covariance), || process::covariance_root(covariance))?.into_pyarray(py))
}

#[pyfunction]
fn lagged_covariance<'py>(
    transition: Bound<'py, PyAny>,
    covariance: Bound<'py, PyAny>,
    lag: u64,
) -> PyResult<Matrix<'py>> {
    let (py, a, c) = (transition.py(), floats(&transition)?, floats(&covariance)?);
    Ok(run(py, numbers_in(a), || process::lagged_covariance(a, c, lag))?.into_pyarray(py))
}

#[pyfunction]
fn retained_information(
    matrix: Bound<'_, PyAny>,
    precision: f64,
    x_map: Bound<'_, PyAny>,
    y_map: Bound<'_, PyAny>,
) -> PyResult<f64> {
    let maps = [floats(&x_map)?, floats(&y_map)?];
    let given = Covariance { precision, ..Covariance::new(floats(&matrix)?, maps[0].ncols()) };
    run(matrix.py(), given.matrix.len(), || process::retained_information(&given, maps))
}

#[pyfunction]
fn retained_frontiers<'py>(
    matrix: Bound<'py, PyAny>,
    precision: f64,
    maps: Vec<Bound<'py, PyAny>>,
) -> PyResult<Vec<Bound<'py, PyArray1<f64>>>> {
    let (py, matrix) = (matrix.py(), floats::<Ix2>(&matrix)?);
    let maps = maps.iter().map(floats).collect::<PyResult<Vec<_>>>()?;
    let given = Covariance { precision, ..Covariance::new(matrix, matrix.nrows() / 2) };
    let curves = run(py, matrix.len(), || process::retained_frontiers(&given, &maps))?;
    Ok(curves.into_iter().map(|bits| bits.into_pyarray(py)).collect())
}

#[pyclass(frozen, module = "ppa_rs._ppa_core")]
struct Simulator(process::Simulator);

#[pymethods]
impl Simulator {
    #[new]
    fn new(
        transition: Bound<'_, PyAny>,
        noise: Bound<'_, PyAny>,
        covariance: Bound<'_, PyAny>,
        mean: Bound<'_, PyAny>,
    ) -> PyResult<Self> {
        let (a, q, c) = (floats(&transition)?, floats(&noise)?, floats(&covariance)?);
        let centre = floats(&mean)?;
        run(mean.py(), numbers_in(a), || process::Simulator::new(a, q, c, centre)).map(Self)
    }

    fn paths<'py>(
        &self,
        py: Python<'py>,
        paths: usize,
        steps: usize,
        seed: u64,
        start: Option<Bound<'py, PyAny>>,
    ) -> PyResult<Bound<'py, PyArray3<f64>>> {
        let (states, start) = (self.0.states(), start.as_ref().map(floats).transpose()?);
        let numbers = paths as f64 * steps as f64 * states as f64;
        let purpose = format!("simulating {paths} × {steps} steps of {states} states");
        ppa_core::memory::check_room(numbers, &purpose).map_err(to_python)?;
        let array = allocate(py, Ix3(paths, steps, states))?;
        let mut borrowed = array.readwrite();
        let out = borrowed.as_slice_mut()?;
        run(py, out.len(), || self.0.fill(out, steps, seed, start))?;
        Ok(array)
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(check_states, module)?)?;
    module.add_function(wrap_pyfunction!(lyapunov, module)?)?;
    module.add_function(wrap_pyfunction!(fitted_process, module)?)?;
    module.add_function(wrap_pyfunction!(transition_over, module)?)?;
    module.add_function(wrap_pyfunction!(covariance_root, module)?)?;
    module.add_function(wrap_pyfunction!(lagged_covariance, module)?)?;
    module.add_function(wrap_pyfunction!(retained_information, module)?)?;
    module.add_function(wrap_pyfunction!(retained_frontiers, module)?)?;
    module.add_class::<Simulator>()
}
