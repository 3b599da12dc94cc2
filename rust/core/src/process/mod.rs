//! Vector autoregressions: their covariances, sample paths, forecasts and transfer entropy.

mod decay;
mod doubling;
mod extended;
mod fitted;
mod lagged;
mod lyapunov;
mod narrow;
mod normals;
mod order;
mod recursion;
mod root;
mod simulate;
mod transfer;

pub use fitted::{Fitted, OneStep};
pub use lagged::lagged_covariance;
pub use lyapunov::{Dynamics, Names, Time, lyapunov};
use ndarray::{Array2, ArrayView2};
pub use order::{Orders, compare_orders};
pub use recursion::Recursion;
pub use root::covariance_root;
pub use simulate::Simulator;
pub use transfer::{Sets, Transfer, transfer_entropy};

use crate::rows::check_finite;
use crate::runtime::memory;
use crate::{Result, linalg, require};

/// The transition over a time `step` of `dz/dt = drift · z`.
pub fn transition_over(drift: ArrayView2<f64>, step: f64) -> Result<Array2<f64>> {
    check_dynamics(drift, "drift")?;
    require!(step > 0.0 && step.is_finite(), "step is {step}; give a positive, finite time");
    let exponent = &drift * step;
    check_finite(exponent.view(), "step * drift")?;
    let transition = linalg::exponential(&exponent)?;
    require!(
        transition.iter().all(|entry| entry.is_finite()),
        "exp(step * drift) overflows, so its spectral radius is far above 1; every eigenvalue of \
         drift needs a negative real part. Check the sign of the friction"
    );
    Ok(transition)
}

/// Refuses a number of states whose matrices are past the limit or would not fit in memory.
pub fn check_states(states: usize) -> Result<()> {
    let most = memory::MAX_COLUMNS;
    require!(
        states <= most,
        "{states} states are too many for a dense process; use {most} at most"
    );
    memory::check_square(states, 9)
}

/// Refuses a matrix that cannot move a state in time, or is too large to work on.
fn check_dynamics(matrix: ArrayView2<f64>, name: &str) -> Result<()> {
    let shape = matrix.dim();
    require!(
        shape.0 == shape.1 && shape.0 > 0,
        "{name} has shape {shape:?}; give a square matrix, with one row for each state"
    );
    check_states(shape.0)?;
    check_finite(matrix, name)
}
