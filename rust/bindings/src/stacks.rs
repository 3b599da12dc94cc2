//! Stacks of problems, flattened to one leading axis. `_stack.py` has checked that the shapes agree.

use ndarray::{Axis, Ix1, Ix2};
use numpy::PyReadwriteArray1;
use numpy::prelude::*;
use ppa_core::memory::{check_room, check_square};
use ppa_core::pairs::Options;
use ppa_core::rows::{Panel, Rows, Table};
use ppa_core::stack::{self, Covariances, Field, Members, StackedPairs, Tables};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PySlice};

use crate::arrays::{Layers, allocate, floats};
use crate::call::{run, to_python};
use crate::fitting::Solver;
use crate::rows::missing;

/// What a stack of rows has that a stack of covariances does not.
#[derive(Clone, Copy)]
struct FromRows {
    len: usize,
    confounds: usize,
}

/// Adds arrays of `count` members with these shapes to `result`, end to end in one buffer. Separate
/// ones would be too small for huge pages, and their page faults cost as much as solving.
fn share_buffer<'py>(
    result: &Bound<'py, PyDict>,
    count: usize,
    shapes: &[(&str, &[usize])],
) -> PyResult<PyReadwriteArray1<'py, f64>> {
    let py = result.py();
    let len = |shape: &[usize]| shape.iter().fold(count, |len, &size| len.saturating_mul(size));
    let total = shapes.iter().fold(0_usize, |total, (_, shape)| total.saturating_add(len(shape)));
    check_room(total as f64, "the stack of pairs").map_err(to_python)?;
    let (buffer, mut start) = (allocate(py, Ix1(total))?, 0);
    for (name, shape) in shapes {
        let part =
            buffer.get_item(PySlice::new(py, start as isize, (start + len(shape)) as isize, 1))?;
        result.set_item(name, part.call_method1("reshape", ([&[count], *shape].concat(),))?)?;
        start += len(shape);
    }
    Ok(buffer.readwrite())
}

/// An array of bits, or a dict of the arrays in [`StackedPairs`].
fn solve<'py>(
    py: Python<'py>,
    members: &impl Members,
    from_rows: Option<FromRows>,
    options: &Options,
    bits_only: bool,
) -> PyResult<Bound<'py, PyAny>> {
    let (count, [p, q]) = (members.count(), members.widths());
    options.check(p, q).map_err(to_python)?;
    let numbers = count.saturating_mul(p + q).saturating_mul(from_rows.map_or(p + q, |r| r.len));
    if bits_only {
        let result = allocate(py, Ix1(count))?;
        let mut bits = result.readwrite();
        let bits = bits.as_slice_mut()?;
        run(py, numbers, || stack::solve(members, options, bits))?;
        return Ok(result.clone().into_any());
    }
    let k = options.k.unwrap_or(p.min(q));
    let (counts, c) = from_rows.map_or((2, 0), |rows| (5, rows.confounds));
    // Means that were given come back unchanged, unless they are pooled.
    let means = if from_rows.is_some() || options.reversible { [p, q] } else { [0, 0] };
    let vectors: [(&str, &[usize]); 7] = [
        ("correlations", &[k]),
        ("information", &[k]),
        ("x_mean", &[means[0]]),
        ("y_mean", &[means[1]]),
        ("x_spread", &[p]),
        ("y_spread", &[q]),
        ("counts", &[counts]),
    ];
    let matrices: [(&str, &[usize]); 6] = [
        ("x_map", &[k, p]),
        ("y_map", &[k, q]),
        ("x_loadings", &[k, p]),
        ("y_loadings", &[k, q]),
        ("confound_mean", &[c]),
        ("confound_coefficients", &[c, p + q]),
    ];
    let result = PyDict::new(py);
    let mut buffers =
        [share_buffer(&result, count, &vectors)?, share_buffer(&result, count, &matrices)?];
    let mut fields = Vec::new();
    for (buffer, shapes) in buffers.iter_mut().zip([&vectors[..], &matrices]) {
        let mut rest = buffer.as_slice_mut()?;
        for (_, shape) in shapes {
            let entries = rest.split_off_mut(..count * shape.iter().product::<usize>());
            fields.push(Field::new(entries.unwrap_or_default(), count));
        }
    }
    let mut fields = fields.into_iter();
    let mut next = || fields.next().unwrap_or_default();
    let pairs = StackedPairs {
        correlations: next(),
        information: next(),
        means: [next(), next()],
        spreads: [next(), next()],
        counts: next(),
        maps: [next(), next()],
        loadings: [next(), next()],
        confound_mean: next(),
        confound_coefficients: next(),
    };
    run(py, numbers, || stack::solve(members, options, pairs))?;
    Ok(result.into_any())
}

#[pyfunction]
fn from_covariance_stack<'py>(
    matrices: Bound<'py, PyAny>,
    precision: f64,
    split: usize,
    means: Option<Bound<'py, PyAny>>,
    n_samples: Option<Bound<'py, PyAny>>,
    solver: Solver,
    bits_only: bool,
) -> PyResult<Bound<'py, PyAny>> {
    let members = Covariances {
        matrices: floats(&matrices)?,
        split,
        means: means.as_ref().map(floats).transpose()?,
        n_samples: n_samples.as_ref().map(floats).transpose()?,
        precision,
    };
    check_square(members.matrices.dim().1, 6).map_err(to_python)?;
    solve(matrices.py(), &members, None, &solver.0, bits_only)
}

/// `tables` holds x, y and perhaps the confounds, each with its machine epsilon.
#[pyfunction]
fn fit_stack<'py>(
    py: Python<'py>,
    tables: Vec<(Bound<'py, PyAny>, f64)>,
    weights: Option<Bound<'py, PyAny>>,
    drop_missing: bool,
    solver: Solver,
    bits_only: bool,
) -> PyResult<Bound<'py, PyAny>> {
    let layers = tables.iter().map(|(array, precision)| Ok((Layers::new(array)?, *precision)));
    let layers = layers.collect::<PyResult<Vec<_>>>()?;
    let weights = weights.as_ref().map(floats::<Ix2>).transpose()?;
    let rows = |member: usize| {
        let tables =
            layers.iter().zip(["x", "y", "confounds"]).map(|((layers, precision), label)| {
                let panel = Panel { values: layers.get(member), precision: *precision };
                Table::from_panels(label, vec![panel], None)
            });
        let rows =
            Rows::new(tables.collect::<Result<_, _>>()?)?.with_missing(missing(drop_missing));
        rows.weighted(weights.map(|weights| weights.index_axis_move(Axis(0), member)))
    };
    let (count, len, _) = layers[0].0.dim();
    let widths: Vec<usize> = layers.iter().map(|(layers, _)| layers.dim().2).collect();
    let from_rows = FromRows { len, confounds: widths.get(2).copied().unwrap_or(0) };
    let members = Tables { count, len, widths, precision: [layers[0].1, layers[1].1], rows: &rows };
    solve(py, &members, Some(from_rows), &solver.0, bits_only)
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(from_covariance_stack, module)?)?;
    module.add_function(wrap_pyfunction!(fit_stack, module)?)
}
