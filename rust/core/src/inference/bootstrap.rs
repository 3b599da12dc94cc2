//! Refitting on resampled blocks of rows.

use ndarray::{Array1, Array2, ArrayView1, ArrayViewMut1};
use pulp::{Simd, WithSimd};

use super::held_out::{Kind, Refit, Tally, Unseen};
use super::{Progress, Resampled, below, generator};
use crate::kernels::arch;
use crate::kernels::lanes::{LANES, Number};
use crate::linalg::product;
use crate::moments::{Moments, Sample};
use crate::runtime::{memory, threads};
use crate::solve::lanes::{Batch, Origin, fills_lanes, suits_lanes};
use crate::solve::{Pairs, solve};
use crate::whiten::{Choice, Input, Options, Reason, Route};
use crate::{Error, Result, require};

/// Only the mean and spread of the held-out correlations are needed, so these many resamples do.
const HELD_OUT_RESAMPLES: usize = 100;
/// Counts for an exact pair's infinite bits, so that sums stay finite.
const MOST_BITS: f64 = 50.0;

/// What is fitted, if not ordinary pairs.
pub type Solver<'a> = Option<&'a (dyn Fn(&mut Input) -> Result<Refit> + Sync)>;

pub struct Plan {
    /// Consecutive blocks that are drawn together, going round from the last to the first.
    pub run: usize,
    pub resamples: usize,
    pub seed: u64,
}

/// Each has a row of means and a row of variances over the resamples.
pub struct Draws {
    /// How far the refits lie above the fit: in Fisher's z of each correlation, in the total bits,
    /// and in each pair's loadings on every view, once pairs are matched.
    pub rises: Array2<f64>,
    /// Fisher's z of each refitted pair on the rows that were not drawn.
    pub held_out: Array2<f64>,
    /// For sparse pairs, whether each matched pair uses each variable.
    pub selected: Array2<f64>,
}

pub fn bootstrap(
    data: &Resampled,
    solver: Solver,
    options: &Options,
    plan: &Plan,
    progress: &Progress,
) -> Result<Draws> {
    require!((1..=data.blocks).contains(&plan.run), "a run must be of 1 to all the blocks");
    let all = Array2::ones((1, data.blocks));
    let Refit { pairs, kind } = refit(data, solver, options, &all)?.remove(0)?;
    let (observed, count) = (quantities(&pairs, &pairs, None), pairs.correlations.len());
    let choices = if matches!(kind, Kind::Sparse) { observed.len() - count - 1 } else { 0 };
    memory::check_room(40.0 * observed.len() as f64, "the intervals of the loadings")?;

    let (width, len) = (data.layout().width() as f64, pairs.sample.rows.unwrap_or(0) as f64);
    let summing = if data.summed.is_some() { 2.0 * data.blocks as f64 } else { len };
    let flops = (summing + 30.0 * width) * width * width.min(len) + 1e5;
    let per_task = if flops < 3e7 { LANES } else { 1 };
    let run = |task: usize| {
        let [mut rises, mut held_out, mut selected] =
            [observed.len(), count, choices].map(Tally::new);
        let first = task * per_task;
        let mut times = Array2::zeros((per_task.min(plan.resamples - first), data.blocks));
        times.outer_iter_mut().zip(first..).for_each(|(times, index)| plan.draw(index, times));
        let left_out = times.mapv(|times| f64::from(times == 0.0));
        let unseen = (first < HELD_OUT_RESAMPLES).then(|| data.moments(&left_out));
        for (place, refit) in refit(data, solver, options, &times)?.into_iter().enumerate() {
            progress.advance(1);
            let Ok(refit) = refit else { continue };
            let matched = matching(&refit.pairs, &pairs);
            rises.add(&(quantities(&refit.pairs, &pairs, Some(&matched)) - &observed));
            if choices > 0 {
                selected.add(&selection(&refit.pairs, &matched));
            }
            let left_out = left_out.row(place);
            let Some(unseen) = unseen.as_ref().filter(|_| data.count_rows(left_out) >= 3) else {
                continue;
            };
            let found = match &unseen[place] {
                Some(moments) => refit.correlations(Unseen::Moments(moments), options),
                None => {
                    data.with_rows(left_out, |rows| refit.correlations(Unseen::Rows(rows), options))
                }
            }?;
            let padded = |pair: usize| found.get(pair).map_or(0.0, |&r| fisher(r).clamp(-7.0, 7.0));
            held_out.add(&Array1::from_shape_fn(count, padded));
        }
        Ok([rises, held_out, selected])
    };
    progress.plan(plan.resamples);
    let merge = |totals: &mut [Tally; 3], next: [Tally; 3]| {
        totals.iter_mut().zip(&next).for_each(|(total, next)| total.merge(next));
    };
    let tasks = plan.resamples.div_ceil(per_task);
    let tallies = threads::reduce(tasks, flops * plan.resamples as f64, run, merge)?;
    let [rises, held_out, selected] = tallies.unwrap_or_else(|| [0; 3].map(Tally::new));
    require!(
        rises.count as f64 >= 0.9 * plan.resamples.max(2) as f64 && held_out.count > 1,
        "only {} of {} resamples had enough distinct rows to fit and check: a resample holds about \
         63% of the rows, and needs more than x and y have columns together. Give more rows, or use \
         shrinkage or pca",
        if held_out.count > 1 { rises.count } else { held_out.count },
        plan.resamples
    );
    Ok(Draws { rises: rises.moments(), held_out: held_out.moments(), selected: selected.moments() })
}

impl Plan {
    /// Counts how often each block is in resample `index`.
    fn draw(&self, index: usize, mut times: ArrayViewMut1<f64>) {
        let (mut random, blocks) = (generator(self.seed, index), times.len());
        for done in (0..blocks).step_by(self.run) {
            let start = below(&mut random, blocks);
            (start..start + self.run.min(blocks - done)).for_each(|at| times[at % blocks] += 1.0);
        }
    }
}

/// The fit for each row of `times`, or its refusal of too few distinct rows.
fn refit(
    data: &Resampled,
    solver: Solver,
    options: &Options,
    times: &Array2<f64>,
) -> Result<Vec<Result<Refit>>> {
    let (moments, layout) = (data.moments(times), data.layout());
    let mut fits = vec![None; times.nrows()];
    if let Some(summed) = &data.summed
        && solver.is_none()
        && suits_lanes(layout, options)
        && fills_lanes(times.nrows(), layout.width())
    {
        let precision = &summed.precision;
        arch().dispatch(InLanes { data, options, precision, moments: &moments, fits: &mut fits });
    }
    let ordinary = |pairs| Refit { pairs, kind: Kind::Pairs };
    let of_pairs = |input: &mut Input| solve(input, options).map(ordinary);
    let solver = solver.unwrap_or(&of_pairs);
    let finish = |((found, moments), times): ((Option<Pairs>, &Option<Moments>), _)| {
        let alone = || data.with_input(times, moments.as_ref(), solver);
        match found.map(ordinary).map_or_else(alone, Ok) {
            Err(error) if !matches!(error, Error::TooFewRows(_)) => Err(error),
            outcome => Ok(outcome),
        }
    };
    fits.into_iter().zip(&moments).zip(times.outer_iter()).map(finish).collect()
}

/// Fills in the fits, at most one to a lane, that the lane-wise solver can vouch for.
struct InLanes<'a, 'data> {
    data: &'a Resampled<'data>,
    options: &'a Options,
    precision: &'a [f64],
    moments: &'a [Option<Moments>],
    fits: &'a mut [Option<Pairs>],
}

impl WithSimd for InLanes<'_, '_> {
    type Output = ();

    fn with_simd<S: Simd>(self, simd: S) {
        let mut batch = Batch::new(simd, self.data.layout(), Origin::Moments, self.options);
        batch.rows = batch.rows.all(0.0);
        let load = |(lane, moments)| batch.load(lane, moments, self.precision);
        let samples: Vec<Sample> = self.moments.iter().flatten().enumerate().map(load).collect();
        batch.solve_pairs();
        let choice = Choice { route: Route::Lanes, reason: Reason::Quickest };
        for (lane, sample) in samples.into_iter().enumerate() {
            self.fits[lane] = batch.is_sound(lane).then(|| batch.pairs(lane, sample, choice));
        }
    }
}

/// Fisher's z, on which a correlation's error is nearly normal and of constant size.
fn fisher(correlation: f64) -> f64 {
    correlation.clamp(f64::EPSILON - 1.0, 1.0 - f64::EPSILON).atanh()
}

/// What [`Draws::rises`] is of, for as many pairs as `observed` has.
fn quantities(
    pairs: &Pairs,
    observed: &Pairs,
    matching: Option<&[Option<(usize, f64)>]>,
) -> Array1<f64> {
    let count = observed.correlations.len();
    let width: usize = pairs.views.iter().map(|view| view.mean.len()).sum();
    let mut values = Vec::with_capacity(count * (1 + width) + 1);
    values.extend((0..count).map(|i| pairs.correlations.get(i).map_or(0.0, |&r| fisher(r.abs()))));
    values.push(pairs.information.iter().map(|bits| bits.min(MOST_BITS)).sum());
    for pair in 0..count {
        match matching.map_or(Some((pair, 1.0)), |matching| matching[pair]) {
            Some((row, sign)) => {
                for view in &pairs.views {
                    values.extend(view.loadings.row(row).iter().map(|loading| loading * sign));
                }
            }
            None => values.resize(values.len() + width, 0.0),
        }
    }
    values.into()
}

/// What [`Draws::selected`] is of.
fn selection(pairs: &Pairs, matching: &[Option<(usize, f64)>]) -> Array1<f64> {
    let mut values = Vec::new();
    for matched in matching {
        for view in &pairs.views {
            let is_used = |j: usize| matched.is_some_and(|(row, _)| view.map[[row, j]] != 0.0);
            values.extend((0..view.mean.len()).map(|j| f64::from(is_used(j))));
        }
    }
    values.into()
}

/// For each observed pair, the refitted pair most like it and the sign that makes it so.
fn matching(refit: &Pairs, observed: &Pairs) -> Vec<Option<(usize, f64)>> {
    // A map times a covariance is the correlation of two latent numbers, on the original rows.
    let mut likeness = Array2::zeros((observed.correlations.len(), refit.correlations.len()));
    for (refit, observed) in refit.views.iter().zip(&observed.views) {
        likeness += &product(&observed.loadings, &(&refit.map * &observed.std).t());
    }
    let mut taken = vec![false; likeness.ncols()];
    let choose = |row: ArrayView1<f64>| {
        let free = row.iter().enumerate().filter(|&(other, _)| !taken[other]);
        let (best, likeness) = free.max_by(|a, b| a.1.abs().total_cmp(&b.1.abs()))?;
        taken[best] = true;
        Some((best, likeness.signum()))
    };
    likeness.outer_iter().map(choose).collect()
}
