//! Prewhitening one side from its correlation matrix.

use ndarray::{Array1, Array2, ArrayRef2, ArrayView2, Axis, s};

use super::joint::{Columns, reciprocal};
use super::options::{Cut, SideOptions};
use super::rules;
use crate::Result;
use crate::linalg::{
    Eigen, Shape, dot, into_cholesky, invert_lower, product, scatter, select_rows, squared_norm,
    svd, symmetric_eigen,
};
use crate::simd::vectorised;
use crate::simd::vectors::{self, add_multiple};

/// A map from standardised variables to uncorrelated ones of unit variance.
#[derive(Clone)]
pub(super) struct Whitening {
    /// One row per direction kept.
    pub map: Array2<f64>,
    /// One row per direction kept: its correlation with each variable.
    pub mixing: Array2<f64>,
    /// The shape of `map`; `mixing` has the transposed one.
    pub shape: Shape,
    /// By how much it magnifies errors in the correlations: about 1 / the smallest eigenvalue kept.
    pub amplification: f64,
    /// Whether a direction was dropped that the rows might resolve.
    pub met_floor: bool,
}

/// What is known about the rounding of a correlation matrix.
#[derive(Clone, Copy)]
pub(super) struct Rounding {
    /// Eigenvalues below this share of the largest are noise.
    pub floor: f64,
    /// The same for our own arithmetic, which no `epsilon` can go below.
    pub least_floor: f64,
}

impl Rounding {
    pub fn new(precision: f64, width: usize) -> Self {
        let [floor, least_floor] =
            [precision, f64::EPSILON].map(|p| rules::eigenvalue_floor(p, width));
        Self { floor, least_floor }
    }

    pub fn floor(&self, epsilon: Option<f64>) -> f64 {
        epsilon.map_or(self.floor, |epsilon| epsilon.max(self.least_floor))
    }

    /// How many of these descending eigenvalues to keep, and whether rounding decided that.
    pub fn count(&self, values: &[f64], options: &SideOptions) -> (usize, bool) {
        let (largest, smallest) = (values.first().unwrap_or(&0.0), values.last().unwrap_or(&0.0));
        // Principal components are uncorrelated, so `epsilon` has nothing to drop after them.
        let floor = self.floor(options.epsilon.filter(|_| options.pca.is_none()));
        // A negative eigenvalue shows how large the noise really is.
        let threshold = (floor * largest).max(-2.0 * smallest);
        let above = values.iter().take_while(|&&value| value > threshold).count();
        match options.pca {
            Some(cut) => (above.min(cut.count(values)), above < cut.count(values)),
            None => (above, above < values.len() && floor < 1e3 * self.floor),
        }
    }
}

impl Whitening {
    pub fn rank(&self) -> usize {
        self.map.nrows()
    }

    /// About the largest eigenvalue of `mapᵗ map`. Its trace, `bound`, will mostly do.
    pub fn amplification_of(map: &Array2<f64>, bound: f64) -> f64 {
        let loose = bound > rules::ONE_PASS_AMPLIFICATION / 50.0;
        if loose { bound.min(2.0 * squared_operator_norm(map)) } else { bound }
    }

    /// The short cut: if no eigenvalue can be under the floor, any whitening gives the same pairs.
    pub fn by_cholesky(
        correlation: ArrayView2<f64>,
        columns: &Columns,
        options: &SideOptions,
        rounding: Rounding,
    ) -> Option<Self> {
        if options.pca.is_some() {
            return None;
        }
        let shrunk = shrunk(correlation, options.shrinkage);
        let largest = squared_norm(&shrunk).sqrt();
        let lower = into_cholesky(shrunk)?;
        let map = invert_lower(&lower);
        // These norms bound 1 / the smallest eigenvalue, and the largest, from above.
        let bound = squared_norm(&map);
        let certified = bound * largest * rounding.floor(options.epsilon) < 1.0;
        if !certified {
            return None;
        }
        let amplification = Self::amplification_of(&map, bound);
        let mixing = lower.reversed_axes();
        let mut whitening =
            Self { map, mixing, shape: Shape::Lower, amplification, met_floor: false };
        if columns.spread.iter().any(|&spread| spread == 0.0) {
            // A constant column is a direction of its own, uncorrelated with all the others.
            let varying = columns.varying();
            whitening.map = select_rows(&whitening.map, &varying);
            whitening.mixing = select_rows(&whitening.mixing, &varying);
            whitening.shape = Shape::Full;
        }
        Some(whitening)
    }

    /// The thresholded eigendecomposition.
    pub fn by_eigen(
        correlation: ArrayView2<f64>,
        columns: &Columns,
        options: &SideOptions,
        rounding: Rounding,
    ) -> Result<Self> {
        let (units, shrinkage) = match options.pca {
            Some(_) => (columns.relative_spread(), 0.0),
            None => (columns.spread.mapv(|spread| f64::from(spread > 0.0)), options.shrinkage),
        };
        let matrix = shrunk(correlation, shrinkage) * &units * units.view().insert_axis(Axis(1));
        let Eigen { values, vectors } = symmetric_eigen(&matrix)?;
        let values = values.to_vec();
        let (rank, met_floor) = rounding.count(&values[..columns.varying().len()], options);
        let mut whitening = Self::spectral(&values[..rank], &vectors, &units);
        if let Some(smallest) = values[..rank].last() {
            whitening.amplification = values[0].max(1.0) / smallest;
        }
        if let Some(cut) = options.pca {
            if met_floor || whitening.amplification > rules::ONE_PASS_AMPLIFICATION {
                let whole =
                    Self::by_eigen(correlation, columns, &SideOptions::default(), rounding)?;
                return whole.cut_to(cut, &units);
            }
            // Dividing by units would magnify the eigenvectors' errors in small columns.
            whitening.mixing = product(&whitening.map, &correlation);
        }
        Ok(Self { met_floor, ..whitening })
    }

    /// Keeps the leading principal components in these units. Found within a whitening, they keep
    /// their digits among mixed units, where the covariance's own eigenvalues do not.
    fn cut_to(self, cut: Cut, units: &Array1<f64>) -> Result<Self> {
        if matches!(cut, Cut::Count(count) if count >= self.rank()) {
            return Ok(self);
        }
        let found = svd(&(&self.mixing * units), usize::MAX)?;
        let variances = found.values.pow2().to_vec();
        let resolved = variances.partition_point(|&v| v > rules::RESOLVED_COMPONENT * variances[0]);
        let turn = found.left.slice(s![..cut.count(&variances).min(resolved), ..]);
        Ok(Self { map: product(&turn, &self.map), mixing: product(&turn, &self.mixing), ..self })
    }

    /// From the leading eigenpairs of the correlation matrix with its variables scaled by `units`.
    pub fn spectral(variances: &[f64], vectors: &ArrayRef2<f64>, units: &Array1<f64>) -> Self {
        let vectors = vectors.slice(s![..variances.len(), ..]);
        let spreads =
            variances.iter().map(|v| v.sqrt()).collect::<Array1<f64>>().insert_axis(Axis(1));
        Self {
            map: &vectors / &spreads * units,
            mixing: &vectors * &spreads * units.mapv(reciprocal),
            shape: Shape::Full,
            amplification: variances.last().map_or(1.0, |smallest| 1.0 / smallest),
            met_floor: false,
        }
    }
}

/// `(1 − s) C + s I`, for `C` of unit diagonal.
fn shrunk(correlation: ArrayView2<f64>, shrinkage: f64) -> Array2<f64> {
    let mut entries = Vec::with_capacity(correlation.len());
    for (i, row) in correlation.outer_iter().enumerate() {
        let (row, start) = (row.to_slice().unwrap_or_default(), entries.len());
        entries.extend(row.iter().map(|entry| entry * (1.0 - shrinkage)));
        entries[start + i] = 1.0;
    }
    Array2::from_shape_vec(correlation.dim(), entries).expect("a block of a row-major matrix")
}

/// An estimate, from below, of the largest eigenvalue of `mapᵗ map`, by the power method.
fn squared_operator_norm(map: &Array2<f64>) -> f64 {
    // The transpose has the same norm, so the order in memory does not matter.
    let length = if map.is_standard_layout() { map.ncols() } else { map.nrows() };
    let lines = map.as_slice_memory_order().unwrap_or_default().chunks_exact(length);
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
    estimate
}
