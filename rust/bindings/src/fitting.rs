//! Fits from rows and from covariances. With `bits_only`, each returns a float and not fields.

use ppa_core::moments::Source;
use ppa_core::pairs::{self, Bits, Covariance, Cut, Options, Pairs};
use pyo3::prelude::*;
use pyo3::types::PyInt;

use crate::arrays::{Input, floats, frozen};
use crate::call::run;
use crate::results::IntoResult;
use crate::rows::{lagged, side_by_side, with_options};

/// The solver's options, as `_options.solver_options` makes them.
pub struct Solver(pub Options);

impl<'py> FromPyObject<'_, 'py> for Solver {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        if object.is_none() {
            return Ok(Self(Options::default()));
        }
        type Given<'py> = Option<Bound<'py, PyAny>>;
        let cut = |given: Given<'py>| match given {
            Some(count) if count.is_instance_of::<PyInt>() => {
                count.extract().map(Cut::Count).map(Some)
            }
            Some(share) => share.extract().map(Cut::Share).map(Some),
            None => Ok(None),
        };
        let (k, epsilon, (x_shrinkage, y_shrinkage), (x_cut, y_cut), reversible) =
            object.extract()?;
        let (shrinkage, pca) = ([x_shrinkage, y_shrinkage], [cut(x_cut)?, cut(y_cut)?]);
        Ok(Self(Options { k, epsilon, shrinkage, pca, reversible }))
    }
}

/// Fits rows that come to about `numbers` numbers.
pub fn fit_source<'py>(
    py: Python<'py>,
    source: &(impl Source + Sync),
    numbers: usize,
    Solver(options): Solver,
    bits_only: bool,
) -> PyResult<Bound<'py, PyAny>> {
    if bits_only {
        run(py, numbers, || pairs::fit::<Bits>(source, &options))?.into_result(py, &options)
    } else {
        run(py, numbers, || pairs::fit::<Pairs>(source, &options))?.into_result(py, &options)
    }
}

#[pyfunction]
fn fit<'py>(
    py: Python<'py>,
    tables: Vec<Input<'py>>,
    weights: Option<Bound<'py, PyAny>>,
    drop_missing: bool,
    solver: Solver,
    bits_only: bool,
) -> PyResult<Bound<'py, PyAny>> {
    let rows = side_by_side(&tables, ["x", "y", "confounds"])?;
    let rows = with_options(rows, weights.as_ref(), drop_missing)?;
    fit_source(py, &rows, rows.len().saturating_mul(rows.width()), solver, bits_only)
}

#[pyfunction]
fn fit_lagged<'py>(
    py: Python<'py>,
    trajectories: Vec<Input<'py>>,
    lag: usize,
    weights: Option<Bound<'py, PyAny>>,
    drop_missing: bool,
    solver: Solver,
) -> PyResult<Bound<'py, PyAny>> {
    let rows = with_options(lagged(&trajectories, lag)?, weights.as_ref(), drop_missing)?;
    fit_source(py, &rows, rows.len().saturating_mul(rows.width()), solver, false)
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
    let (py, Solver(options)) = (matrix.py(), solver);
    let mean = mean.as_ref().map(floats).transpose()?;
    let given = Covariance { matrix: floats(&matrix)?, split, mean, n_samples, precision };
    let numbers = given.matrix.len();
    if bits_only {
        run(py, numbers, || pairs::from_covariance::<Bits>(&given, &options))?
            .into_result(py, &options)
    } else {
        run(py, numbers, || pairs::from_covariance::<Pairs>(&given, &options))?
            .into_result(py, &options)
    }
}

#[pyfunction]
fn principal_components<'py>(
    matrix: Bound<'py, PyAny>,
    precision: f64,
) -> PyResult<[Bound<'py, PyAny>; 3]> {
    let (py, given) =
        (matrix.py(), Covariance { precision, ..Covariance::new(floats(&matrix)?, 0) });
    let found = run(py, given.matrix.len(), || pairs::principal_components(&given))?;
    let (variances, entropy) = (frozen(py, found.variances), frozen(py, found.entropy));
    Ok([variances.into_any(), frozen(py, found.map).into_any(), entropy.into_any()])
}

#[pyfunction]
fn bias_in_bits(n: f64, x_rank: usize, y_rank: usize) -> Option<f64> {
    pairs::bias_in_bits(n, x_rank, y_rank)
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(fit, module)?)?;
    module.add_function(wrap_pyfunction!(fit_lagged, module)?)?;
    module.add_function(wrap_pyfunction!(from_covariance, module)?)?;
    module.add_function(wrap_pyfunction!(principal_components, module)?)?;
    module.add_function(wrap_pyfunction!(bias_in_bits, module)?)
}
