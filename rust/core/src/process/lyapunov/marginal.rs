//! States that neither grow nor decay, such as a constant or a conserved total. If no noise reaches
//! them they have no variance, and the rest is an ordinary equation.

use ndarray::{Array1, Array2, ArrayView2, Axis};

use super::continuous::Cayley;
use super::{Dynamics, Time};
use crate::Result;
use crate::linalg::{Svd, product, select_rows, squared_norm, svd};
use crate::process::decay::stds;
use crate::process::doubling;
use crate::runtime::threads;

/// Rounding moves a repeated eigenvalue, as a polynomial trend has, by a root of machine epsilon.
const MOST_GROWTH: f64 = 1e-4;
/// After this many, nothing is left of a mode that decays by 1e-10 a step, and rounding has not yet
/// moved a marginal one much.
const SQUARINGS: usize = 40;
/// The marginal modes are known less well than the matrix, so the residual may be this much larger.
const SLACK: f64 = 64.0;

/// The states that the noise reaches through entries that are not zero, if it misses some and none
/// of those grows.
pub fn reached_states(dynamics: Dynamics, noise: ArrayView2<f64>) -> Result<Option<Vec<usize>>> {
    if !noise.diag().iter().any(|&variance| variance == 0.0) {
        return Ok(None);
    }
    let (mut reached, mut rest): (Vec<_>, Vec<_>) =
        (0..noise.nrows()).partition(|&i| noise[[i, i]] != 0.0);
    let mut visited = 0;
    while let Some(&source) = reached.get(visited) {
        reached.extend(rest.extract_if(.., |&mut i| dynamics.matrix[[i, source]] != 0.0));
        visited += 1;
    }
    let matrix = part(dynamics.matrix, &rest);
    let missed = Dynamics { matrix: matrix.view(), ..dynamics };
    Ok((!rest.is_empty() && missed.relative_growth()? <= MOST_GROWTH).then_some(reached))
}

/// These rows and columns.
pub fn part(square: ArrayView2<f64>, states: &[usize]) -> Array2<f64> {
    Array2::from_shape_fn([states.len(); 2], |(i, j)| square[[states[i], states[j]]])
}

/// For marginal modes that are combinations of the states. Damps them, which changes nothing if the
/// noise misses them; the residual of the given equation then shows whether it does.
pub fn solve_deflated(dynamics: Dynamics, noise: ArrayView2<f64>) -> Result<Option<Array2<f64>>> {
    let ([transition, kicks], step) = match dynamics.time {
        Time::Discrete => ([dynamics.matrix.to_owned(), noise.to_owned()], f64::INFINITY),
        Time::Continuous => {
            let cayley = Cayley::of_any(dynamics.matrix)?;
            (cayley.discrete(noise), cayley.step)
        }
    };
    let Some(projector) = marginal_projector(transition, &kicks)? else { return Ok(None) };
    let matrix = &dynamics.matrix - product(&dynamics.matrix, &projector) - projector / step;
    let damped = Dynamics { matrix: matrix.view(), may_be_marginal: false, ..dynamics };
    Ok(damped.solve(noise)?.filter(|sum| dynamics.is_solved_by(noise, sum.view(), SLACK)))
}

/// A projector that is zero on the modes that decay, if there are others and none of them grows.
fn marginal_projector(transition: Array2<f64>, noise: &Array2<f64>) -> Result<Option<Array2<f64>>> {
    // The standard deviations under a little damping are units that do not depend on the user's.
    let Some(damped) = doubling::sum((&transition * 0.99).view(), noise.view())? else {
        return Ok(None);
    };
    let units = Array1::from(stds(damped.view())).mapv(|std| if std > 0.0 { std } else { 1.0 });
    let down = units.view().insert_axis(Axis(1));
    let mut power = transition * &units / down;
    for _ in 0..SQUARINGS {
        threads::check_interrupt()?;
        power = product(&power, &power);
        if !(0.25..1e12).contains(&squared_norm(&power)) {
            return Ok(None);
        }
    }
    let Svd { values, right, .. } = svd(&power, usize::MAX)?;
    let lasting: Vec<usize> = (0..values.len()).filter(|&mode| values[mode] > 1e-6).collect();
    let modes = select_rows(&right, &lasting);
    Ok(Some(product(&modes.t(), &modes) / &units * down))
}
