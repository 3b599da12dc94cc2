//! What held-out rows show of a critic: the bound, its lower limit, and the best weights of several.

use std::collections::BTreeMap;
use std::ops::Range;

use ndarray::{Array1, Array2, ArrayView1, ArrayView2, s};

use super::critic::Critic;
use super::distilled::Distilled;
use super::mixture::BLOCK;
use crate::Result;
use crate::runtime::{chunks, threads};
use crate::tails::t_quantile;

/// The nominal chance that the lower limit is too high. Folds share their training rows, which
/// the scatter among units does not show, and at 5% few groups gave 6%.
const LEVEL: f64 = 0.035;
/// The least weight of the constant critic, which limits what one surprising row can cost.
const LEAST_FLOOR: f64 = 1e-4;
/// Critics with less weight are not worth evaluating.
const LEAST_WEIGHT: f64 = 0.03;
const WEIGHING_STEPS: usize = 100;

/// Held-out rows, in random order.
pub struct Fold<'a> {
    pub rows: Range<usize>,
    pub units: &'a [usize],
    /// Ratios are cut to this. Larger ones would be met too seldom in mismatched rows to be charged
    /// for, and the estimate would then usually be too high, though right on average.
    pub most: f64,
}

/// A critic's values on a fold.
pub struct Evidence {
    /// For each row, as it is paired.
    matched: Array1<f64>,
    mismatched: Mismatches,
}

/// For each row, the sum of the ratios of the pairings that have its x or its y, and their number.
struct Mismatches {
    sums: Array1<f64>,
    counts: Array1<f64>,
}

impl Mismatches {
    fn new(rows: usize) -> Self {
        Self { sums: Array1::zeros(rows), counts: Array1::zeros(rows) }
    }

    /// Adds a block, each pairing with a `weight` that is the same either way round.
    fn add(&mut self, first: usize, ratios: ArrayView2<f64>, weight: impl Fn(usize, usize) -> f64) {
        let mut by_y = [0.0; BLOCK];
        for (i, ratios) in ratios.outer_iter().enumerate() {
            let (mut by_x, mut count) = (0.0, 0.0);
            for (j, (ratio, by_y)) in ratios.iter().zip(&mut by_y).enumerate() {
                let weight = weight(i, j);
                (by_x, *by_y, count) =
                    (by_x + weight * ratio, *by_y + weight * ratio, count + weight);
            }
            (self.sums[first + i], self.counts[first + i]) = (by_x, 2.0 * count);
        }
        (0..ratios.ncols()).for_each(|j| self.sums[first + j] += by_y[j]);
    }

    fn mean(&self) -> f64 {
        self.sums.sum() / self.counts.sum()
    }
}

impl Fold<'_> {
    pub fn first(&self, count: usize) -> Self {
        let rows = self.rows.start..self.rows.start + count;
        Self { rows, units: &self.units[..count], most: self.most }
    }

    /// Of a constant `floor` plus these critics, each with its weight.
    ///
    /// Mismatches between units are unbiased if units are drawn independently. But in a balanced
    /// design, or a sorted table, a unit's like is then met too seldom, and it is all pairings, a
    /// row with itself included, that are right. Whichever gives the lower bound is taken.
    pub fn evidence(
        &self,
        floor: f64,
        critics: &mut [(f64, Critic, &Distilled)],
    ) -> Result<Evidence> {
        let len = self.units.len();
        let mut matched = Array1::zeros(len);
        let [mut apart, mut all] = [(); 2].map(|()| Mismatches::new(len));
        for block in chunks(0..len, BLOCK) {
            let rows: Vec<usize> = block.clone().map(|i| self.rows.start + i).collect();
            let mut total = Array2::from_elem((block.len(), block.len()), floor);
            for (weight, critic, way) in critics.iter_mut() {
                let ratios = critic.ratios(way.points(&rows).view());
                total.zip_mut_with(&ratios, |sum, ratio| *sum += *weight * ratio.min(self.most));
            }
            total.mapv_inplace(|ratio| ratio.min(self.most));
            matched.slice_mut(s![block.clone()]).assign(&total.diag());
            let units = &self.units[block.clone()];
            apart.add(block.start, total.view(), |i, j| f64::from(units[i] != units[j]));
            // A block holds all of its rows' own pairings, but only this share of their others.
            let share = (block.len() - 1) as f64 / (len - 1) as f64;
            all.add(block.start, total.view(), |i, j| if i == j { share } else { 1.0 });
            threads::check_interrupt()?;
        }
        Ok(Evidence { matched, mismatched: if apart.mean() > all.mean() { apart } else { all } })
    }
}

impl Evidence {
    /// What the ratios would be divided by to suit these rows.
    fn normaliser(&self) -> f64 {
        self.mismatched.mean()
    }

    /// The bound, were the critic scaled to suit these rows.
    pub fn nats(&self) -> f64 {
        (&self.matched / self.normaliser() + LEAST_FLOOR).ln().sum() / self.matched.len() as f64
    }

    /// Whether the ratios of a tenth of the rows are so large that the fold's size costs them bits.
    pub fn is_near_ceiling(&self, fold: &Fold) -> bool {
        10 * self.matched.iter().filter(|&&ratio| ratio > 0.25 * fold.most).count()
            > self.matched.len()
    }

    /// Each row's share of the bound: their mean is the bound, and their scatter gives its error.
    fn influences(&self) -> Array1<f64> {
        let (Mismatches { sums, counts }, mean) = (&self.mismatched, self.normaliser());
        let excess = (sums - mean * counts) * (2.0 * counts.len() as f64 / counts.sum());
        self.matched.ln() - excess + (1.0 - mean)
    }
}

/// The weights of the constant critic and of each of these, whose sum has the largest bound.
///
/// The bound is concave in them, and each multiplicative step raises it. Where there is no
/// dependence, the constant takes nearly all.
pub fn weights(critics: &[&Evidence]) -> (f64, Vec<f64>) {
    let Some(first) = critics.first() else { return (1.0, Vec::new()) };
    let mut ratios = Array2::ones((critics.len() + 1, first.matched.len()));
    for (mut row, own) in ratios.outer_iter_mut().skip(1).zip(critics) {
        row.assign(&(&own.matched / own.normaliser()));
    }
    let mut shares = Array1::from_elem(ratios.nrows(), 1.0 / ratios.nrows() as f64);
    for _ in 0..WEIGHING_STEPS {
        let mut blend = Array1::zeros(ratios.ncols());
        ratios.outer_iter().zip(&shares).for_each(|(row, &share)| blend.scaled_add(share, &row));
        shares *= &(ratios.dot(&blend.recip()) / blend.len() as f64);
    }
    let least = shares.fold(0.0, |most: f64, &share| most.max(share)).min(LEAST_WEIGHT);
    shares.slice_mut(s![1..]).mapv_inplace(|share| if share < least { 0.0 } else { share });
    shares[0] = shares[0].max(LEAST_FLOOR.max(1.0 / first.matched.len() as f64));
    shares /= shares.sum();
    (
        shares[0],
        critics
            .iter()
            .zip(shares.iter().skip(1))
            .map(|(own, share)| share / own.normaliser())
            .collect(),
    )
}

/// The bound in nats over all the folds, and its lower limit, from the scatter among units.
pub fn estimate(evidence: &[&Evidence], folds: &[Fold]) -> [f64; 2] {
    let mut by_unit = BTreeMap::<usize, [f64; 2]>::new();
    for (own, fold) in evidence.iter().zip(folds) {
        for (influence, unit) in own.influences().iter().zip(fold.units) {
            let [sum, count] = by_unit.entry(*unit).or_default();
            (*sum, *count) = (*sum + influence, *count + 1.0);
        }
    }
    let total = |of: &dyn Fn(f64, f64) -> f64| {
        by_unit.values().map(|&[sum, count]| of(sum, count)).sum::<f64>()
    };
    let len = total(&|_, count| count);
    let mean = total(&|sum, _| sum) / len;
    // Unequal units count as fewer (Kish), and a large one hides its own part of the mean.
    let units = len * len / total(&|_, count| count * count);
    let variance = total(&|sum, count| ((sum - mean * count) / (len - count)).powi(2));
    let margin = t_quantile(LEVEL, (units - 1.0).max(1.0)) * variance.sqrt();
    // The scatter knows nothing of a kind of row that is too rare to have been met.
    let unseen = 1.0 / (folds[0].most * folds.len() as f64);
    [mean, mean - margin - unseen]
}

/// The independent rows that a fold is worth, as far as the less clustered side shows.
pub fn largest_ratio(scores: [ArrayView2<f64>; 2], units: &[usize], folds: usize) -> f64 {
    let (len, count) = (units.len() as f64, units.iter().max().map_or(0, |last| last + 1));
    let mut sizes = vec![0.0; count];
    units.iter().for_each(|&unit| sizes[unit] += 1.0);
    let whole = sizes.iter().map(|size| size * size).sum::<f64>() / len;
    let design_effect = |values: ArrayView1<f64>| -> f64 {
        let (mut sums, mean) = (Array1::<f64>::zeros(count), values.sum() / len);
        values.iter().zip(units).for_each(|(value, &unit)| sums[unit] += value - mean);
        sums.dot(&sums) / (len * values.var(0.0)).max(f64::MIN_POSITIVE)
    };
    let of_side = |side: ArrayView2<f64>| {
        // Squares too, since an oscillation's amplitude may be slow though its sums vanish.
        let effects =
            side.outer_iter().map(|own| design_effect(own).max(design_effect(own.pow2().view())));
        effects.fold(1.0, f64::max)
    };
    let effect =
        if whole > 1.0 { of_side(scores[0]).min(of_side(scores[1])).min(whole) } else { 1.0 };
    (len / effect / folds as f64).max(2.0)
}
