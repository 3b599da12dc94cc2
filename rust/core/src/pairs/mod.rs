//! The solver: prewhiten each side, then pair the whitened directions.
//!
//! It has three routes, which differ in how they whiten and share everything else:
//! `covariance` works on moments, `root` on a square root of them when squaring would lose digits,
//! and `wide` on Gram matrices when there are more columns than rows. [`fit`] chooses among them.

mod adjusted;
mod axes;
mod components;
mod correlation;
mod covariance;
mod fit;
mod information;
mod joint;
mod options;
mod pairing;
mod redundancy;
mod root;
pub mod rules;
mod whitening;
mod wide;

pub use axes::{Axes, AxisPairs, Scores, row_products};
pub use components::{PrincipalComponents, principal_components};
#[cfg(test)]
pub(crate) use fit::solve;
pub(crate) use fit::solver_flops;
pub use fit::{Answer, fit, from_covariance, from_moments};
pub use information::{Bits, bias_in_bits};
pub use joint::{Columns, Covariance, Joint, Sample};
use ndarray::{Array1, Array2};
pub use options::{Cut, Options};

/// Principal pairs, most informative first.
#[derive(Clone, Debug)]
pub struct Pairs {
    pub correlations: Array1<f64>,
    /// Bits per pair; infinite for an exact pair.
    pub information: Array1<f64>,
    pub x: Side,
    pub y: Side,
    pub sample: Sample,
    pub confounds: Option<Confounds>,
}

/// What a fit knows about one of its two vectors.
#[derive(Clone, Debug)]
pub struct Side {
    /// One row per pair: the latent numbers are `map · (row − mean)`.
    pub map: Array2<f64>,
    /// One row per pair: its correlation with each variable.
    pub loadings: Array2<f64>,
    pub mean: Array1<f64>,
    /// Standard deviations; 0 for a constant column.
    pub spread: Array1<f64>,
    /// The number of directions kept.
    pub rank: usize,
}

/// The regression that was removed from both sides.
#[derive(Clone, Debug)]
pub struct Confounds {
    pub mean: Array1<f64>,
    /// One row per confound, one column per variable of x and then of y.
    pub coefficients: Array2<f64>,
}

impl Pairs {
    /// The bits that all the pairs hold together.
    pub fn mutual_information(&self) -> f64 {
        self.information.sum()
    }
}

#[cfg(test)]
mod tests;
