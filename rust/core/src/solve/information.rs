//! The bits alone, and their small-sample bias.

use std::f64::consts::LN_2;

use ndarray::{Array2, ArrayRef2};
use statrs::function::gamma::digamma;

use crate::linalg::{cholesky, gram, invert_lower, squared_norm};
use crate::whiten::rules;

/// −½ log₂ det(I − Q Qᵗ) for the whitened cross-covariance Q, if every 1 − r² is above `floor`.
pub(super) fn total_bits(cross: &ArrayRef2<f64>, floor: f64) -> Option<f64> {
    let squares = if cross.nrows() <= cross.ncols() { gram(cross) } else { gram(&cross.t()) };
    let lower = cholesky(&(Array2::eye(squares.nrows()) - &squares))?;
    // Each pivot's deficit from 1 is a sum of squares, so tiny correlations keep their digits.
    let mut deficits = squares.diag().to_vec();
    for (j, column) in lower.columns().into_iter().enumerate() {
        deficits.iter_mut().zip(column).skip(j + 1).for_each(|(deficit, l)| *deficit += l * l);
    }
    let pivots = lower.diag().mapv(|root| root * root);
    // Both the determinant and 1 / the trace of the inverse bound the least 1 − r² from below.
    let resolved = pivots.product() > floor || squared_norm(&invert_lower(&lower)) * floor < 1.0;
    let bits = deficits.iter().zip(&pivots).map(|(&deficit, &pivot)| rules::bits(deficit, pivot));
    resolved.then(|| bits.fold(0.0, |sum, bits| sum + bits))
}

/// By how many bits `n` independent Gaussian rows overstate the information, on average, for sides
/// of these ranks. `None` if the rows are too few.
pub fn bias_in_bits(n: f64, x_rank: usize, y_rank: usize) -> Option<f64> {
    let gap = |i: usize| digamma((n - i as f64) / 2.0) - digamma((n - (i + y_rank) as f64) / 2.0);
    let enough = n >= (x_rank + y_rank + 1) as f64 && n.is_finite();
    enough.then(|| (1..=x_rank).map(gap).fold(0.0, |sum, gap| sum + gap) / (2.0 * LN_2))
}
