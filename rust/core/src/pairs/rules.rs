//! What counts as zero, as exact and as valid. Every route takes its thresholds from here.

use std::f64::consts::LN_2;

use super::{Options, Sample};
use crate::{Result, require};

/// One pass over the rows errs by a few machine epsilons times the amplification (the reciprocal of
/// the smallest standardised eigenvalue). Up to this, that keeps correlations within 1e-10.
pub const ONE_PASS_AMPLIFICATION: f64 = 5e4;

/// Moments do for held-out correlations while they lose fewer than half their digits.
pub const HELD_OUT_AMPLIFICATION: f64 = 1e8;

/// Whitened rounding error of less than this variance cannot be taken for a direction.
pub const CLEAR_OF_NOISE: f64 = 0.25;

/// However poor the precision, a pair with 1 − r² above this is not called exact.
pub const LOOSEST_EXACT_RESIDUAL: f64 = 0.01;

/// The rounding error of a column, in the column's own units. The second term is our arithmetic's.
pub fn column_noise(precision: f64, mean: f64, spread: f64) -> f64 {
    precision * mean.abs().max(spread) + 8.0 * f64::EPSILON * spread
}

/// From rows, a direction or a residual within this many rounding errors is nothing else. It grows
/// with the width because one error can reach every column, as when rows are scaled to sum to one.
pub fn noise_margin(width: usize) -> f64 {
    (width as f64).sqrt().clamp(2.0, 16.0)
}

/// From rows: how many of these descending variances, in units of rounding error, are signal.
/// A shared error makes one direction that stands well below the rest, so within the margin only
/// such a step down marks noise; many directions that are all a little above it are real.
pub fn count_above_noise(variances: &[f64], width: usize) -> usize {
    let (surely, perhaps) = (noise_margin(1).powi(2), noise_margin(width).powi(2));
    let is_noise = |i: usize| {
        let steps_down = i > 0 && 16.0 * variances[i] < variances[i - 1];
        variances[i] <= if steps_down { perhaps } else { surely }
    };
    (0..variances.len()).find(|&i| is_noise(i)).unwrap_or(variances.len())
}

/// Principal components under this share of the largest variance cannot be told apart.
pub const RESOLVED_COMPONENT: f64 = (64.0 * f64::EPSILON) * (64.0 * f64::EPSILON);

/// From moments, eigenvalues below this share of the largest are rounding noise.
pub fn eigenvalue_floor(precision: f64, width: usize) -> f64 {
    precision * (width + 4) as f64
}

/// From moments, a pair is exact if 1 − r² is below this. `amplification` is the sum of the squares
/// of its two standardised map rows.
pub fn exact_residual(precision: f64, width: usize, amplification: f64) -> f64 {
    (4.0 * precision * (width as f64 + 2.0 * amplification)).min(LOOSEST_EXACT_RESIDUAL)
}

/// From one pass over the rows, 1 − r² above this gives the bits to about 1e-9.
pub fn resolved_residual(amplification: f64) -> f64 {
    5e8 * f64::EPSILON * amplification
}

/// How far a given correlation matrix may stray from symmetric and positive semidefinite. It allows
/// for having been computed at its precision, not merely rounded to it.
pub fn validity_tolerance(precision: f64) -> f64 {
    precision.cbrt().powi(2)
}

/// The bits in a pair, from r² where that is small and from `residual` = 1 − r² where that is.
#[inline]
pub fn bits(squared_correlation: f64, residual: f64) -> f64 {
    let log =
        if squared_correlation < 0.5 { (-squared_correlation).ln_1p() } else { residual.ln() };
    -0.5 / LN_2 * log
}

/// The sign that makes the largest of a pair's x loadings positive. Of loadings equal but for
/// rounding the first decides, so that the sign does not hang on the last bit.
pub fn sign_of_largest(loadings: impl Iterator<Item = f64> + Clone) -> f64 {
    let largest = loadings.clone().fold(0.0, |largest, loading| loading.abs().max(largest));
    let mut leading = loadings.filter(|loading| loading.abs() >= largest * (1.0 - SIGN_TIE));
    leading.next().map_or(1.0, f64::signum)
}

/// Loadings within this relative distance of each other tie for the largest.
pub const SIGN_TIE: f64 = 1e-9;

/// Refuses data with so few rows that some pair would be exact whatever they held.
pub fn check_rows(sample: &Sample, ranks: [usize; 2], options: &Options) -> Result<()> {
    let Some(rows) = sample.free_rows() else { return Ok(()) };
    let [x, y] = ranks;
    let confounds = if sample.confound_rank > 0 { " left after the confounds" } else { "" };
    require!(
        options.is_shrunk() || x.min(y) == 0 || ((x + y) as u64) < rows,
        "x has rank {x} and y has rank {y}, with only {rows} rows{confounds}: such data force a \
         correlation of 1 whatever they hold. Give more than {} rows, or use shrinkage \
         (shrinkage=\"auto\" in fit) or pca",
        x + y
    );
    Ok(())
}
