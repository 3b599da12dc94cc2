//! Nonlinear pairs, and the bound on the information. Folds come as arrays of row numbers.

use ndarray::{Ix1, Ix2};
use numpy::prelude::*;
use numpy::{PyArray2, PyReadonlyArray1};
use ppa_core::nonlinear::{self, Bound as InformationBound, Kind, Settings};
use ppa_core::rows::features::{Basis, FeatureMap};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::arrays::{floats, frozen};
use crate::call::run;
use crate::moments::{Object, vector};
use crate::rows::GivenRows;

type Indices<'py> = PyReadonlyArray1<'py, isize>;

fn indices(given: &Indices<'_>) -> Vec<usize> {
    given.as_array().iter().map(|&index| index as usize).collect()
}

/// The work is long even for few rows, so the GIL is always released.
const LONG: usize = usize::MAX;

/// The fields of `ppa_rs.NonlinearPairs` that the fit finds.
#[pyfunction]
#[pyo3(signature = (given, folds, *, additive, features, k, bandwidth, shrinkage, lagged, reversible, independent_rows, seed))]
#[expect(clippy::too_many_arguments, reason = "Python passes them by name")]
fn fit_nonlinear<'py>(
    given: GivenRows<'py>,
    folds: Vec<Indices<'py>>,
    additive: bool,
    features: usize,
    k: usize,
    bandwidth: Option<[f64; 2]>,
    shrinkage: Option<[f64; 2]>,
    lagged: bool,
    reversible: bool,
    independent_rows: f64,
    seed: u64,
    py: Python<'py>,
) -> PyResult<Bound<'py, PyDict>> {
    let kind = if additive { Kind::Additive } else { Kind::Kernel };
    let settings = Settings {
        kind,
        features,
        k,
        bandwidth,
        shrinkage,
        lagged,
        reversible,
        independent_rows,
        seed,
    };
    let (rows, weights) = (given.rows()?, given.weights.as_ref().map(floats).transpose()?);
    let folds: Vec<_> = folds.iter().map(indices).collect();
    let found = run(py, LONG, || nonlinear::fit_nonlinear(&rows, weights, &folds, &settings))?;
    let fields = PyDict::new(py);
    fields.set_item("correlations", frozen(py, found.held_out_correlations))?;
    fields.set_item("fitted_correlations", frozen(py, found.fitted_correlations))?;
    fields.set_item("shrinkage", <(f64, f64)>::from(found.shrinkage))?;
    fields.set_item("bandwidth", found.bandwidth.map(<(f64, f64)>::from))?;
    for ((side, basis), functions) in ["x", "y"].into_iter().zip(found.bases).zip(found.functions) {
        fields.set_item(format!("{side}_points"), frozen(py, basis.points))?;
        fields
            .set_item(format!("{side}_bandwidths"), basis.bandwidths.map(|own| frozen(py, own)))?;
        fields.set_item(format!("{side}_coefficients"), frozen(py, functions.coefficients))?;
        fields.set_item(format!("{side}_offset"), frozen(py, functions.offset))?;
    }
    Ok(fields)
}

/// The scores of one view's rows.
#[pyfunction]
fn nonlinear_scores<'py>(
    given: GivenRows<'py>,
    points: Object<'py>,
    bandwidths: Option<Object<'py>>,
    coefficients: Object<'py>,
    offset: Object<'py>,
) -> PyResult<Bound<'py, PyArray2<f64>>> {
    let (py, rows) = (points.py(), given.rows()?);
    let bandwidths = bandwidths.as_ref().map(vector).transpose()?;
    let basis = Basis { points: floats::<Ix2>(&points)?.to_owned(), bandwidths };
    let (coefficients, offset) = (floats::<Ix2>(&coefficients)?, floats::<Ix1>(&offset)?);
    let numbers = rows.len().saturating_mul(coefficients.ncols());
    let scores = run(py, numbers, || FeatureMap::new(&basis).apply(&rows, coefficients, offset))?;
    Ok(scores.into_pyarray(py))
}

/// The bits, their lower limit, the linear bits, the ceiling, and whether the bound is saturated.
#[pyfunction]
fn information_bound<'py>(
    py: Python<'py>,
    given: GivenRows<'py>,
    folds: Vec<Indices<'py>>,
    units: Indices<'py>,
    seed: u64,
) -> PyResult<(f64, f64, f64, f64, bool)> {
    let (rows, units) = (given.rows()?, indices(&units));
    let folds: Vec<_> = folds.iter().map(indices).collect();
    let InformationBound { bits, low, linear, ceiling, is_saturated } =
        run(py, LONG, || nonlinear::information_bound(&rows, &folds, &units, seed))?;
    Ok((bits, low, linear, ceiling, is_saturated))
}

/// For each side, the normal scores of up to `most` columns among these rows.
#[pyfunction]
fn normal_scores<'py>(
    py: Python<'py>,
    given: GivenRows<'py>,
    picked: Indices<'py>,
    most: usize,
) -> PyResult<[Bound<'py, PyArray2<f64>>; 2]> {
    let (rows, picked) = (given.rows()?, indices(&picked));
    let sides = run(py, LONG, || nonlinear::normal_scores(&rows, &picked, most))?;
    Ok(sides.map(|side| side.reversed_axes().into_pyarray(py)))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(normal_scores, module)?)?;
    module.add_function(wrap_pyfunction!(fit_nonlinear, module)?)?;
    module.add_function(wrap_pyfunction!(nonlinear_scores, module)?)?;
    module.add_function(wrap_pyfunction!(information_bound, module)?)
}
