//! Users' arrays as the core's rows, and what is done to rows without fitting them.

use std::borrow::Cow;

use ndarray::{Array1, Ix1, Ix2};
use numpy::prelude::*;
use numpy::{PyArray1, PyArray2};
use ppa_core::rows::{Affine, Layout, Missing, Part, Rows, Table, Transform, Values};
use pyo3::prelude::*;

use crate::arrays::{GivenTable, floats, values};
use crate::call::{run, to_python};

pub fn side_by_side<'a>(
    inputs: &'a [GivenTable<'_>],
    labels: impl IntoIterator<Item: Into<Cow<'static, str>>>,
) -> PyResult<Rows<'a>> {
    let tables = inputs.iter().zip(labels).map(|(input, label)| input.table(label));
    Rows::new(tables.collect::<PyResult<_>>()?).map_err(to_python)
}

/// A Python `Part`: which argument it reads, and at which delays.
#[derive(FromPyObject)]
pub struct GivenPart(usize, Vec<isize>);

/// The layout of these parts, for arguments of these widths.
pub fn layout_of(views: &[GivenPart], confounds: Option<&GivenPart>, widths: &[usize]) -> Layout {
    let part = |GivenPart(table, delays): &GivenPart| {
        let transform =
            if delays == &[0] { Transform::Identity } else { Transform::Delays(delays.clone()) };
        Part { table: *table, table_width: widths[*table], transform }
    };
    Layout::of_parts(views.iter().map(part).collect(), confounds.map(part))
}

/// The layout of a Python `Rows`, wherever they lie.
pub fn layout_of_rows(rows: &Bound<'_, PyAny>) -> PyResult<Layout> {
    let views: Vec<GivenPart> = rows.getattr("views")?.extract()?;
    let confounds: Option<GivenPart> = rows.getattr("confounds")?.extract()?;
    let widths: Vec<usize> = rows.getattr("widths")?.extract()?;
    Ok(layout_of(&views, confounds.as_ref(), &widths))
}

/// A Python `Rows` in memory, which describes these fields.
#[derive(FromPyObject)]
pub struct GivenRows<'py> {
    tables: Vec<Vec<GivenTable<'py>>>,
    arguments: Vec<String>,
    views: Vec<GivenPart>,
    confounds: Option<GivenPart>,
    pub weights: Option<Bound<'py, PyAny>>,
    drop_missing: bool,
    listed: bool,
    breaks: Option<Vec<Vec<usize>>>,
    first_row: usize,
}

impl GivenRows<'_> {
    fn run(&self, run: usize) -> PyResult<Vec<Table<'_>>> {
        let tables = self.tables.iter().zip(&self.arguments).map(|(runs, argument)| {
            let label = if self.listed { format!("{argument}[{run}]") } else { argument.clone() };
            Ok(runs[run].table(label)?.starting_at(self.first_row))
        });
        tables.collect()
    }

    pub fn rows(&self) -> PyResult<Rows<'_>> {
        let mut stretches = Vec::with_capacity(self.tables[0].len());
        for run in 0..self.tables[0].len() {
            let tables = self.run(run)?;
            let Some(breaks) = &self.breaks else {
                stretches.push(tables);
                continue;
            };
            let mut start = 0;
            for &end in breaks[run].iter().chain([&tables[0].len()]) {
                stretches.push(tables.iter().map(|table| table.slice_rows(start..end)).collect());
                start = end;
            }
        }
        let widths: Vec<usize> = stretches[0].iter().map(Table::width).collect();
        let layout = layout_of(&self.views, self.confounds.as_ref(), &widths);
        let rows = Rows::arranged(layout, stretches).map_err(to_python)?;
        with_options(rows, self.weights.as_ref(), self.drop_missing)
    }
}

pub fn missing(drop: bool) -> Missing {
    if drop { Missing::Drop } else { Missing::Refuse }
}

pub fn with_options<'a>(
    rows: Rows<'a>,
    weights: Option<&'a Bound<'_, PyAny>>,
    drop_missing: bool,
) -> PyResult<Rows<'a>> {
    let weights = weights.map(floats).transpose()?;
    rows.with_missing(missing(drop_missing)).weighted(weights).map_err(to_python)
}

/// Integers from here on are read from an origin, or float64 would blur their differences.
const LARGE_INTEGER: u64 = 1 << 44;

/// Going by three rows.
#[inline]
pub fn holds_large_integers(values: &Values) -> bool {
    let Values::I64(view) = values else { return false };
    let is_large = |row: usize| view.row(row).iter().any(|v| v.unsigned_abs() >= LARGE_INTEGER);
    !view.is_empty() && [0, view.nrows() / 2, view.nrows() - 1].into_iter().any(is_large)
}

/// The matrix in place, if it needs no preparation.
pub fn plain<'a>(object: &'a Bound<'_, PyAny>) -> Option<Values<'a>> {
    values::<Ix2>(object).filter(|values| !holds_large_integers(values))
}

#[pyfunction]
fn is_plain(object: Bound<'_, PyAny>) -> bool {
    plain(&object).is_some()
}

/// The first row whose weight is invalid, the largest weight, and whether all are whole numbers.
#[pyfunction]
fn survey_weights(weights: Bound<'_, PyAny>) -> PyResult<(Option<usize>, f64, bool)> {
    let weights = floats::<Ix1>(&weights)?;
    let (valid, largest, whole) = weights.fold((true, 0.0, true), |(valid, largest, whole), &w| {
        (valid & (0.0..f64::INFINITY).contains(&w), w.max(largest), whole & (w as i64 as f64 == w))
    });
    let invalid = || weights.iter().position(|w| !(0.0..f64::INFINITY).contains(w));
    Ok((if valid { None } else { invalid() }, largest, whole))
}

/// The machine epsilon to which each column was rounded, by its type and by its values.
#[pyfunction]
fn precision<'py>(py: Python<'py>, table: GivenTable<'py>) -> PyResult<Bound<'py, PyArray1<f64>>> {
    Ok(side_by_side(&[table], ["the table"])?.precision().into_pyarray(py))
}

/// The pooled rows that count. Infinity is refused, and so is NaN unless dropped.
#[pyfunction]
fn complete_rows<'py>(
    py: Python<'py>,
    rows: GivenRows<'py>,
) -> PyResult<Bound<'py, PyArray1<isize>>> {
    let rows = rows.rows()?;
    let mut complete = Vec::new();
    run(py, rows.len().saturating_mul(rows.width()), || {
        ppa_core::runtime::memory::check_room(
            2.0 * rows.len() as f64,
            "the list of complete rows",
        )?;
        rows.usable(|_, kept| complete.extend(kept.iter().map(|&row| row as isize)))
    })?;
    Ok(complete.into_pyarray(py))
}

/// `(tables side by side − centre) @ matrix.T + offset`.
#[pyfunction]
fn affine<'py>(
    tables: Vec<GivenTable<'py>>,
    labels: Vec<String>,
    centre: Bound<'py, PyAny>,
    matrix: Bound<'py, PyAny>,
    offset: Option<Bound<'py, PyAny>>,
) -> PyResult<Bound<'py, PyArray2<f64>>> {
    image(&side_by_side(&tables, labels)?, centre, matrix, offset)
}

/// The same of pooled rows. One that is dropped gives NaN.
#[pyfunction]
fn affine_of_rows<'py>(
    rows: GivenRows<'py>,
    centre: Bound<'py, PyAny>,
    matrix: Bound<'py, PyAny>,
    offset: Option<Bound<'py, PyAny>>,
) -> PyResult<Bound<'py, PyArray2<f64>>> {
    image(&rows.rows()?, centre, matrix, offset)
}

fn image<'py>(
    rows: &Rows,
    centre: Bound<'py, PyAny>,
    matrix: Bound<'py, PyAny>,
    offset: Option<Bound<'py, PyAny>>,
) -> PyResult<Bound<'py, PyArray2<f64>>> {
    let (py, centre, matrix) = (matrix.py(), floats::<Ix1>(&centre)?, floats::<Ix2>(&matrix)?);
    let zeros = Array1::zeros(matrix.nrows());
    let offset = offset.as_ref().map_or(Ok(zeros.view()), floats)?;
    let map = Affine { centre: centre.view(), matrix: matrix.view(), offset: offset.view() };
    let result = run(py, rows.len().saturating_mul(rows.width()), || map.apply(rows))?;
    Ok(result.into_pyarray(py))
}

#[pyfunction]
fn column_correlations<'py>(
    u: Bound<'py, PyAny>,
    v: Bound<'py, PyAny>,
) -> PyResult<Bound<'py, PyArray1<f64>>> {
    let (py, u, v) = (u.py(), floats(&u)?, floats(&v)?);
    Ok(run(py, u.len(), || ppa_core::moments::column_correlations(u, v))?.into_pyarray(py))
}

/// Each cell's mean over trials of `times` rows, and the weight of its finite values.
#[pyfunction]
fn trial_means<'py>(
    py: Python<'py>,
    rows: GivenRows<'py>,
    times: usize,
) -> PyResult<[Bound<'py, PyArray2<f64>>; 2]> {
    let rows = rows.rows()?;
    let numbers = rows.len().saturating_mul(rows.width());
    let found = run(py, numbers, || ppa_core::moments::trial_means(&rows, times))?;
    Ok(found.map(|cells| cells.into_pyarray(py)))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(column_correlations, module)?)?;
    module.add_function(wrap_pyfunction!(trial_means, module)?)?;
    module.add_function(wrap_pyfunction!(precision, module)?)?;
    module.add_function(wrap_pyfunction!(is_plain, module)?)?;
    module.add_function(wrap_pyfunction!(complete_rows, module)?)?;
    module.add_function(wrap_pyfunction!(survey_weights, module)?)?;
    module.add_function(wrap_pyfunction!(affine_of_rows, module)?)?;
    module.add_function(wrap_pyfunction!(affine, module)?)?;
    module.add("LARGE_INTEGER", LARGE_INTEGER)
}
