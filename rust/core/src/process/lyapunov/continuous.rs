//! `A C + C Aᵗ + Q = 0`, by way of the discrete equation that has the same solution.

use ndarray::{Array1, Array2, ArrayView2, Axis, Zip};

use super::discrete::Equation;
use crate::Result;
use crate::linalg::{
    Balanced, Shape, balance, invert_square, largest_entry, product, symmetric_product, unit_scale,
};
use crate::process::decay::stds;
use crate::process::extended::Extended;

/// If relative errors in the entries grow this much in the determinant, it may be 0, rounded.
const SINGULAR_FROM: f64 = 1e14;

/// The Cayley transform: with `S = (I − step · A)⁻¹`, the transition is `2 S − I` and the noise is
/// `2 step · S Q Sᵗ`. It is the trapezoidal rule, and any step gives the exact covariance.
pub struct Cayley {
    /// A power of two.
    pub step: f64,
    resolvent: Array2<f64>,
}

impl Cayley {
    /// With a step of the geometric mean of the timescales, which makes the fastest and the slowest
    /// mode decay about equally fast. `None` if the drift is singular, up to rounding.
    pub fn of_regular(drift: ArrayView2<f64>) -> Result<Option<Self>> {
        let balanced = balance(&drift);
        let scale = unit_scale(largest_entry(&balanced.matrix));
        let matrix = &balanced.matrix * scale;
        let (inverse, log_size) = invert_square(matrix.clone())?;
        let sensitivity =
            Zip::from(&inverse).and(matrix.t()).fold(0.0, |sum, a, b| sum + (a * b).abs());
        let step = scale * (-log_size / drift.nrows() as f64).round().exp2();
        (sensitivity < SINGULAR_FROM).then(|| Self::new(balanced, step)).transpose()
    }

    /// With a step of about the shortest timescale.
    pub fn of_any(drift: ArrayView2<f64>) -> Result<Self> {
        let balanced = balance(&drift);
        let step = unit_scale(largest_entry(&balanced.matrix));
        Self::new(balanced, step)
    }

    fn new(Balanced { matrix, units }: Balanced, step: f64) -> Result<Self> {
        let inverse = invert_square(Array2::eye(units.len()) - matrix * step)?.0;
        Ok(Self { step, resolvent: inverse / &units * units.view().insert_axis(Axis(1)) })
    }

    /// The transition and the noise.
    pub fn discrete(&self, noise: ArrayView2<f64>) -> [Array2<f64>; 2] {
        let half = product(&self.resolvent, &(&noise * (2.0 * self.step)));
        let noise =
            symmetric_product((half.view(), Shape::Full), (self.resolvent.t(), Shape::Full));
        [&self.resolvent * 2.0 - Array2::<f64>::eye(noise.nrows()), noise]
    }

    /// Makes the transform and tests the answer in extended precision.
    pub fn solve_carefully(
        &self,
        drift: ArrayView2<f64>,
        noise: ArrayView2<f64>,
    ) -> Result<Option<Array2<f64>>> {
        const NEWTON_STEPS: usize = 3;
        let [drift, noise] = [&drift, &noise].map(|matrix| Extended::new(matrix).scaled(self.step));
        let identity = Extended::new(&Array2::eye(drift.high.nrows()));
        let shifted = identity.clone().minus(&drift);
        let resolvent = (0..NEWTON_STEPS)
            .try_fold(Extended::new(&self.resolvent), |rough, _| {
                rough.closer_to_inverse_of(&shifted)
            })?;
        let equation = Equation {
            noise: resolvent.sandwich(&noise)?.scaled(2.0),
            transition: resolvent.scaled(2.0).minus(&identity),
        };
        equation.solve(|sum| {
            let (half, scales) = (drift.times(sum)?, equation.tolerances(sum));
            let residual = half.transposed().plus(&half).plus(&noise).high;
            Ok(is_within(&residual, drift.high.view(), &scales, 1.0))
        })
    }
}

/// Tests every entry of the residual against what rounding leaves of the terms that it is made of.
pub fn is_solved_by(
    drift: ArrayView2<f64>,
    noise: ArrayView2<f64>,
    sum: ArrayView2<f64>,
    slack: f64,
) -> bool {
    let (half, stds) = (product(&drift, &sum), Array1::from(stds(sum)));
    let tolerance = slack * (stds.len() as f64).clamp(8.0, 64.0) * f64::EPSILON;
    sum.diag().iter().all(|variance| (0.0..f64::INFINITY).contains(variance))
        && is_within(&(&half + &half.t() + noise), drift, &stds, tolerance)
}

fn is_within(
    residual: &Array2<f64>,
    drift: ArrayView2<f64>,
    stds: &Array1<f64>,
    tolerance: f64,
) -> bool {
    let speeds = drift.abs().dot(stds) * tolerance;
    let is_small = |((i, j), entry): ((usize, usize), &f64)| {
        entry.abs() <= speeds[i] * stds[j] + stds[i] * speeds[j]
    };
    residual.indexed_iter().all(is_small)
}
