//! What the scores of one component, one from each view, say together.

use ndarray::{Array1, Array2, ArrayRef2, s};

use crate::linalg::{cholesky, reciprocal};
use crate::moments::Sample;
use crate::rows::Layout;
use crate::solve::Pairs;
use crate::whiten::{Options, WhitenedView, rules};
use crate::{Result, require};

/// The strongest first.
#[derive(Clone, Debug)]
pub struct Components {
    /// With any number of views. A component's information is the total correlation of its scores,
    /// and NaN if the views are so many that the rows would make it infinite.
    pub pairs: Pairs,
    /// One row per component: each view's share of the variance of the summed scores.
    pub shares: Array2<f64>,
    /// The scores' own, which differ from the correlations only with shrinkage.
    pub fitted_correlations: Array1<f64>,
}

pub fn check_views(layout: &Layout, options: &Options) -> Result<()> {
    let count = layout.view_count();
    require!(count > 1, "there is nothing to compare {count} view with; give two or more");
    options.check(layout)
}

/// Refuses two views whose rows are so few that they would correlate perfectly whatever they held.
pub fn check_rows(sample: &Sample, views: &[WhitenedView], pair: [usize; 2]) -> Result<()> {
    let options = Options { views: pair.map(|i| views[i].options).into(), ..Options::default() };
    let names = pair.map(|i| format!("view {i}"));
    rules::check_named_rows(sample, pair.map(|i| views[i].rank), [&names[0], &names[1]], &options)
}

/// The Cholesky factor of the scores' correlation matrix, or as much of it as a singular one has.
pub(super) struct Factor(Option<Array2<f64>>);

impl Factor {
    /// A score that does not vary counts as unrelated to the others.
    pub fn of_covariance(covariance: &ArrayRef2<f64>) -> Self {
        let inverse = covariance.diag().mapv(|variance| reciprocal(variance.max(0.0).sqrt()));
        let mut correlation =
            &covariance.view() * &inverse * inverse.view().insert_axis(ndarray::Axis(1));
        correlation.diag_mut().fill(1.0);
        Self(cholesky(&correlation))
    }

    /// By Gram–Schmidt on the scores as unit vectors, which keeps the digits of small residuals.
    pub fn of_vectors(mut vectors: Array2<f64>) -> Self {
        let mut lower = Array2::eye(vectors.nrows());
        let vary: Vec<bool> = vectors.outer_iter().map(|row| row.dot(&row) > 0.0).collect();
        for j in (0..vary.len()).filter(|&j| vary[j]) {
            let (mut own, mut later) = vectors.multi_slice_mut((s![j, ..], s![j + 1.., ..]));
            lower[[j, j]] = own.dot(&own).sqrt();
            own *= reciprocal(lower[[j, j]]);
            for (mut other, i) in later.outer_iter_mut().zip(j + 1..) {
                lower[[i, j]] = other.dot(&own);
                other.scaled_add(-lower[[i, j]], &own);
            }
        }
        Self(Some(lower))
    }

    /// The least share of a score's variance that the earlier scores leave.
    pub fn least_residual(&self) -> f64 {
        self.0.as_ref().map_or(0.0, |lower| lower.diag().fold(1.0, |least, l| (l * l).min(least)))
    }

    /// −½ log₂ det, as the sum of what each score shares with the earlier ones.
    pub fn bits(&self, exact: bool) -> f64 {
        let Some(lower) = self.0.as_ref().filter(|_| !exact) else { return f64::INFINITY };
        let bits = |j: usize| {
            let earlier = lower.slice(s![j, ..j]);
            rules::bits(earlier.dot(&earlier), lower[[j, j]].powi(2))
        };
        (0..lower.nrows()).map(bits).fold(0.0, |sum, bits| sum + bits)
    }
}

/// Whether this many scores can be independent in the rows that there are.
pub(super) fn has_rows_for_bits(sample: &Sample, views: usize, options: &Options) -> bool {
    options.is_shrunk() || sample.counted_rows().is_none_or(|rows| rows > views as u64)
}

/// The mean covariance of two different scores over the mean variance of one.
pub(super) fn mean_correlation(covariance: &ArrayRef2<f64>) -> f64 {
    let between = covariance.indexed_iter().filter(|((i, j), _)| i != j).map(|(_, entry)| entry);
    let within = covariance.diag().sum() * (covariance.nrows() - 1) as f64;
    (between.sum::<f64>() * reciprocal(within)).clamp(-1.0, 1.0)
}
