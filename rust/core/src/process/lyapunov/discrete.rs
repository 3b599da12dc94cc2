//! `C = A C Aᵗ + Q` for a stable `A` and a covariance `Q`: three routes, each with its answer checked.
//!
//! Doubling multiplies powers of `A`. When those grow before they decay (a non-normal `A`), their
//! products cancel and digits are lost. Twice the precision covers most such cases; the rest also
//! need Schur coordinates, in which the powers are triangular and little cancels.

use ndarray::{Array1, Array2, ArrayView2, Axis};

use crate::Result;
use crate::linalg::{balance, mirror_lower, product, scatter, schur_vectors};
use crate::process::decay::{Decay, UNFINISHED, stds};
use crate::process::extended::Extended;

/// Enough for any spectral radius below 1 − 1e-13, and too few for most above.
const MOST_EXTENDED_ROUNDS: usize = 48;

pub fn solve_carefully(
    transition: ArrayView2<f64>,
    noise: ArrayView2<f64>,
) -> Result<Option<Array2<f64>>> {
    let equation =
        Equation { transition: Extended::new(&transition), noise: Extended::new(&noise) };
    equation.solve(|sum| equation.is_solved_by(sum))
}

/// Tests the residual on a few vectors, with every state measured in its own standard deviation.
pub fn passes_probes(
    transition: ArrayView2<f64>,
    noise: ArrayView2<f64>,
    sum: ArrayView2<f64>,
    slack: f64,
) -> bool {
    const PROBES: usize = 4;
    let stds = stds(sum);
    let probes = Array2::from_shape_fn((PROBES, stds.len()), |(probe, i)| {
        scatter(PROBES * i + probe) / if stds[i] > 0.0 { stds[i] } else { 1.0 }
    });
    let stepped = product(&product(&product(&probes, &transition), &sum), &transition.t());
    let residual = stepped + product(&probes, &noise) - product(&probes, &sum);
    // Ordinary matrices leave about size × epsilon. Small ones are held closer to that, because
    // for them the careful routes cost next to nothing.
    let size = stds.len() as f64;
    let tolerance = slack * size.clamp(8.0, 64.0) * (size + 1.0) * f64::EPSILON;
    let small = |(entry, std): (&f64, &f64)| entry.abs() <= tolerance * std;
    sum.diag().iter().all(|variance| (0.0..f64::INFINITY).contains(variance))
        && residual.outer_iter().all(|row| row.iter().zip(&stds).all(small))
}

/// Makes a checked answer exactly symmetric, and silences states whose variance cancelled to nothing.
fn tidied(mut covariance: Array2<f64>) -> Array2<f64> {
    mirror_lower(&mut covariance);
    for i in 0..covariance.nrows() {
        if covariance[[i, i]] <= 0.0 {
            covariance.row_mut(i).fill(0.0);
            covariance.column_mut(i).fill(0.0);
        }
    }
    covariance
}

/// The equation in extended precision.
pub struct Equation {
    pub transition: Extended,
    pub noise: Extended,
}

impl Equation {
    /// The first answer of the two careful routes that passes the test.
    pub fn solve(&self, passes: impl Fn(&Extended) -> Result<bool>) -> Result<Option<Array2<f64>>> {
        for route in [Self::sum, Self::sum_in_schur_coordinates] {
            if let Some(sum) = route(self)?
                && passes(&sum)?
            {
                return Ok(Some(tidied(sum.high)));
            }
        }
        Ok(None)
    }

    fn sum(&self) -> Result<Option<Extended>> {
        let (mut power, mut sum) = (self.transition.clone(), self.noise.clone());
        for _ in 0..MOST_EXTENDED_ROUNDS {
            let Some(decay) = Decay::of(power.high.view(), sum.high.view(), UNFINISHED) else {
                break;
            };
            sum = power.sandwich(&sum)?.plus(&sum);
            if decay.left_after_round() <= f64::EPSILON.powi(2) {
                return Ok(Some(sum));
            }
            power = power.times(&power)?;
        }
        Ok(None)
    }

    fn sum_in_schur_coordinates(&self) -> Result<Option<Extended>> {
        let balanced = balance(&self.transition.high);
        let Some(vectors) = schur_vectors(&balanced.matrix)? else { return Ok(None) };
        let inward = Extended::new(&(&vectors / &balanced.units));
        let rough = Extended::new(&(&vectors.t() * &balanced.units.view().insert_axis(Axis(1))));
        // The vectors are orthonormal to 16 digits only; a Newton step inverts them to 32.
        let outward = rough.closer_to_inverse_of(&inward)?;
        let transition = inward.times(&self.transition)?.times(&outward)?;
        let triangular = Self { transition, noise: inward.sandwich(&self.noise)? };
        triangular.sum()?.map(|sum| outward.sandwich(&sum)).transpose()
    }

    /// The square of these is the residual allowed. A state whose inputs cancel is allowed their
    /// rounding.
    pub fn tolerances(&self, sum: &Extended) -> Array1<f64> {
        let stds = Array1::from(stds(sum.high.view()));
        self.transition.high.abs().dot(&stds) * 1e-14 + stds * 1e-10
    }

    /// Tests every entry of the residual.
    fn is_solved_by(&self, sum: &Extended) -> Result<bool> {
        let residual = self.transition.sandwich(sum)?.plus(&self.noise).minus(sum).high;
        let scales = self.tolerances(sum);
        Ok(residual.indexed_iter().all(|((i, j), entry)| entry.abs() <= scales[i] * scales[j]))
    }
}
