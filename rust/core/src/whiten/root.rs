//! A square root of a covariance. Working on one, errors grow with the condition number of the data
//! and not with its square.

use std::ops::Range;

use ndarray::{Array1, Array2, ArrayRef2, Axis, s};

use super::columns::Columns;
use super::joint::Joint;
use super::rules::Resolution;
use super::whitening::Whitening;
use crate::linalg::{
    Shape, Svd, gram, into_cholesky, invert_lower, joined, product, select_rows, shaped_product,
    solve_lower, squared_norm, subtract_product, svd,
};
use crate::runtime::error::Obstacle;
use crate::{Error, Result};

const UNRESOLVED: Error = Error::Unresolved(Obstacle::NearlyDependent);

/// Standardised variables as unit vectors whose dot products are their correlations.
#[derive(Clone)]
pub struct Root {
    /// One row per variable; zeros for a constant one.
    pub(super) vectors: Array2<f64>,
    pub(super) columns: Columns,
}

/// A whitening of a root, and the vectors that it makes.
pub(super) struct Basis {
    pub whitening: Whitening,
    pub vectors: Array2<f64>,
}

impl Basis {
    pub fn select(&self, directions: &[usize]) -> Self {
        let vectors = select_rows(&self.vectors, directions);
        Self { whitening: self.whitening.select(directions), vectors }
    }
}

impl Root {
    /// From a factor of the correlation matrix, in which a constant column is a direction too.
    pub(super) fn from_factor(factor: Array2<f64>, columns: Columns) -> Self {
        Self { vectors: factor * columns.indicator().insert_axis(Axis(1)), columns }
    }

    /// From moments alone, whose own limits then apply as well.
    pub fn from_joint(joint: &Joint) -> Result<(Self, Resolution)> {
        joint.check_definite()?;
        let factor = jittered_cholesky(&joint.correlation, 0.0)?;
        let resolution = joint.resolution().with_jitter(factor[[0, 0]].powi(2) - 1.0);
        Ok((Self::from_factor(factor, joint.columns.clone()), resolution))
    }

    pub(super) fn part(&self, range: Range<usize>) -> Self {
        let vectors = self.vectors.slice(s![range.clone(), ..]).to_owned();
        Self { vectors, columns: self.columns.part(range) }
    }

    /// Every direction, by repeated Cholesky factors, if those settle.
    pub(super) fn whole_basis(&self) -> Option<Basis> {
        let width = self.vectors.nrows();
        if width > self.vectors.ncols() || self.columns.varying_count() < width {
            return None;
        }
        let map = invert_lower(&rough_cholesky(&gram(&self.vectors)).ok()?);
        let (basis, settled) = self.orthonormalised(map, Shape::Lower).ok()?;
        settled.then_some(basis)
    }

    /// The leading principal components of `vectors`, a root of some part of this covariance, with
    /// each variable scaled by `units`. `count` is shown their variances and says how many.
    pub(super) fn leading_components(
        &self,
        vectors: &ArrayRef2<f64>,
        units: &Array1<f64>,
        count: impl FnOnce(&[f64]) -> usize,
    ) -> Result<Basis> {
        let scaled = &vectors.view() * &units.view().insert_axis(Axis(1));
        let Svd { left, values, .. } = svd(&scaled, usize::MAX)?;
        let variances = values.pow2().to_vec();
        let rough = Whitening::spectral(&variances[..count(&variances)], &left, units);
        Ok(self.orthonormalised(rough.map, Shape::Full)?.0)
    }

    /// `basis`, followed by the principal components of what it leaves that are larger than `least`,
    /// and their sizes. `None` if there are none.
    pub(super) fn extended(&self, basis: &Basis, least: f64) -> Result<Option<(Basis, Vec<f64>)>> {
        let (Whitening { map, mixing, .. }, mut rest) = (&basis.whitening, self.vectors.clone());
        subtract_product(&mut rest, &mixing.t(), &basis.vectors);
        if squared_norm(&rest) <= least * least {
            return Ok(None);
        }
        let Svd { left, values, .. } = svd(&rest, self.columns.varying_count() - map.nrows())?;
        let sizes: Vec<f64> =
            values.into_iter().take(left.nrows()).filter(|&v| v > least).collect();
        if sizes.is_empty() {
            return Ok(None);
        }
        let variances = Vec::from_iter(sizes.iter().map(|size| size * size));
        let mut more = Whitening::spectral(&variances, &left, &self.columns.indicator()).map;
        let overlaps = product(&more, &mixing.t());
        subtract_product(&mut more, &overlaps, map);
        let both = joined(Axis(0), &[map.clone(), more]);
        Ok(Some((self.orthonormalised(both, Shape::Full)?.0, sizes)))
    }

    /// The axes of the shrunk correlation matrix, as many as `count` says of their variances.
    pub(super) fn ridge_basis(
        &self,
        shrinkage: f64,
        count: impl FnOnce(&[f64]) -> usize,
    ) -> Result<Basis> {
        let varying = self.columns.varying();
        let found = svd(&select_rows(&self.vectors, &varying), varying.len())?;
        let variances = ((1.0 - shrinkage) * found.values.pow2() + shrinkage).to_vec();
        let mut axes = Array2::zeros((variances.len(), self.columns.len()));
        for (column, &place) in found.left.columns().into_iter().zip(&varying) {
            axes.column_mut(place).assign(&column);
        }
        let rank = count(&variances);
        let mut whitening =
            Whitening::spectral(&variances[..rank], &axes, &self.columns.indicator());
        let vectors = product(&whitening.map, &self.vectors);
        whitening.mixing = product(&vectors, &self.vectors.t());
        Ok(Basis { whitening, vectors })
    }

    /// Corrects a nearly right whitening until its vectors are orthonormal to rounding, and says
    /// whether they became so.
    fn orthonormalised(&self, mut map: Array2<f64>, shape: Shape) -> Result<(Basis, bool)> {
        let mut vectors = shaped_product((map.view(), shape), (self.vectors.view(), Shape::Full));
        let mut settled = false;
        for _ in 0..3 {
            let overlaps = gram(&vectors);
            settled = squared_norm(&(&overlaps - &Array2::<f64>::eye(overlaps.nrows()))) < 0.25;
            let lower = into_cholesky(overlaps).ok_or(UNRESOLVED)?;
            solve_lower(&lower, vectors.view_mut());
            solve_lower(&lower, map.view_mut());
            if settled {
                break;
            }
        }
        let (mixing, condition) = (product(&vectors, &self.vectors.t()), squared_norm(&map));
        let whitening = Whitening { map, mixing, ridge: 0.0, shape: Shape::Full, condition };
        Ok((Basis { whitening, vectors }, settled))
    }
}

/// A factor of rounded moments that is safe to precondition their rows with.
pub(super) fn rough_cholesky(matrix: &Array2<f64>) -> Result<Array2<f64>> {
    jittered_cholesky(matrix, 4.0 * matrix.nrows() as f64 * f64::EPSILON)
}

/// The Cholesky factor of a positive semidefinite matrix, with its diagonal raised by the least
/// share, from `first_jitter` up, that rounding makes necessary.
pub(super) fn jittered_cholesky(matrix: &Array2<f64>, first_jitter: f64) -> Result<Array2<f64>> {
    let larger = |jitter: &f64| Some((jitter * 8.0).max(4.0 * f64::EPSILON));
    let factor = |jitter: f64| {
        let mut jittered = matrix.clone();
        jittered.diag_mut().mapv_inplace(|v| (v * (1.0 + jitter)).max(1e-200));
        into_cholesky(jittered)
    };
    std::iter::successors(Some(first_jitter), larger).take(20).find_map(factor).ok_or(UNRESOLVED)
}
