//! One map for both views (TICA). The views must have been pooled with their time reversal.

use ndarray::{ArrayRef2, Axis};

use crate::Result;
use crate::linalg::{Svd, select_rows, symmetric_eigen};

/// The `count` eigenpairs of the whitened cross-covariance that are largest in size, with their signs.
pub(super) fn shared_directions(cross: &ArrayRef2<f64>, count: usize) -> Result<Svd> {
    let eigen = symmetric_eigen(&((cross.to_owned() + cross.t()) * 0.5))?;
    let mut order: Vec<usize> = (0..eigen.values.len()).collect();
    order.sort_by(|&i, &j| eigen.values[j].abs().total_cmp(&eigen.values[i].abs()));
    order.truncate(count);
    let left = select_rows(&eigen.vectors, &order);
    Ok(Svd { right: left.clone(), values: eigen.values.select(Axis(0), &order), left })
}
