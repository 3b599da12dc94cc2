//! What standardising takes out of some columns, and how coarsely they were rounded.

use std::ops::Range;

use ndarray::{Array1, ArrayView1, Axis, concatenate, s};

use super::rules;
use crate::kernels::Padded;
use crate::linalg::reciprocal;
use crate::rows::Rows;

/// The rows that show how large a typical one is.
const SAMPLED_ROWS: usize = 16;

/// The standard deviation and the errors are 0 for a constant column.
#[derive(Clone, Debug, Default)]
pub struct Columns {
    pub mean: Array1<f64>,
    /// Standard deviations.
    pub std: Array1<f64>,
    /// The rounding error of the values as given, in standard deviations.
    pub rounding: Array1<f64>,
    /// The same, or more if an earlier step may have left more.
    pub possible_rounding: Array1<f64>,
    /// The machine epsilon of the values as given.
    pub precision: Array1<f64>,
    /// The size of a typical row's values, in standard deviations; 1 unless the rows have shown it.
    pub typical: Array1<f64>,
}

impl Columns {
    /// Takes a column for constant when it varies by no more than float64's rounding error.
    /// `precision` gives each one's machine epsilon, and `width` is that of the whole table.
    pub(super) fn new(
        mean: Array1<f64>,
        std: Array1<f64>,
        precision: impl Fn(usize) -> f64,
        width: usize,
    ) -> Self {
        let zeros = || Array1::zeros(mean.len());
        let precision = (0..mean.len()).map(precision).collect();
        let typical = Array1::ones(mean.len());
        let mut columns =
            Self { rounding: zeros(), possible_rounding: zeros(), precision, typical, mean, std };
        let earlier = rules::earlier_rounding(width);
        for j in 0..columns.len() {
            let (std, precision) = (columns.std[j], columns.precision[j]);
            let mean = columns.mean[j] / std;
            let [finest, computed, given] =
                [f64::EPSILON, rules::computed_precision(precision), precision].map(|precision| {
                    rules::rounding(rules::rounding_parts(precision, width), mean)
                });
            let std = if rules::CONSTANT_MARGIN * finest < 1.0 { std } else { 0.0 };
            columns.set(j, std, [given.min(rules::COARSEST_ROUNDING), computed.max(earlier)]);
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

    /// An earlier step rounds each row by its own size. So where a few outliers make up the standard
    /// deviations, the other rows' directions are small without being rounding error. These are the
    /// columns `range` of `rows`.
    pub(super) fn allow_for_outliers(&mut self, rows: &Rows, range: Range<usize>) {
        let (inverse, mut row) = (self.inverse_std(), Padded::zeros(1, range.len()));
        let count = self.varying_count() as f64;
        let size = |index: usize| {
            rows.copy_to(index..index + 1, range.clone(), &mut row, 0);
            let values = &row.view().row(0) * &inverse;
            // The root mean square stays near 1 for sparse rows, which the mean size does not.
            [values.abs().sum() / count, (values.dot(&values) / count).sqrt()]
        };
        let sampled = (0..rows.len()).step_by(rows.len().div_ceil(SAMPLED_ROWS).max(1));
        let mut sizes: Vec<_> = sampled.map(size).filter(|size| size[0].is_normal()).collect();
        sizes.sort_by(|a, b| a[0].total_cmp(&b[0]));
        let Some(&[mean, root_mean_square]) = sizes.get(sizes.len() / 2) else { return };
        self.typical.fill(root_mean_square);
        let share = (rules::WIDE_GAP * mean).min(1.0);
        self.possible_rounding.zip_mut_with(&self.rounding, |possible, known| {
            *possible = known.max(*possible * share)
        });
    }

    /// The most of the columns' rounding error that a typical row has: all, unless there are outliers.
    pub fn typical_share(&self) -> f64 {
        self.typical.fold(1.0, |least: f64, &own| least.min(rules::WIDE_GAP * own))
    }

    pub fn is_half_precision(&self) -> bool {
        self.precision.iter().any(|&precision| precision > f64::from(f32::EPSILON))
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

    /// The same variables in several views, as one view of their mean variance.
    pub(super) fn pooled(views: &[Self]) -> Self {
        let (width, share) = (views[0].len(), (views.len() as f64).sqrt().recip());
        let typical = |size: &dyn Fn(&Self, usize) -> f64| {
            let total =
                |j| views.iter().fold(0.0, |total: f64, view| total.hypot(share * size(view, j)));
            Array1::from_shape_fn(width, total)
        };
        let std = typical(&|view, j| view.std[j]);
        let relative = |view: &Self, j: usize| view.std[j] * reciprocal(std[j]);
        let coarsest = |j| views.iter().map(|view| view.precision[j]).fold(0.0, f64::max);
        Self {
            mean: Array1::zeros(width),
            rounding: typical(&|view, j| relative(view, j) * view.rounding[j]),
            possible_rounding: typical(&|view, j| relative(view, j) * view.possible_rounding[j]),
            precision: Array1::from_shape_fn(width, coarsest),
            typical: typical(&|view, j| view.typical[j]),
            std,
        }
    }

    fn from_fields(make: impl Fn(fn(&Self) -> &Array1<f64>) -> Array1<f64>) -> Self {
        Self {
            mean: make(|columns| &columns.mean),
            std: make(|columns| &columns.std),
            rounding: make(|columns| &columns.rounding),
            possible_rounding: make(|columns| &columns.possible_rounding),
            precision: make(|columns| &columns.precision),
            typical: make(|columns| &columns.typical),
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
