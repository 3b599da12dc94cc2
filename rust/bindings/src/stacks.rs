//! Stacks of problems, flattened to one leading axis. Python has checked that the shapes agree.

use ndarray::{Axis, Ix1, Ix2};
use numpy::PyReadonlyArray1;
use numpy::prelude::*;
use ppa_core::rows::{Layout, Panel, Rows, Table};
use ppa_core::runtime::memory::check_square;
use ppa_core::solve::fields::{FIELDS, Field, Quantity};
use ppa_core::solve::stack::{self, Covariances, Members, Stacked, Tables};
use ppa_core::whiten::Options;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PySlice};

use crate::arrays::{Layers, allocate, floats};
use crate::call::{run, to_python};
use crate::fitting::Solver;
use crate::results::to_object;
use crate::rows::{GivenPart, layout_of, missing};

/// An array of bits, or a dict of fields with counts as floats. `rows` is the length of each table,
/// or `None` for covariances.
fn solve<'py>(
    py: Python<'py>,
    members: &impl Members,
    rows: Option<usize>,
    options: &Options,
    bits_only: bool,
) -> PyResult<Bound<'py, PyAny>> {
    let (count, layout) = (members.count(), members.layout());
    options.check(layout).map_err(to_python)?;
    let numbers =
        count.saturating_mul(layout.width()).saturating_mul(rows.unwrap_or(layout.width()));
    if bits_only {
        let mut bits = allocate(Ix1(count), "the result")?;
        run(py, numbers, || stack::solve(members, options, bits.as_slice_mut().expect("fresh")))?;
        return Ok(bits.into_pyarray(py).into_any());
    }
    let is_found = |field: &&Field| match field.quantity {
        // What came with the covariances goes back unchanged, unless means are pooled.
        Quantity::Mean(_) => rows.is_some() || options.reversible,
        Quantity::Samples | Quantity::RowsDropped | Quantity::FractionalWeights => rows.is_some(),
        Quantity::CrossLoadings(view) => options.cuts(view),
        Quantity::Doubted => rows.is_some(),
        Quantity::ConfoundMean | Quantity::ConfoundCoefficients | Quantity::ConfoundRank => {
            layout.confounds().is_some()
        }
        _ => !field.is_shared(),
    };
    let found = FIELDS.iter().filter(is_found).map(|field| (field, field.shape(layout, options)));
    let found: Vec<(&Field, Vec<usize>)> = found.collect();
    let sizes = found.iter().map(|(_, shape)| shape.iter().product::<usize>());
    // One buffer: separate ones would be too small for huge pages, and their page faults cost as
    // much as solving.
    let mut buffer =
        allocate(Ix1(sizes.clone().sum::<usize>().saturating_mul(count)), "the stack of pairs")?;
    let mut rest = buffer.as_slice_mut().expect("fresh");
    let stacked = found.iter().zip(sizes.clone()).map(|(&(field, _), size)| Stacked {
        field,
        entries: rest.split_off_mut(..count * size).expect("the sizes were summed"),
        size,
    });
    let stacked: Vec<Stacked> = stacked.collect();
    run(py, numbers, || stack::solve(members, options, stacked))?;

    let (buffer, result, mut start) = (buffer.into_pyarray(py), PyDict::new(py), 0);
    for ((field, shape), size) in found.iter().zip(sizes) {
        let part = buffer.get_item(PySlice::new(
            py,
            start as isize,
            (start + count * size) as isize,
            1,
        ))?;
        result.set_item(
            field.name,
            part.call_method1("reshape", ([&[count], &shape[..]].concat(),))?,
        )?;
        start += count * size;
    }
    for field in &FIELDS {
        if let Some(setting) = to_object(py, field.setting(options), false)? {
            result.set_item(field.name, setting)?;
        }
    }
    Ok(result.into_any())
}

#[pyfunction]
fn from_covariance_stack<'py>(
    matrices: Bound<'py, PyAny>,
    precision: f64,
    widths: Vec<usize>,
    means: Option<Bound<'py, PyAny>>,
    n_samples: Option<Bound<'py, PyAny>>,
    solver: Solver,
    bits_only: bool,
) -> PyResult<Bound<'py, PyAny>> {
    let members = Covariances {
        matrices: floats(&matrices)?,
        layout: Layout::new(widths, None),
        means: means.as_ref().map(floats).transpose()?,
        n_samples: n_samples.as_ref().map(floats).transpose()?,
        precision,
    };
    check_square(members.layout.width(), 6).map_err(to_python)?;
    solve(matrices.py(), &members, None, &solver.0, bits_only)
}

/// One argument's name, its tables, their machine epsilon, and which table each member reads.
type Layered<'py> = (String, Bound<'py, PyAny>, f64, Option<PyReadonlyArray1<'py, usize>>);

#[pyfunction]
fn fit_stack<'py>(
    py: Python<'py>,
    arguments: Vec<Layered<'py>>,
    parts: (Vec<GivenPart>, Option<GivenPart>),
    weights: Option<Bound<'py, PyAny>>,
    drop_missing: bool,
    solver: Solver,
    bits_only: bool,
) -> PyResult<Bound<'py, PyAny>> {
    let mut read = Vec::new();
    for (label, array, precision, which) in &arguments {
        let label = ["x", "y"].into_iter().find(|name| name == label).unwrap_or("confounds");
        let which = which.as_ref().map(|which| which.as_slice()).transpose()?;
        read.push((label, Layers::new(array)?, *precision, which));
    }
    let widths: Vec<usize> = read.iter().map(|(_, layers, ..)| layers.dim().2).collect();
    let layout = layout_of(&parts.0, parts.1.as_ref(), &widths);
    let weights = weights.as_ref().map(floats::<Ix2>).transpose()?;
    let rows = |member: usize| {
        let mut tables = Vec::with_capacity(read.len());
        for (label, layers, precision, which) in &read {
            let values = layers.get(which.map_or(member, |which| which[member]));
            let panel = Panel { values, precision: *precision };
            tables.push(Table::from_panels(*label, vec![panel], None)?);
        }
        Rows::arranged(layout.clone(), [tables])?
            .with_missing(missing(drop_missing))
            .weighted(weights.map(|all| all.index_axis_move(Axis(0), member)))
    };
    let (_, first, _, which) = &read[0];
    let count = which.map_or(first.dim().0, <[usize]>::len);
    let len = first.dim().1.saturating_sub(layout.reach().into_iter().sum());
    let members = Tables { count, len, layout: layout.clone(), rows: &rows };
    solve(py, &members, Some(len), &solver.0, bits_only)
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(from_covariance_stack, module)?)?;
    module.add_function(wrap_pyfunction!(fit_stack, module)?)
}
