//! What every solver does with the directions that it has found: maps, exactness, loadings and signs.

use ndarray::{Array2, ArrayView1, Axis};

use super::View;
use crate::linalg::row_products;
use crate::rows::{Rows, all_finite};
use crate::runtime::error::Obstacle;
use crate::runtime::threads;
use crate::whiten::rules::{self, Resolution};
use crate::whiten::{Columns, Combinations, Options, WhitenedView, WhitenedViews};
use crate::{Error, Result, require};

/// Correlations above this get 1 − r² from their residual, not by subtraction.
pub(super) const NEAR_EXACT: f64 = 0.9;

/// Asks for a second pass if one pass, of this condition estimate, leaves 1 − r² too few digits.
pub(super) fn check_resolved(one_pass_condition: Option<f64>, residual: f64) -> Result<()> {
    match one_pass_condition {
        Some(condition) if residual <= rules::resolved_residual(condition) => {
            Err(Error::Unresolved(Obstacle::NearlyExactPair))
        }
        _ => Ok(()),
    }
}

/// Says whether a residual is no more than rounding explains.
pub(super) struct Exactness<'a> {
    pub resolution: Resolution,
    /// Of each view.
    pub columns: Vec<&'a Columns>,
}

impl<'a> Exactness<'a> {
    pub fn of(whitened: &'a WhitenedViews, options: &Options) -> Self {
        let resolution = match whitened.resolution {
            // With shrinkage, 1 − r² came by subtraction.
            rows if options.is_shrunk() && !rows.is_of_moments() => {
                Resolution::of_moments(f64::EPSILON, 4)
            }
            resolution => resolution,
        };
        let columns = whitened.views.iter().map(|view| &view.columns).collect();
        Self { resolution, columns }
    }

    /// `maps` has the weights of each view's score.
    pub fn holds<'m>(
        &self,
        residual: f64,
        maps: impl Iterator<Item = ArrayView1<'m, f64>>,
    ) -> bool {
        let add = |sums: [f64; 2], (columns, map): (&&Columns, _)| {
            let [weights, rounding] = weights_and_rounding(columns, map);
            // Real pairs come as near as half precision's rounding, in slow series and in networks.
            // Nor does an outlier's rounding explain the residuals of the other rows.
            let share = if columns.is_half_precision() { 0.0 } else { columns.typical_share() };
            [sums[0] + weights, sums[1] + share * share * rounding]
        };
        residual <= rules::LOOSEST_EXACT_RESIDUAL && {
            let [weights, rounding] = self.columns.iter().zip(maps).fold([0.0; 2], add);
            residual <= self.resolution.exact_residual(weights, rounding)
        }
    }
}

/// For each row of the first view's loadings, the sign that all views' scores are to have.
pub(super) fn signs_of(loadings: &Array2<f64>) -> Vec<f64> {
    let sign = |row: ArrayView1<f64>| rules::sign_of_largest(row.to_slice().expect("row-major"));
    loadings.outer_iter().map(sign).collect()
}

pub(super) fn combine(
    whitened: &WhitenedViews,
    directions: &[Array2<f64>],
    options: &Options,
    rows: Option<&Rows>,
) -> Result<Vec<Combinations>> {
    let combine = |view: usize| whitened.views[view].combine(&directions[view], rows);
    if options.reversible {
        return Ok(vec![combine(0)?; 2]);
    }
    // Reading the rows again uses all threads for each view, and must poll for Ctrl-C.
    let work = |(view, directions): (&WhitenedView, &Array2<f64>)| {
        if rows.is_some() { 0.0 } else { 2.0 * (directions.len() * view.columns.mean.len()) as f64 }
    };
    let work: Vec<f64> = whitened.views.iter().zip(directions).map(work).collect();
    threads::side_by_side(0..work.len(), &work, combine)
}

/// The sum of a map's squared weights, and the same with each times its column's rounding error.
fn weights_and_rounding(columns: &Columns, map: ArrayView1<f64>) -> [f64; 2] {
    [map.dot(&map), map.iter().zip(&columns.rounding).map(|(f, e)| (f * e).powi(2)).sum()]
}

/// With a ridge, scores have less than unit variance. Turns their covariances with the variables into
/// correlations, and says which scores vary at all: the ridge alone makes no pair.
pub(super) fn standardise_scores(
    whitened: &WhitenedViews,
    view: &WhitenedView,
    Combinations { map, covariances }: &mut Combinations,
) -> Result<Vec<bool>> {
    if view.options.ridge() == 0.0 {
        return Ok(Vec::new());
    }
    let variances = row_products(map, covariances);
    if whitened.one_pass_condition.is_some()
        && variances.iter().any(|&v| v < rules::RESOLVED_SCORE_VARIANCE)
    {
        return Err(Error::Unresolved(Obstacle::FaintPair));
    }
    *covariances *= &variances.sqrt().recip().insert_axis(Axis(1));
    // A wide table's real pairs are as faint as half precision's rounding, so that does not count.
    let counts = f64::from(!view.columns.is_half_precision());
    let edge = counts * rules::noise_edge(map.ncols(), &whitened.sample).powi(2);
    let noise = |[weights, rounding]: [f64; 2]| {
        whitened.resolution.rounding_variance(weights, edge * rounding)
    };
    let coarsest = view.columns.rounding.fold(0.0, |most: f64, &error| most.max(error));
    let bound = noise([1.0, coarsest * coarsest].map(|part| part / view.options.ridge()));
    let varies = |(map, &variance): (ArrayView1<f64>, &f64)| {
        variance > bound || variance > noise(weights_and_rounding(&view.columns, map))
    };
    Ok(map.outer_iter().zip(&variances).map(varies).collect())
}

/// Applies each pair's sign, and returns the map to the user's units.
pub(super) fn oriented(
    columns: Columns,
    [rank, doubted]: [usize; 2],
    found: Combinations,
    signs: &[f64],
) -> Result<View> {
    let Combinations { mut map, covariances: mut loadings } = found;
    let inverse = columns.inverse_std().to_vec();
    let [weights, entries] =
        [&mut map, &mut loadings].map(|rows| rows.as_slice_mut().expect("row-major"));
    let rows = weights.chunks_exact_mut(inverse.len()).zip(entries.chunks_exact_mut(inverse.len()));
    for ((map, loadings), sign) in rows.zip(signs) {
        map.iter_mut().zip(&inverse).for_each(|(weight, inverse)| *weight *= sign * inverse);
        loadings.iter_mut().for_each(|loading| *loading = (*loading * sign).clamp(-1.0, 1.0));
    }
    require!(
        all_finite(weights) && columns.std.iter().all(|std| std.is_finite()),
        "a column is so near the limits of float64 that its map overflows; rescale it"
    );
    let Columns { mean, std, .. } = columns;
    Ok(View { map, loadings, cross_loadings: None, mean, std, rank, doubted })
}
