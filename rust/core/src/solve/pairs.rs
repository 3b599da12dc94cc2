//! Pairing the directions of two whitened views, and finishing the pairs: exactness, order and signs.

use ndarray::{Array1, Array2, Axis};

use super::finish::{
    Exactness, NEAR_EXACT, check_resolved, combine, oriented, signs_of, standardise_scores,
};
use super::information::total_bits;
use super::reversible::shared_directions;
use super::{Answer, Pairs, View};
use crate::Result;
use crate::linalg::{Svd, product, row_products, select_rows, singular_values, svd};
use crate::rows::Rows;
use crate::runtime::threads;
use crate::whiten::{Choice, Combinations, Options, WhitenedView, WhitenedViews, rules};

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
    let mut pairs = Paired::new(&whitened, cross, count, options)?;
    let least = pairs.residuals.first().copied().unwrap_or(1.0);
    check_resolved(whitened.one_pass_condition, least)?;
    if least <= 0.0 {
        whitened.check_definite()?;
    }
    let mut combined = combine(&whitened, &pairs.directions, options, rows)?;
    pairs.mark_exact(Exactness::of(&whitened, options), &combined);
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
    let signs = signs_of(&combined[0].covariances);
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
            Ok(View {
                cross_loadings,
                ..oriented(view.columns, [view.rank, view.doubted], found, &signs)?
            })
        });
    let Paired { correlations, residuals: mut information, .. } = pairs;
    information.zip_mut_with(&correlations, |value, r| *value = rules::bits(r * r, *value));
    let views = views.collect::<Result<_>>()?;
    Ok(A::from_pairs(Pairs { correlations, information, views, sample, confounds, choice }))
}

/// The correlations and the bits, which mostly need no maps.
pub(super) fn spectrum(
    whitened: WhitenedViews,
    options: &Options,
    choice: Choice,
    rows: Option<&Rows>,
) -> Result<[Array1<f64>; 2]> {
    if whitened.views.iter().all(WhitenedView::always_varies) {
        let count = pair_count(&whitened, options)?;
        let found = singular_values(&whitened.shrunk_cross(0, 1), count)?;
        if found.iter().all(|r| 1.0 - r * r > rules::LOOSEST_EXACT_RESIDUAL) {
            return Ok([found.clone(), found.mapv_into(rules::bits_of)]);
        }
    }
    solve::<Pairs>(whitened, options, choice, rows)
        .map(|pairs| [pairs.correlations, pairs.information])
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

    /// Gives r = ±1 to the pairs whose residual is no more than rounding explains.
    fn mark_exact(&mut self, exactness: Exactness, combined: &[Combinations]) {
        for (pair, (r, residual)) in
            self.correlations.iter_mut().zip(&mut self.residuals).enumerate()
        {
            if exactness.holds(*residual, combined.iter().map(|found| found.map.row(pair))) {
                (*r, *residual) = (r.signum(), 0.0);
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
