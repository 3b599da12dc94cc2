//! An estimate from below of the mutual information of any distribution.
//!
//! For any positive function r of x and y, the nats are at least
//! `mean log r(x, y) − mean r(x, y′) + 1`, where y′ is from another, independent row (Nguyen,
//! Wainwright and Jordan's form of the Donsker–Varadhan bound). Both means are unbiased on rows that
//! had no part in the choice of r, and the bound is tight when r is the density ratio.
//!
//! So each fold is held out in turn. The others distil the sides, fit Gaussian mixtures of growing
//! size to them, and weigh the mixtures' density ratios into one critic.

mod critic;
mod distil;
mod distilled;
mod measure;
mod mixture;

use std::f64::consts::LN_2;

use ndarray::{Array2, s};
use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_xoshiro::Xoshiro256PlusPlus;

use super::expansion::gather;
use crate::inference::gaussianize_rows;
use crate::linalg::{select_rows, transposed};
use crate::rows::Rows;
use crate::runtime::{memory, threads};
use crate::{Result, require};
use distil::Distiller;
use distilled::{Distilled, Roles};
use measure::{Evidence, Fold, estimate, largest_ratio, weights};
use mixture::{Mixture, term_count};

/// A mixture of this size gains little from more training rows than these.
const MOST_FITTED_ROWS: usize = 1 << 16;
const MOST_COMPONENTS: usize = 64;
/// Patterns such as a chessboard show nothing to fewer components, so these are always tried.
const FEWEST_COMPONENTS: usize = 8;
const ROWS_PER_PARAMETER: usize = 2;
const PASSES: usize = 10;
/// Once the mixtures are weighed, they take these many passes over the validation rows too.
const FINAL_PASSES: usize = 5;
/// In nats. If the last doubling gained more, so might another.
const CLEAR_GAIN: f64 = 0.05;

#[derive(Clone, Debug, Default)]
pub struct Bound {
    pub bits: f64,
    /// The one-sided 95% lower limit.
    pub low: f64,
    /// With one Gaussian on the linear pairs as the critic.
    pub linear: f64,
    /// The most bits that the held-out rows could show.
    pub ceiling: f64,
    /// The critics were held back by that ceiling, or by the size of their mixtures.
    pub is_saturated: bool,
}

/// For each side, the normal scores among the `picked` rows of up to `most` evenly spaced columns,
/// less the constant ones. Each column becomes a row.
pub fn normal_scores(rows: &Rows, picked: &[usize], most: usize) -> Result<[Array2<f64>; 2]> {
    let copy = gather(rows, picked)?;
    let of = |view: usize| -> Result<_> {
        let all = copy.view().slice_move(s![.., rows.layout().view(view)]);
        let mut scores = transposed(&all.slice(s![.., ..;all.ncols().div_ceil(most)]));
        gaussianize_rows(&mut scores)?;
        let varying = (0..scores.nrows()).filter(|&j| scores.row(j).iter().any(|&v| v != 0.0));
        Ok(select_rows(&scores, &varying.collect::<Vec<_>>()))
    };
    Ok([of(0)?, of(1)?])
}

/// `units` labels each row. Rows of different units must be independent, or nearly, and each fold
/// must hold two or more whole units.
pub fn information_bound(
    rows: &Rows,
    folds: &[Vec<usize>],
    units: &[usize],
    seed: u64,
) -> Result<Bound> {
    require!(
        folds.len() > 2 && folds.iter().all(|fold| fold.len() > 1) && units.len() == rows.len(),
        "give each row a unit, and three or more folds of at least two rows"
    );
    let (random, mut order) = (&mut Xoshiro256PlusPlus::seed_from_u64(seed), folds.to_vec());
    order.iter_mut().for_each(|fold| fold.shuffle(random));
    let order = order.concat();
    let (len, width) = (order.len(), rows.width());
    let at_once = threads::thread_count().min(folds.len());
    memory::check_room(
        len as f64 * (3 * width + (width + 120) * at_once) as f64,
        "the normal scores",
    )?;
    let scores = normal_scores(rows, &order, usize::MAX)?;

    // From here on, rows are numbered in that order, so that each fold is a range.
    let (units, mut end) = (order.iter().map(|&row| units[row]).collect::<Vec<_>>(), 0);
    let folds: Vec<_> = folds.iter().map(|fold| end..(end += fold.len(), end).1).collect();
    threads::abandonable(1e6 * len as f64, move || {
        let scores = scores.each_ref().map(|own| own.view());
        let most = largest_ratio(scores, &units, folds.len());
        let folds: Vec<Fold> = folds
            .into_iter()
            .map(|rows| Fold { units: &units[rows.clone()], rows, most })
            .collect();
        let ceiling = most.log2();
        if scores.iter().any(|own| own.is_empty()) {
            return Ok(Bound { ceiling, ..Bound::default() });
        }
        let fitted =
            |fold: &Fold| fold.rows.clone().take(MOST_FITTED_ROWS / (folds.len() - 1)).collect();
        let fitted: Vec<Vec<usize>> = folds.iter().map(fitted).collect();
        let distiller = Distiller::new(scores, &fitted)?;
        let outcomes = threads::map(folds.len(), 1e5 * len as f64, |fold| {
            let roles = Roles::new(&fitted, fold, seed);
            hold_out(&distiller.ways(&roles)?, &roles, &folds, fold)
        })?;
        let (all, linear): (Vec<_>, Vec<_>) =
            outcomes.iter().map(|(all, linear, _)| (all, linear)).unzip();
        let ([nats, low], [linear, _]) = (estimate(&all, &folds), estimate(&linear, &folds));
        let [bits, low, linear] = [nats, low, linear].map(|nats| (nats / LN_2).clamp(0.0, ceiling));
        let held_back = outcomes.iter().filter(|(.., held_back)| *held_back).count();
        Ok(Bound { bits, low, linear, ceiling, is_saturated: 2 * held_back > folds.len() })
    })
}

/// One mixture for one way of distilling.
struct Candidate {
    way: usize,
    mixture: Mixture,
    evidence: Evidence,
    /// It was the largest allowed, and still clearly better than the one before.
    is_cramped: bool,
}

/// What a fold shows of the best critic and of the linear one, and whether the best was held back.
fn hold_out(
    ways: &[Distilled],
    roles: &Roles,
    folds: &[Fold],
    fold: usize,
) -> Result<(Evidence, Evidence, bool)> {
    let validation = folds[roles.validation_fold].first(roles.validation.len());
    let mut candidates = Vec::new();
    for (index, way) in ways.iter().enumerate() {
        candidates.extend(ladder(way, index, roles, &validation)?);
    }
    let held_out = &folds[fold];
    let measure = |chosen: Vec<&Candidate>| -> Result<(Evidence, f64)> {
        let (floor, shares) = weights(&chosen.iter().map(|own| &own.evidence).collect::<Vec<_>>());
        let (mut critics, mut cramped) = (Vec::new(), 0.0);
        for (candidate, share) in chosen.into_iter().zip(shares).filter(|(_, share)| *share > 0.0) {
            let (way, mut mixture) = (&ways[candidate.way], candidate.mixture.clone());
            if !way.is_overfitted {
                let passes = if mixture.len() > 1 { FINAL_PASSES } else { 1 };
                mixture = mixture.improved(way.points(&roles.both).view(), passes)?;
            }
            critics.push((share, way.critic(&mixture), way));
            cramped += if candidate.is_cramped { share } else { 0.0 };
        }
        Ok((held_out.evidence(floor, &mut critics)?, cramped))
    };
    let (all, cramped) = measure(candidates.iter().collect())?;
    let (linear, _) = measure(candidates.iter().filter(|own| ways[own.way].is_linear).collect())?;
    let held_back = cramped > 0.5 || all.is_near_ceiling(held_out);
    Ok((all, linear, held_back))
}

/// Mixtures of 1, 2, 4, … components, for as long as they fit the validation rows better.
fn ladder(
    way: &Distilled,
    index: usize,
    roles: &Roles,
    validation: &Fold,
) -> Result<Vec<Candidate>> {
    let checking = way.points(&roles.validation);
    let training = if way.is_overfitted { checking.clone() } else { way.points(&roles.training) };
    let affordable = training.ncols() / (ROWS_PER_PARAMETER * term_count(training.nrows()));
    let most = if way.is_linear || way.is_overfitted { 1 } else { affordable.min(MOST_COMPONENTS) };
    let (mut mixture, mut candidates) =
        (Mixture::single(training.view())?, Vec::<Candidate>::new());
    let (mut best, mut stalled) = (f64::NEG_INFINITY, 0);
    for _ in 0..=MOST_COMPONENTS.ilog2() {
        let evidence = validation.evidence(0.0, &mut [(1.0, way.critic(&mixture), way)])?;
        let likelihood = mixture.log_likelihood(checking.view());
        (best, stalled) = if likelihood > best { (likelihood, 0) } else { (best, stalled + 1) };
        let is_last = 2 * mixture.len() > most;
        let gain = candidates.last().map_or(0.0, |last| evidence.nats() - last.evidence.nats());
        let is_cramped = is_last && gain > CLEAR_GAIN;
        candidates.push(Candidate { way: index, mixture: mixture.clone(), evidence, is_cramped });
        let patience = if mixture.len() < FEWEST_COMPONENTS {
            usize::MAX
        } else if mixture.len() < 32 {
            2
        } else {
            1
        };
        if is_last || stalled >= patience {
            break;
        }
        mixture = mixture.doubled().improved(training.view(), PASSES)?;
    }
    Ok(candidates)
}
