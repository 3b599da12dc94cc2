//! Refitting on resampled rows, groups or blocks.

use ndarray::{Array1, Array2, ArrayView2, Axis, s};

use super::held_out::{Unseen, shrunk_correlations};
use super::intervals::{Evidence, Intervals, Tally, fisher, layout};
use super::refit::Refitter;
use super::{Autocorrelation, Progress, Scores, below, generator, usable_rows};
use crate::kernels::lanes::LANES;
use crate::linalg::product;
use crate::rows::Rows;
use crate::runtime::{memory, threads};
use crate::solve::{Pairs, fit};
use crate::whiten::Options;
use crate::{Result, require};

/// Rows count as serially dependent from this many standard deviations of evidence, on either side.
const DEPENDENT: f64 = 3.0;
/// Fewer groups or blocks than this say too little about the spread.
const FEWEST_UNITS: usize = 5;
/// Only the mean and spread of the held-out correlations are needed, so these many resamples do.
const HELD_OUT_RESAMPLES: usize = 100;

pub struct Plan<'a> {
    /// The group of each row that counts, numbered from 0 in order of first appearance.
    pub groups: Option<&'a [usize]>,
    /// Consecutive rows, or groups, that are drawn together; by default as many as the data need.
    pub block: Option<usize>,
    pub resamples: usize,
    pub level: f64,
    pub seed: u64,
}

/// Intervals for the fit of these rows with these options.
pub fn bootstrap(
    rows: &Rows,
    options: &Options,
    plan: &Plan,
    progress: &Progress,
) -> Result<Intervals> {
    require!(
        plan.level > 0.0 && plan.level < 1.0,
        "level is {}; give a number in (0, 1)",
        plan.level
    );
    let pairs: &Pairs = &fit(rows, options)?;
    let scores = Scores::new(rows, options)?;
    let design = Design::new(rows, &scores, plan)?;
    let refitter = Refitter::new(rows, options)?;
    let observed = layout(pairs, pairs, None);
    memory::check_room(40.0 * observed.len() as f64, "the intervals of the loadings")?;

    let width = rows.width() as f64;
    let flops = (rows.len() as f64 + 30.0 * width) * width * width.min(rows.len() as f64) + 1e5;
    let per_task = if flops < 3e7 { LANES } else { 1 };
    let run = |task: usize| {
        let mut sums = Sums::new(observed.len(), pairs.correlations.len());
        let indices = task * per_task..plan.resamples.min((task + 1) * per_task);
        let counts: Vec<_> = indices.clone().map(|index| design.draw(plan.seed, index)).collect();
        let refits = refitter.refit(&counts)?;
        for ((index, mut counts), refit) in indices.zip(counts).zip(refits) {
            progress.advance(1);
            let Some(refit) = refit else { continue };
            sums.refits.add(&(layout(&refit, pairs, Some(&matching(&refit, pairs))) - &observed));
            if index < HELD_OUT_RESAMPLES && design.leave_out(&mut counts) {
                let found = match refitter.moments(&counts) {
                    Some(moments) => {
                        shrunk_correlations(Unseen::Moments(&moments), &refit, options)?
                    }
                    None => shrunk_correlations(
                        Unseen::Rows(&rows.reweighted(counts.view())),
                        &refit,
                        options,
                    )?,
                };
                let padded =
                    |pair: usize| found.get(pair).map_or(0.0, |&r| fisher(r).clamp(-7.0, 7.0));
                sums.held_out.add(&Array1::from_shape_fn(pairs.correlations.len(), padded));
            }
        }
        Ok(sums)
    };
    progress.plan(plan.resamples);
    let tasks = plan.resamples.div_ceil(per_task);
    let sums = threads::reduce(tasks, flops * plan.resamples as f64, run, Sums::merge)?;
    let Sums { refits, held_out } = sums.unwrap_or_else(|| Sums::new(0, 0));
    require!(
        refits.count as f64 >= 0.9 * plan.resamples.max(2) as f64 && held_out.count > 1,
        "only {} of {} resamples had enough distinct rows to fit and check: a resample holds about \
         63% of the rows, and needs more than x and y have columns together. Give more rows, or use \
         shrinkage or pca",
        refits.count.min(if held_out.count > 1 { usize::MAX } else { held_out.count }),
        plan.resamples
    );
    let evidence = Evidence {
        refits,
        held_out,
        inflation: design.inflation,
        freedom: design.freedom(&scores, pairs),
        regularised: options.is_shrunk() || options.has_pca(),
    };
    Ok(Intervals::new(pairs, &evidence, plan.level, design.block))
}

struct Sums {
    refits: Tally,
    held_out: Tally,
}

impl Sums {
    fn new(quantities: usize, pairs: usize) -> Self {
        Self { refits: Tally::new(quantities), held_out: Tally::new(pairs) }
    }

    fn merge(&mut self, other: Self) {
        self.refits.merge(&other.refits);
        self.held_out.merge(&other.held_out);
    }
}

/// What is drawn: circular blocks of units, a unit being a row or a group.
struct Design {
    /// Each row that counts, with its unit.
    rows: Vec<(usize, usize)>,
    /// With those that do not count.
    len: usize,
    units: usize,
    block: usize,
    /// By how much resamples fall short of the true variance and bias.
    inflation: f64,
}

impl Design {
    fn new(rows: &Rows, scores: &Scores, plan: &Plan) -> Result<Self> {
        let usable = usable_rows(rows)?;
        let labels = plan.groups.map_or_else(|| (0..usable.len()).collect(), <[usize]>::to_vec);
        let units = labels.iter().max().map_or(0, |last| last + 1);
        require!(labels.len() == usable.len() && units <= labels.len(), "give every row a group");
        let name = if plan.groups.is_some() { "groups" } else { "rows" };
        require!(
            units >= FEWEST_UNITS,
            "too few {name} to resample: {units}; a bootstrap needs at least {FEWEST_UNITS}, and \
             is trustworthy from about 20"
        );
        let reach = if plan.groups.is_none() { reach(scores)? } else { 0.0 };
        // The length that best trades the variance that blocks miss against their small number.
        let best = (1.5 * reach * reach * units as f64).cbrt().ceil() as usize;
        let longest = units / FEWEST_UNITS;
        let block = plan.block.unwrap_or(best.clamp(1, longest));
        require!(
            (1..=longest).contains(&block),
            "block is {block}, but {units} {name} must make at least {FEWEST_UNITS} blocks; give 1 \
             to {longest}, or leave it out"
        );
        let missed = if block > 1 { (reach / block as f64).min(0.5) } else { 0.0 };
        let inflation = 1.0 / ((1.0 - missed) * (1.0 - block as f64 / units as f64));
        Ok(Self {
            rows: usable.into_iter().zip(labels).collect(),
            len: rows.len(),
            units,
            block,
            inflation,
        })
    }

    /// How often each row is in resample `index`.
    fn draw(&self, seed: u64, index: usize) -> Array1<f64> {
        let (mut random, mut drawn) = (generator(seed, index), vec![0_u32; self.units]);
        if self.block == 1 {
            (0..self.units).for_each(|_| drawn[below(&mut random, self.units)] += 1);
        } else {
            for done in (0..self.units).step_by(self.block) {
                let start = below(&mut random, self.units);
                for unit in start..start + self.block.min(self.units - done) {
                    drawn[if unit < self.units { unit } else { unit - self.units }] += 1;
                }
            }
        }
        let mut counts = Array1::zeros(self.len);
        self.rows.iter().for_each(|&(row, unit)| counts[row] = f64::from(drawn[unit]));
        counts
    }

    /// Turns counts into 1 for the rows not drawn; false if they are too few for a correlation.
    fn leave_out(&self, counts: &mut Array1<f64>) -> bool {
        self.rows.iter().for_each(|&(row, _)| counts[row] = f64::from(counts[row] == 0.0));
        counts.sum() >= 3.0
    }

    /// Degrees of freedom for the spread of each pair, and then of the total bits. They are few when
    /// blocks are few, or when a few rows hold most of the influence (Satterthwaite's rule).
    fn freedom(&self, scores: &Scores, pairs: &Pairs) -> Array1<f64> {
        let (count, blocks) = (pairs.correlations.len(), self.units.div_ceil(self.block));
        let mut influence = Array2::<f64>::zeros((count + 1, blocks));
        for pair in 0..count.min(scores.x.ncols()).min(scores.y.ncols()) {
            let [u, v] = [&scores.x, &scores.y].map(|side| {
                let column = side.column(pair);
                &column / column.dot(&column).sqrt().max(f64::MIN_POSITIVE)
            });
            let (r, shrunk) = (u.dot(&v), pairs.correlations[pair]);
            let weight = shrunk / (1.0 - shrunk * shrunk).max(1e-12);
            for ((&(_, unit), u), v) in self.rows.iter().zip(u).zip(v) {
                let pull = u * v - 0.5 * r * (u * u + v * v);
                influence[[pair, unit / self.block]] += pull;
                influence[[count, unit / self.block]] += weight * pull;
            }
        }
        influence.map_axis(Axis(1), |pulls| {
            let (squares, fourths) = (pulls.pow2().sum().powi(2), pulls.powi(4).sum());
            let freedom = 2.0 * squares / (fourths - squares / blocks as f64).max(0.0);
            freedom.min((blocks - 1) as f64).max(3.0)
        })
    }
}

/// How far serial dependence reaches, in the sides as a whole or in a leading pair; 0 if there is none.
fn reach(scores: &Scores) -> Result<f64> {
    let of =
        |table: ArrayView2<f64>| Autocorrelation::of(&table, &scores.removed, &[table.nrows()]);
    let sides = [of(scores.x.view())?, of(scores.y.view())?];
    if sides.iter().all(|side| side.evidence() < DEPENDENT) {
        return Ok(0.0);
    }
    let mut reach = sides[0].reach().max(sides[1].reach());
    for pair in 0..scores.x.ncols().min(scores.y.ncols()).min(2) {
        let column = s![.., pair..=pair];
        reach = reach.max(of((&scores.x.slice(column) + &scores.y.slice(column)).view())?.reach());
    }
    Ok(reach)
}

/// For each observed pair, the refitted pair most like it and the sign that makes it so.
fn matching(refit: &Pairs, observed: &Pairs) -> Vec<Option<(usize, f64)>> {
    // A map times a covariance is the correlation of two latent numbers, on the original rows.
    let [x, y] = [(&refit.views[0], &observed.views[0]), (&refit.views[1], &observed.views[1])]
        .map(|(refit, observed)| product(&observed.loadings, &(&refit.map * &observed.std).t()));
    let likeness = x + y;
    let mut taken = vec![false; likeness.ncols()];
    let choose = |row: ndarray::ArrayView1<f64>| {
        let free = row.iter().enumerate().filter(|&(other, _)| !taken[other]);
        let (best, likeness) = free.max_by(|a, b| a.1.abs().total_cmp(&b.1.abs()))?;
        taken[best] = true;
        Some((best, likeness.signum()))
    };
    likeness.outer_iter().map(choose).collect()
}
