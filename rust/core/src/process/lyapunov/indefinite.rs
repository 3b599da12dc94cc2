//! A symmetric `Q` that is no covariance, as the difference of two that are. The equation is linear,
//! so its solution is the difference of theirs, each of them checked.

use ndarray::{Array1, Array2, ArrayView2, Axis, Zip};

use super::{Dynamics, Time};
use crate::linalg::{Eigen, balance, cholesky, gram, product, reciprocal, symmetric_eigen};
use crate::rows::check_finite;
use crate::runtime::memory;
use crate::whiten::rules::{Resolution, validity_tolerance};
use crate::{Result, require};

/// Each gains 16 digits in the entries where the two solutions cancelled.
const MOST_REFINEMENTS: usize = 3;

pub fn solve(
    dynamics: Dynamics,
    given: ArrayView2<f64>,
    precision: f64,
    name: &str,
) -> Result<Option<Array2<f64>>> {
    check_finite(given, name)?;
    memory::check_square(given.nrows(), 32)?;
    let (tolerance, units) = (validity_tolerance(precision), units(dynamics, given));
    for ((i, j), below) in given.indexed_iter() {
        let above = given[[j, i]];
        require!(
            (below - above).abs() <= tolerance * units[i] * units[j],
            "{name} must be symmetric, but it is not symmetric: row {i}, column {j} holds {below:e} \
             and row {j}, column {i} holds {above:e}; give ({name} + {name}.T) / 2"
        );
    }
    let noise = Zip::from(given).and(given.t()).map_collect(|a, b| a.midpoint(*b));
    if cholesky(&-&noise).is_some() {
        return Ok(dynamics.solve((-noise).view())?.map(|sum| -sum));
    }
    let Some(mut sum) = difference(dynamics, &noise)? else { return Ok(None) };
    for _ in 0..MOST_REFINEMENTS {
        let Some(residual) = large_residual(dynamics, &noise, &sum) else { break };
        let Some(correction) = difference(dynamics, &residual)? else { break };
        sum += &correction;
    }
    Ok(Some(sum))
}

fn difference(dynamics: Dynamics, noise: &Array2<f64>) -> Result<Option<Array2<f64>>> {
    let units = units(dynamics, noise.view());
    let inverse = units.mapv(reciprocal);
    let Eigen { values, vectors } =
        symmetric_eigen(&(noise * &inverse * inverse.view().insert_axis(Axis(1))))?;
    // Rounding must not put noise where there is none, since a marginal mode may lie there.
    let largest = values.fold(0.0, |largest, value| value.abs().max(largest));
    let floor = Resolution::of_moments(f64::EPSILON, units.len()).eigenvalue_floor(largest);
    let mut total = Array2::zeros(noise.dim());
    for sign in [1.0, -1.0] {
        let roots =
            values.mapv(|value| if sign * value > floor { value.abs().sqrt() } else { 0.0 });
        let roots = roots.insert_axis(Axis(1));
        let Some(sum) = dynamics.solve(gram(&(&vectors * &roots * &units).t()).view())? else {
            return Ok(None);
        };
        total.scaled_add(sign, &sum);
    }
    Ok(Some(total))
}

/// Units in which the largest entry of each row is about 1, by Ruiz's iteration; 0 for an empty row.
fn units(dynamics: Dynamics, noise: ArrayView2<f64>) -> Array1<f64> {
    const SWEEPS: usize = 12;
    let mut units = noise.diag().abs().sqrt();
    if units.iter().any(|&unit| unit == 0.0) {
        let balanced = balance(&dynamics.matrix).units;
        units.zip_mut_with(&balanced, |unit, &other| {
            *unit = if *unit > 0.0 { *unit } else { other }
        });
    }
    for _ in 0..SWEEPS {
        let inverse = units.mapv(reciprocal);
        Zip::from(&mut units).and(noise.rows()).for_each(|unit, row| {
            let largest = row.iter().zip(&inverse).map(|(q, k)| q.abs() * k).fold(0.0, f64::max);
            *unit = unit.sqrt() * largest.sqrt();
        });
    }
    units
}

/// The residual, unless each entry is within the rounding of the terms that it is made of.
fn large_residual(
    dynamics: Dynamics,
    noise: &Array2<f64>,
    sum: &Array2<f64>,
) -> Option<Array2<f64>> {
    let terms = |matrix: ArrayView2<f64>, sum: &Array2<f64>, sign: f64| {
        let half = product(&matrix, sum);
        let half = match dynamics.time {
            Time::Discrete => (product(&half, &matrix.t()) + sum * sign) * 0.5,
            Time::Continuous => half,
        };
        &half + &half.t()
    };
    let residual = terms(dynamics.matrix, sum, -1.0) + noise;
    let sizes = terms(dynamics.matrix.abs().view(), &sum.abs(), 1.0) + noise.abs();
    let is_small = Zip::from(&residual).and(&sizes).all(|entry, size| entry.abs() <= 1e-13 * size);
    (!is_small).then_some(residual)
}
