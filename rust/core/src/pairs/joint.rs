//! The solver's input: a joint covariance, checked and scaled to unit diagonal.

use ndarray::{Array1, Array2, ArrayView1, ArrayView2, s};

use super::correlation::{standardised, symmetrised};
use super::rules;
use crate::linalg::into_cholesky;
use crate::moments::Moments;
use crate::{Result, memory, require};

/// How much data stands behind a covariance.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Sample {
    /// The total weight, if known.
    pub n_samples: Option<f64>,
    /// Rows of positive weight, if known.
    pub rows: Option<u64>,
    /// Incomplete rows left out.
    pub dropped: u64,
    pub confound_rank: usize,
}

impl Sample {
    /// Refuses rows too few or too light to have a covariance.
    pub fn counted(rows: u64, weight: f64, dropped: u64) -> Result<Self> {
        let lost = if dropped > 0 {
            format!(" after dropping {dropped} incomplete")
        } else {
            String::new()
        };
        require!(
            rows > 1,
            "too few usable rows: {rows}{lost}; a covariance needs at least 2 whose weight is above zero"
        );
        require!(
            // Weights normalised to 1 may sum to a little more, even in float32.
            weight > 1.0 + 1e-5 && weight.is_finite(),
            "the weights total {weight}, but a weight counts its row that many times, so the total \
             must be finite and above 1; rescale them, for example to sum to the number of rows"
        );
        Ok(Self { n_samples: Some(weight), rows: Some(rows), dropped, confound_rank: 0 })
    }

    /// What a user said of a covariance.
    pub fn of_count(n_samples: Option<f64>) -> Self {
        Self { n_samples, rows: n_samples.map(|n| n.ceil() as u64), ..Self::default() }
    }

    /// Whether the weights total less than the rows, and so cannot be counts.
    pub fn has_fractional_weights(&self) -> bool {
        self.rows.zip(self.n_samples).is_some_and(|(rows, total)| rows as f64 >= total + 1.0)
    }

    /// The rows that the confounds have not used up.
    pub fn free_rows(&self) -> Option<u64> {
        self.rows.map(|rows| rows.saturating_sub(self.confound_rank as u64))
    }
}

/// What standardising takes out of some columns.
#[derive(Clone, Debug, Default)]
pub struct Columns {
    pub mean: Array1<f64>,
    /// Standard deviations; 0 for a constant column.
    pub spread: Array1<f64>,
    /// Rounding error as a share of the spread; 0 for a constant column.
    pub noise: Array1<f64>,
}

impl Columns {
    /// Takes a column for constant when its spread is no more than rounding error.
    pub(super) fn new(
        mean: Array1<f64>,
        spread: Array1<f64>,
        precision: impl Fn(usize) -> f64,
    ) -> Self {
        let mut columns = Self { noise: Array1::zeros(mean.len()), mean, spread };
        for j in 0..columns.mean.len() {
            let spread = columns.spread[j];
            columns.set(j, spread, rules::column_noise(precision(j), columns.mean[j], spread));
        }
        columns
    }

    /// Sets a column's spread and rounding error, both in its own units.
    pub(super) fn set(&mut self, column: usize, spread: f64, noise: f64) {
        let varies = spread > rules::noise_margin(1) * noise;
        (self.spread[column], self.noise[column]) =
            if varies { (spread, noise / spread) } else { (0.0, 0.0) };
    }

    /// Leaves a column the `share` of its spread that confounds do not explain. It inherits their
    /// rounding errors through its standardised `coefficients`.
    pub(super) fn keep_residual(
        &mut self,
        column: usize,
        share: f64,
        coefficients: ArrayView1<f64>,
        confounds: &Self,
    ) {
        let inherited =
            coefficients.iter().zip(&confounds.noise).map(|(c, noise)| (c * noise).powi(2));
        let noise = (self.noise[column].powi(2) + inherited.sum::<f64>()).sqrt();
        let (margin, spread) =
            (rules::noise_margin(coefficients.len()) / rules::noise_margin(1), self.spread[column]);
        // In units of the spread, since the rounding error of a tiny column would underflow.
        self.set(column, share, margin * noise);
        self.spread[column] *= spread;
    }

    /// A bound on the variance that whitening with this amplification gives to rounding error.
    pub(super) fn amplified_noise(&self, amplification: f64) -> f64 {
        let noise = self.noise.fold(0.0, |largest, &noise| noise.max(largest));
        (rules::noise_margin(self.noise.len()) * noise).powi(2) * amplification
    }

    pub(super) fn part(&self, range: std::ops::Range<usize>) -> Self {
        let part = |values: &Array1<f64>| values.slice(s![range.clone()]).to_owned();
        Self { mean: part(&self.mean), spread: part(&self.spread), noise: part(&self.noise) }
    }

    /// The columns that are not constant.
    pub(super) fn varying(&self) -> Vec<usize> {
        (0..self.spread.len()).filter(|&j| self.spread[j] > 0.0).collect()
    }

    /// Spreads relative to the largest: the units in which principal components are taken.
    pub(super) fn relative_spread(&self) -> Array1<f64> {
        &self.spread / self.spread.fold(f64::MIN_POSITIVE, |largest, &spread| spread.max(largest))
    }
}

/// `1 / value`, with 0 for 0: a constant column gets no weight.
pub(super) fn reciprocal(value: f64) -> f64 {
    if value == 0.0 { 0.0 } else { 1.0 / value }
}

/// A covariance as a user gave it.
#[derive(Clone, Copy)]
pub struct Covariance<'a> {
    pub matrix: ArrayView2<'a, f64>,
    /// The first `split` columns are x.
    pub split: usize,
    pub mean: Option<ArrayView1<'a, f64>>,
    pub n_samples: Option<f64>,
    /// The machine epsilon of the type in which the user held it.
    pub precision: f64,
}

impl<'a> Covariance<'a> {
    pub fn new(matrix: ArrayView2<'a, f64>, split: usize) -> Self {
        Self { matrix, split, mean: None, n_samples: None, precision: f64::EPSILON }
    }
}

/// A joint covariance, standardised.
#[derive(Clone, Debug)]
pub struct Joint {
    /// Unit diagonal. A constant column is 0 off the diagonal.
    pub correlation: Array2<f64>,
    pub columns: Columns,
    pub split: usize,
    pub sample: Sample,
    /// The machine epsilon of the entries.
    pub precision: f64,
    /// Whether it is known to be positive semidefinite, as moments of rows are.
    pub known_valid: bool,
}

impl Joint {
    /// `precision` is each column's machine epsilon in the rows that were summed.
    pub fn from_moments(
        moments: &Moments,
        split: usize,
        precision: impl Fn(usize) -> f64,
    ) -> Result<Self> {
        let sample = Sample::counted(moments.rows, moments.weight, moments.dropped)?;
        let unbiased = (moments.weight / (moments.weight - 1.0)).sqrt();
        let spread = (0..moments.width()).map(|j| moments.variance(j).max(0.0).sqrt() * unbiased);
        let columns = Columns::new(moments.mean(), spread.collect(), precision);
        let inverse = columns.spread.mapv(|spread| unbiased * reciprocal(spread));
        let correlation = standardised(&moments.products, &inverse);
        Ok(Self { correlation, columns, split, sample, precision: f64::EPSILON, known_valid: true })
    }

    /// Checks all but definiteness, which mostly shows for free while solving.
    pub fn from_covariance(given: &Covariance) -> Result<Self> {
        let width = given.matrix.nrows();
        let joint = Self::from_square(given)?;
        require!(
            (1..width).contains(&given.split),
            "split is {}, but the matrix has {width} columns; give the number that belong to x, \
             leaving at least one for each side",
            given.split
        );
        Ok(joint)
    }

    pub(crate) fn from_square(given: &Covariance) -> Result<Self> {
        let &Covariance { matrix, split, precision, n_samples, .. } = given;
        let (rows, width) = matrix.dim();
        require!(
            rows == width && width > 0,
            "matrix has shape ({rows}, {width}), but a covariance is square and not empty; \
             for rows of data, call fit(x, y)"
        );
        memory::check_square(width, 6)?;
        let mean = given.mean.map_or_else(|| Array1::zeros(width), |mean| mean.to_owned());
        require!(
            mean.len() == width && mean.iter().all(|value| value.is_finite()),
            "mean must hold {width} finite numbers, one per column of the matrix"
        );
        require!(
            n_samples.is_none_or(|n| n > 1.0 && n.is_finite()),
            "n_samples must be finite and above 1: give the number of rows behind the covariance"
        );
        let spread: Vec<f64> = matrix.diag().iter().map(|variance| variance.sqrt()).collect();
        let columns = Columns::new(mean, spread.clone().into(), |_| f64::EPSILON);
        let (inverse, tolerance) =
            (columns.spread.mapv(reciprocal), rules::validity_tolerance(precision));
        let correlation = symmetrised(matrix, &spread, &inverse, tolerance)?;
        let sample = Sample::of_count(n_samples);
        Ok(Self { correlation, columns, split, sample, precision, known_valid: false })
    }

    pub fn width(&self) -> usize {
        self.correlation.nrows()
    }

    /// Refuses a matrix with an eigenvalue more negative than its precision explains.
    pub(crate) fn check_definite(&mut self) -> Result<()> {
        if !self.known_valid {
            let mut lifted = self.correlation.clone();
            let slack = rules::validity_tolerance(self.precision) * (self.width() as f64).sqrt();
            lifted.diag_mut().mapv_inplace(|one| one + slack);
            require!(
                into_cholesky(lifted).is_some(),
                "matrix is not positive semidefinite: it implies a negative variance or a \
                 correlation above 1. Compute all its entries from the same rows (pairwise deletion \
                 does not), and pass it in the precision in which it was computed"
            );
            self.known_valid = true;
        }
        Ok(())
    }

    /// The covariance of the rows pooled with their time reversal, about the pooled mean.
    pub(super) fn pooled_with_reversal(self) -> Self {
        let (width, n) = (self.width(), self.sample.n_samples);
        let shrink = n.map_or(1.0, |n| (n - 1.0) / n);
        let Columns { mean, spread, .. } = &self.columns;
        let products =
            (&self.correlation * spread * spread.view().insert_axis(ndarray::Axis(1))) * shrink;
        let moments = Moments {
            weight: 1.0,
            origin: mean.to_vec(),
            products: products.iter().copied().collect(),
            ..Moments::empty(width)
        };
        let pooled = moments.pooled_with_reversal();
        let spread = (0..width).map(|j| (pooled.variance(j) / shrink).sqrt()).collect();
        let columns = Columns::new(pooled.mean(), spread, |_| f64::EPSILON);
        let inverse = columns.spread.mapv(|spread| reciprocal(spread * shrink.sqrt()));
        Self { correlation: standardised(&pooled.products, &inverse), columns, ..self }
    }
}
