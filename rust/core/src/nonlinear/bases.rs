//! Placing features where the rows are, and saying which of their combinations are smooth.

use std::ops::Range;

use ndarray::{Array1, Array2, ArrayView1, ArrayView2, Axis, s};

use crate::linalg::{cholesky_skipping, gram, select_rows, unit_scale};
use crate::rows::features::{Basis, CUBIC, FeatureMap, median, spline_count};
use crate::tails::t_tail;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    /// Gaussian bumps on some of the rows (Nyström's method).
    Kernel,
    /// Cubic splines of each column.
    Additive,
}

/// Added to a kernel matrix's diagonal. Rounding errors in the moments grow by its reciprocal.
const JITTER: f64 = 1e-7;
/// A landmark goes if the earlier ones explain all but this share of its bump.
const REDUNDANT: f64 = 10.0 * JITTER;
/// The share of a column that is cut off at each end before its standard deviation is taken.
const WINSORISED: f64 = 0.025;
/// The landmarks whose distances set the bandwidths that are tried.
const MEASURED_LANDMARKS: usize = 256;
/// How many bandwidths are tried.
pub const BANDWIDTHS: usize = 4;
const MOST_SPLINES: usize = 64;
/// Knots are evenly spaced in normal scores, out to this one.
const OUTERMOST_SCORE: f64 = 2.5;
/// Splines are penalised like a Matérn process with this length, as a share of their range.
const SPLINE_LENGTH: f64 = 0.125;

/// Where one side's features go.
pub enum Placement {
    Kernel(Landmarks),
    Splines(Basis),
}

impl Placement {
    /// From a sample in random order.
    pub fn new(kind: Kind, sample: ArrayView2<f64>, features: usize) -> Self {
        match kind {
            Kind::Kernel => Self::Kernel(Landmarks::new(sample, features)),
            Kind::Additive => Self::Splines(spline_basis(sample, features)),
        }
    }

    pub fn most_features(&self) -> usize {
        match self {
            Self::Kernel(landmarks) => landmarks.points.nrows(),
            Self::Splines(basis) => FeatureMap::new(basis).width(),
        }
    }

    /// A kernel has a bandwidth, and splines have none.
    pub fn basis(&self, bandwidth: Option<f64>) -> Basis {
        match self {
            Self::Kernel(landmarks) => landmarks.basis(bandwidth.expect("a kernel has one")),
            Self::Splines(basis) => basis.clone(),
        }
    }
}

/// Rows to put a kernel's bumps on.
pub struct Landmarks {
    points: Array2<f64>,
    /// Of each column, with its tails cut so that no outlier sets it.
    std: Array1<f64>,
}

impl Landmarks {
    /// The first `count` distinct rows of a sample in random order.
    pub fn new(sample: ArrayView2<f64>, count: usize) -> Self {
        let mut seen = std::collections::HashSet::new();
        let bits = |row: usize| sample.row(row).map(|value| (value + 0.0).to_bits());
        let distinct: Vec<usize> =
            (0..sample.nrows()).filter(|&row| seen.insert(bits(row))).take(count).collect();
        let std = sample.columns().into_iter().map(robust_std).collect();
        Self { points: select_rows(&sample, &distinct), std }
    }

    /// In standard deviations, evenly falling from twice the usual distance between landmarks to
    /// about that between neighbours, which is far less only in few dimensions.
    pub fn bandwidths(&self) -> [f64; BANDWIDTHS] {
        let count = self.points.nrows().min(MEASURED_LANDMARKS);
        let mut points = self.points.slice(s![..count, ..]).to_owned();
        for (mut column, &std) in points.columns_mut().into_iter().zip(&self.std) {
            let centre = median(column.to_vec());
            column.mapv_inplace(|value| if std > 0.0 { (value - centre) / std } else { 0.0 });
        }
        let products = gram(&points.clamp(-1e6, 1e6));
        let square = |i, j| (products[[i, i]] + products[[j, j]] - 2.0 * products[[i, j]]).max(0.0);
        let from = |i: usize| (0..count).filter(move |&j| j != i).map(move |j| square(i, j));
        let usual = median((0..count).step_by(8).flat_map(from).collect()).sqrt().max(0.1);
        let nearest = median((0..count).map(|i| from(i).fold(f64::MAX, f64::min)).collect()).sqrt();
        let (widest, narrowest) = (2.0 * usual, nearest.clamp(usual / 16.0, usual / 2.0));
        let step = (narrowest / widest).powf(1.0 / (BANDWIDTHS - 1) as f64);
        std::array::from_fn(|i| widest * step.powi(i as i32))
    }

    /// The bumps of this many standard deviations, less those that add nothing.
    pub fn basis(&self, bandwidth: f64) -> Basis {
        let all = Basis { points: self.points.clone(), bandwidths: Some(&self.std * bandwidth) };
        let (_, skipped) = cholesky_skipping(&roughness(&all, &FeatureMap::new(&all)), REDUNDANT);
        let kept: Vec<usize> =
            (0..self.points.nrows()).filter(|row| skipped.binary_search(row).is_err()).collect();
        Basis { points: select_rows(&self.points, &kept), ..all }
    }
}

/// That of the winsorised values, or of all if nearly all are the same.
fn robust_std(values: ArrayView1<f64>) -> f64 {
    let (mut values, last) = (values.to_vec(), values.len() - 1);
    let std_within = |tail: usize| {
        let [low, high] =
            [tail, last - tail].map(|at| *values.select_nth_unstable_by(at, f64::total_cmp).1);
        let scale = unit_scale(high - low);
        let cut: Array1<f64> = values.iter().map(|v| (v.clamp(low, high) - low) * scale).collect();
        cut.std(0.0) / scale
    };
    let tails = [(WINSORISED * last as f64) as usize, 0];
    tails.into_iter().map(std_within).find(|&std| std > 0.0).unwrap_or(0.0)
}

/// About `features` splines in all, and at least one cubic's worth for each column.
pub fn spline_basis(sample: ArrayView2<f64>, features: usize) -> Basis {
    let intervals = (features / sample.ncols()).clamp(CUBIC + 1, MOST_SPLINES) - CUBIC;
    let mut shares = Array1::linspace(OUTERMOST_SCORE, -OUTERMOST_SCORE, intervals + 1)
        .mapv(|score| t_tail(score, f64::INFINITY));
    (shares[0], shares[intervals]) = (0.0, 1.0);
    let mut points = Array2::zeros((intervals + 1, sample.ncols()));
    for (mut knots, column) in points.columns_mut().into_iter().zip(sample.columns()) {
        let mut sorted = column.to_vec();
        sorted.sort_unstable_by(f64::total_cmp);
        knots.assign(
            &shares.mapv(|share| sorted[(share * (sorted.len() - 1) as f64).round() as usize]),
        );
    }
    Basis { points, bandwidths: None }
}

/// The features of each column, if they are splines.
pub fn features_by_column(map: &FeatureMap) -> Vec<Range<usize>> {
    let FeatureMap::Splines(columns) = map else { return Vec::new() };
    let next = |end: &mut usize, knots: &Vec<f64>| {
        *end += spline_count(knots);
        Some(*end - spline_count(knots)..*end)
    };
    columns.iter().scan(0, next).collect()
}

/// The positive definite quadratic form that shrinkage holds down: for a kernel, the squared norm
/// in its Hilbert space; for splines, squared differences of the coefficients (Eilers and Marx).
pub fn roughness(basis: &Basis, map: &FeatureMap) -> Array2<f64> {
    let mut form = Array2::zeros((map.width(), map.width()));
    if basis.bandwidths.is_some() {
        map.fill(basis.points.view(), form.view_mut());
        form.diag_mut().mapv_inplace(|own| own + JITTER);
    }
    for own in features_by_column(map).into_iter().filter(|own| !own.is_empty()) {
        let step = 1.0 / (own.len() - CUBIC) as f64;
        let mut derivative = Array2::eye(own.len());
        for weight in [1.0, 2.0, 1.0] {
            form.slice_mut(s![own.clone(), own.clone()])
                .scaled_add(weight * step, &gram(&derivative.t()));
            derivative = derivative.diff(1, Axis(0)) * (SPLINE_LENGTH / step);
        }
    }
    form
}
