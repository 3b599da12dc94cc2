//! The search for one sparse pair: many starts improve side by side, and the worse half stop after
//! each round. It draws no random numbers.

use super::screen::{Evidence, screen};
use super::side::{Score, Side, largest};
use super::steps::{Pair, exchange, regress, working_set};
use crate::Result;
use crate::linalg::scatter;
use crate::runtime::{Progress, threads};

/// The first round has as many starts as this work pays for. With 64 and no more, one in 30 planted
/// pairs of 5 variables among 300 was missed; with 256, none.
const FIRST_ROUND_FLOPS: f64 = 2e8;
const STARTS: [usize; 2] = [8, 256];
/// Starts that share one product with all the variables.
const BATCH: usize = 16;
const LONG_ROUND_FLOPS: f64 = 1e8;
const MOST_FINAL_ROUNDS: usize = 100;

/// How many candidates a working set has beyond those kept.
fn spare(side: &Side) -> usize {
    side.keep.clamp(12, 64)
}

/// The work of one round of one start.
fn round_flops(sides: &[Side; 2]) -> f64 {
    let flops = |side: &Side| {
        let (set, len) = ((side.keep + spare(side)).min(side.varying.len()), side.vectors.ncols());
        (2 * side.vectors.len() + 2 * set * set * (len + 8 * side.keep)) as f64 + 1e5
    };
    sides.iter().map(flops).sum()
}

/// The pair of the largest value that the search finds.
pub(super) fn best_pair(sides: &[Side; 2], progress: &Progress) -> Result<Pair> {
    if sides.iter().all(|side| side.keep == side.varying.len()) {
        return Pair::on(sides, [&sides[0].varying, &sides[1].varying]);
    }
    let flops = round_flops(sides);
    let count = ((FIRST_ROUND_FLOPS / flops) as usize).clamp(STARTS[0], STARTS[1]);
    let finalists = (count / 16).clamp(2, 6);
    let mut pairs = starts(sides, count, progress)?;
    // Only the calling thread hears Ctrl-C, so it takes all the long rounds itself.
    let shared = if flops < LONG_ROUND_FLOPS { flops * count as f64 } else { 0.0 };
    for round in 0.. {
        progress.plan(pairs.len());
        let batch = pairs.len().div_ceil(4).min(BATCH);
        threads::for_each(pairs.chunks_mut(batch), shared, |pairs| {
            (0..2).try_for_each(|own| improve(sides, pairs, own))?;
            progress.advance(pairs.len());
            Ok(())
        })?;
        // After one round, a start from a single variable says little.
        if round == 0 {
            continue;
        }
        let survivors = pairs.len() / 2;
        pairs.sort_by(|a, b| b.value.total_cmp(&a.value));
        let mut seen = std::collections::HashSet::new();
        pairs.retain(|pair| seen.insert(pair.columns().map(<[usize]>::to_vec)));
        pairs.truncate(survivors.max(finalists));
        if pairs.len() <= finalists {
            break;
        }
    }
    progress.plan(pairs.len());
    let finished = threads::map(pairs.len(), shared, |i| {
        finish(sides, &pairs[i]).inspect(|_| progress.advance(1))
    })?;
    let best =
        finished.into_iter().reduce(|best, next| if next.beats(&best) { next } else { best });
    Ok(best.expect("there is always a start"))
}

/// Chooses side `own` of each pair again, for its other side's score.
fn improve(sides: &[Side; 2], pairs: &mut [Pair], own: usize) -> Result<()> {
    let mut pairs: Vec<_> =
        pairs.iter_mut().filter(|pair| !pair.scores[1 - own].columns.is_empty()).collect();
    let targets = pairs.iter().map(|pair| (&pair.scores[own], &pair.scores[1 - own].fresh));
    let (side, mut gradients) = (&sides[own], sides[own].gradients(&Vec::from_iter(targets)));
    for (pair, gradient) in pairs.iter_mut().zip(gradients.outer_iter_mut()) {
        let held = &pair.scores[own].columns;
        let set = working_set(side, held, gradient, spare(side));
        pair.scores[own] = regress(side, &pair.scores[1 - own].fresh, &set, held.len())?;
        **pair = Pair::new(std::mem::take(&mut pair.scores));
    }
    Ok(())
}

/// Goes on until no exchange of one variable improves the pair.
fn finish(sides: &[Side; 2], start: &Pair) -> Result<Pair> {
    let mut pair = Pair::on(sides, start.columns())?;
    for _ in 0..MOST_FINAL_ROUNDS {
        let mut next = [pair.clone()];
        (0..2).try_for_each(|own| improve(sides, &mut next, own))?;
        let mut better = Some(&next[0])
            .filter(|next| next.columns() != pair.columns())
            .map(|next| Pair::on(sides, next.columns()))
            .transpose()?;
        for (own, side) in sides.iter().enumerate() {
            if better.is_none() && side.keep < side.varying.len() {
                let score = &pair.scores[own];
                let mut gradient = side.gradients(&[(score, &pair.scores[1 - own].fresh)]);
                let set = working_set(side, &score.columns, gradient.row_mut(0), 2 * spare(side));
                better = exchange(sides, &pair, own, &set)?;
            }
        }
        match better {
            Some(better) if better.value > pair.value => pair = better,
            _ => break,
        }
        threads::check_interrupt()?;
    }
    Ok(pair)
}

/// About `count` pairs to start from, of which most have a single variable on one side only.
fn starts(sides: &[Side; 2], count: usize, progress: &Progress) -> Result<Vec<Pair>> {
    let mut pairs = Vec::new();
    for (own, Evidence { strongest, overall }) in screen(sides, progress)?.iter().enumerate() {
        let (side, all) = (&sides[own], || sides[own].varying.iter().copied());
        let mut columns = largest(all(), |column| strongest[column], count / 8);
        let rest = all().filter(|column| !columns.contains(column));
        columns.extend(largest(rest, |column| overall[column], count / 2 - columns.len()));
        pairs.extend(columns.into_iter().map(|column| {
            let mut scores: [Score; 2] = Default::default();
            scores[own] = side.score([(column, 1.0)]);
            Pair { scores, value: 0.0 }
        }));
    }
    // Small problems have room for arbitrary subsets too.
    let room = count.saturating_sub(pairs.len()).min(3 * pairs.len());
    pairs.extend((0..room).map(|start| {
        let draw = |own: usize, column: usize| scatter((2 * start + own) << 32 | column);
        Pair::new([0, 1].map(|own| {
            let (side, draw) = (&sides[own], |place| draw(own, place));
            let places = largest(0..side.varying.len(), |place| draw(place).abs(), side.keep);
            side.score(places.into_iter().map(|place| (side.varying[place], draw(place))))
        }))
    }));
    // Variables that matter only together, as in a difference, show in the pair that uses them all.
    if sides[0].varying.len() + sides[1].varying.len() <= sides[0].vectors.ncols() {
        let dense = Pair::on(sides, [&sides[0].varying, &sides[1].varying])?;
        let mut scores = dense.scores.clone();
        for (own, side) in sides.iter().enumerate() {
            let Score { columns, weights, .. } = &dense.scores[own];
            let places = largest(0..columns.len(), |i| weights[i].abs(), side.keep + spare(side));
            let set: Vec<usize> = places.into_iter().map(|place| columns[place]).collect();
            scores[own] = regress(side, &dense.scores[1 - own].fresh, &set, side.keep)?;
        }
        pairs.push(Pair::new(scores));
    }
    Ok(pairs)
}
