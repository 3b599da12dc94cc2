//! Fits from rows and from covariances. With `bits_only`, each returns a float and not fields.

use ndarray::{Axis, Ix1};
use ppa_core::rows::{Rows, Table};
use ppa_core::solve::{self, Bits, Pairs};
use ppa_core::whiten::{Covariance, Cut, Input, Options, ViewOptions};
use pyo3::prelude::*;
use pyo3::types::PyInt;

use crate::arrays::{floats, frozen};
use crate::call::{run, to_python};
use crate::moments::moments_to_python;
use crate::results::IntoResult;
use crate::rows::{GivenRows, plain};

/// The solver's options, as `solver_options` makes them in Python.
pub struct Solver(pub Options);

impl<'py> FromPyObject<'_, 'py> for Solver {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        if object.is_none() {
            return Ok(Self(Options::default()));
        }
        let (k, epsilon, shrinkage, cuts, reversible, regression, relative_weights): (
            _,
            _,
            Vec<f64>,
            Vec<Option<Bound<PyAny>>>,
            _,
            _,
            _,
        ) = object.extract()?;
        let view = |(shrinkage, cut): (f64, Option<Bound<PyAny>>)| {
            let pca = cut.map(|cut| match cut.is_instance_of::<PyInt>() {
                true => cut.extract().map(Cut::Count),
                false => cut.extract().map(Cut::Share),
            });
            Ok(ViewOptions { shrinkage, pca: pca.transpose()? })
        };
        let views = shrinkage.into_iter().zip(cuts).map(view).collect::<PyResult<_>>()?;
        Ok(Self(Options {
            k,
            epsilon,
            views,
            reversible,
            regression,
            relative_weights,
            route: None,
        }))
    }
}

/// Solves what `input` makes, which comes to about `numbers` numbers.
pub fn solve_input<'py, 'a>(
    py: Python<'py>,
    input: impl FnOnce() -> Input<'a> + Send,
    numbers: usize,
    options: &Options,
    bits_only: bool,
) -> PyResult<Bound<'py, PyAny>> {
    if bits_only {
        run(py, numbers, || solve::solve::<Bits>(&mut input(), options))?.into_result(py, options)
    } else {
        run(py, numbers, || solve::solve::<Pairs>(&mut input(), options))?.into_result(py, options)
    }
}

#[pyfunction]
fn fit<'py>(
    py: Python<'py>,
    rows: GivenRows<'py>,
    solver: Solver,
    bits_only: bool,
) -> PyResult<Bound<'py, PyAny>> {
    let rows = rows.rows()?;
    solve_input(
        py,
        || Input::from_source(&rows),
        rows.len().saturating_mul(rows.width()),
        &solver.0,
        bits_only,
    )
}

/// As [`fit`], for arrays and nothing else: x, y and any confounds, or with a lag one series. `None`
/// if they need to be read in Python first.
#[pyfunction]
fn fit_plain<'py>(
    py: Python<'py>,
    arrays: Vec<Bound<'py, PyAny>>,
    lag: Option<usize>,
    solver: Solver,
    bits_only: bool,
) -> PyResult<Option<Bound<'py, PyAny>>> {
    let labels = if lag.is_some() { &["z"][..] } else { &["x", "y", "confounds"] };
    let mut tables = Vec::with_capacity(3);
    for (array, &label) in arrays.iter().zip(labels) {
        let values = match plain(array) {
            Some(values) => values,
            None => match floats::<Ix1>(array) {
                Ok(column) => column.insert_axis(Axis(1)).into(),
                Err(_) => return Ok(None),
            },
        };
        tables.push(Table::new(label, values));
    }
    let rows = match lag {
        Some(lag) if lag >= tables[0].len() => return Ok(None),
        Some(lag) => Rows::lagged(&tables, lag),
        None => {
            let confounds = if tables.len() > 2 { tables.pop() } else { None };
            Rows::with_confounds(tables, confounds)
        }
    };
    let rows = rows.map_err(to_python)?;
    let numbers = rows.len().saturating_mul(rows.width());
    solve_input(py, || Input::from_source(&rows), numbers, &solver.0, bits_only).map(Some)
}

/// Also gives the moments and each column's machine epsilon, so that a stream can go on from them;
/// or `None` if the rows were wide or had to be rescaled.
#[pyfunction]
fn fit_keeping_moments<'py>(
    py: Python<'py>,
    rows: GivenRows<'py>,
    solver: Solver,
) -> PyResult<(Bound<'py, PyAny>, Option<Bound<'py, PyAny>>)> {
    let (rows, Solver(options)) = (rows.rows()?, solver);
    let (pairs, kept) = run(py, rows.len().saturating_mul(rows.width()), || {
        let mut input = Input::from_source(&rows);
        let pairs: Pairs = solve::solve(&mut input, &options)?;
        Ok((
            pairs,
            input
                .known_moments()
                .map(|(moments, precision)| (moments.clone().recentred(), precision.to_vec())),
        ))
    })?;
    let kept = kept.map(|(moments, precision)| {
        pyo3::IntoPyObjectExt::into_bound_py_any(
            (moments_to_python(py, &moments)?, frozen(py, ndarray::Array1::from(precision))),
            py,
        )
    });
    Ok((pairs.into_result(py, &options)?, kept.transpose()?))
}

#[pyfunction]
fn from_covariance<'py>(
    matrix: Bound<'py, PyAny>,
    precision: f64,
    split: usize,
    mean: Option<Bound<'py, PyAny>>,
    n_samples: Option<f64>,
    solver: Solver,
    bits_only: bool,
) -> PyResult<Bound<'py, PyAny>> {
    let mean = mean.as_ref().map(floats).transpose()?;
    let given = Covariance { matrix: floats(&matrix)?, mean, n_samples, precision };
    let layout = given.split_at(split).map_err(to_python)?;
    let input = || Input::from_covariance(given, &layout);
    solve_input(matrix.py(), input, given.matrix.len(), &solver.0, bits_only)
}

#[pyfunction]
fn principal_components<'py>(
    matrix: Bound<'py, PyAny>,
    precision: f64,
) -> PyResult<[Bound<'py, PyAny>; 3]> {
    let (py, given) = (matrix.py(), Covariance { precision, ..Covariance::new(floats(&matrix)?) });
    let found = run(py, given.matrix.len(), || solve::principal_components(&given))?;
    let (variances, entropy) = (frozen(py, found.variances), frozen(py, found.entropy));
    Ok([variances.into_any(), frozen(py, found.map).into_any(), entropy.into_any()])
}

#[pyfunction]
fn bias_in_bits(n: f64, x_rank: usize, y_rank: usize) -> Option<f64> {
    solve::bias_in_bits(n, x_rank, y_rank)
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(fit, module)?)?;
    module.add_function(wrap_pyfunction!(fit_plain, module)?)?;
    module.add_function(wrap_pyfunction!(fit_keeping_moments, module)?)?;
    module.add_function(wrap_pyfunction!(from_covariance, module)?)?;
    module.add_function(wrap_pyfunction!(principal_components, module)?)?;
    module.add_function(wrap_pyfunction!(bias_in_bits, module)?)
}
