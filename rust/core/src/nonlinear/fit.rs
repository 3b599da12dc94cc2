//! Nonlinear pairs, with the bandwidth and the shrinkage that do best on held-out rows.

use ndarray::{Array1, ArrayView1, s};
use rand::SeedableRng;
use rand::seq::{SliceRandom, index};
use rand_xoshiro::Xoshiro256PlusPlus;

use super::bases::{BANDWIDTHS, Kind, Placement};
use super::expansion::{Expansion, Functions, LEAST_SHRINKAGE, Side, check_room, gather};
use super::judge::{Judge, pooled_correlations, side_by_side, without};
use crate::moments::Moments;
use crate::rows::Rows;
use crate::rows::features::Basis;
use crate::runtime::threads;
use crate::{Result, require};

/// From the smoothest on. Every other one is tried with each bandwidth.
const SHRINKAGES: [f64; 7] = [0.5, 0.1, 1e-2, 1e-3, 1e-4, 1e-5, LEAST_SHRINKAGE];
/// The places of the bandwidth and the shrinkage that are taken if no setting shows more than noise.
/// To pick the luckiest would flatter the held-out correlations by nearly a standard error.
const USUAL: [usize; 2] = [1, 2];
/// Rows enough to place the features and to choose their bandwidth.
const SAMPLED_ROWS: usize = 4096;
const SAMPLED_ROWS_PER_FEATURE: usize = 16;

pub struct Settings {
    pub kind: Kind,
    /// The most for each side.
    pub features: usize,
    pub k: usize,
    /// In standard deviations. This and the shrinkage are chosen unless they are given.
    pub bandwidth: Option<[f64; 2]>,
    pub shrinkage: Option<[f64; 2]>,
    /// The views are one series at two times, and so have the same features.
    pub lagged: bool,
    pub reversible: bool,
    /// What all the rows are worth, if they come in groups or as a series.
    pub independent_rows: f64,
    pub seed: u64,
}

pub struct NonlinearPairs {
    pub bases: [Basis; 2],
    pub functions: [Functions; 2],
    pub held_out_correlations: Array1<f64>,
    pub fitted_correlations: Array1<f64>,
    pub bandwidth: Option<[f64; 2]>,
    pub shrinkage: [f64; 2],
}

/// `weights` repeats those of `rows`.
pub fn fit_nonlinear(
    rows: &Rows,
    weights: Option<ArrayView1<f64>>,
    folds: &[Vec<usize>],
    settings: &Settings,
) -> Result<NonlinearPairs> {
    require!(
        folds.len() > 1 && folds.iter().all(|fold| !fold.is_empty()),
        "give two or more folds, each with some rows"
    );
    let (sample, halves) = sample(folds, settings);
    let sample = gather(rows, &sample)?;
    let placements = [0, usize::from(!settings.lagged)].map(|view| {
        let own = sample.view().slice_move(s![.., rows.layout().view(view)]);
        Placement::new(settings.kind, own, settings.features)
    });
    let width = placements.iter().map(Placement::most_features).sum();
    check_room(width, folds.len().max(BANDWIDTHS))?;
    let search = Search { rows, weights, settings, width, k: settings.k.min(width) };
    let (expansion, bandwidth, start) = search.features(&placements, &halves)?;

    // Long folds are each summed on all threads.
    let short = folds.iter().all(|fold| fold.len() <= SAMPLED_ROWS);
    let sum = |fold: usize| expansion.moments(rows, weights, &folds[fold]);
    let moments = threads::map(folds.len(), if short { side_by_side(width) } else { 0.0 }, sum)?;
    let shrinkage = match (settings.shrinkage, start) {
        (Some(given), _) => given.map(|share| share.max(LEAST_SHRINKAGE)),
        (None, Some(start)) => [SHRINKAGES[search.shrinkage(&expansion, &moments, start)?]; 2],
        (None, None) => [SHRINKAGES[USUAL[1]]; 2],
    };
    // One more than the folds, for the fit that holds nothing out.
    let mut fits = threads::map(folds.len() + 1, side_by_side(width), |fold| {
        without(&expansion, &moments, fold).solve(shrinkage, search.k)
    })?;
    let whole = fits.pop().expect("there is one more than the folds");
    let agreeing = pooled_correlations(&expansion, &fits, &moments, whole.correlations.len());
    Ok(NonlinearPairs {
        bases: expansion.sides.map(|side| side.basis),
        functions: whole.sides,
        held_out_correlations: agreeing * whole.correlations.signum(),
        fitted_correlations: whole.correlations,
        bandwidth,
        shrinkage,
    })
}

/// Some rows in random order, and the same divided between the odd folds and the even ones.
fn sample(folds: &[Vec<usize>], settings: &Settings) -> (Vec<usize>, [Vec<usize>; 2]) {
    let total = folds.iter().map(Vec::len).sum::<usize>();
    let wanted = settings.features.saturating_mul(SAMPLED_ROWS_PER_FEATURE).max(SAMPLED_ROWS);
    let random = &mut Xoshiro256PlusPlus::seed_from_u64(settings.seed);
    let mut halves = [Vec::new(), Vec::new()];
    for (i, fold) in folds.iter().enumerate() {
        let count = (fold.len() * wanted.min(total)).div_ceil(total);
        halves[1 - i % 2]
            .extend(index::sample(random, fold.len(), count).iter().map(|at| fold[at]));
    }
    let mut picked = halves.concat();
    picked.shuffle(random);
    (picked, halves)
}

struct Search<'a, 'rows, 'weights> {
    rows: &'a Rows<'rows>,
    weights: Option<ArrayView1<'weights, f64>>,
    settings: &'a Settings,
    /// The most features of both sides.
    width: usize,
    k: usize,
}

impl Search<'_, '_, '_> {
    /// The features, any bandwidth, and the place in [`SHRINKAGES`] that suit a sample's halves.
    /// There is no place if they show only noise.
    fn features(
        &self,
        placements: &[Placement; 2],
        halves: &[Vec<usize>; 2],
    ) -> Result<(Expansion, Option<[f64; 2]>, Option<usize>)> {
        let Settings { bandwidth, shrinkage, lagged, reversible, .. } = *self.settings;
        let bandwidths = match (placements, bandwidth) {
            ([Placement::Kernel(x), Placement::Kernel(y)], None) => {
                x.bandwidths().into_iter().zip(y.bandwidths()).map(|b| Some(b.into())).collect()
            }
            _ => vec![bandwidth],
        };
        let expand = |bandwidth: Option<[f64; 2]>| {
            let side = |i: usize| Side::new(placements[i].basis(bandwidth.map(|both| both[i])));
            Expansion { sides: [0, 1].map(side), lagged, reversible }
        };
        let shrinkages: Vec<_> = match shrinkage {
            Some(_) if bandwidths.len() == 1 => return Ok((expand(bandwidth), bandwidth, None)),
            Some(given) => vec![(0, given)],
            None => SHRINKAGES.iter().map(|&s| [s; 2]).enumerate().skip(1).step_by(2).collect(),
        };
        let mut tried = threads::map(bandwidths.len(), side_by_side(self.width), |i| {
            let expansion = expand(bandwidths[i]);
            let sum = |half: &Vec<usize>| expansion.moments(self.rows, self.weights, half);
            let moments = halves.iter().map(sum).collect::<Result<Vec<_>>>()?;
            let judge = Judge::new(&expansion, &moments, self.k)?;
            let mut best = (f64::NEG_INFINITY, 0);
            for &(place, shrinkage) in &shrinkages {
                let score = judge.score(shrinkage, i + place)?;
                best = if score > best.0 { (score, place) } else { best };
            }
            let is_real = best.0 > judge.noise(self.settings.independent_rows);
            Ok((best.0, (expansion, bandwidths[i], is_real.then_some(best.1))))
        })?;
        let real = (0..tried.len()).filter(|&i| tried[i].1.2.is_some());
        let best = real.max_by(|&i, &j| tried[i].0.total_cmp(&tried[j].0));
        Ok(tried.swap_remove(best.unwrap_or(USUAL[0].min(tried.len() - 1))).1)
    }

    /// Walks along [`SHRINKAGES`] from `start` for as long as the held-out score rises.
    fn shrinkage(&self, expansion: &Expansion, moments: &[Moments], start: usize) -> Result<usize> {
        let judge = Judge::new(expansion, moments, self.k)?;
        let score = |place: usize| judge.score([SHRINKAGES[place]; 2], place);
        let (mut place, mut best) = (start, score(start)?);
        let (rougher, smoother) = (start + 1..SHRINKAGES.len(), (0..start).rev());
        for way in [rougher.collect::<Vec<_>>(), smoother.collect()] {
            for next in way {
                let found = score(next)?;
                if found <= best {
                    break;
                }
                (place, best) = (next, found);
            }
            if place != start {
                break;
            }
        }
        Ok(place)
    }
}
