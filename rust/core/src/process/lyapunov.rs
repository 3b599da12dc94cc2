//! The stationary covariance `C = A C Aᵗ + Q`: three routes, each with its answer checked.
//!
//! Doubling multiplies powers of `A`. When those grow before they decay (a non-normal `A`), their
//! products cancel and digits are lost. Twice the precision covers most such cases; the rest also
//! need Schur coordinates, in which the powers are triangular and little cancels.

use ndarray::{Array1, Array2, ArrayView2, Axis, CowArray, Ix2, Zip};

use super::decay::{Decay, UNFINISHED, stds};
use super::extended::Extended;
use super::{check_dynamics, doubling};
use crate::linalg::{
    balance, cholesky, mirror_lower, product, scatter, schur_vectors, spectral_radius,
};
use crate::runtime::memory;
use crate::whiten::{Covariance, Joint};
use crate::{Error, Result, invalid, require};

/// A spectral radius this close to 1 may be a marginal process, rounded.
const MARGIN: f64 = 1e-13;
/// Enough for any spectral radius outside the margin, and too few for most within it.
const MOST_EXTENDED_ROUNDS: usize = 48;
/// Up to this size the careful routes are cheap, and they judge stability better than computed
/// eigenvalues, which are far off for a nearly defective matrix.
const ALWAYS_TRY_UP_TO: usize = 64;

/// What the caller's user calls the two matrices.
#[derive(Clone, Copy)]
pub struct Names<'a> {
    pub transition: &'a str,
    pub noise: &'a str,
}

/// The stationary covariance of `z' = transition · z + n`, where `n` has covariance `noise`, whose
/// entries were rounded at the relative `precision`.
pub fn lyapunov(
    transition: ArrayView2<f64>,
    noise: ArrayView2<f64>,
    precision: f64,
    names: Names,
) -> Result<Array2<f64>> {
    check_dynamics(transition, names.transition)?;
    let noise = checked_noise(noise, transition.dim(), precision, names)?;
    let quick = doubling::sum(transition, noise.view())?;
    let settled = quick.is_some();
    if let Some(sum) = quick.filter(|sum| passes_probes(transition, noise.view(), sum.view())) {
        return Ok(sum);
    }
    memory::check_square(noise.nrows(), 24)?;
    if !settled && noise.nrows() > ALWAYS_TRY_UP_TO {
        let radius = spectral_radius(&transition)?;
        if radius >= 1.0 - MARGIN {
            return Err(refusal(radius, names));
        }
    }
    let equation =
        Equation { transition: Extended::new(&transition), noise: Extended::new(&noise) };
    for route in [Equation::sum, Equation::sum_in_schur_coordinates] {
        if let Some(sum) = route(&equation)?
            && equation.is_solved_by(&sum)?
        {
            return Ok(tidied(sum.high));
        }
    }
    Err(refusal(spectral_radius(&transition)?, names))
}

/// The noise, made exactly symmetric, if it is a covariance of this shape.
fn checked_noise<'a>(
    noise: ArrayView2<'a, f64>,
    shape: (usize, usize),
    precision: f64,
    Names { transition, noise: name }: Names,
) -> Result<CowArray<'a, f64, Ix2>> {
    require!(
        noise.dim() == shape,
        "{name} has shape {:?} but {transition} has shape {shape:?}; they must be the same",
        noise.dim()
    );
    let symmetric = Zip::from(noise).and(noise.t()).fold(true, |same, a, b| same & (a - b == 0.0));
    if symmetric && cholesky(&noise).is_some() {
        return Ok(noise.into());
    }
    let given = Covariance { precision, ..Covariance::new(noise) };
    match Joint::from_covariance(&given).and_then(|joint| joint.check_definite()) {
        // The solver's own remedies speak of rows of data, so keep only the flaw.
        Err(Error::NotCovariance { flaw, .. }) => Err(invalid!(
            "{name} must be a covariance, but the matrix {flaw}; give a finite, symmetric matrix \
             with no negative eigenvalue"
        )),
        outcome => outcome
            .map(|()| Zip::from(noise).and(noise.t()).map_collect(|a, b| a.midpoint(*b)).into()),
    }
}

fn refusal(radius: f64, Names { transition, noise }: Names) -> Error {
    let shown = if (1e-3..1e6).contains(&radius) {
        format!("{}", (radius * 1e12).round() / 1e12)
    } else {
        format!("{radius:.6e}")
    };
    if radius >= 1.0 - 10.0 * MARGIN {
        invalid!(
            "{transition} has spectral radius {shown}, so the process has no stationary state; the \
             radius must be below 1 by more than rounding error. Add damping, or remove the trend"
        )
    } else {
        invalid!(
            "the stationary covariance cannot be found in float64: {transition} has spectral radius \
             {shown}, but the variances overflow or its powers grow too far before they decay; \
             scale {noise} down, or add damping"
        )
    }
}

/// Tests the residual on a few vectors, with every state measured in its own standard deviation.
fn passes_probes(
    transition: ArrayView2<f64>,
    noise: ArrayView2<f64>,
    sum: ArrayView2<f64>,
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
    let tolerance = size.clamp(8.0, 64.0) * (size + 1.0) * f64::EPSILON;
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
struct Equation {
    transition: Extended,
    noise: Extended,
}

impl Equation {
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
        let outward = rough.clone().plus(&rough).minus(&rough.times(&inward)?.times(&rough)?);
        let transition = inward.times(&self.transition)?.times(&outward)?;
        let triangular = Self { transition, noise: inward.sandwich(&self.noise)? };
        triangular.sum()?.map(|sum| outward.sandwich(&sum)).transpose()
    }

    /// Tests every entry of the residual. A state whose inputs cancel is allowed their rounding.
    fn is_solved_by(&self, sum: &Extended) -> Result<bool> {
        let residual = self.transition.sandwich(sum)?.plus(&self.noise).minus(sum).high;
        let stds = Array1::from(stds(sum.high.view()));
        let scales = self.transition.high.abs().dot(&stds) * 1e-14 + stds * 1e-10;
        Ok(residual.indexed_iter().all(|((i, j), entry)| entry.abs() <= scales[i] * scales[j]))
    }
}
