//! The short cut for columns that are exact combinations of others, as one-hot columns are.
//!
//! Moments can only suggest such a combination, but one cheap look at the rows confirms it, where
//! the careful route would sum them all again and decompose each side.

use ndarray::{Array2, ArrayView2, Axis, s};

use super::joint::{Columns, reciprocal};
use super::rules;
use super::whitening::Whitening;
use crate::Result;
use crate::linalg::{
    Shape, cholesky, cholesky_skipping, gram, invert_lower, multiply_into, product, select_rows,
    solve_lower, squared_norm,
};
use crate::moments::combination_products;
use crate::rows::Rows;

/// A column is suspected when the earlier ones leave less than this share of its variance.
const SUSPECT_BELOW: f64 = 1e-11;
/// Nearly dependent columns mostly give themselves away within this many rows.
const TRIAL_ROWS: usize = 512;

/// A whitening without the suspected combinations, and those, one per row, each scaled so that
/// its rounding error is 1.
pub(super) fn whiten(
    correlation: ArrayView2<f64>,
    columns: &Columns,
) -> Option<(Whitening, Array2<f64>)> {
    let (lower, skipped) = cholesky_skipping(&correlation, SUSPECT_BELOW);
    let kept: Vec<usize> =
        columns.varying().into_iter().filter(|j| skipped.binary_search(j).is_err()).collect();
    let inverse = invert_lower(&lower);
    let (mut map, mut suspects) = (select_rows(&inverse, &kept), select_rows(&inverse, &skipped));
    let amplification = Whitening::amplification_of(&map, squared_norm(&map));
    if skipped.is_empty() || amplification > rules::ONE_PASS_AMPLIFICATION {
        return None;
    }
    let overlap = product(&product(&suspects, &correlation), &map.t());
    suspects -= &product(&overlap, &map);
    solve_lower(&cholesky(&gram(&(&suspects * &columns.noise)))?, suspects.view_mut());
    // Of the maps that agree on these rows, take the one that passes on least rounding error.
    let along = product(&map, &(&suspects * &columns.noise.pow2()).t());
    multiply_into(
        (map.view_mut(), Shape::Full),
        Some(-1.0),
        (along.view(), Shape::Full),
        (suspects.view(), Shape::Full),
    );
    let mixing = select_rows(&lower.t(), &kept);
    Some((Whitening { map, mixing, shape: Shape::Full, amplification, met_floor: false }, suspects))
}

/// Whether the suspects among one side's columns, which start at `first`, are only rounding noise.
pub(super) fn confirm(
    rows: &Rows,
    first: usize,
    columns: &Columns,
    (whitening, suspects): (&Whitening, &Array2<f64>),
    n_samples: f64,
) -> Result<bool> {
    let (width, count) = (columns.spread.len(), suspects.nrows());
    let inverse = columns.spread.mapv(reciprocal);
    let combinations = suspects * &inverse;
    let sum = |len: usize| combination_products(rows, len, first, &columns.mean, &combinations);
    let limit = rules::noise_margin(width).powi(2);
    let trial_len = rows.len().min(TRIAL_ROWS);
    let mut products = sum(trial_len)?;
    let trial_weight = n_samples * trial_len as f64 / rows.len() as f64;
    if products.slice(s![.., width..]).diag().sum() > 1e4 * limit * count as f64 * trial_weight {
        return Ok(false);
    }
    if trial_len < rows.len() {
        products = sum(rows.len())?;
    }
    products /= n_samples - 1.0;
    let (with_columns, own) = products.view().split_at(Axis(1), width);
    // The suspects came from rounded moments, so take out what the kept directions explain.
    let explained = gram(&product(&(&with_columns * &inverse), &whitening.map.t()));
    let slack = Array2::<f64>::eye(count) * limit - own + explained;
    Ok(slack.iter().all(|entry| entry.is_finite()) && cholesky(&slack).is_some())
}
