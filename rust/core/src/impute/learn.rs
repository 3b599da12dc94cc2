//! Learning a [`Filler`] from rows that have gaps.

use ndarray::{Array1, Array2, ArrayView1, ArrayViewMut2, Axis, Zip, s};

use super::conditional::{Completion, fill_rows};
use super::spectrum::shrunk_axes;
use super::{Filler, block_rows, blocks, is_informative};
use crate::kernels::{Padded, vectorised};
use crate::linalg::{Svd, product, reciprocal, subtract_product, svd};
use crate::rows::Rows;
use crate::runtime::{chunks, memory, threads};
use crate::{Result, require};

const MOST_ROUNDS: usize = 30;
/// A combination of confounds, or a residual, under this share of the whole is nothing.
const NEGLIGIBLE: f64 = 1e-9;
const COLUMNS_PER_TASK: usize = 32;

/// The filler of the one view of `rows`, and the share of each column that it fills there.
pub fn learn(rows: &Rows, weights: Option<ArrayView1<f64>>) -> Result<(Filler, Array1<f64>)> {
    let Sample { mut values, gaps, roots, design, centre, half_range, confound_centre } =
        Sample::read(rows, weights)?;
    let (n, p, c) = (values.nrows(), values.ncols(), confound_centre.len());
    let (basis, to_design) = orthonormal(design)?;
    let mut coefficients = regress_observed(&values, &gaps, &basis)?;
    subtract_product(&mut values, &basis, &coefficients);

    let (mut squares, mut filled) = (Array1::zeros(p), Array1::zeros(p));
    let mut incomplete = 0.0;
    for ((values, gaps), root) in values.outer_iter_mut().zip(gaps.outer_iter()).zip(&roots) {
        incomplete += if gaps.iter().any(|&gap| gap) { root * root } else { 0.0 };
        Zip::from(values).and(gaps).and(&mut squares).and(&mut filled).for_each(
            |value, &gap, square: &mut f64, filled: &mut f64| {
                *value = if gap { 0.0 } else { *value };
                *square += *value * *value;
                *filled += if gap { root * root } else { 0.0 };
            },
        );
    }
    let std = (squares / (1.0 - &filled).mapv(|share: f64| share.max(f64::EPSILON))).sqrt();
    let varying = std.iter().filter(|&&std| std > NEGLIGIBLE).count();
    values *= &std.mapv(|std| if std > NEGLIGIBLE { 1.0 / std } else { 0.0 });
    let free_rows =
        (roots.pow2().pow2().sum().recip().round() as usize).saturating_sub(basis.ncols());
    let sizes = [free_rows.min(n), varying];

    // Errors in the gaps inflate the least variances, and each round of filling takes most of that
    // away. It must go on while any is mostly error, which two views with the same gaps would share.
    // But a row's gaps can absorb as many directions as they are, so if most rows have gaps, those
    // variances fall for ever, and would be left to the few complete rows.
    let per_row = filled.sum();
    let absorbed = if incomplete > 0.5 { (per_row + per_row.sqrt()).ceil() as usize } else { 0 };
    let (mut axes, mut variances) = shrunk_axes(&values, sizes)?;
    for _ in (0..MOST_ROUNDS).take_while(|_| incomplete > 0.0) {
        let flops = values.len() as f64 * (10 + 2 * axes.ncols()) as f64;
        threads::for_each(blocks(&mut values, &gaps), flops, |(_, (values, gaps))| {
            fill_rows(values, gaps, axes.view());
            Ok(())
        })?;
        let shift = product(&basis.t(), &values);
        subtract_product(&mut values, &basis, &shift);
        coefficients += &(shift * &std);
        let earlier = variances;
        (axes, variances) = shrunk_axes(&values, sizes)?;
        let mut watched = variances.iter().zip(earlier).take(varying.saturating_sub(absorbed));
        if watched.all(|(&variance, earlier)| variance > 0.5 * earlier) {
            break;
        }
    }
    let coefficients = product(&to_design, &coefficients) * &half_range;
    let filler = Filler {
        centre: centre + coefficients.row(c),
        confound_centre,
        coefficients: coefficients.slice_move(s![..c, ..]),
        std: std.mapv(|std| std.max(NEGLIGIBLE)) * half_range,
        axes,
    };
    Ok((filler, filled))
}

/// Copies rows from `first` on to `values` and `confounds`, and refuses an infinity.
pub(super) fn load(
    rows: &Rows,
    first: usize,
    mut values: ArrayViewMut2<f64>,
    mut confounds: ArrayViewMut2<f64>,
) -> Result<()> {
    let mut block = Padded::zeros(values.nrows(), rows.width());
    rows.copy_to(first..first + values.nrows(), 0..rows.width(), &mut block, 0);
    if block.as_slice().iter().fold(false, |any, value| any | value.is_infinite()) {
        let view = block.view();
        let ((row, column), &value) =
            view.indexed_iter().find(|(_, value)| value.is_infinite()).expect("just seen");
        return Err(rows.refuse(first + row, column, value));
    }
    let (own, others) = block.view().split_at(Axis(1), values.ncols());
    values.assign(&own);
    confounds.assign(&others);
    Ok(())
}

/// A working copy, in which rows that do not count are zeros and have no gaps.
struct Sample {
    /// Less `centre`, over `half_range`, times `roots`; and 0 in the gaps.
    values: Array2<f64>,
    gaps: Array2<bool>,
    /// The root of each row's share of the weight.
    roots: Array1<f64>,
    /// The confounds less their centre, and then a column of ones, times `roots`.
    design: Array2<f64>,
    centre: Array1<f64>,
    half_range: Array1<f64>,
    confound_centre: Array1<f64>,
}

impl Sample {
    fn read(rows: &Rows, weights: Option<ArrayView1<f64>>) -> Result<Self> {
        let (n, p) = (rows.len(), rows.layout().views_width());
        let (c, step) = (rows.width() - p, block_rows(p));
        memory::check_room(n as f64 * (1.2 * p as f64 + 5.0 * (c + 1) as f64), "filling the gaps")?;
        let (mut values, mut design) = (Array2::zeros((n, p)), Array2::ones((n, c + 1)));
        let (mut gaps, flops) = (Array2::from_elem((n, p), false), 30.0 * values.len() as f64);
        let targets = (values.axis_chunks_iter_mut(Axis(0), step))
            .zip(gaps.axis_chunks_iter_mut(Axis(0), step))
            .zip(design.axis_chunks_iter_mut(Axis(0), step));
        threads::for_each(targets.enumerate(), flops, |(index, ((mut values, gaps), design))| {
            load(rows, index * step, values.view_mut(), design.slice_move(s![.., ..c]))?;
            Zip::from(gaps).and(&values).for_each(|gap, value| *gap = value.is_nan());
            Ok(())
        })?;

        let mut roots = weights.map_or_else(|| Array1::ones(n), |weights| weights.sqrt());
        Zip::from(&mut roots).and(design.rows()).for_each(|root, confounds| {
            *root = if confounds.iter().any(|value| value.is_nan()) { 0.0 } else { *root };
        });
        let [centre, half_range] = ranges(&values, &roots)?;
        Zip::from(&mut roots).and(gaps.rows_mut()).for_each(|root, mut gaps| {
            if *root == 0.0 || !is_informative(gaps.view(), &half_range) {
                (*root, _) = (0.0, gaps.fill(false));
            }
        });
        let largest = roots.fold(0.0, |most: f64, &root| most.max(root));
        require!(
            largest > 0.0,
            else TooFewRows,
            "no row has both a value to fill its gaps from and all its confounds; give rows that do"
        );
        roots /= largest;
        roots /= roots.dot(&roots).sqrt();

        let inverse = half_range.mapv(reciprocal);
        threads::for_each(blocks(&mut values, &gaps), flops, |(first, (mut values, _))| {
            for (row, &root) in values.outer_iter_mut().zip(roots.slice(s![first..])) {
                Zip::from(row).and(&centre).and(&inverse).for_each(|value, centre, inverse| {
                    let scaled = (*value - centre) * inverse * root;
                    *value = if scaled.is_finite() { scaled } else { 0.0 };
                });
            }
            Ok(())
        })?;
        let [mut confound_centre, _] = ranges(&design, &roots)?;
        confound_centre[c] = 0.0;
        Zip::from(design.rows_mut()).and(&roots).for_each(|mut row, &root| {
            row.zip_mut_with(&confound_centre, |value, centre| {
                *value = if root > 0.0 { (*value - centre) * root } else { 0.0 };
            });
        });
        let confound_centre = confound_centre.slice_move(s![..c]);
        Ok(Self { values, gaps, roots, design, centre, half_range, confound_centre })
    }
}

/// The middle and half the range of each column's values, in the rows whose root is not 0.
fn ranges(values: &Array2<f64>, roots: &Array1<f64>) -> Result<[Array1<f64>; 2]> {
    let blocks = Vec::from_iter(chunks(0..values.nrows(), 8 * block_rows(values.ncols())));
    let none = || [f64::INFINITY, f64::NEG_INFINITY].map(|v| Array1::from_elem(values.ncols(), v));
    let widen = |[low, high]: &mut [Array1<f64>; 2], [least, most]: [ArrayView1<f64>; 2]| {
        low.zip_mut_with(&least, |low, &v| *low = if v < *low { v } else { *low });
        high.zip_mut_with(&most, |high, &v| *high = if v > *high { v } else { *high });
    };
    let of_block = |index: usize| {
        let (mut found, counted) = (none(), blocks[index].clone().filter(|&i| roots[i] > 0.0));
        counted.for_each(|i| widen(&mut found, [values.row(i); 2]));
        Ok(found)
    };
    let merge = |all: &mut _, [low, high]: [Array1<f64>; 2]| widen(all, [low.view(), high.view()]);
    let found = threads::reduce(blocks.len(), 10.0 * values.len() as f64, of_block, merge)?;
    let [low, high] =
        found.unwrap_or_else(none).map(|v| v.mapv(|v| if v.is_finite() { v } else { 0.0 }));
    let half = 0.5 * high - 0.5 * &low;
    Ok([low + &half, half])
}

/// An orthonormal basis of the columns, row-major, and the matrix that makes it of them.
fn orthonormal(mut design: Array2<f64>) -> Result<(Array2<f64>, Array2<f64>)> {
    let units = design.fold_axis(Axis(0), 0.0, |most, v| v.abs().max(*most)).mapv(reciprocal);
    design *= &units;
    let flops = 20.0 * design.len() as f64 * design.ncols() as f64;
    let Svd { left, values, right } =
        threads::abandonable(flops, move || svd(&design, usize::MAX))?;
    let rank = values.iter().take_while(|&&value| value > NEGLIGIBLE * values[0]).count();
    let basis = left.slice(s![..rank, ..]).t().as_standard_layout().into_owned();
    let maker = &right.slice(s![..rank, ..]).t() / &values.slice(s![..rank]);
    Ok((basis, maker * units.insert_axis(Axis(1))))
}

/// Each column's least-squares coefficients on the `basis`, by its observed cells alone.
fn regress_observed(
    values: &Array2<f64>,
    gaps: &Array2<bool>,
    basis: &Array2<f64>,
) -> Result<Array2<f64>> {
    let (mut scores, axes) = (product(&values.t(), basis), basis.as_slice().expect("row-major"));
    let tasks = (scores.axis_chunks_iter_mut(Axis(0), COLUMNS_PER_TASK))
        .zip(gaps.axis_chunks_iter(Axis(1), COLUMNS_PER_TASK));
    let flops = values.len() as f64 * (10 + basis.ncols()) as f64;
    threads::for_each(tasks, flops, |(mut scores, gaps)| {
        let (mut places, mut completion) =
            (vec![Vec::new(); gaps.ncols()], Completion::new(NEGLIGIBLE));
        for (i, row) in gaps.outer_iter().enumerate() {
            row.iter().zip(&mut places).filter(|(gap, _)| **gap).for_each(|(_, own)| own.push(i));
        }
        for (scores, places) in scores.outer_iter_mut().zip(&places) {
            let scores = scores.into_slice().expect("row-major");
            vectorised(
                #[inline(always)]
                || completion.complete(axes, places, scores),
            );
        }
        Ok(())
    })?;
    Ok(scores.reversed_axes())
}
