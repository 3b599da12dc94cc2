//! Streams and rolling windows.
//!
//! A stream's lock is taken and released without touching the GIL or running a signal handler in
//! between, so neither another thread nor a handler that saves a checkpoint can deadlock on it.

use std::sync::Mutex;

use ndarray::{ArrayView1, Ix1, Ix3};
use numpy::prelude::*;
use numpy::{PyArray1, PyArray2, PyArray3};
use ppa_core::moments::Moments;
use ppa_core::rows::{Layout, Part, Table, Transform, Values};
use ppa_core::runtime::threads::lock;
use ppa_core::solve::{Bits, Pairs, solve};
use ppa_core::stream::{
    self, Checkpoint, Held, Memory, Rolling, Seen, Settings, Snapshot, WeightKind, Weights,
};
use ppa_core::whiten::Options;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::arrays::{GivenTable, allocate, floats, read_row_or_rows};
use crate::call::{run, to_python};
use crate::fitting::Solver;
use crate::results::IntoResult;
use crate::rows::{holds_large_integers, missing, side_by_side};
use crate::tasks::Task;

#[pyclass(frozen, module = "ppa_rs._ppa_core")]
struct Stream {
    settings: Settings,
    /// Each table's name in messages.
    labels: Vec<String>,
    state: Mutex<stream::Stream>,
}

const WEIGHT_KINDS: [(&str, WeightKind); 2] =
    [("counts", WeightKind::Counts), ("relative", WeightKind::Relative)];
/// In the order of their codes in a checkpoint.
const WEIGHTS: [Weights; 3] = [Weights::None, Weights::Whole, Weights::Fractional];

fn name_of(kind: Option<WeightKind>) -> Option<&'static str> {
    WEIGHT_KINDS.iter().find(|(_, known)| Some(*known) == kind).map(|(name, _)| *name)
}

impl Stream {
    fn holding(state: stream::Stream, labels: Vec<String>) -> Self {
        Self { settings: state.settings().clone(), labels, state: Mutex::new(state) }
    }

    /// How many numbers work on the moments is worth, for [`run`].
    fn numbers(&self) -> usize {
        self.settings.width().pow(2)
    }

    fn add<'a>(
        &self,
        py: Python<'_>,
        tables: Vec<Table<'a>>,
        weights: Option<ArrayView1<'a, f64>>,
    ) -> PyResult<()> {
        let (len, width) = (tables.first().map_or(0, Table::len), self.settings.width());
        if !self.settings.is_long(len) {
            return run(py, self.numbers(), || lock(&self.state).update(tables, weights));
        }
        let digest = run(py, len.saturating_mul(width), || self.settings.digest(tables, weights))?;
        // A Ctrl-C that came too late for the digest must still find the stream unchanged.
        py.check_signals()?;
        run(py, self.numbers(), || lock(&self.state).absorb(digest))
    }

    fn read<T: Send>(
        &self,
        py: Python<'_>,
        ask: impl FnOnce(Snapshot) -> ppa_core::Result<T> + Send,
    ) -> PyResult<T> {
        run(py, self.numbers(), || {
            let snapshot = lock(&self.state).read()?;
            ask(snapshot)
        })
    }
}

#[pymethods]
impl Stream {
    /// `tables` are labels and widths, and each of `views` a table's place and its delays. `saved`
    /// is what `checkpoint` gave.
    #[new]
    fn new(
        py: Python<'_>,
        tables: Vec<(String, usize)>,
        views: Vec<(usize, Vec<isize>)>,
        forgetting: (Option<f64>, Option<usize>),
        drop_missing: bool,
        weight_kind: Option<&str>,
        saved: Option<Bound<'_, PyDict>>,
    ) -> PyResult<Self> {
        let (halflife, window) = forgetting;
        let memory = halflife.map(Memory::Halflife).or(window.map(Memory::Window));
        let part = |(table, delays): (usize, _)| Part {
            table,
            table_width: tables[table].1,
            transform: Transform::Delays(delays),
        };
        let layout = Layout::of_parts(views.into_iter().map(part).collect(), None);
        let kind =
            WEIGHT_KINDS.iter().find(|(name, _)| Some(*name) == weight_kind).map(|(_, kind)| *kind);
        let settings =
            Settings::new(layout, memory.unwrap_or(Memory::Forever), missing(drop_missing), kind)
                .map_err(to_python)?;
        let state = match saved.as_ref().map(read_checkpoint).transpose()? {
            Some(saved) => run(py, usize::MAX, || stream::Stream::restore(settings, saved))?,
            None => stream::Stream::new(settings),
        };
        Ok(Self::holding(state, tables.into_iter().map(|(label, _)| label).collect()))
    }

    /// Adds plain arrays of the right widths, and says whether they were such.
    #[pyo3(signature = (first, second=None, /))]
    fn try_update(
        &self,
        first: &Bound<'_, PyAny>,
        second: Option<&Bound<'_, PyAny>>,
    ) -> PyResult<bool> {
        let (py, widths) = (first.py(), self.settings.table_widths());
        if widths.len() != 1 + usize::from(second.is_some()) {
            return Ok(false);
        }
        let mut sides = [Values::F64(ndarray::aview2::<f64, 0>(&[])); 2];
        for (side, array) in sides.iter_mut().zip([Some(first), second].into_iter().flatten()) {
            if !read_row_or_rows(array, side) || holds_large_integers(side) {
                return Ok(false);
            }
        }
        let sides = &sides[..widths.len()];
        if run(py, self.numbers(), || lock(&self.state).try_update(sides))? {
            return Ok(true);
        }
        if !sides.iter().map(|values| values.dim().1).eq(widths.iter().copied()) {
            return Ok(false);
        }
        let tables =
            sides.iter().zip(self.labels.clone()).map(|(&values, label)| Table::new(label, values));
        self.add(py, tables.collect(), None).map(|()| true)
    }

    fn update(
        &self,
        py: Python<'_>,
        tables: Vec<GivenTable<'_>>,
        weights: Option<Bound<'_, PyAny>>,
    ) -> PyResult<()> {
        let tables =
            tables.iter().zip(self.labels.clone()).map(|(input, label)| input.table(label));
        self.add(py, tables.collect::<PyResult<_>>()?, weights.as_ref().map(floats).transpose()?)
    }

    fn end_trajectory(&self) {
        lock(&self.state).end_trajectory();
    }

    fn merge(&self, py: Python<'_>, other: &Self) -> PyResult<Self> {
        let part = |stream: &Self| lock(&stream.state).share();
        run(py, self.numbers(), || stream::Stream::merged(part(self)?, part(other)?))
            .map(|state| Self::holding(state, self.labels.clone()))
    }

    /// The kind that was stated, which a merge may have taken from the other stream.
    fn weight_kind(&self) -> Option<&'static str> {
        name_of(self.settings.weight_kind)
    }

    fn rows_seen(&self) -> Option<u64> {
        lock(&self.state).rows_seen()
    }

    fn n_samples(&self, py: Python<'_>) -> PyResult<f64> {
        self.read(py, |snapshot| Ok(snapshot.n_samples()))
    }

    fn ready(&self, py: Python<'_>) -> PyResult<bool> {
        self.read(py, |snapshot| Ok(snapshot.is_ready()))
    }

    fn mean<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyArray1<f64>>> {
        Ok(self.read(py, |snapshot| snapshot.mean())?.into_pyarray(py))
    }

    fn matrix<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyArray2<f64>>> {
        Ok(self.read(py, |snapshot| snapshot.matrix())?.into_pyarray(py))
    }

    fn bits(&self, py: Python<'_>) -> PyResult<f64> {
        self.read(py, |snapshot| snapshot.solve(&Options::default(), solve)).map(|Bits(bits)| bits)
    }

    fn pairs<'py>(&self, py: Python<'py>, solver: Solver) -> PyResult<Bound<'py, PyAny>> {
        let (pairs, kind) = self.read(py, |snapshot| {
            Ok((snapshot.solve(&solver.0, solve::<Pairs>)?, snapshot.weight_kind))
        })?;
        let fields = pairs.into_result(py, &solver.0)?;
        name_of(kind).map(|name| fields.set_item("weight_kind", name)).transpose()?;
        Ok(fields)
    }

    fn solve<'py>(
        &self,
        py: Python<'py>,
        task: Task,
        solver: Solver,
    ) -> PyResult<Bound<'py, PyDict>> {
        let (found, kind) = self.read(py, |snapshot| {
            let idle = Default::default();
            Ok((
                snapshot.solve(&solver.0, |input, options| task.solve(input, options, &idle))?,
                snapshot.weight_kind,
            ))
        })?;
        let fields = found.into_fields(py, solver.0)?;
        name_of(kind).map(|name| fields.set_item("weight_kind", name)).transpose()?;
        Ok(fields)
    }

    fn checkpoint<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        write_checkpoint(py, run(py, usize::MAX, || lock(&self.state).checkpoint())?)
    }
}

fn write_checkpoint(py: Python<'_>, saved: Checkpoint) -> PyResult<Bound<'_, PyDict>> {
    let (fields, Checkpoint { rows, blocks, leaving, moments, sizeable, tail, seen, .. }) =
        (PyDict::new(py), saved);
    let put = |name: &str, numbers: Vec<f64>| fields.set_item(name, numbers.into_pyarray(py));
    put("rows", rows.values)?;
    put("weights", rows.weights)?;
    put("precision", seen.precision)?;
    fields.set_item("rows_seen", seen.rows)?;
    fields.set_item("weights_seen", seen.weights as usize)?;
    put("tail", tail.values)?;
    put("tail_weights", tail.weights)?;
    fields.set_item("blocks", (blocks, leaving))?;
    if let Some(Moments { rows, dropped, weight, squared_weight, origin, offset, products }) =
        moments
    {
        fields.set_item("totals", (rows, dropped, weight, squared_weight, sizeable))?;
        put("origin", origin)?;
        put("offset", offset)?;
        put("products", products)?;
    }
    Ok(fields)
}

fn read_checkpoint(fields: &Bound<'_, PyDict>) -> PyResult<Checkpoint> {
    let get = |name: &str| {
        fields.get_item(name)?.ok_or_else(|| PyValueError::new_err(format!("{name} is missing")))
    };
    let numbers = |name: &str| {
        let array = get(name)?;
        let array = floats::<Ix1>(&array)?;
        ppa_core::runtime::memory::check_room(array.len() as f64, "the checkpoint")
            .map_err(to_python)?;
        PyResult::Ok(array.to_vec())
    };
    let optional = |name: &str| if fields.contains(name)? { numbers(name) } else { Ok(Vec::new()) };
    let (blocks, leaving) = get("blocks")?.extract()?;
    let weights = WEIGHTS.get(get("weights_seen")?.extract::<usize>()?);
    let weights = *weights.ok_or_else(|| PyValueError::new_err("weights_seen is out of range"))?;
    let mut saved = Checkpoint {
        rows: Held { values: numbers("rows")?, weights: numbers("weights")? },
        tail: Held { values: numbers("tail")?, weights: numbers("tail_weights")? },
        run: optional("run")?,
        seen: Seen {
            rows: get("rows_seen")?.extract()?,
            weights,
            precision: optional("precision")?,
        },
        blocks,
        leaving,
        ..Checkpoint::default()
    };
    if let Some(totals) = fields.get_item("totals")? {
        let (rows, dropped, weight, squared_weight, sizeable) = totals.extract()?;
        let (origin, offset, products) =
            (numbers("origin")?, numbers("offset")?, numbers("products")?);
        saved.moments =
            Some(Moments { rows, dropped, weight, squared_weight, origin, offset, products });
        saved.sizeable = sizeable;
    }
    Ok(saved)
}

/// The window, the step, and the fewest usable rows.
type Spacing = (usize, usize, Option<usize>);

fn rolling<'a>(
    tables: &'a [GivenTable<'_>],
    drop_missing: bool,
    (window, step, min_rows): Spacing,
) -> PyResult<(Rolling<'a>, usize, usize)> {
    let rows = side_by_side(tables, ["x", "y"])?;
    let (width, numbers) = (rows.width(), rows.len().saturating_mul(rows.width().pow(2)));
    let rolling =
        Rolling::new(rows, missing(drop_missing), [window, step], min_rows).map_err(to_python)?;
    Ok((rolling, width, numbers))
}

#[pyfunction]
fn rolling_information<'py>(
    py: Python<'py>,
    tables: [GivenTable<'py>; 2],
    drop_missing: bool,
    spacing: Spacing,
    shrinkage: [f64; 2],
    unbiased: bool,
) -> PyResult<Bound<'py, PyArray1<f64>>> {
    let (rolling, _, numbers) = rolling(&tables, drop_missing, spacing)?;
    let mut bits = allocate(Ix1(rolling.count()), "the result")?;
    run(py, numbers, || {
        rolling.information(&shrinkage, unbiased, bits.as_slice_mut().expect("fresh"))
    })?;
    Ok(bits.into_pyarray(py))
}

#[pyfunction]
fn rolling_covariance<'py>(
    py: Python<'py>,
    tables: [GivenTable<'py>; 2],
    drop_missing: bool,
    spacing: Spacing,
) -> PyResult<Bound<'py, PyArray3<f64>>> {
    let (rolling, width, numbers) = rolling(&tables, drop_missing, spacing)?;
    let mut matrices = allocate(Ix3(rolling.count(), width, width), "the result")?;
    run(py, numbers, || rolling.covariances(matrices.as_slice_mut().expect("fresh")))?;
    Ok(matrices.into_pyarray(py))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Stream>()?;
    module.add_function(wrap_pyfunction!(rolling_information, module)?)?;
    module.add_function(wrap_pyfunction!(rolling_covariance, module)?)
}
