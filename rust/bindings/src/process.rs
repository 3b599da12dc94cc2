//! Linear processes, and the bits that given maps keep.

use ndarray::{Ix2, Ix3};
use numpy::prelude::*;
use numpy::{PyArray1, PyArray2, PyArray3, PyReadwriteArray3};
use ppa_core::process::{self, Dynamics, Fitted, Names, Sets, Time};
use ppa_core::solve;
use ppa_core::solve::fields::FIELDS;
use ppa_core::solve::fields::Quantity::{Correlations, Information, Map, Mean, Std};
use ppa_core::whiten::Covariance;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::arrays::{allocate, floats};
use crate::call::{run, to_python};
use crate::rows::GivenRows;

type Vector<'py> = Bound<'py, PyArray1<f64>>;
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
    a: Bound<'py, PyAny>,
    q: Bound<'py, PyAny>,
    precision: f64,
    continuous: bool,
) -> PyResult<Matrix<'py>> {
    let (py, matrix, noise) = (a.py(), floats(&a)?, floats(&q)?);
    let time = if continuous { Time::Continuous } else { Time::Discrete };
    let (dynamics, names) =
        (Dynamics { matrix, time, may_be_marginal: true }, Names { transition: "a", noise: "q" });
    Ok(run(py, numbers_in(matrix), || dynamics.solution(noise, precision, names))?.into_pyarray(py))
}

/// As [`lyapunov`], where the noise must be a covariance. Errors call the transition by `name`.
#[pyfunction]
fn stationary_covariance<'py>(
    transition: Bound<'py, PyAny>,
    noise: Bound<'py, PyAny>,
    precision: f64,
    name: &str,
    may_be_marginal: bool,
) -> PyResult<Matrix<'py>> {
    let (py, matrix, noise) = (transition.py(), floats(&transition)?, floats(&noise)?);
    let dynamics = Dynamics { matrix, time: Time::Discrete, may_be_marginal };
    let names = Names { transition: name, noise: "noise" };
    Ok(run(py, numbers_in(matrix), || dynamics.covariance(noise, precision, names))?
        .into_pyarray(py))
}

/// The coefficients side by side, the offset and the noise, from the `Pairs` of past and present.
#[pyfunction]
fn fitted_process<'py>(
    pairs: Bound<'py, PyAny>,
    y_mixing: Bound<'py, PyAny>,
) -> PyResult<(Matrix<'py>, Vector<'py>, Matrix<'py>)> {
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
    let Fitted { coefficients, offset, noise } = run(py, numbers_in(step.x_map), || step.fitted())?;
    Ok((coefficients.into_pyarray(py), offset.into_pyarray(py), noise.into_pyarray(py)))
}

/// The fields of an `Orders`.
#[pyfunction]
fn compare_orders(
    py: Python<'_>,
    rows: GivenRows<'_>,
) -> PyResult<(u64, Vec<usize>, Vec<f64>, usize)> {
    let rows = rows.rows()?;
    let found =
        run(py, rows.len().saturating_mul(rows.width()), || process::compare_orders(&rows))?;
    Ok((found.rows, found.ranks, found.log_determinants, found.targets))
}

/// The fields of a `Transfer`, by name.
#[pyfunction]
fn transfer_entropy<'py>(
    py: Python<'py>,
    rows: GivenRows<'py>,
    members: Vec<Vec<usize>>,
    lags: usize,
    means: usize,
    test: bool,
) -> PyResult<Bound<'py, PyDict>> {
    let (rows, sets) = (rows.rows()?, Sets { members, lags, means });
    let numbers = rows.len().saturating_mul(rows.width());
    let (found, fields) =
        (run(py, numbers, || process::transfer_entropy(&rows, &sets, test))?, PyDict::new(py));
    fields.set_item("bits", found.bits.into_pyarray(py))?;
    fields.set_item("p_values", found.p_values.map(|p_values| p_values.into_pyarray(py)))?;
    fields.set_item("source_ranks", found.source_ranks)?;
    fields.set_item("target_ranks", found.target_ranks)?;
    fields.set_item("autocorrelations", found.autocorrelations.into_pyarray(py))?;
    fields.set_item("varies", found.varies)?;
    fields.set_item("rows", found.rows)?;
    fields.set_item("freedom", found.freedom)?;
    Ok(fields)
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
) -> PyResult<Vec<Vector<'py>>> {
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

#[pyclass(frozen, module = "ppa_rs._ppa_core")]
struct Recursion(process::Recursion);

#[pymethods]
impl Recursion {
    #[new]
    fn new(
        coefficients: Bound<'_, PyAny>,
        centre: Bound<'_, PyAny>,
        offset: Bound<'_, PyAny>,
    ) -> PyResult<Self> {
        process::Recursion::new(floats(&coefficients)?, floats(&centre)?, floats(&offset)?)
            .map(Self)
            .map_err(to_python)
    }

    fn fixed_point<'py>(&self, py: Python<'py>) -> PyResult<Vector<'py>> {
        Ok(run(py, usize::MAX, || Ok(self.0.fixed_point()))?.into_pyarray(py))
    }

    /// In place, in an array of shape (paths, steps, states) that nothing else refers to.
    fn complete(&self, mut paths: PyReadwriteArray3<'_, f64>) -> PyResult<()> {
        let (py, steps) = (paths.py(), paths.shape()[1]);
        let paths = paths.as_slice_mut()?;
        run(py, paths.len(), || self.0.complete(paths, steps))
    }

    fn forecast<'py>(
        &self,
        recent: Bound<'py, PyAny>,
        noise: Bound<'py, PyAny>,
        steps: usize,
    ) -> PyResult<(Bound<'py, PyArray3<f64>>, Matrix<'py>)> {
        let (py, recent, noise) = (recent.py(), floats(&recent)?, floats(&noise)?);
        let numbers = steps.saturating_mul(noise.len());
        let (means, stds) = run(py, numbers, || self.0.forecast(recent, noise, steps))?;
        Ok((means.into_pyarray(py), stds.into_pyarray(py)))
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(check_states, module)?)?;
    module.add_function(wrap_pyfunction!(lyapunov, module)?)?;
    module.add_function(wrap_pyfunction!(stationary_covariance, module)?)?;
    module.add_function(wrap_pyfunction!(fitted_process, module)?)?;
    module.add_function(wrap_pyfunction!(compare_orders, module)?)?;
    module.add_function(wrap_pyfunction!(transfer_entropy, module)?)?;
    module.add_function(wrap_pyfunction!(transition_over, module)?)?;
    module.add_function(wrap_pyfunction!(covariance_root, module)?)?;
    module.add_function(wrap_pyfunction!(lagged_covariance, module)?)?;
    module.add_function(wrap_pyfunction!(retained_information, module)?)?;
    module.add_function(wrap_pyfunction!(retained_frontiers, module)?)?;
    module.add_class::<Recursion>()?;
    module.add_class::<Simulator>()
}
