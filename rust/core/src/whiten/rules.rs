//! What counts as zero, as exact and as valid. Every route takes its thresholds from here.
//!
//! Sizes are in standard deviations of the columns. A whitening's *condition estimate* is one over
//! the least variance that it keeps: errors in the correlations grow by that much.

use std::f64::consts::LN_2;

use super::Options;
use crate::kernels::lanes::Number;
use crate::moments::Sample;
use crate::{Result, require};

const SINGLE: f64 = f32::EPSILON as f64;

/// One pass over the rows errs by a few machine epsilons times the condition estimate. Up to this,
/// that keeps correlations within 1e-10.
pub const ONE_PASS_CONDITION: f64 = 5e4;

/// A combination that varies by less than this is always rounding error, whatever made the data.
pub const LEAST_STD: f64 = 1e-12;

/// Principal components under this share of the largest variance cannot be told apart.
pub const RESOLVED_COMPONENT: f64 = (64.0 * f64::EPSILON) * (64.0 * f64::EPSILON);

/// With shrinkage, one pass gives the loadings of scores that have at least this variance.
pub const RESOLVED_SCORE_VARIANCE: f64 = 1e-7;

/// However poor the precision, a pair with 1 − r² above this is not called exact.
pub const LOOSEST_EXACT_RESIDUAL: f64 = 0.01;

/// However poor the precision, no more of a column's standard deviation than this is put down to
/// rounding unasked. A constant rounds to a constant, and keeping what is larger magnifies little.
pub const COARSEST_ROUNDING: f64 = 0.1;

/// A column is constant unless its standard deviation is above this many of float64's rounding
/// errors, and what confounds leave of it above this many of its own.
pub const CONSTANT_MARGIN: f64 = 1.5;

/// A direction within its columns' rounding error may still hold signal if it is larger than this,
/// as half precision or a large mean allows.
pub const LEAST_COARSE_STD: f64 = 4e-6;

/// Whether outliers make a typical row so small that the columns' rounding error comes near it.
pub fn is_swamped(typical: f64, rounding: f64) -> bool {
    typical < (50.0 * rounding.max(LEAST_STD)).min(0.05)
}

/// The machine epsilon of the arithmetic behind a column. Half-precision numbers are computed in
/// float32, and so are rounded only once.
pub fn computed_precision(precision: f64) -> f64 {
    precision.min(SINGLE)
}

/// The rounding error of a column with this machine epsilon among `width` columns: a part that grows
/// with its mean, and a fixed part, which allows for the column being a sum of the others.
pub fn rounding_parts(precision: f64, width: usize) -> [f64; 2] {
    let computed = computed_precision(precision);
    [0.5 * (precision + computed), 0.25 * computed * (width as f64).sqrt() + 8.0 * f64::EPSILON]
}

/// The rounding error of a column whose mean is `mean` standard deviations from zero.
#[inline(always)]
pub fn rounding<T: Number>([growing, fixed]: [T; 2], mean: T) -> T {
    let (one, size) = (mean.all(1.0), mean.abs());
    growing * one.if_below(size, size, one) + fixed
}

/// The most rounding error that an earlier cast, centring or average reference may have left in
/// each of `width` columns. Their type does not tell, since a later step in float64 hides float32.
/// Together they stay under any direction that [`ONE_PASS_CONDITION`] allows.
#[inline(always)]
pub fn earlier_rounding(width: usize) -> f64 {
    (2e-3 / (width as f64).sqrt()).min(1e-4)
}

/// How much of [`earlier_rounding`] to suspect in columns of this machine epsilon. Under 256 rows
/// even a strong signal may not be borne out, so float64 is then taken to have been float64 all along.
pub fn suspected_share(precision: f64, rows: u64) -> f64 {
    if precision < 1e-10 && rows < 256 { 0.01 } else { 1.0 }
}

/// No direction can be rounding error, known or earlier, if the condition estimate times the sum of
/// the squares of each column's larger one is below this.
pub const CLEAR_OF_ROUNDING: f64 = 0.25;

/// How far the largest direction of pure noise exceeds the columns' own (Marchenko and Pastur).
pub fn noise_edge(width: usize, sample: &Sample) -> f64 {
    1.0 + sample.rows.map_or(0.0, |rows| (width as f64 / rows as f64).sqrt())
}

/// Whether a direction and all smaller ones are in doubt. `size` is the root of their total
/// variance; `known` and `possible` are what rounding errors of those kinds would give the direction
/// if they all had one sign; `gap` is the ratio of the next larger direction to it, and `usual_gap`
/// the median of those ratios above it. A spectrum that falls evenly, however steeply, is real.
pub fn is_in_doubt(size: f64, [known, possible]: [f64; 2], gap: f64, usual_gap: f64) -> bool {
    (size <= possible && gap >= WIDE_GAP.max(10.0 * usual_gap))
        || (size <= known && gap >= CLEAR_GAP)
}

/// Directions this far apart in size are not of one bulk of noise.
pub const CLEAR_GAP: f64 = 4.0;

/// Directions this far apart in size have different causes.
pub const WIDE_GAP: f64 = 100.0;

/// The correlation that chance alone can give series in a narrow band, such as a minute of EEG's.
pub const SERIAL_CHANCE: f64 = 0.5;

/// However smooth a series, it counts for this many rows, so that a close fit is still evidence.
pub const FEWEST_SAMPLES: f64 = 30.0;

/// Whether a χ² statistic is far beyond chance: p under 1e-4 by Laurent and Massart's bound.
pub fn is_beyond_chance(statistic: f64, degrees_of_freedom: f64) -> bool {
    const SURPRISE: f64 = 9.2;
    statistic > degrees_of_freedom + 2.0 * (degrees_of_freedom * SURPRISE).sqrt() + 2.0 * SURPRISE
}

/// The least variance that a route can tell from zero.
#[derive(Clone, Copy, Debug)]
pub struct Resolution {
    /// The machine epsilon of the moments; 0 if the route works on the rows or a root of them.
    precision: f64,
    width: f64,
    /// What the arithmetic leaves of a zero variance, whatever the map.
    least: f64,
}

impl Resolution {
    pub const OF_ROWS: Self = Self { precision: 0.0, width: 0.0, least: LEAST_STD * LEAST_STD };

    /// Of a Gram matrix's eigenvectors, which are known less well than rows but better than moments.
    pub const OF_GRAM: Self = Self { least: 1e-20, ..Self::OF_ROWS };

    pub fn of_moments(precision: f64, width: usize) -> Self {
        let width = width as f64;
        Self { precision, width, least: 4.0 * (precision + width * f64::EPSILON) }
    }

    /// After `jitter` was added to the diagonal.
    pub fn with_jitter(self, jitter: f64) -> Self {
        Self { precision: self.precision.max(0.5 * jitter / self.width.sqrt()), ..self }
    }

    pub fn is_of_moments(&self) -> bool {
        self.precision > 0.0
    }

    /// The norm of the errors in the entries, which are independent and so add up as a root.
    #[inline(always)]
    fn entry_error(&self) -> f64 {
        4.0 * self.precision.min(SINGLE) * self.width.sqrt()
    }

    /// Eigenvalues of a correlation matrix below this are rounding noise.
    #[inline(always)]
    pub fn eigenvalue_floor(&self, largest: f64) -> f64 {
        if !self.is_of_moments() {
            return self.least;
        }
        let solver = (self.width + 4.0) * f64::EPSILON * largest;
        self.entry_error() + 1.5 * self.precision * largest.sqrt() + solver
    }

    /// The variance that rounding alone gives a combination of standardised columns. `weights` is the
    /// sum of its squared weights, and `rounding` the same with each times its column's error.
    #[inline(always)]
    pub fn rounding_variance(&self, weights: f64, rounding: f64) -> f64 {
        rounding + (self.entry_error() + self.precision) * weights + self.least
    }

    /// A pair is exact if 1 − r² is no more than this. The arguments are sums over both its maps.
    #[inline(always)]
    pub fn exact_residual(&self, weights: f64, rounding: f64) -> f64 {
        self.rounding_variance(weights, rounding).min(LOOSEST_EXACT_RESIDUAL)
    }
}

/// From one pass over the rows, 1 − r² above this gives the bits to about 1e-9.
#[inline(always)]
pub fn resolved_residual(condition: f64) -> f64 {
    5e8 * f64::EPSILON * condition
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

/// The bits in a pair of this correlation.
#[inline]
pub fn bits_of(correlation: f64) -> f64 {
    bits(correlation * correlation, (1.0 - correlation) * (1.0 + correlation))
}

/// The sign that makes the largest of a pair's loadings in the first view positive. Of loadings equal
/// but for rounding the first decides, so that the sign does not hang on the last bit.
#[inline(always)]
pub fn sign_of_largest<T: Number>(loadings: &[T]) -> T {
    let zero = loadings[0].all(0.0);
    let (mut largest, mut leading) = (zero, zero);
    for loading in loadings {
        largest = largest.if_below(loading.abs(), loading.abs(), largest);
    }
    for &loading in loadings.iter().rev() {
        leading = loading.abs().if_below(largest * (1.0 - 1e-9), leading, loading);
    }
    leading.if_below(zero, zero.all(-1.0), zero.all(1.0))
}

/// Refuses data with so few rows that some correlation would be 1 whatever they held.
pub fn check_rows(sample: &Sample, ranks: [usize; 2], options: &Options) -> Result<()> {
    check_named_rows(sample, ranks, ["x", "y"], options)
}

pub fn check_named_rows(
    sample: &Sample,
    [x, y]: [usize; 2],
    [first, second]: [&str; 2],
    options: &Options,
) -> Result<()> {
    let Some(rows) = sample.counted_rows() else { return Ok(()) };
    require!(
        rows > 1 || sample.confound_rank == 0,
        else TooFewRows,
        "the confounds have rank {}, and so use up all of the usable rows; give more rows or fewer \
         confounds",
        sample.confound_rank
    );
    // A shared map spends the rows once. So does a regression, which must also leave a residual.
    let spent = match () {
        _ if options.reversible => x,
        _ if options.regression => x + 1,
        _ => x + y,
    };
    let noun = if sample.relative_weights { "effective rows" } else { "rows" };
    let is_enough = |rows: u64| (spent as u64) < rows;
    require!(
        options.is_shrunk() || x.min(y) == 0 || is_enough(rows),
        else TooFewRows,
        "{first} has rank {x} and {second} has rank {y}, with only {}. Give more than {spent} {noun}, \
         or use shrinkage{}",
        shortage(sample, is_enough),
        if options.regression { "" } else { " (shrinkage=\"auto\" in fit) or pca" }
    );
    Ok(())
}

/// For a refusal: how few the rows are, and the harm. Rows that are too few only by their weights
/// force nothing.
pub fn shortage(sample: &Sample, is_enough: impl Fn(u64) -> bool) -> String {
    let rows = sample.free_rows().unwrap_or(0);
    let confounds = if sample.confound_rank > 0 { " left after the confounds" } else { "" };
    match sample.effective_rows() {
        Some(effective) if is_enough(rows) => format!(
            "{effective:.1} effective rows{confounds}, since the weights are uneven: so few inflate \
             the correlations, whatever the data hold"
        ),
        _ => {
            format!("{rows} rows{confounds}: such data force a correlation of 1 whatever they hold")
        }
    }
}
