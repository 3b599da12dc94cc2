//! Square roots of covariances, singular ones included.

use ndarray::{Array1, Array2, ArrayView2, s};

use super::decay::stds;
use crate::Result;
use crate::runtime::threads;
use crate::whiten::rules::Resolution;

/// Rows `R`, as few as the rank, with `Rᵗ R = covariance`.
///
/// This is Cholesky's method with pivoting, on the correlations. It stops where only rounding error
/// is left, whose square root would be large enough to notice in directions that should be quiet.
pub fn covariance_root(covariance: ArrayView2<f64>) -> Result<Array2<f64>> {
    let size = covariance.nrows();
    let floor = 2.0 * Resolution::of_moments(f64::EPSILON, size).eigenvalue_floor(2.0);
    let stds = Array1::from(stds(covariance));
    let inverses = stds.mapv(|std| if std > 0.0 { 1.0 / std } else { 0.0 });
    let mut unexplained = &stds * &inverses;
    let mut root = Array2::<f64>::zeros((size, size));
    let mut rank = 0;
    while let Some(pivot) = (0..size).max_by(|&i, &j| unexplained[i].total_cmp(&unexplained[j]))
        && unexplained[pivot] > floor
    {
        threads::check_interrupt()?;
        let mut row = &covariance.row(pivot) * &inverses * inverses[pivot];
        for earlier in root.outer_iter().take(rank) {
            row.scaled_add(-earlier[pivot], &earlier);
        }
        row /= unexplained[pivot].sqrt();
        for (entry, left) in row.iter_mut().zip(&mut unexplained) {
            // A small pivot magnifies rounding, which must not explain more variance than is left.
            *entry = entry.abs().min(left.sqrt()).copysign(*entry);
            *left = (*left - *entry * *entry).max(0.0);
        }
        unexplained[pivot] = 0.0;
        root.row_mut(rank).assign(&row);
        rank += 1;
    }
    Ok(&root.slice(s![..rank, ..]) * &stds)
}
