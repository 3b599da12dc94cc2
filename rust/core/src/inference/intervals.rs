//! From the resamples' means and spreads to intervals that allow for bias.
//!
//! Sample correlations are too high, by some `b`, and resamples are higher again by about `b`. So one
//! estimate of the truth is the sample value less that rise. Rows left out of a resample fall short of
//! the truth by about `2b`, which gives a second. With plenty of rows the two agree. With many columns
//! the rise misjudges `b`, which moves them in opposite directions, so the interval spans both.

use ndarray::{Array1, Array2, Array3, s};

use crate::solve::Pairs;
use crate::tails::t_quantile;
use crate::whiten::rules;

/// The share of an estimated bias that is itself taken to be uncertain.
const BIAS_DOUBT: f64 = 0.5;
/// Held-out correlations vary from one resample to the next by this many of their own standard errors:
/// each rests on 1/e of the rows.
const HELD_OUT_SCATTER: f64 = 1.31;
/// Counts for an exact pair's infinite bits, so that sums stay finite.
const MOST_BITS: f64 = 50.0;

/// Lower and upper ends along the last axis.
pub struct Intervals {
    pub correlations: Array2<f64>,
    pub mutual_information: [f64; 2],
    pub x_loadings: Array3<f64>,
    pub y_loadings: Array3<f64>,
    /// The block length used.
    pub block: usize,
}

/// Running sums of some quantities and of their squares.
pub(super) struct Tally {
    pub count: usize,
    sums: Array1<f64>,
    squares: Array1<f64>,
}

impl Tally {
    pub fn new(quantities: usize) -> Self {
        Self { count: 0, sums: Array1::zeros(quantities), squares: Array1::zeros(quantities) }
    }

    pub fn add(&mut self, values: &Array1<f64>) {
        self.count += 1;
        self.sums += values;
        self.squares.zip_mut_with(values, |square, value| *square += value * value);
    }

    pub fn merge(&mut self, other: &Self) {
        self.count += other.count;
        self.sums += &other.sums;
        self.squares += &other.squares;
    }

    pub fn mean_and_variance(&self, quantity: usize) -> (f64, f64) {
        let (count, sum) = (self.count as f64, self.sums[quantity]);
        (sum / count, (self.squares[quantity] - sum * sum / count).max(0.0) / (count - 1.0))
    }
}

/// What the resamples showed.
pub(super) struct Evidence {
    /// Of [`layout`], less its observed values.
    pub refits: Tally,
    /// Of Fisher's z for each pair, on the rows left out.
    pub held_out: Tally,
    pub inflation: f64,
    /// For each pair, and then for the total bits.
    pub freedom: Array1<f64>,
    pub regularised: bool,
}

/// Fisher's z, on which a correlation's error is nearly normal and of constant size.
pub(super) fn fisher(correlation: f64) -> f64 {
    correlation.clamp(f64::EPSILON - 1.0, 1.0 - f64::EPSILON).atanh()
}

/// The quantities that get intervals, for as many pairs as `observed` has: Fisher's z of the sorted
/// correlations, the total bits, and each pair's x and y loadings, after any matching.
pub(super) fn layout(
    pairs: &Pairs,
    observed: &Pairs,
    matching: Option<&[Option<(usize, f64)>]>,
) -> Array1<f64> {
    let (count, width) =
        (observed.correlations.len(), pairs.views[0].mean.len() + pairs.views[1].mean.len());
    let mut values = Vec::with_capacity(count * (1 + width) + 1);
    values.extend((0..count).map(|i| pairs.correlations.get(i).map_or(0.0, |&r| fisher(r))));
    values.push(pairs.information.iter().map(|bits| bits.min(MOST_BITS)).sum());
    for pair in 0..count {
        match matching.map_or(Some((pair, 1.0)), |matching| matching[pair]) {
            Some((row, sign)) => {
                for side in [&pairs.views[0], &pairs.views[1]] {
                    values.extend(side.loadings.row(row).iter().map(|loading| loading * sign));
                }
            }
            None => values.resize(values.len() + width, 0.0),
        }
    }
    values.into()
}

/// An estimate, and how far the interval reaches from it.
#[derive(Clone, Copy)]
struct Estimate {
    centre: f64,
    margin: f64,
}

impl Estimate {
    fn low(self) -> f64 {
        self.centre - self.margin
    }

    fn high(self) -> f64 {
        self.centre + self.margin
    }
}

impl Intervals {
    pub(super) fn new(pairs: &Pairs, evidence: &Evidence, level: f64, block: usize) -> Self {
        let (count, p, q) =
            (pairs.correlations.len(), pairs.views[0].mean.len(), pairs.views[1].mean.len());
        let observed = layout(pairs, pairs, None);
        let quantiles = evidence.freedom.mapv(|freedom| t_quantile(0.5 - 0.5 * level, freedom));
        // A sample that lacks the rare large rows shows too little dependence, and too little doubt.
        let skews = evidence.freedom.powf(-0.5);
        let corrected = |quantity: usize, quantile: f64, doubt: f64| {
            let (rise, variance) = evidence.refits.mean_and_variance(quantity);
            let (bias, variance) = (rise * evidence.inflation, variance * evidence.inflation);
            let margin = quantile * (variance + (doubt * bias).powi(2)).sqrt();
            Estimate { centre: observed[quantity] - bias, margin }
        };
        let held_out = |pair: usize| {
            let (centre, variance) = evidence.held_out.mean_and_variance(pair);
            let error = (variance * evidence.inflation).sqrt() / HELD_OUT_SCATTER;
            Estimate { centre, margin: quantiles[pair] * error }
        };

        let mut correlations = Array2::zeros((count, 2));
        let mut loadings = Array3::zeros((count, p + q, 2));
        for (pair, &r) in pairs.correlations.iter().enumerate() {
            let (first, unseen) = (corrected(pair, quantiles[pair], BIAS_DOUBT), held_out(pair));
            let rise = (observed[pair] - first.centre).max(0.0);
            let second = (unseen.centre + 2.0 * rise).min(observed[pair]);
            let second = Estimate { centre: second, ..first };
            // A pair that rows left out do not confirm may be nothing at all.
            let low = if unseen.low() > 0.0 { first.low().min(second.low()).max(0.0) } else { 0.0 };
            let high = (first.high().max(second.high()) + skews[pair] * first.margin).max(0.0);
            let exact = r == 1.0 && unseen.centre > 5.0;
            correlations[[pair, 0]] = if exact { 1.0 } else { low.tanh() };
            correlations[[pair, 1]] = if r == 1.0 { 1.0 } else { high.tanh() };
            for (variable, mut ends) in
                loadings.slice_mut(s![pair, .., ..]).outer_iter_mut().enumerate()
            {
                let quantity = count + 1 + pair * (p + q) + variable;
                let first = corrected(quantity, quantiles[pair], BIAS_DOUBT);
                let plain = Estimate { centre: observed[quantity], ..first };
                ends[0] = first.low().min(plain.low()).max(-1.0);
                ends[1] = first.high().max(plain.high()).min(1.0);
            }
        }

        let bits = rules::bits_of;
        let total = corrected(count, quantiles[count], 0.2 * BIAS_DOUBT);
        let (mut low, mut high) = (total.low(), total.high() + skews[count] * total.margin);
        if evidence.regularised {
            // The rise now understates the bias, and only rows left out bound the bits from below.
            let parts = (0..count).map(held_out).filter(|unseen| unseen.low() > 0.0);
            let (sum, squares) = parts.fold((0.0, 0.0), |(sum, squares), unseen| {
                let middle = bits(unseen.centre.tanh());
                (sum + middle, squares + (middle - bits(unseen.low().tanh())).powi(2))
            });
            low = low.min(sum - f64::sqrt(squares));
        }
        if let Some(first) = correlations.outer_iter().next() {
            high = high.max(bits(first[0]));
            low = if first[0] == 1.0 { f64::INFINITY } else { low };
            high = if first[1] == 1.0 { f64::INFINITY } else { high };
        }
        Self {
            correlations,
            mutual_information: [low.max(0.0), high.max(0.0)],
            x_loadings: loadings.slice(s![.., ..p, ..]).to_owned(),
            y_loadings: loadings.slice(s![.., p.., ..]).to_owned(),
            block,
        }
    }
}
