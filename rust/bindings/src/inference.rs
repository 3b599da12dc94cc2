//! Tests, intervals and held-out checks.

use std::ops::Range;

use ndarray::{Array2, Ix1, Ix2, Ix3};
use numpy::prelude::*;
use numpy::{PyArray2, PyArray3, PyReadonlyArray1, PyReadonlyArray2};
use ppa_core::inference::{
    self, Class, Draws, Labelled, Plan, Resampled, Scores, Shuffles, Steps, Summed,
};
use ppa_core::moments::{BlockSums, Moments, Preconditioner, block_moments};
use ppa_core::runtime::memory::check_room;
use ppa_core::whiten::Input;
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::arrays::{floats, frozen};
use crate::call::{run, to_python};
use crate::fitting::{Solver, solve_input};
use crate::moments::{Object, moments_from_python};
use crate::rows::{GivenRows, layout_of_rows};
use crate::tasks::Task;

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

/// A Python `Sums`: the `Rows` that they are of, and then what [`sums_to_python`] gave.
#[derive(FromPyObject)]
struct GivenSums<'py>(Object<'py>, Vec<f64>, Object<'py>, Object<'py>, Object<'py>);

impl GivenSums<'_> {
    fn summed(&self) -> PyResult<Summed<'_>> {
        let Self(rows, precision, centre, products, counts) = self;
        let sums = BlockSums {
            centre: floats::<Ix1>(centre)?.into(),
            products: floats::<Ix3>(products)?.into(),
            counts: floats::<Ix2>(counts)?.into(),
        };
        Ok(Summed { sums, layout: layout_of_rows(rows)?, precision: precision.clone() })
    }
}

fn sums_to_python<'py>(py: Python<'py>, blocks: &[Moments], width: usize) -> PyResult<Object<'py>> {
    let BlockSums { centre, products, counts } = run(py, LONG, || BlockSums::new(blocks, width))?;
    let (centre, counts) = (frozen(py, centre.into_owned()), frozen(py, counts.into_owned()));
    (centre, products.into_owned().into_pyarray(py), counts).into_bound_py_any(py)
}

/// Each column's machine epsilon, and the sums of some blocks. The rows from each edge to the next
/// belong to that entry of `owners`, or to none if it is negative.
#[pyfunction]
fn block_sums<'py>(
    rows: GivenRows<'py>,
    edges: PyReadonlyArray1<'py, isize>,
    owners: PyReadonlyArray1<'py, isize>,
) -> PyResult<(Vec<f64>, Object<'py>)> {
    let (py, rows, edges) = (edges.py(), rows.rows()?, edges.as_slice()?);
    let mut blocks: Vec<Vec<Range<usize>>> = Vec::new();
    for (ends, &owner) in edges.windows(2).zip(owners.as_slice()?) {
        let Ok(owner) = usize::try_from(owner) else { continue };
        blocks.resize_with(blocks.len().max(owner + 1), Vec::new);
        blocks[owner].push(ends[0] as usize..rows.len().min(ends[1] as usize));
    }
    let moments = run(py, LONG, || block_moments(&rows, &blocks, &Preconditioner::default()))?;
    Ok((rows.precision(), sums_to_python(py, &moments, rows.width())?))
}

/// The same sums, from moments that were taken elsewhere.
#[pyfunction]
fn as_sums<'py>(py: Python<'py>, blocks: Vec<Object<'py>>, width: usize) -> PyResult<Object<'py>> {
    let blocks = blocks.iter().map(|fields| moments_from_python(fields, width));
    sums_to_python(py, &blocks.collect::<PyResult<Vec<_>>>()?, width)
}

/// The fields of the fit of all the blocks together.
#[pyfunction]
fn fit_sums<'py>(py: Python<'py>, sums: GivenSums<'py>, solver: Solver) -> PyResult<Object<'py>> {
    let summed = sums.summed()?;
    let total = summed.total();
    solve_input(py, || summed.input(&total), LONG, &solver.0, false)
}

/// The same for any other solver.
#[pyfunction]
fn solve_sums<'py>(
    py: Python<'py>,
    sums: GivenSums<'py>,
    task: Task,
    solver: Solver,
    progress: &Progress,
) -> PyResult<Bound<'py, PyDict>> {
    let (summed, Solver(options)) = (sums.summed()?, solver);
    let solve = || task.solve(&mut summed.input(&summed.total()), &options, &progress.0);
    run(py, LONG, solve)?.into_fields(py, options)
}

/// Refuses work that would hold more numbers than memory can.
#[pyfunction]
fn require_room(numbers: f64, what: &str) -> PyResult<()> {
    check_room(numbers, what).map_err(to_python)
}

/// A copy of some columns of the rows that count, as float64.
#[pyfunction]
fn copied_rows<'py>(
    py: Python<'py>,
    rows: GivenRows<'py>,
    first: usize,
    end: usize,
) -> PyResult<Matrix<'py>> {
    let rows = rows.rows()?;
    let (columns, mut values, mut len) = (first..end.min(rows.width()), Vec::new(), 0);
    run(py, LONG, || {
        check_room(4.0 * rows.len() as f64 * columns.len() as f64, "a copy of the rows")?;
        values.reserve(rows.len() * columns.len());
        rows.usable(|block, _| {
            (0..block.len).for_each(|row| values.extend(&block.values.row(row)[columns.clone()]));
            len += block.len;
        })
    })?;
    let copy = Array2::from_shape_vec((len, columns.len()), values).expect("whole rows");
    Ok(copy.into_pyarray(py))
}

/// The whitened x and y, and the confounds' directions.
#[pyfunction]
fn scores<'py>(
    py: Python<'py>,
    rows: GivenRows<'py>,
    solver: Solver,
) -> PyResult<[Matrix<'py>; 3]> {
    let rows = rows.rows()?;
    let Scores { x, y, removed } = run(py, LONG, || Scores::new(&rows, &solver.0))?;
    Ok([x, y, removed].map(|table| table.into_pyarray(py)))
}

#[pyfunction]
fn score_maps<'py>(
    py: Python<'py>,
    sums: GivenSums<'py>,
    solver: Solver,
) -> PyResult<[Matrix<'py>; 2]> {
    let summed = sums.summed()?;
    let maps = run(py, LONG, || inference::score_maps(&summed, &solver.0))?;
    Ok(maps.map(|map| map.into_pyarray(py)))
}

/// The filter, and the innovations' share of the variance.
#[pyfunction]
fn autoregression(
    table: Object<'_>,
    lengths: Vec<usize>,
    highest_order: usize,
) -> PyResult<(Vec<f64>, f64)> {
    let (py, table) = (table.py(), floats::<Ix2>(&table)?);
    let found =
        run(py, table.len(), || inference::autoregression(&table, &lengths, highest_order))?;
    Ok((found.filter, found.share))
}

/// The removed and the departing directions, and the first pair to test and the end of them.
type GivenSteps = (usize, usize, usize, usize);

fn as_steps((removed, departing, first, end): GivenSteps) -> Steps {
    Steps { removed, departing, pairs: first..end }
}

#[pyfunction]
fn flipped_null<'py>(
    products: Object<'py>,
    draws: (usize, u64),
    steps: GivenSteps,
    progress: &Progress,
) -> PyResult<Bound<'py, PyArray3<f64>>> {
    let (py, products, steps) = (products.py(), floats::<Ix3>(&products)?, as_steps(steps));
    let null = run(py, LONG, || inference::flipped_null(products, draws, &steps, &progress.0))?;
    Ok(null.into_pyarray(py))
}

/// The classes' units and sizes, and whether to shift them; or the orders themselves.
#[derive(FromPyObject)]
enum GivenShuffles<'py> {
    Random(Vec<(usize, usize)>, bool),
    Given(PyReadonlyArray2<'py, usize>),
}

#[pyfunction]
fn permuted_null<'py>(
    narrow: Object<'py>,
    wide: Object<'py>,
    shuffles: GivenShuffles<'py>,
    draws: (usize, u64),
    steps: GivenSteps,
    progress: &Progress,
) -> PyResult<Bound<'py, PyArray3<f64>>> {
    let (py, narrow, wide, steps) = (wide.py(), floats(&narrow)?, floats(&wide)?, as_steps(steps));
    let shuffles = match &shuffles {
        GivenShuffles::Given(orders) => Shuffles::Given(orders.as_array()),
        GivenShuffles::Random(classes, shift) => {
            let classes = classes.iter().map(|&(units, size)| Class { units, size }).collect();
            Shuffles::Random { classes, shift: *shift, wanted: draws.0, seed: draws.1 }
        }
    };
    let null =
        run(py, LONG, || inference::permuted_null(narrow, wide, &shuffles, &steps, &progress.0))?;
    Ok(null.into_pyarray(py))
}

/// The blocks' sums; the rows and the block of each; or both.
#[derive(FromPyObject)]
struct GivenBlocks<'py>(
    Option<GivenSums<'py>>,
    Option<(GivenRows<'py>, PyReadonlyArray1<'py, isize>)>,
);

impl GivenBlocks<'_> {
    fn resampled(&self) -> PyResult<Resampled<'_>> {
        let summed = self.0.as_ref().map(GivenSums::summed).transpose()?;
        let rows = match &self.1 {
            Some((rows, blocks)) => {
                let blocks = blocks.as_slice()?;
                Some(Labelled { rows: rows.rows()?, blocks })
            }
            None => None,
        };
        Resampled::new(summed, rows).map_err(to_python)
    }
}

/// The means and variances of the refits' rises, their held-out correlations and any selections.
#[pyfunction]
fn bootstrap<'py>(
    py: Python<'py>,
    blocks: GivenBlocks<'py>,
    task: Option<Task>,
    solver: Solver,
    together: usize,
    draws: (usize, u64),
    progress: &Progress,
) -> PyResult<[Matrix<'py>; 3]> {
    let (data, plan) =
        (blocks.resampled()?, Plan { run: together, resamples: draws.0, seed: draws.1 });
    let (options, searches) = (&solver.0, &Progress::default().0);
    let other = task.map(|task| {
        move |input: &mut Input| task.solve(input, options, searches)?.into_refit(task)
    });
    let other: inference::Solver = other.as_ref().map(|solve| solve as _);
    let Draws { rises, held_out, selected } =
        run(py, LONG, || inference::bootstrap(&data, other, options, &plan, &progress.0))?;
    Ok([rises, held_out, selected].map(|moments| moments.into_pyarray(py)))
}

/// For each shrinkage, the held-out and training correlations; `None` if the rows are too few.
#[pyfunction]
fn cross_validate<'py>(
    py: Python<'py>,
    folds: GivenBlocks<'py>,
    solver: Solver,
    grid: Vec<[f64; 2]>,
    progress: &Progress,
) -> PyResult<Vec<Option<[Matrix<'py>; 2]>>> {
    let folds = folds.resampled()?;
    let trials =
        run(py, LONG, || inference::cross_validate(&folds, &solver.0, &grid, &progress.0))?;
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
    module.add_function(wrap_pyfunction!(block_sums, module)?)?;
    module.add_function(wrap_pyfunction!(as_sums, module)?)?;
    module.add_function(wrap_pyfunction!(fit_sums, module)?)?;
    module.add_function(wrap_pyfunction!(solve_sums, module)?)?;
    module.add_function(wrap_pyfunction!(require_room, module)?)?;
    module.add_function(wrap_pyfunction!(copied_rows, module)?)?;
    module.add_function(wrap_pyfunction!(scores, module)?)?;
    module.add_function(wrap_pyfunction!(score_maps, module)?)?;
    module.add_function(wrap_pyfunction!(autoregression, module)?)?;
    module.add_function(wrap_pyfunction!(flipped_null, module)?)?;
    module.add_function(wrap_pyfunction!(permuted_null, module)?)?;
    module.add_function(wrap_pyfunction!(bootstrap, module)?)?;
    module.add_function(wrap_pyfunction!(cross_validate, module)?)?;
    module.add_function(wrap_pyfunction!(gaussianize, module)?)
}
