//! Lyapunov equations, whose solution is the stationary covariance of a linear process.

mod continuous;
mod discrete;
mod indefinite;
mod marginal;

use continuous::Cayley;
use ndarray::{Array2, ArrayView2, CowArray, Ix2, Zip};

use super::{check_dynamics, doubling};
use crate::linalg::{balance, cholesky, largest_entry, spectral_abscissa, spectral_radius};
use crate::runtime::memory;
use crate::whiten::{Covariance, Joint};
use crate::{Error, Result, invalid, require};

/// A mode that grows or decays no faster than this may be a marginal one, rounded.
const MARGIN: f64 = 1e-13;
/// Up to this size the careful routes are cheap, and they judge stability better than computed
/// eigenvalues, which are far off for a nearly defective matrix.
const ALWAYS_TRY_UP_TO: usize = 64;

/// What the caller's user calls the two matrices.
#[derive(Clone, Copy)]
pub struct Names<'a> {
    pub transition: &'a str,
    pub noise: &'a str,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Time {
    /// `C = A C Aᵗ + Q`.
    Discrete,
    /// `A C + C Aᵗ + Q = 0`.
    Continuous,
}

/// The matrix `A`, and how it is meant.
#[derive(Clone, Copy)]
pub struct Dynamics<'a> {
    pub matrix: ArrayView2<'a, f64>,
    pub time: Time,
    /// Whether modes that the noise never reaches need not decay.
    pub may_be_marginal: bool,
}

/// The stationary covariance of the stable process `z' = transition · z + n`, where `n` has
/// covariance `noise`, whose entries were rounded at the relative `precision`.
pub fn lyapunov(
    transition: ArrayView2<f64>,
    noise: ArrayView2<f64>,
    precision: f64,
    names: Names,
) -> Result<Array2<f64>> {
    let dynamics = Dynamics { matrix: transition, time: Time::Discrete, may_be_marginal: false };
    dynamics.covariance(noise, precision, names)
}

impl Dynamics<'_> {
    /// The solution, for a `noise` that must be a covariance.
    pub fn covariance(
        self,
        noise: ArrayView2<f64>,
        precision: f64,
        names: Names,
    ) -> Result<Array2<f64>> {
        let name = names.noise;
        let noise = self.checked(noise, precision, names).map_err(|error| match error {
            // The solver's own remedies speak of rows of data, so keep only the flaw.
            Error::NotCovariance { flaw, .. } => invalid!(
                "{name} must be a covariance, but the matrix {flaw}; give a finite, symmetric \
                 matrix with no negative eigenvalue"
            ),
            other => other,
        })?;
        self.solve(noise.view())?.map_or_else(|| self.refuse(names), Ok)
    }

    /// The solution, for any symmetric `noise`.
    pub fn solution(
        self,
        noise: ArrayView2<f64>,
        precision: f64,
        names: Names,
    ) -> Result<Array2<f64>> {
        let found = match self.checked(noise, precision, names) {
            Err(Error::NotCovariance { .. }) => {
                indefinite::solve(self, noise, precision, names.noise)
            }
            checked => self.solve(checked?.view()),
        };
        found?.map_or_else(|| self.refuse(names), Ok)
    }

    /// The noise, made exactly symmetric, if it is a covariance of this shape.
    fn checked<'a>(
        self,
        noise: ArrayView2<'a, f64>,
        precision: f64,
        Names { transition, noise: name }: Names,
    ) -> Result<CowArray<'a, f64, Ix2>> {
        check_dynamics(self.matrix, transition)?;
        require!(
            noise.dim() == self.matrix.dim(),
            "{name} has shape {:?} but {transition} has shape {:?}; they must be the same",
            noise.dim(),
            self.matrix.dim()
        );
        let symmetric =
            Zip::from(noise).and(noise.t()).fold(true, |same, a, b| same & (a - b == 0.0));
        if symmetric && cholesky(&noise).is_some() {
            return Ok(noise.into());
        }
        Joint::from_covariance(&Covariance { precision, ..Covariance::new(noise) })?
            .check_definite()?;
        Ok(Zip::from(noise).and(noise.t()).map_collect(|a, b| a.midpoint(*b)).into())
    }

    /// A checked answer for a covariance, or `None` if there is none to be found.
    fn solve(self, noise: ArrayView2<f64>) -> Result<Option<Array2<f64>>> {
        if !self.may_be_marginal {
            return self.solve_whole(noise);
        }
        let Some(reached) = marginal::reached_states(self, noise)? else {
            return self.solve_whole(noise);
        };
        let mut whole = Array2::zeros(noise.dim());
        if !reached.is_empty() {
            let [matrix, noise] =
                [self.matrix.view(), noise.view()].map(|m| marginal::part(m, &reached));
            let part = Dynamics { matrix: matrix.view(), ..self };
            let Some(sum) = part.solve_whole(noise.view())? else { return Ok(None) };
            sum.indexed_iter().for_each(|((i, j), &entry)| whole[[reached[i], reached[j]]] = entry);
        }
        Ok(Some(whole))
    }

    fn solve_whole(self, noise: ArrayView2<f64>) -> Result<Option<Array2<f64>>> {
        let is_discrete = self.time == Time::Discrete;
        let cayley = if is_discrete { None } else { Cayley::of_regular(self.matrix)? };
        let quick = match cayley.as_ref().map(|cayley| cayley.discrete(noise)) {
            Some([transition, kicks]) => doubling::sum(transition.view(), kicks.view())?,
            None if is_discrete => doubling::sum(self.matrix, noise)?,
            None => None,
        };
        let settled = quick.is_some();
        if let Some(sum) = quick.filter(|sum| self.is_solved_by(noise, sum.view(), 1.0)) {
            return Ok(Some(sum));
        }
        memory::check_square(noise.nrows(), if is_discrete { 24 } else { 36 })?;
        if !settled
            && self.may_be_marginal
            && let Some(sum) = marginal::solve_deflated(self, noise)?
        {
            return Ok(Some(sum));
        }
        let hopeless =
            !settled && noise.nrows() > ALWAYS_TRY_UP_TO && self.relative_growth()? >= -MARGIN;
        match cayley {
            Some(cayley) if !hopeless => cayley.solve_carefully(self.matrix, noise),
            None if is_discrete && !hopeless => discrete::solve_carefully(self.matrix, noise),
            _ => Ok(None),
        }
    }

    fn is_solved_by(self, noise: ArrayView2<f64>, sum: ArrayView2<f64>, slack: f64) -> bool {
        match self.time {
            Time::Discrete => discrete::passes_probes(self.matrix, noise, sum, slack),
            Time::Continuous => continuous::is_solved_by(self.matrix, noise, sum, slack),
        }
    }

    /// How fast the least stable mode grows: in a step, or in the shortest timescale.
    fn relative_growth(self) -> Result<f64> {
        Ok(match self.time {
            Time::Discrete => spectral_radius(&self.matrix)? - 1.0,
            Time::Continuous => {
                let rate = largest_entry(&balance(&self.matrix).matrix);
                spectral_abscissa(&self.matrix)? / rate.max(f64::MIN_POSITIVE)
            }
        })
    }

    fn refuse<T>(self, Names { transition, noise }: Names) -> Result<T> {
        let (measure, value, limit) = match self.time {
            Time::Discrete => ("spectral radius", spectral_radius(&self.matrix)?, 1),
            Time::Continuous => ("an eigenvalue of real part", spectral_abscissa(&self.matrix)?, 0),
        };
        let shown = if value == 0.0 || (1e-3..1e6).contains(&value.abs()) {
            format!("{}", (value * 1e12).round() / 1e12 + 0.0)
        } else {
            format!("{value:.6e}")
        };
        Err(if self.relative_growth()? >= -10.0 * MARGIN {
            invalid!(
                "{transition} has {measure} {shown}, so the process has no stationary state; that \
                 must be below {limit} by more than rounding error{}. Add damping, or remove the trend",
                if self.may_be_marginal {
                    format!(", or equal to {limit} in states that no noise reaches")
                } else {
                    String::new()
                }
            )
        } else {
            invalid!(
                "the stationary covariance cannot be found in float64: {transition} has {measure} \
                 {shown}, but the variances overflow or its powers grow too far before they decay; \
                 scale {noise} down, or add damping"
            )
        })
    }
}
