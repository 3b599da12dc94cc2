//! Pairing the directions of two whitened views, and finishing the pairs: exactness, order and signs.

use ndarray::{Array1, Array2, ArrayView1, Axis};

use super::information::total_bits;
use super::reversible::shared_directions;
use super::{Answer, Pairs, View};
use crate::linalg::{Svd, product, row_products, select_rows, squared_norm, svd};
use crate::rows::{Rows, all_finite};
use crate::runtime::error::Obstacle;
use crate::runtime::threads;
use crate::whiten::rules::{self, Resolution};
use crate::whiten::{Choice, Columns, Combinations, Options, WhitenedView, WhitenedViews};
use crate::{Error, Result, require};

/// Pairs above this correlation get 1 − r² from their residual, not by subtraction.
const NEAR_EXACT: f64 = 0.9;

/// `rows` are needed only if the views say so.
pub(super) fn solve<A: Answer>(
    whitened: WhitenedViews,
    options: &Options,
    choice: Choice,
    rows: Option<&Rows>,
) -> Result<A> {
    let (count, cross) = (pair_count(&whitened, options)?, whitened.shrunk_cross(0, 1));
    if let Some(answer) = A::from_bits(|| bits_alone(&whitened, &cross, options)) {
        return Ok(answer);
    }
    let most = cross.nrows().min(cross.ncols()) as f64;
    let all_near_exact = squared_norm(&cross) > most * (1.0 - rules::LOOSEST_EXACT_RESIDUAL);
    let mut pairs = Paired::new(&whitened, cross, count, options)?;
    let least = pairs.residuals.first().copied().unwrap_or(1.0);
    if whitened
        .one_pass_condition
        .is_some_and(|condition| least <= rules::resolved_residual(condition))
    {
        return Err(Error::Unresolved(Obstacle::NearlyExactPair));
    }
    if least <= 0.0 {
        whitened.check_definite()?;
    }
    let mut combined = combine(&whitened, &pairs.directions, options, rows)?;
    pairs.mark_exact(&whitened, &combined, all_near_exact, options);
    let mut order = pairs.order();
    for (view, combinations) in whitened.views.iter().zip(&mut combined) {
        let varies = standardise_scores(&whitened, view, combinations)?;
        order.retain(|&pair| varies.get(pair).is_none_or(|&varies| varies));
    }
    if !order.iter().copied().eq(0..pairs.correlations.len()) {
        pairs.select(&order);
        for Combinations { map, covariances } in &mut combined {
            (*map, *covariances) = (select_rows(map, &order), select_rows(covariances, &order));
        }
    }
    let sign = |row: ArrayView1<f64>| rules::sign_of_largest(row.to_slice().expect("row-major"));
    let signs: Vec<f64> = combined[0].covariances.outer_iter().map(sign).collect();
    let cross_loadings = |view: usize| -> Result<_> {
        // A shared map makes the two views' alike.
        let view = if options.reversible { 0 } else { view };
        let (directions, Combinations { map, covariances }) =
            (&pairs.directions[1 - view], &combined[1 - view]);
        let found = whitened.cross_covariances([view, 1 - view], (directions, map), rows)?;
        let scale = &ndarray::aview1(&signs) / row_products(map, covariances);
        Ok((found * scale.insert_axis(Axis(1))).mapv_into(|r| r.clamp(-1.0, 1.0)))
    };
    let [x, y] = [0, 1].map(|view| options.cuts(view).then(|| cross_loadings(view)).transpose());
    let WhitenedViews { views, sample, confounds, .. } = whitened;
    let views =
        views.into_iter().zip(combined).zip([x?, y?]).map(|((view, found), cross_loadings)| {
            Ok(View { cross_loadings, ..oriented(view, found, &signs)? })
        });
    let Paired { correlations, residuals: mut information, .. } = pairs;
    information.zip_mut_with(&correlations, |value, r| *value = rules::bits(r * r, *value));
    let views = views.collect::<Result<_>>()?;
    Ok(A::from_pairs(Pairs { correlations, information, views, sample, confounds, choice }))
}

/// The most pairs that these views and options can give. It refuses too few rows.
pub fn pair_count(whitened: &WhitenedViews, options: &Options) -> Result<usize> {
    let (sample, [x, y]) = (&whitened.sample, [0, 1].map(|view| &whitened.views[view]));
    rules::check_rows(sample, [x.rank, y.rank], options)?;
    let copies = 1 + u64::from(options.reversible);
    let by_rows =
        sample.free_rows().map(|rows| rows.saturating_mul(copies).saturating_sub(1) as usize);
    Ok([by_rows, options.k]
        .into_iter()
        .flatten()
        .fold(x.dimension().min(y.dimension()), usize::min))
}

/// The total bits without a decomposition, if all pairs count and none is near exact.
fn bits_alone(whitened: &WhitenedViews, cross: &Array2<f64>, options: &Options) -> Option<f64> {
    let condition = whitened.views.iter().map(WhitenedView::condition).sum::<f64>();
    let rounding = whitened
        .views
        .iter()
        .flat_map(|view| &view.columns.rounding)
        .fold(0.0, |a: f64, &b| a.max(b));
    let exact = whitened.resolution.exact_residual(condition, condition * rounding * rounding);
    // A residual by subtraction has lost digits that the rows or a root could give.
    let one_pass = whitened.one_pass_condition.or(whitened.views[0].vectors.as_ref().map(|_| 1.0));
    let floor = one_pass.map_or(0.0, rules::resolved_residual).max(exact);
    let all_pairs = options.k.is_none_or(|k| k >= cross.nrows().min(cross.ncols()));
    all_pairs.then(|| total_bits(cross, floor)).flatten()
}

/// Pairs of unit vectors in the whitened coordinates of the two views.
struct Paired {
    correlations: Array1<f64>,
    /// 1 − r², kept apart because near r = 1 it can be known better than r.
    residuals: Array1<f64>,
    /// For each view, one row per pair.
    directions: Vec<Array2<f64>>,
}

impl Paired {
    /// The leading `count` pairs of the whitened cross-covariance.
    fn new(
        whitened: &WhitenedViews,
        cross: Array2<f64>,
        count: usize,
        options: &Options,
    ) -> Result<Self> {
        let vectors = whitened.views[0].vectors.as_ref().zip(whitened.views[1].vectors.as_ref());
        let vectors = vectors.filter(|_| !options.is_shrunk());
        // With vectors, pairs that rounding has put in the wrong order may yet change places.
        let (wanted, reversible) =
            (if vectors.is_some() { usize::MAX } else { count }, options.reversible);
        let flops = 15.0 * cross.len() as f64 * cross.nrows().min(cross.ncols()) as f64;
        let Svd { left, values, right } = threads::abandonable(flops, move || {
            if reversible { shared_directions(&cross, wanted) } else { svd(&cross, wanted) }
        })?;
        let residuals = values.mapv(|r| (1.0 - r) * (1.0 + r));
        let mut pairs = Self { correlations: values, residuals, directions: vec![left, right] };
        if let Some((x, y)) = vectors {
            [1.0, -1.0].into_iter().try_for_each(|sign| pairs.resolve_near_exact(sign, x, y))?;
            pairs.select(&pairs.order()[..count]);
        }
        Ok(pairs)
    }

    /// Finds 1 − |r| as half the squared distance between a pair's two vectors, for the pairs near
    /// `sign`, and separates those that the cross-covariance could not tell apart.
    fn resolve_near_exact(&mut self, sign: f64, x: &Array2<f64>, y: &Array2<f64>) -> Result<()> {
        let is_near = |&i: &usize| sign * self.correlations[i] > NEAR_EXACT;
        let near: Vec<usize> = (0..self.correlations.len()).filter(is_near).collect();
        if near.is_empty() {
            return Ok(());
        }
        let [u, v] = [0, 1].map(|view| select_rows(&self.directions[view], &near));
        let gaps = svd(&(product(&u, x) - product(&v, y) * sign), near.len())?;
        let (u, v) = (product(&gaps.left, &u), product(&gaps.left, &v));
        for (found, &pair) in near.iter().rev().enumerate() {
            let deficit = 0.5 * gaps.values[found].powi(2);
            self.correlations[pair] = sign * (1.0 - deficit);
            self.residuals[pair] = deficit * (2.0 - deficit);
            self.directions[0].row_mut(pair).assign(&u.row(found));
            self.directions[1].row_mut(pair).assign(&v.row(found));
        }
        Ok(())
    }

    /// Gives r = ±1 to the pairs whose residual is no more than rounding explains. Real pairs come
    /// as near as half precision's rounding, as between a network's layers, so that is taken for the
    /// cause only if all the pairs are near.
    fn mark_exact(
        &mut self,
        whitened: &WhitenedViews,
        combined: &[Combinations],
        all_near_exact: bool,
        options: &Options,
    ) {
        let resolution = match whitened.resolution {
            // With shrinkage, 1 − r² came by subtraction.
            rows if options.is_shrunk() && !rows.is_of_moments() => {
                Resolution::of_moments(f64::EPSILON, 4)
            }
            resolution => resolution,
        };
        for (pair, (r, residual)) in
            self.correlations.iter_mut().zip(&mut self.residuals).enumerate()
        {
            if *residual <= rules::LOOSEST_EXACT_RESIDUAL {
                let [x, y] = [0, 1].map(|i| {
                    let view = &whitened.views[i];
                    let [weights, rounding] = weights_and_rounding(view, combined[i].map.row(pair));
                    let counts = all_near_exact || !view.columns.is_half_precision();
                    [weights, if counts { rounding } else { 0.0 }]
                });
                if *residual <= resolution.exact_residual(x[0] + y[0], x[1] + y[1]) {
                    (*r, *residual) = (r.signum(), 0.0);
                }
            }
        }
    }

    fn order(&self) -> Vec<usize> {
        let mut order: Vec<usize> = (0..self.correlations.len()).collect();
        order.sort_by(|&i, &j| {
            let by_size = self.correlations[j].abs().total_cmp(&self.correlations[i].abs());
            by_size.then(self.residuals[i].total_cmp(&self.residuals[j]))
        });
        order
    }

    fn select(&mut self, pairs: &[usize]) {
        self.correlations = self.correlations.select(Axis(0), pairs);
        self.residuals = self.residuals.select(Axis(0), pairs);
        self.directions.iter_mut().for_each(|rows| *rows = select_rows(rows, pairs));
    }
}

fn combine(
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
fn weights_and_rounding(view: &WhitenedView, map: ArrayView1<f64>) -> [f64; 2] {
    [map.dot(&map), map.iter().zip(&view.columns.rounding).map(|(f, e)| (f * e).powi(2)).sum()]
}

/// With a ridge, scores have less than unit variance. Turns their covariances with the variables into
/// correlations, and says which scores vary at all: the ridge alone makes no pair.
fn standardise_scores(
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
    let edge = rules::noise_edge(map.ncols(), &whitened.sample).powi(2);
    let noise = |[weights, rounding]: [f64; 2]| {
        whitened.resolution.rounding_variance(weights, edge * rounding)
    };
    let coarsest = view.columns.rounding.fold(0.0, |most: f64, &error| most.max(error));
    let bound = noise([1.0, coarsest * coarsest].map(|part| part / view.options.ridge()));
    let varies = |(map, &variance): (ArrayView1<f64>, &f64)| {
        variance > bound || variance > noise(weights_and_rounding(view, map))
    };
    Ok(map.outer_iter().zip(&variances).map(varies).collect())
}

/// Applies each pair's sign, and returns the map to the user's units.
fn oriented(view: WhitenedView, found: Combinations, signs: &[f64]) -> Result<View> {
    let Combinations { mut map, covariances: mut loadings } = found;
    let inverse = view.columns.inverse_std().to_vec();
    let [weights, entries] =
        [&mut map, &mut loadings].map(|rows| rows.as_slice_mut().expect("row-major"));
    let rows = weights.chunks_exact_mut(inverse.len()).zip(entries.chunks_exact_mut(inverse.len()));
    for ((map, loadings), sign) in rows.zip(signs) {
        map.iter_mut().zip(&inverse).for_each(|(weight, inverse)| *weight *= sign * inverse);
        loadings.iter_mut().for_each(|loading| *loading = (*loading * sign).clamp(-1.0, 1.0));
    }
    require!(
        all_finite(weights) && view.columns.std.iter().all(|std| std.is_finite()),
        "a column is so near the limits of float64 that its map overflows; rescale it"
    );
    let WhitenedView { columns: Columns { mean, std, .. }, rank, doubted, .. } = view;
    Ok(View { map, loadings, cross_loadings: None, mean, std, rank, doubted })
}
