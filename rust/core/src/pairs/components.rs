//! The one-vector case: principal components and their entropies.

use std::f64::consts::{E, PI};

use ndarray::{Array1, Array2, s};

use super::joint::{Covariance, Joint};
use super::options::SideOptions;
use super::rules;
use super::whitening::{Rounding, Whitening};
use crate::linalg::svd;
use crate::{Result, threads};

pub struct PrincipalComponents {
    /// Descending; 0 for a direction that is only rounding noise.
    pub variances: Array1<f64>,
    /// One orthonormal row per component, with its largest entry positive.
    pub map: Array2<f64>,
    /// Each component's differential entropy in bits.
    pub entropy: Array1<f64>,
}

/// The principal components of a covariance, whose `split` is ignored.
pub fn principal_components(given: &Covariance) -> Result<PrincipalComponents> {
    let joint = Joint::from_square(given)?;
    threads::abandonable(10.0 * (joint.width() as f64).powi(3), move || decompose(joint))
}

/// Decomposes a square root of the matrix, which keeps small variances among mixed units.
fn decompose(mut joint: Joint) -> Result<PrincipalComponents> {
    let (width, options) = (joint.width(), SideOptions::default());
    let rounding = Rounding::new(joint.precision, width);
    let whitening = match Whitening::by_cholesky(
        joint.correlation.view(),
        &joint.columns,
        &options,
        rounding,
    ) {
        Some(whitening) => whitening,
        None => {
            joint.check_definite()?;
            Whitening::by_eigen(joint.correlation.view(), &joint.columns, &options, rounding)?
        }
    };
    let mut root = Array2::zeros((width, width));
    let scaled = &whitening.mixing * &joint.columns.relative_spread();
    root.slice_mut(s![.., ..whitening.rank()]).assign(&scaled.t());
    let found = svd(&root, width)?;
    let unit = joint.columns.spread.fold(0.0, |largest, &spread| spread.max(largest));
    let mut variances = found.values.mapv(|value| (value * unit).powi(2));
    variances.slice_mut(s![whitening.rank()..]).fill(0.0);
    let mut map = found.left;
    for mut row in map.outer_iter_mut() {
        row *= rules::sign_of_largest(row.to_vec().into_iter());
    }
    let entropy = variances.mapv(|variance| 0.5 * ((2.0 * PI * E).log2() + variance.log2()));
    Ok(PrincipalComponents { variances, map, entropy })
}
