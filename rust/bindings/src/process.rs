//! Linear processes, and the bits that given maps keep.

use ndarray::{Ix2, Ix3};
use numpy::prelude::*;
use numpy::{PyArray1, PyArray2, PyArray3};
use ppa_core::process::{self, Names};
use ppa_core::solve;
use ppa_core::solve::fields::FIELDS;
use ppa_core::solve::fields::Quantity::{Correlations, Information, Map, Mean, Std};
use ppa_core::whiten::Covariance;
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
    y_mixing: Bound<'py, PyAny>,
) -> PyResult<([Matrix<'py>; 3], Bound<'py, PyArray1<f64>>)> {
    let wanted = [Correlations, Information, Map(0), Mean(0), Mean(1), Std(0), Std(1)];
    let named =
        wanted.iter().flat_map(|&quantity| FIELDS.iter().find(|field| field.quantity == quantity));
    let (py, held) =
        (pairs.py(), named.map(|field| pairs.getattr(field.name)).collect::<PyResult<Vec<_>>>()?);
    let step = process::OneStep {
        correlations: floats(&held[0])?,
        information: floats(&held[1])?,
        x_map: floats(&held[2])?,
        y_mixing: floats(&y_mixing)?,
        means: [floats(&held[3])?, floats(&held[4])?],
        stds: [floats(&held[5])?, floats(&held[6])?],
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
    let given = Covariance { precision, ..Covariance::new(floats(&matrix)?) };
    run(matrix.py(), given.matrix.len(), || solve::retained_information(&given, maps))
}

#[pyfunction]
fn retained_frontiers<'py>(
    matrix: Bound<'py, PyAny>,
    precision: f64,
    maps: Vec<Bound<'py, PyAny>>,
) -> PyResult<Vec<Bound<'py, PyArray1<f64>>>> {
    let (py, matrix) = (matrix.py(), floats::<Ix2>(&matrix)?);
    let maps = maps.iter().map(floats).collect::<PyResult<Vec<_>>>()?;
    let given = Covariance { precision, ..Covariance::new(matrix) };
    let curves = run(py, matrix.len(), || solve::retained_frontiers(&given, &maps))?;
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
        let purpose = format!("simulating {paths} × {steps} steps of {states} states");
        let mut array = allocate(Ix3(paths, steps, states), &purpose)?;
        let out = array.as_slice_mut().expect("fresh");
        run(py, out.len(), || self.0.fill(out, steps, seed, start))?;
        Ok(array.into_pyarray(py))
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
