//! What standardising takes out of some columns, and how coarsely they were rounded.

use std::ops::Range;

use ndarray::{Array1, ArrayView1, Axis, concatenate, s};

use super::rules;
use crate::linalg::reciprocal;

/// All but the mean are 0 for a constant column.
#[derive(Clone, Debug, Default)]
pub struct Columns {
    pub mean: Array1<f64>,
    /// Standard deviations.
    pub std: Array1<f64>,
    /// The rounding error of the values as given, in standard deviations.
    pub rounding: Array1<f64>,
    /// The same, or more if an earlier step may have left more.
    pub possible_rounding: Array1<f64>,
}

impl Columns {
    /// Takes a column for constant when it varies by no more than rounding error. `precision` gives
    /// each one's machine epsilon, and `width` is that of the whole table.
    pub(super) fn new(
        mean: Array1<f64>,
        std: Array1<f64>,
        precision: impl Fn(usize) -> f64,
        width: usize,
    ) -> Self {
        let zeros = || Array1::zeros(mean.len());
        let mut columns = Self { rounding: zeros(), possible_rounding: zeros(), mean, std };
        for j in 0..columns.len() {
            let (std, precision) = (columns.std[j], precision(j));
            let rounding =
                rules::rounding(rules::rounding_parts(precision, width), columns.mean[j] / std);
            columns.set(j, std, [rounding, rules::earlier_rounding(precision)]);
        }
        columns
    }

    fn set(&mut self, column: usize, std: f64, [known, earlier]: [f64; 2]) {
        let varies = std > 0.0 && rules::CONSTANT_MARGIN * known < 1.0;
        (self.std[column], self.rounding[column], self.possible_rounding[column]) =
            if varies { (std, known, known.max(earlier)) } else { (0.0, 0.0, 0.0) };
    }

    /// Leaves a column the `share` of its standard deviation that confounds do not explain. It
    /// inherits their rounding errors through its standardised `coefficients`.
    pub(super) fn keep_residual(
        &mut self,
        column: usize,
        share: f64,
        coefficients: ArrayView1<f64>,
        confounds: &Self,
    ) {
        let inherited = coefficients.iter().zip(&confounds.rounding).map(|(c, e)| (c * e).powi(2));
        let known = (self.rounding[column].powi(2) + inherited.sum::<f64>()).sqrt();
        let errors = [known.max(rules::LEAST_STD), self.possible_rounding[column]];
        self.set(column, self.std[column] * share, errors.map(|error| error / share));
        if self.std[column] > 0.0 {
            self.rounding[column] = known / share;
        }
    }

    pub(super) fn len(&self) -> usize {
        self.mean.len()
    }

    /// Whether a whitening with this condition estimate can hold no direction of rounding error.
    pub fn are_clear(&self, condition: f64) -> bool {
        condition * self.possible_rounding.dot(&self.possible_rounding) < rules::CLEAR_OF_ROUNDING
    }

    pub(super) fn part(&self, range: Range<usize>) -> Self {
        Self::from_fields(|field| field(self).slice(s![range.clone()]).to_owned())
    }

    pub(super) fn joined(parts: &[Self]) -> Self {
        Self::from_fields(|field| {
            let parts: Vec<_> = parts.iter().map(|part| field(part).view()).collect();
            concatenate(Axis(0), &parts).expect("there is at least one part")
        })
    }

    fn from_fields(make: impl Fn(fn(&Self) -> &Array1<f64>) -> Array1<f64>) -> Self {
        Self {
            mean: make(|columns| &columns.mean),
            std: make(|columns| &columns.std),
            rounding: make(|columns| &columns.rounding),
            possible_rounding: make(|columns| &columns.possible_rounding),
        }
    }

    /// The columns that are not constant.
    pub(super) fn varying(&self) -> Vec<usize> {
        (0..self.len()).filter(|&j| self.std[j] > 0.0).collect()
    }

    pub(super) fn varying_count(&self) -> usize {
        self.std.iter().filter(|&&std| std > 0.0).count()
    }

    /// 1 for a column that varies, and 0 for a constant one.
    pub(super) fn indicator(&self) -> Array1<f64> {
        self.std.mapv(|std| f64::from(std > 0.0))
    }

    pub fn inverse_std(&self) -> Array1<f64> {
        self.std.mapv(reciprocal)
    }

    /// Standard deviations relative to the largest: the units of principal components.
    pub fn relative_std(&self) -> Array1<f64> {
        &self.std / self.std.fold(f64::MIN_POSITIVE, |largest, &std| std.max(largest))
    }
}
