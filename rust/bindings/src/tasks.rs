//! The solvers other than that of ordinary pairs: many views, and sparse pairs.

use ppa_core::inference::{Kind, Refit};
use ppa_core::moments::Source;
use ppa_core::solve::fields::{FIELDS, Field, Value};
use ppa_core::solve::{self, Components, Pairwise, SparsePairs};
use ppa_core::whiten::{Input, Options};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};

use crate::arrays::frozen;
use crate::call::run;
use crate::fitting::Solver;
use crate::inference::Progress;
use crate::remote::RemoteRows;
use crate::results::{IntoResult, to_object};
use crate::rows::GivenRows;

/// A Python `Task`: a solver's name, or the counts that sparse pairs keep.
#[derive(Clone, Copy)]
pub enum Task {
    Views,
    SharedMap,
    Pairwise,
    Sparse([usize; 2]),
}

impl FromPyObject<'_, '_> for Task {
    type Error = PyErr;

    fn extract(task: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        if task.is_instance_of::<PyTuple>() {
            return task.extract().map(Self::Sparse);
        }
        match &task.extract::<String>()?[..] {
            "views" => Ok(Self::Views),
            "shared map" => Ok(Self::SharedMap),
            "pairwise" => Ok(Self::Pairwise),
            name => Err(PyValueError::new_err(format!("no solver is called {name:?}"))),
        }
    }
}

pub enum Found {
    Components(Components),
    Pairwise(Pairwise),
    Sparse(SparsePairs),
}

impl Task {
    pub fn solve(
        self,
        input: &mut Input,
        options: &Options,
        progress: &ppa_core::runtime::Progress,
    ) -> ppa_core::Result<Found> {
        match self {
            Self::Views => solve::views(input, options).map(Found::Components),
            Self::SharedMap => solve::shared_map(input, options).map(Found::Components),
            Self::Pairwise => solve::pairwise(input, options).map(Found::Pairwise),
            Self::Sparse(keep) => {
                solve::sparse_pairs(input, options, keep, progress).map(Found::Sparse)
            }
        }
    }
}

impl Found {
    pub fn into_refit(self, task: Task) -> ppa_core::Result<Refit> {
        let (pairs, kind) = match (self, task) {
            (Self::Components(found), Task::SharedMap) => (found.pairs, Kind::SharedMap),
            (Self::Components(found), _) => (found.pairs, Kind::Views(found.shares)),
            (Self::Sparse(found), _) => (found.pairs, Kind::Sparse),
            (Self::Pairwise(_), _) => return Err(ppa_core::invalid!("pairwise has no maps")),
        };
        Ok(Refit { pairs, kind })
    }

    /// Those of the Python class. Each view has the fields of x, as `view0_map` and so on.
    pub fn into_fields(self, py: Python<'_>, options: Options) -> PyResult<Bound<'_, PyDict>> {
        let fields = PyDict::new(py);
        match self {
            Self::Components(Components { mut pairs, shares, fitted_correlations }) => {
                for (name, field) in Field::for_views(pairs.views.len()) {
                    let value =
                        to_object(py, field.take(&mut pairs, &options), !field.is_shared())?;
                    value.map(|value| fields.set_item(name, value)).transpose()?;
                }
                fields.set_item("shares", frozen(py, shares))?;
                fields.set_item("fitted_correlations", frozen(py, fitted_correlations))?;
            }
            Self::Sparse(SparsePairs { pairs, frontier, shrinkage }) => {
                let common = pairs.into_result(py, &options.with_shrinkage(&shrinkage))?;
                fields.update(common.cast()?)?;
                fields.set_item("joint_information", frozen(py, frontier))?;
            }
            Self::Pairwise(Pairwise { bits, mean_correlation, cka, ranks, sample }) => {
                fields.set_item("bits", frozen(py, bits))?;
                fields.set_item("mean_correlation", frozen(py, mean_correlation))?;
                fields.set_item("cka", cka.map(|cka| frozen(py, cka)))?;
                fields.set_item("rank", PyTuple::new(py, ranks)?)?;
                let rows = sample.n_samples.map_or(Value::Default, Value::Number);
                fields.set_item("n_samples", to_object(py, rows, true)?)?;
                fields.set_item("rows_dropped", sample.dropped)?;
                fields.set_item("confound_rank", sample.confound_rank)?;
                for field in FIELDS.iter().filter(|field| field.name == "shrinkage") {
                    let value = to_object(py, field.setting(&options), false)?;
                    value.map(|value| fields.set_item(field.name, value)).transpose()?;
                }
            }
        }
        Ok(fields)
    }
}

fn solve_source<'py>(
    py: Python<'py>,
    source: &(impl Source + Sync),
    task: Task,
    Solver(options): Solver,
    progress: &Progress,
) -> PyResult<Bound<'py, PyDict>> {
    let solve = || task.solve(&mut Input::from_source(source), &options, &progress.0);
    run(py, usize::MAX, solve)?.into_fields(py, options)
}

#[pyfunction]
fn solve_rows<'py>(
    py: Python<'py>,
    rows: GivenRows<'py>,
    task: Task,
    solver: Solver,
    progress: &Progress,
) -> PyResult<Bound<'py, PyDict>> {
    solve_source(py, &rows.rows()?, task, solver, progress)
}

#[pyfunction]
fn solve_remote<'py>(
    py: Python<'py>,
    source: RemoteRows,
    task: Task,
    solver: Solver,
    progress: &Progress,
) -> PyResult<Bound<'py, PyDict>> {
    solve_source(py, &source, task, solver, progress)
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(solve_rows, module)?)?;
    module.add_function(wrap_pyfunction!(solve_remote, module)?)
}
