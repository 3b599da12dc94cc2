//! The covariance between a process's present and its future.

use ndarray::{Array2, ArrayView2, s};

use super::decay::{Decay, stds};
use super::extended::Extended;
use crate::linalg::product;
use crate::runtime::{memory, threads};
use crate::{Result, require};

/// A product with a power loses about as many digits as this measure of its cancellation has.
const MOST_CANCELLATION: f64 = 100.0;

/// `[[C, (Aᵏ C)ᵗ], [Aᵏ C, C]]` for the transition `A`, its stationary covariance `C` and the lag `k`.
pub fn lagged_covariance(
    transition: ArrayView2<f64>,
    covariance: ArrayView2<f64>,
    lag: u64,
) -> Result<Array2<f64>> {
    let size = covariance.nrows();
    require!(
        [transition.dim(), covariance.dim()] == [(size, size); 2],
        "the transition and the covariance must be square and of one size"
    );
    memory::check_square(2 * size, 4)?;
    let mut cancels = false;
    let start = (transition.as_standard_layout().into_owned(), covariance.to_owned());
    let mut later = apply_power(start, lag, |power, other| {
        let decay = Decay::of(power.view(), covariance, MOST_CANCELLATION);
        cancels |= decay.is_none_or(|decay| decay.largest > MOST_CANCELLATION);
        Ok(product(power, other))
    })?;
    if cancels {
        let start = (Extended::new(&transition), Extended::new(&covariance));
        later = apply_power(start, lag, Extended::times)?.high;
    }
    let stds = stds(covariance);
    for ((i, j), entry) in later.indexed_iter_mut() {
        // A state that never varies covaries with nothing, whatever rounding left there.
        let most = stds[i] * stds[j];
        require!(
            most == 0.0 || entry.abs() <= 1.001 * most,
            "the covariance at lag {lag} cannot be found in float64: the powers of transition grow \
             too far before they decay; use a shorter lag"
        );
        *entry = entry.clamp(-most, most);
    }
    let mut joint = Array2::zeros((2 * size, 2 * size));
    joint.slice_mut(s![..size, ..size]).assign(&covariance);
    joint.slice_mut(s![..size, size..]).assign(&later.t());
    joint.slice_mut(s![size.., ..size]).assign(&later);
    joint.slice_mut(s![size.., size..]).assign(&covariance);
    Ok(joint)
}

/// `power^exponent · operand`, by repeated squaring.
fn apply_power<M>(
    (mut power, mut operand): (M, M),
    mut exponent: u64,
    mut times: impl FnMut(&M, &M) -> Result<M>,
) -> Result<M> {
    while exponent > 0 {
        threads::check_interrupt()?;
        if exponent % 2 == 1 {
            operand = times(&power, &operand)?;
        }
        exponent /= 2;
        if exponent > 0 {
            power = times(&power, &power)?;
        }
    }
    Ok(operand)
}
