//! From any input to its sparse pairs.

use ndarray::{Array1, Array2, Axis, concatenate};

use super::search::best_pair;
use super::side::{NEGLIGIBLE, Score, Side};
use super::steps::Pair;
use crate::linalg::{gram, product, row_products};
use crate::runtime::Progress;
use crate::solve::finish::{Exactness, check_resolved, oriented, signs_of};
use crate::solve::{Pairs, retained_frontiers, solve};
use crate::whiten::{Choice, Combinations, Covariance, Input, Options, Route, Variables, rules};
use crate::{Result, require};

/// In the order in which they were found.
#[derive(Clone, Debug)]
pub struct SparsePairs {
    /// The scores have unit variance, and the correlations and the bits are their own.
    pub pairs: Pairs,
    /// The bits that the first 1, 2, … pairs keep together. Their scores are correlated, so this is
    /// no running sum. NaN where so many scores would force infinite bits from these rows.
    pub frontier: Array1<f64>,
    /// For x and for y.
    pub shrinkage: [f64; 2],
}

/// `keep` is the number of variables in each map of x and of y. If the options name no shrinkage,
/// not even 0, it is [`default_shrinkage`].
pub fn sparse_pairs(
    input: &mut Input,
    options: &Options,
    keep: [usize; 2],
    progress: &Progress,
) -> Result<SparsePairs> {
    let layout = input.layout;
    require!(layout.view_count() == 2, "sparse pairs need two views, x and y");
    options.check(layout)?;
    for (side, (keep, width)) in ["x", "y"].iter().zip(keep.into_iter().zip(layout.view_widths())) {
        require!(
            (1..=width).contains(&keep),
            "keep is {keep} for {side}, which has {width} columns; give 1 to {width}, or one count \
             for each side as keep=(for x, for y)"
        );
    }
    let is_plain = !options.views.is_empty() && !options.is_shrunk();
    if is_plain && layout.view_widths().eq(keep) {
        // With nothing to choose, these are the ordinary pairs, which resolve far smaller directions.
        let mut pairs: Pairs = solve(input, options)?;
        let correlations = pairs.correlations.view().insert_axis(Axis(1));
        for view in &mut pairs.views {
            view.cross_loadings = Some(&view.loadings * &correlations);
        }
        let mut frontier = pairs.information.clone();
        frontier.accumulate_axis_inplace(Axis(0), |earlier, bits| *bits += earlier);
        return Ok(SparsePairs { pairs, frontier, shrinkage: [0.0; 2] });
    }
    // A copy of this few rows is smaller than the square matrices would be.
    let is_short = input.rows_in_memory().is_some_and(|rows| rows.len() <= 2 * layout.width());
    let options =
        &Options { route: options.route.or(is_short.then_some(Route::Wide)), ..options.clone() };
    Choice::first(input, options, false).follow(input, options, |choice, input| {
        from_variables(&choice.variables(input, options)?, options, choice, keep, progress)
    })
}

/// It grows with the nats that it takes to name the subsets, per row: next to none where the rows
/// settle the choice, and up to a half where they are few. Held-out correlations on omics data were
/// best between 0.2 and 0.5, while on tall data as much hides variables that matter only together.
fn default_shrinkage(variables: &Variables, keep: [usize; 2]) -> f64 {
    let nats = |side: usize| {
        let varying = variables.columns(side).std.iter().filter(|&&std| std > 0.0).count().max(1);
        let keep = keep[side].min(varying) as f64;
        keep * (1.0 + (varying as f64 / keep).ln())
    };
    let (nats, sample) = (nats(0) + nats(1), &variables.sample);
    let rows = sample.n_samples.unwrap_or(f64::INFINITY) - sample.confound_rank as f64;
    (nats / (nats + rows.max(0.0))).clamp(1e-6, 0.5)
}

fn from_variables(
    variables: &Variables,
    options: &Options,
    choice: Choice,
    keep: [usize; 2],
    progress: &Progress,
) -> Result<SparsePairs> {
    let shrinkage = match options.views[..] {
        [x, y] => [x.shrinkage, y.shrinkage],
        _ => [default_shrinkage(variables, keep); 2],
    };
    let (columns, sample) = ([0, 1].map(|side| variables.columns(side)), variables.sample);
    let mut sides = [0, 1].map(|side| {
        let rounding = columns[side].possible_rounding.fold(0.0, |most: f64, &own| most.max(own));
        let rounding = rounding.min(crate::whiten::rules::COARSEST_ROUNDING);
        Side::new(variables.vectors(side), keep[side], shrinkage[side], rounding)
    });
    let names = ["what is kept of x", "what is kept of y"];
    let (ranks, shrunk) =
        (sides.each_ref().map(|side| side.keep), options.with_shrinkage(&shrinkage));
    rules::check_named_rows(&sample, ranks, names, &shrunk)?;
    let varying = sides.each_ref().map(|side| side.varying.len());
    let by_rows = sample.free_rows().map(|rows| rows.saturating_sub(1) as usize);
    let count = varying.into_iter().chain(by_rows).fold(options.k.unwrap_or(1), usize::min);

    let mut found: Vec<Pair> = Vec::new();
    for _ in 0..count {
        let pair = best_pair(&sides, progress)?;
        if pair.scores.iter().any(|score| score.fresh.dot(&score.fresh) <= NEGLIGIBLE) {
            break;
        }
        sides.iter_mut().zip(&pair.scores).for_each(|(side, score)| side.deflate(score));
        found.push(pair);
    }

    let [(x_map, u), (y_map, v)] = [0, 1].map(|side| {
        standardised(found.iter().map(|pair| &pair.scores[side]), variables.vectors(side).dim())
    });
    let mut correlations = row_products(&u, &v).clamp(-1.0, 1.0);
    let exactness =
        Exactness { resolution: variables.resolution, columns: columns.iter().collect() };
    let mut information = Array1::zeros(found.len());
    for (i, (r, bits)) in correlations.iter_mut().zip(&mut information).enumerate() {
        let residual = (&v.row(i) - &u.row(i) * *r).pow2().sum();
        check_resolved(variables.one_pass_condition, residual)?;
        let is_exact = exactness.holds(residual, [x_map.row(i), y_map.row(i)].into_iter());
        (*r, *bits) = if is_exact {
            (r.signum(), f64::INFINITY)
        } else {
            (*r, rules::bits(*r * *r, residual))
        };
    }
    let mut frontier = frontier(&concatenate![Axis(0), u, v], &information)?;
    let supported = sample.counted_rows().map_or(usize::MAX, |rows| (rows.max(3) as usize - 1) / 2);
    frontier.iter_mut().skip(supported).for_each(|bits| *bits = f64::NAN);

    let with_variables = |side: usize, scores| product(scores, &variables.vectors(side).t());
    let combined = [(0, x_map, &u), (1, y_map, &v)]
        .map(|(side, map, scores)| Combinations { map, covariances: with_variables(side, scores) });
    let signs = signs_of(&combined[0].covariances);
    let views = columns.into_iter().zip(combined).zip(varying);
    let views =
        views.map(|((columns, found), varying)| oriented(columns, [varying, 0], found, &signs));
    let (mut views, confounds) = (views.collect::<Result<Vec<_>>>()?, variables.confounds.clone());
    for (side, scores) in [&v, &u].into_iter().enumerate() {
        let found = with_variables(side, scores) * ndarray::aview1(&signs).insert_axis(Axis(1));
        views[side].cross_loadings = Some(found.clamp(-1.0, 1.0));
    }
    let pairs = Pairs { correlations, information, views, sample, confounds, choice };
    Ok(SparsePairs { pairs, frontier, shrinkage })
}

/// One side's maps and scores, at unit variance in the real covariance.
fn standardised<'a>(
    scores: impl ExactSizeIterator<Item = &'a Score>,
    (width, len): (usize, usize),
) -> (Array2<f64>, Array2<f64>) {
    let [mut maps, mut vectors] =
        [width, len].map(|columns| Array2::zeros((scores.len(), columns)));
    for (i, Score { columns, weights, vector, .. }) in scores.enumerate() {
        let std = vector.dot(vector).sqrt();
        columns.iter().zip(weights).for_each(|(&column, weight)| maps[[i, column]] = weight / std);
        vectors.row_mut(i).assign(&(vector / std));
    }
    (maps, vectors)
}

/// `scores` are those of x and then of y.
fn frontier(scores: &Array2<f64>, information: &Array1<f64>) -> Result<Array1<f64>> {
    if information.len() < 2 {
        return Ok(information.clone());
    }
    let (covariance, each) = (gram(scores), Array2::eye(information.len()));
    let mut bits =
        retained_frontiers(&Covariance::new(covariance.view()), &[each.view()])?.remove(0);
    // A pair's own bits are known better than a covariance shows them, and exact ones only so.
    bits[0] = information[0];
    (1..bits.len()).for_each(|i| bits[i] = bits[i].max(bits[i - 1]).max(information[i]));
    Ok(bits.into())
}
