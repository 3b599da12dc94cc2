//! How well nonlinear pairs hold on rows that they have not seen, from the moments of those rows.

use ndarray::{Array1, Array2, Axis, array, s, stack};

use super::expansion::{Expansion, Solution, Training, correlations, is_large};
use crate::Result;
use crate::moments::Moments;
use crate::runtime::threads;
use crate::solve::solver_flops;

/// Held-out rows enough to tell two settings apart.
const JUDGING_ROWS: u64 = 1500;
/// No pair earns more for a 1 − r² under about this.
const NEARLY_EXACT: f64 = 1e-5;

/// The work of some solves with these many features, or none if they should go one at a time.
pub fn side_by_side(width: usize) -> f64 {
    if is_large(width) { 0.0 } else { 10.0 * solver_flops(width) }
}

/// The rows of all the parts but this one.
pub fn without<'a>(expansion: &'a Expansion, parts: &[Moments], part: usize) -> Training<'a> {
    expansion.training(parts.iter().enumerate().filter(|&(i, _)| i != part).map(|(_, own)| own))
}

/// Of the first `k` pairs of each fit on the part that it left out; positive if they have the sign
/// that was fitted.
///
/// A part in which a pair hardly varies has little say about it, and one in which an outlier makes
/// it vary more than where it was fitted has no more than its share. A series is measured from the
/// fitted mean, or a mode too slow to change within a part would count for nothing.
pub fn pooled_correlations(
    expansion: &Expansion,
    fits: &[Solution],
    parts: &[Moments],
    k: usize,
) -> Array1<f64> {
    let weight: f64 = parts[..fits.len()].iter().map(|part| part.weight).sum();
    let mut pooled = Array2::zeros((3, k));
    for (fit, part) in fits.iter().zip(parts) {
        let coefficients = fit.sides.each_ref().map(|side| side.coefficients.view());
        let mut own = expansion.scatter(coefficients, part);
        if expansion.lagged {
            let [u, v] = [0, 1].map(|side| {
                let mean = part.mean().slice_move(s![expansion.columns(side)]);
                coefficients[side].dot(&mean) + &fit.sides[side].offset
            });
            own += &stack![Axis(0), &u * &v, u.pow2(), v.pow2()];
        }
        own.row_mut(0).zip_mut_with(&fit.correlations, |cross, r| *cross *= r.signum());
        for (mut sums, own) in pooled.axis_iter_mut(Axis(1)).zip(own.columns()) {
            let [x, y] = [own[1], own[2]].map(|variance| variance.max(1.0));
            sums.scaled_add(part.weight / weight, &(&own / &array![(x * y).sqrt(), x, y]));
        }
    }
    correlations(&pooled)
}

/// Holds out each of the first parts in turn, as many as give enough rows to judge by.
pub struct Judge<'a> {
    expansion: &'a Expansion,
    parts: &'a [Moments],
    trainings: Vec<Training<'a>>,
    rows: u64,
    k: usize,
}

impl<'a> Judge<'a> {
    pub fn new(expansion: &'a Expansion, parts: &'a [Moments], k: usize) -> Result<Self> {
        let (mut count, mut rows) = (0, 0);
        while count < parts.len() && rows < JUDGING_ROWS {
            (count, rows) = (count + 1, rows + parts[count].rows);
        }
        let flops = side_by_side(expansion.width());
        let trainings = threads::map(count, flops, |part| Ok(without(expansion, parts, part)))?;
        Ok(Self { expansion, parts, trainings, rows, k })
    }

    /// A score that noise seldom reaches: about three of its standard deviations.
    pub fn noise(&self, independent_rows: f64) -> f64 {
        8.0 * (self.k.min(10) as f64).sqrt() / independent_rows.min(self.rows as f64)
    }

    /// The sum of −ln(1 − r²) over the held-out correlations, less those of the wrong sign. Unlike
    /// the sum of squares, it does not trade a strong pair's accuracy for more weak ones.
    /// Each step of `roughness` costs what a pair of noise would add, so ties go to the smoother.
    pub fn score(&self, shrinkage: [f64; 2], roughness: usize) -> Result<f64> {
        let solve = |i: usize| self.trainings[i].solve(shrinkage, self.k);
        let fits = threads::map(self.trainings.len(), side_by_side(self.expansion.width()), solve)?;
        let held_out = pooled_correlations(self.expansion, &fits, self.parts, self.k);
        let strength = |r: &f64| -((NEARLY_EXACT - 1.0) * r * r).ln_1p() * r.signum();
        Ok(held_out.iter().map(strength).sum::<f64>() - roughness as f64 / self.rows as f64)
    }
}
