//! Whitening one view from its correlation matrix.

use ndarray::{Array1, Array2, ArrayRef2, ArrayView2, Axis, s};

use super::columns::Columns;
use super::options::ViewOptions;
use super::rules::{self, Resolution};
use crate::kernels::vectorised;
use crate::kernels::vectors::{self, add_multiple};
use crate::linalg::{
    Eigen, Shape, dot, into_cholesky, invert_lower, product, reciprocal, scatter, select_rows,
    squared_norm, symmetric_eigen,
};
use crate::runtime::error::Obstacle;
use crate::{Error, Result};

/// A map from standardised variables to uncorrelated ones of unit variance.
#[derive(Clone)]
pub(super) struct Whitening {
    /// One row per direction kept.
    pub map: Array2<f64>,
    /// One row per direction kept: its covariance with each variable, in a correlation matrix that
    /// was shrunk by `ridge`.
    pub mixing: Array2<f64>,
    pub ridge: f64,
    /// The shape of `map`; `mixing` has the transposed one.
    pub shape: Shape,
    /// About 1 / the smallest eigenvalue kept.
    pub condition: f64,
}

/// Some combinations of one view's standardised variables, one per row.
#[derive(Clone)]
pub struct Combinations {
    pub map: Array2<f64>,
    /// Each one's covariance with each variable, before shrinkage.
    pub covariances: Array2<f64>,
}

/// One view's block of a correlation matrix, and what is asked of it.
#[derive(Clone, Copy)]
pub(super) struct Problem<'a> {
    pub correlation: ArrayView2<'a, f64>,
    pub columns: &'a Columns,
    pub options: ViewOptions,
    pub epsilon: Option<f64>,
    pub resolution: Resolution,
    /// Whether the rows could resolve what these moments cannot.
    pub has_rows: bool,
}

impl Problem<'_> {
    /// Eigenvalues up to this go. `epsilon` may go below the floor of coarse entries, though not
    /// below that of our own arithmetic.
    fn floor(&self, largest: f64) -> f64 {
        let own = Resolution::of_moments(f64::EPSILON, self.columns.len());
        match self.epsilon.filter(|_| self.options.pca.is_none()) {
            Some(epsilon) => own.eigenvalue_floor(largest).max(epsilon * largest),
            None => self.resolution.eigenvalue_floor(largest),
        }
    }

    /// If no eigenvalue can be under the floor, any whitening gives the same pairs.
    pub fn by_cholesky(&self) -> Result<Whitening> {
        let (ridge, unresolved) =
            (self.options.shrinkage, Error::Unresolved(Obstacle::NearlyDependent));
        let shrunk = shrunk(self.correlation, ridge);
        let largest = squared_norm(&shrunk).sqrt();
        let lower = into_cholesky(shrunk).ok_or(unresolved.clone())?;
        let map = invert_lower(&lower);
        // These norms bound 1 / the smallest eigenvalue, and the largest, from above.
        let bound = squared_norm(&map);
        (bound * self.floor(largest) < 1.0).then_some(()).ok_or(unresolved)?;
        let (condition, mixing) = (condition_estimate(&map, bound), lower.reversed_axes());
        let whitening = Whitening { map, mixing, ridge, shape: Shape::Lower, condition };
        // A constant column is a direction of its own, uncorrelated with all the others.
        let all_vary = self.columns.varying_count() == self.columns.len();
        Ok(if all_vary { whitening } else { whitening.select(&self.columns.varying()) })
    }

    pub fn by_eigenvalues(&self) -> Result<Whitening> {
        let (pca, ridge) = (self.options.pca.is_some(), self.options.ridge());
        let units = if pca { self.columns.relative_std() } else { self.columns.indicator() };
        let matrix = shrunk(self.correlation, ridge) * &units * units.view().insert_axis(Axis(1));
        let Eigen { values, vectors } = symmetric_eigen(&matrix)?;
        let (largest, values) = (values[0], &values.to_vec()[..self.columns.varying_count()]);
        // A negative eigenvalue shows how large the noise really is.
        let floor = self.floor(largest).max(-2.0 * values.last().unwrap_or(&0.0));
        let wanted = self.options.count(values, self.epsilon);
        let rank = wanted.min(values.partition_point(|&value| value > floor));
        let mut whitening =
            Whitening { ridge, ..Whitening::spectral(&values[..rank], &vectors, &units) };
        whitening.condition *= largest.max(1.0);
        let resolved = if pca {
            // Dividing by units would magnify the eigenvectors' errors in small columns.
            whitening.mixing = product(&whitening.map, &self.correlation);
            rank == wanted && whitening.condition <= rules::ONE_PASS_CONDITION
        } else {
            let chosen = self.epsilon.is_some_and(|epsilon| epsilon * largest >= floor);
            rank == values.len() || chosen || !self.has_rows
        };
        resolved.then_some(whitening).ok_or(Error::Unresolved(Obstacle::NearlyDependent))
    }
}

impl Whitening {
    pub fn rank(&self) -> usize {
        self.map.nrows()
    }

    pub fn select(&self, directions: &[usize]) -> Self {
        let [map, mixing] = [&self.map, &self.mixing].map(|rows| select_rows(rows, directions));
        Self { map, mixing, shape: Shape::Full, ..*self }
    }

    /// From the leading eigenpairs of the correlation matrix with its variables scaled by `units`.
    pub fn spectral(variances: &[f64], vectors: &ArrayRef2<f64>, units: &Array1<f64>) -> Self {
        let vectors = vectors.slice(s![..variances.len(), ..]);
        let stds = ndarray::aview1(variances).sqrt().insert_axis(Axis(1));
        Self {
            map: &vectors / &stds * units,
            mixing: &vectors * &stds * units.mapv(reciprocal),
            ridge: 0.0,
            shape: Shape::Full,
            condition: variances.last().map_or(1.0, |smallest| 1.0 / smallest),
        }
    }
}

/// `(1 − s) C + s I`, for `C` of unit diagonal.
fn shrunk(correlation: ArrayView2<f64>, shrinkage: f64) -> Array2<f64> {
    let mut entries = Vec::with_capacity(correlation.len());
    for (i, row) in correlation.outer_iter().enumerate() {
        let (row, start) = (row.to_slice().expect("a block of a row-major matrix"), entries.len());
        entries.extend(row.iter().map(|entry| entry * (1.0 - shrinkage)));
        entries[start + i] = 1.0;
    }
    Array2::from_shape_vec(correlation.dim(), entries).expect("whole rows were copied")
}

/// About the largest eigenvalue of `mapᵗ map`. Its trace, `bound`, will mostly do; otherwise five
/// steps of the power method estimate it from below.
pub(super) fn condition_estimate(map: &Array2<f64>, bound: f64) -> f64 {
    if bound <= rules::ONE_PASS_CONDITION / 50.0 {
        return bound;
    }
    // The transpose has the same norm, so the order in memory does not matter.
    let length = if map.is_standard_layout() { map.ncols() } else { map.nrows() };
    let lines = map.as_slice_memory_order().expect("an owned matrix").chunks_exact(length);
    let mut vector: Vec<f64> = (0..length).map(scatter).collect();
    let mut estimate = dot(&vector, &vector).sqrt();
    for _ in 0..5 {
        let mut image = vec![0.0; length];
        vectorised(
            #[inline(always)]
            || {
                for line in lines.clone() {
                    add_multiple(&mut image, vectors::dot(line, &vector) / estimate, line);
                }
            },
        );
        (estimate, vector) = (dot(&image, &image).sqrt(), image);
    }
    bound.min(2.0 * estimate)
}
