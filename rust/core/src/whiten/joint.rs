//! A joint covariance, checked and scaled to unit diagonal.

use std::sync::OnceLock;

use ndarray::{Array1, Array2, ArrayView2, Axis, Ix1, Ix2};

use super::columns::Columns;
use super::correlation::{standardised, symmetrised};
use super::rules::{self, Resolution};
use crate::linalg::into_cholesky;
use crate::moments::{Moments, Sample};
use crate::rows::{Layout, View};
use crate::runtime::memory;
use crate::{Error, Result, require};

/// A covariance as a user gave it.
#[derive(Clone, Copy)]
pub struct Covariance<'a> {
    pub matrix: View<'a, f64, Ix2>,
    pub mean: Option<View<'a, f64, Ix1>>,
    pub n_samples: Option<f64>,
    /// The machine epsilon of the type in which the user held it.
    pub precision: f64,
}

impl<'a> Covariance<'a> {
    pub fn new(matrix: ArrayView2<'a, f64>) -> Self {
        Self { matrix, mean: None, n_samples: None, precision: f64::EPSILON }
    }

    /// The width, if the shapes are those of a covariance.
    pub fn width(&self) -> Result<usize> {
        let (rows, width) = self.matrix.dim();
        require!(
            rows == width && width > 0,
            "matrix has shape ({rows}, {width}), but a covariance is square and not empty; \
             for rows of data, call fit(x, y)"
        );
        require!(
            self.mean.is_none_or(|mean| mean.len() == width && mean.iter().all(|v| v.is_finite())),
            "mean must hold {width} finite numbers, one per column of the matrix"
        );
        Ok(width)
    }

    /// Two views, of which the first has `split` columns.
    pub fn split_at(&self, split: usize) -> Result<Layout> {
        let width = self.width()?;
        require!(
            (1..width).contains(&split),
            "split is {split}, but the matrix has {width} columns; give the number that belong to x, \
             leaving at least one for each side"
        );
        Ok(Layout::new([split, width - split], None))
    }
}

/// A joint covariance, standardised.
#[derive(Clone, Debug)]
pub struct Joint {
    /// Unit diagonal. A constant column is 0 off the diagonal.
    pub correlation: Array2<f64>,
    pub columns: Columns,
    pub sample: Sample,
    /// The machine epsilon of the entries.
    pub precision: f64,
    /// Whether it is positive semidefinite, once that is known. The moments of rows are.
    valid: OnceLock<bool>,
}

impl Joint {
    /// `precision` is each column's machine epsilon in the rows that were summed.
    pub fn from_moments(moments: &Moments, precision: &[f64], sample: Sample) -> Self {
        let (width, unbiased) = (moments.width(), sample.bessel_correction().sqrt());
        let std = (0..width).map(|j| moments.variance(j).max(0.0).sqrt() * unbiased);
        let columns = Columns::new(moments.mean(), std.collect(), |j| precision[j], width);
        let correlation = standardised(&moments.products, &(columns.inverse_std() * unbiased));
        Self::of_rows(correlation, columns, sample)
    }

    pub(super) fn of_rows(correlation: Array2<f64>, columns: Columns, sample: Sample) -> Self {
        Self { correlation, columns, sample, precision: f64::EPSILON, valid: true.into() }
    }

    /// Checks all but definiteness, which mostly shows for free while solving.
    pub fn from_covariance(given: &Covariance) -> Result<Self> {
        let (&Covariance { matrix, precision, n_samples, .. }, width) = (given, given.width()?);
        memory::check_square(width, 6)?;
        require!(
            n_samples.is_none_or(|n| n > 1.0 && n.is_finite()),
            "n_samples must be finite and above 1: give the number of rows behind the covariance"
        );
        let mean = given.mean.map_or_else(|| Array1::zeros(width), |mean| mean.to_owned());
        let std: Vec<f64> = matrix.diag().iter().map(|variance| variance.sqrt()).collect();
        let columns = Columns::new(mean, std.clone().into(), |_| f64::EPSILON, width);
        let tolerance = rules::validity_tolerance(precision);
        let correlation = symmetrised(matrix, &std, &columns.inverse_std(), tolerance)?;
        let sample = Sample::of_count(n_samples);
        Ok(Self { correlation, columns, sample, precision, valid: OnceLock::new() })
    }

    pub fn width(&self) -> usize {
        self.correlation.nrows()
    }

    pub fn resolution(&self) -> Resolution {
        Resolution::of_moments(self.precision, self.columns.varying_count().max(1))
    }

    /// Refuses a matrix with an eigenvalue more negative than its precision explains.
    pub fn check_definite(&self) -> Result<()> {
        let has_factor = || {
            let mut jittered = self.correlation.clone();
            let jitter = rules::validity_tolerance(self.precision) * (self.width() as f64).sqrt();
            jittered.diag_mut().mapv_inplace(|one| one + jitter);
            into_cholesky(jittered).is_some()
        };
        self.valid.get_or_init(has_factor).then_some(()).ok_or_else(|| Error::NotCovariance {
            flaw: "is not positive semidefinite: it implies a negative variance or a correlation \
                   above 1"
                .into(),
            remedy: "compute all its entries from the same rows (pairwise deletion does not), and \
                     pass it in the precision in which it was computed",
        })
    }

    /// The covariance of the rows pooled with their time reversal, about the pooled mean.
    pub(super) fn pooled_with_reversal(self) -> Self {
        let (width, Columns { mean, std, .. }) = (self.width(), &self.columns);
        let products = &self.correlation * std * std.view().insert_axis(Axis(1));
        let moments = Moments {
            weight: 1.0,
            origin: mean.to_vec(),
            products: products.iter().map(|v| v / self.sample.bessel_correction()).collect(),
            ..Moments::empty(width)
        };
        let precision = vec![f64::EPSILON; width];
        let pooled = Self::from_moments(&moments.pooled_with_reversal(), &precision, self.sample);
        Self { precision: self.precision, ..pooled }
    }
}
