//! The range of values that moments can hold. A fit rescales columns beyond it and reads the rows
//! again; a stream cannot, so it must say so.

use std::ops::Range;

use ndarray::ArrayView1;

use crate::kernels::vectors::all_within;
use crate::kernels::{Padded, vectorised};
use crate::moments::{Moments, Preconditioner, sum_run};
use crate::rows::{Missing, Rows};
use crate::runtime::chunks;
use crate::{Result, invalid, require};

/// The square of the distance between two such values is still finite.
pub const LARGEST_VALUE: f64 = 1e153;
/// Totals of such weights, and of their squares, are finite.
pub const LARGEST_WEIGHT: f64 = 1e100;
/// Below this, products lose digits to underflow.
pub const SMALLEST_VARIANCE: f64 = 1e-306;
/// Around a mean this large, a variance under [`SMALLEST_VARIANCE`] is rounding error.
const SIZEABLE_MEAN: f64 = 1e-140;
/// Stands for a variance that underflowed, so that merges tell it from a true 0.
const UNDERFLOWED: f64 = 1e-318;

pub fn all_fit(values: &[f64]) -> bool {
    vectorised(
        #[inline(always)]
        || all_within(values, LARGEST_VALUE),
    )
}

/// Checks a row-major copy of the rows from `first` on, and names a bad value's place in `rows`.
pub fn check_values(
    values: &[f64],
    stride: usize,
    rows: &Rows,
    first: usize,
    missing: Missing,
) -> Result<()> {
    let bad = |v: &f64| v.abs() > LARGEST_VALUE || (v.is_nan() && missing == Missing::Refuse);
    let Some(at) = (!all_fit(values)).then(|| values.iter().position(bad)).flatten() else {
        return Ok(());
    };
    Err(rows.refuse(first + at / stride, at % stride, values[at]))
}

/// Whether merges of these moments cannot overflow.
pub fn is_moderate(moments: &Moments) -> bool {
    let fits = |j: usize| {
        moments.variance(j) <= LARGEST_VALUE * LARGEST_VALUE
            && (moments.origin[j] + moments.offset[j]).abs() <= LARGEST_VALUE
    };
    (0..moments.width()).all(fits)
}

/// The moments of checked rows, whose weights, if they have any, are `weights` and at most 2.
pub fn sum_checked(
    rows: &Rows,
    run: Range<usize>,
    weights: Option<ArrayView1<f64>>,
) -> Result<Moments> {
    let mut moments = sum_run(rows, run.clone(), &Preconditioner::default())?;
    if !moments.is_finite() {
        // The sums overflowed, but their average cannot: count each row for less.
        let scale = 1.0 / (4 * run.len()).next_power_of_two() as f64;
        let (unit, lighter) = (ndarray::aview0(&scale), weights.map(|weights| &weights * scale));
        let lighter = lighter.as_ref().map(|w| w.view()).or_else(|| unit.broadcast(rows.len()));
        let rows = rows.reweighted(lighter.expect("a number broadcasts to any length"));
        moments = sum_run(&rows, run.clone(), &Preconditioner::default())?;
        scale_weights(&mut moments, 1.0 / scale);
    }
    mark_underflow(&mut moments, rows, run);
    Ok(moments)
}

pub fn scale_weights(moments: &mut Moments, factor: f64) {
    moments.weight *= factor;
    moments.squared_weight = moments.squared_weight * factor * factor;
}

/// Looks again at columns that seem to hold only zeros.
pub fn mark_underflow(moments: &mut Moments, rows: &Rows, run: Range<usize>) {
    let width = moments.width();
    let blank = |&j: &usize| moments.variance(j) <= 0.0 && moments.origin[j].abs() < SIZEABLE_MEAN;
    let blanks: Vec<usize> = (0..width).filter(blank).collect();
    let (Some(&first), Some(&last)) = (blanks.first(), blanks.last()) else { return };
    let mut scratch = Padded::zeros(run.len().clamp(1, 64), last + 1 - first);
    for range in chunks(run, scratch.rows()) {
        rows.copy_to(range.clone(), first..last + 1, &mut scratch, 0);
        for row in (0..range.len()).map(|row| scratch.row(row)) {
            for &j in &blanks {
                if row[j - first] != 0.0 && row[j - first].abs() < SIZEABLE_MEAN {
                    moments.products[j * (width + 1)] = UNDERFLOWED;
                }
            }
        }
    }
}

/// Whether a column varies, but too little for its squares to be represented.
pub fn has_underflowed(moments: &Moments, column: usize) -> bool {
    let (variance, mean) = (moments.variance(column), moments.origin[column]);
    variance > 0.0 && variance < SMALLEST_VARIANCE && mean.abs() < SIZEABLE_MEAN
}

/// Refuses moments in which a column would pass for constant only because it is tiny.
pub fn check_resolved(moments: &Moments) -> Result<()> {
    match (0..moments.width()).find(|&column| has_underflowed(moments, column)) {
        Some(column) => Err(too_small(column)),
        None => Ok(()),
    }
}

pub fn too_small(column: usize) -> crate::Error {
    invalid!(
        "column {column} of the joint covariance has a standard deviation under 1e-153, so its variance is \
         too small for float64; rescale it"
    )
}

/// Refuses a weight that is too large. [`Rows::weighted`] has refused all other bad ones.
pub fn check_weights(weights: ArrayView1<f64>) -> Result<()> {
    for (row, weight) in weights.iter().enumerate() {
        require!(
            *weight <= LARGEST_WEIGHT,
            "weights has {weight:e} at row {row}, and a stream holds weights up to \
             {LARGEST_WEIGHT:e}; rescale them"
        );
    }
    Ok(())
}
