//! The short cut for columns that are exact combinations of others, as one-hot columns are.
//!
//! Moments can only suggest such a combination, but one cheap look at the rows confirms it, where
//! a second pass would sum them all again and decompose each view.

use ndarray::{Array2, ArrayView2, Axis, s};

use super::columns::Columns;
use super::rules;
use super::whitening::{Whitening, condition_estimate};
use crate::Result;
use crate::linalg::{
    Shape, cholesky, cholesky_skipping, gram, invert_lower, product, select_rows, solve_lower,
    squared_norm, subtract_product,
};
use crate::moments::combination_products;
use crate::rows::Rows;

/// A column is a candidate when the earlier ones leave less than this share of its variance.
const CANDIDATE_BELOW: f64 = 1e-11;
/// Nearly dependent columns mostly give themselves away within this many rows.
const TRIAL_ROWS: usize = 512;

/// A whitening without the combinations that seem constant, and those, one per row, each scaled so that
/// its rounding error is 1.
pub(super) fn whiten(
    correlation: ArrayView2<f64>,
    columns: &Columns,
) -> Option<(Whitening, Array2<f64>)> {
    let (lower, skipped) = cholesky_skipping(&correlation, CANDIDATE_BELOW);
    let kept: Vec<usize> =
        columns.varying().into_iter().filter(|j| skipped.binary_search(j).is_err()).collect();
    let inverse = invert_lower(&lower);
    let (mut map, mut candidates) = (select_rows(&inverse, &kept), select_rows(&inverse, &skipped));
    let condition = condition_estimate(&map, squared_norm(&map));
    if skipped.is_empty() || condition > rules::ONE_PASS_CONDITION {
        return None;
    }
    let errors = columns.rounding.mapv(|error| error.max(rules::LEAST_STD));
    let overlap = product(&product(&candidates, &correlation), &map.t());
    candidates -= &product(&overlap, &map);
    solve_lower(&cholesky(&gram(&(&candidates * &errors)))?, candidates.view_mut());
    // Of the maps that agree on these rows, take the one that passes on least rounding error.
    let along = product(&map, &(&candidates * &errors.pow2()).t());
    subtract_product(&mut map, &along, &candidates);
    let mixing = select_rows(&lower.t(), &kept);
    Some((Whitening { map, mixing, ridge: 0.0, shape: Shape::Full, condition }, candidates))
}

/// Whether the candidates among one view's columns, which start at `first`, are only rounding noise.
pub(super) fn confirm(
    rows: &Rows,
    first: usize,
    columns: &Columns,
    (whitening, candidates): (&Whitening, &Array2<f64>),
    weight: f64,
) -> Result<bool> {
    let (width, count) = (columns.len(), candidates.nrows());
    let inverse = columns.inverse_std();
    let combinations = candidates * &inverse;
    let sum = |len: usize| combination_products(rows, len, first, &columns.mean, &combinations);
    let trial_len = rows.len().min(TRIAL_ROWS);
    let mut products = sum(trial_len)?;
    let trial_weight = weight * trial_len as f64 / rows.len() as f64;
    if products.slice(s![.., width..]).diag().sum() > 1e4 * count as f64 * trial_weight {
        return Ok(false);
    }
    if trial_len < rows.len() {
        products = sum(rows.len())?;
    }
    products /= weight;
    let (with_columns, own) = products.view().split_at(Axis(1), width);
    // The candidates came from rounded moments, so take out what the kept directions explain.
    let explained = gram(&product(&(&with_columns * &inverse), &whitening.map.t()));
    let slack = Array2::<f64>::eye(count) - own + explained;
    Ok(slack.iter().all(|entry| entry.is_finite()) && cholesky(&slack).is_some())
}
