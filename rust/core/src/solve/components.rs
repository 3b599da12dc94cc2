//! The one-vector case: principal components and their entropies.

use std::f64::consts::{E, PI};

use ndarray::{Array1, Array2, Axis, s};

use crate::Result;
use crate::linalg::{Eigen, svd, symmetric_eigen};
use crate::runtime::threads;
use crate::whiten::{Covariance, Joint, Root, rules};

/// Variances down to this share of the largest come out of one eigendecomposition with ten digits.
const PLAIN_RATIO: f64 = 1e-6;

pub struct PrincipalComponents {
    /// Descending; 0 for a direction that is only rounding noise.
    pub variances: Array1<f64>,
    /// One orthonormal row per component, with its largest entry positive.
    pub map: Array2<f64>,
    /// Each component's differential entropy in bits.
    pub entropy: Array1<f64>,
}

/// The principal components of a covariance.
pub fn principal_components(given: &Covariance) -> Result<PrincipalComponents> {
    let joint = Joint::from_covariance(given)?;
    threads::abandonable(10.0 * (joint.width() as f64).powi(3), move || decompose(joint))
}

fn decompose(joint: Joint) -> Result<PrincipalComponents> {
    let (units, width) = (joint.columns.relative_std(), joint.width());
    let scaled = &joint.correlation * &units * units.view().insert_axis(Axis(1));
    let unit = joint.columns.std.fold(0.0, |largest, &std| std.max(largest));
    let floor = joint.resolution().eigenvalue_floor(1.0).max(PLAIN_RATIO);
    let plain = units
        .iter()
        .all(|unit| unit * unit > floor)
        .then(|| symmetric_eigen(&scaled))
        .transpose()?;
    let Eigen { values, vectors: mut map } = match plain {
        Some(eigen) if eigen.values[width - 1] > floor * eigen.values[0] => eigen,
        _ => by_root(&joint)?,
    };
    for mut row in map.outer_iter_mut() {
        row *= rules::sign_of_largest(&row.to_vec());
    }
    let entropy = values.mapv(|value| {
        0.5 * ((2.0 * PI * E).log2() + value.log2()) + unit.max(f64::MIN_POSITIVE).log2()
    });
    Ok(PrincipalComponents { variances: values * unit * unit, map, entropy })
}

/// Decomposes a square root of the matrix, which keeps small variances among mixed units.
fn by_root(joint: &Joint) -> Result<Eigen> {
    let ((root, resolution), width) = (Root::from_joint(joint)?, joint.width());
    let scaled = root.of_full_rank(resolution)? * joint.columns.relative_std();
    let mut root = Array2::zeros((width, width));
    root.slice_mut(s![.., ..scaled.nrows()]).assign(&scaled.t());
    let found = svd(&root, width)?;
    let mut values = found.values.pow2();
    values.slice_mut(s![scaled.nrows()..]).fill(0.0);
    Ok(Eigen { values, vectors: found.left })
}
