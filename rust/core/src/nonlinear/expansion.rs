//! Two views as features: their moments, and their pairs at a given shrinkage.
//!
//! In coordinates where roughness is a sum of squares, shrinkage is a ridge, and the ordinary
//! solver does the rest. Only moments are carried into those coordinates, never rows.

use std::ops::Range;

use ndarray::{Array1, Array2, ArrayView1, ArrayView2, Axis, s};

use super::bases::roughness;
use crate::kernels::Padded;
use crate::linalg::{
    Shape, cholesky_skipping, invert_lower, mirror_lower, product, row_products, shaped_product,
    symmetric_product,
};
use crate::moments::{Moments, run_length, sum_blocks, summing_flops};
use crate::rows::features::{Basis, FeatureMap};
use crate::rows::{Block, Rows};
use crate::runtime::{memory, threads};
use crate::solve::{Pairs, solve};
use crate::whiten::{Covariance, Input, Options};
use crate::{Result, require};

/// With less, the ridge would not cover the rounding errors of a kernel's moments.
pub const LEAST_SHRINKAGE: f64 = 1e-6;

/// One side of some pairs: its scores are `coefficients · features + offset`.
#[derive(Clone)]
pub struct Functions {
    pub coefficients: Array2<f64>,
    pub offset: Array1<f64>,
}

/// Pairs whose scores have unit variance on the rows that were fitted.
pub struct Solution {
    pub sides: [Functions; 2],
    /// Of those scores.
    pub correlations: Array1<f64>,
}

pub struct Side {
    pub basis: Basis,
    pub map: FeatureMap,
    /// The inverse of the Cholesky factor of the roughness.
    smoother: Array2<f64>,
}

impl Side {
    pub fn new(basis: Basis) -> Self {
        let map = FeatureMap::new(&basis);
        let smoother = invert_lower(&cholesky_skipping(&roughness(&basis, &map), 0.0).0);
        Self { basis, map, smoother }
    }
}

pub struct Expansion {
    pub sides: [Side; 2],
    /// The sides are one series at two times, and have the same features.
    pub lagged: bool,
    /// They share their coefficients too.
    pub reversible: bool,
}

/// The rows to fit, as moments.
pub struct Training<'a> {
    expansion: &'a Expansion,
    moments: Moments,
    /// Their covariance in the smooth coordinates.
    covariance: Array2<f64>,
}

/// A copy of these rows, in this order.
pub fn gather(rows: &Rows, picked: &[usize]) -> Result<Padded> {
    memory::check_room(
        2.0 * picked.len() as f64 * (rows.width() + 8) as f64,
        "a copy of the rows",
    )?;
    let (mut out, mut at) = (Padded::zeros(picked.len(), rows.width()), 0);
    for run in picked.chunk_by(|row, next| row + 1 == *next) {
        rows.copy_to(run[0]..run[0] + run.len(), 0..rows.width(), &mut out, at);
        at += run.len();
    }
    Ok(out)
}

impl Expansion {
    /// Where a side's features lie among all.
    pub fn columns(&self, side: usize) -> Range<usize> {
        let [x, y] = self.sides.each_ref().map(|side| side.map.width());
        if side == 0 { 0..x } else { x..x + y }
    }

    pub fn width(&self) -> usize {
        self.columns(1).end
    }

    /// The moments of the features of the `picked` rows, which must be finite.
    pub fn moments(
        &self,
        rows: &Rows,
        weights: Option<ArrayView1<f64>>,
        picked: &[usize],
    ) -> Result<Moments> {
        let (width, len) = (self.width().max(1), picked.len());
        let runs = match len.div_ceil(run_length(width)) {
            ..=1 => 1,
            needed => needed.next_multiple_of(2),
        };
        let sum = |run: usize| {
            let picked = &picked[len * run / runs..len * (run + 1) / runs];
            sum_blocks(width, picked.len(), |range, block: &mut Block| {
                let (picked, raw) = (&picked[range.clone()], gather(rows, &picked[range])?);
                block.weights.extend(weights.iter().flat_map(|all| picked.iter().map(|&i| all[i])));
                for (i, side) in self.sides.iter().enumerate() {
                    let from = raw.view().slice_move(s![.., rows.layout().view(i)]);
                    side.map.fill(from, block.view_mut().slice_move(s![.., self.columns(i)]));
                }
                Ok(())
            })
        };
        let flops = if is_large(width) { 0.0 } else { summing_flops(len, width) };
        let total = threads::reduce(runs, flops, sum, |total, next| total.merge(&next))?;
        Ok(total.expect("there is at least one run"))
    }

    /// The rows of all these parts together.
    pub fn training<'m>(&self, parts: impl IntoIterator<Item = &'m Moments>) -> Training<'_> {
        let mut moments = Moments::empty(self.width().max(1));
        parts.into_iter().for_each(|part| moments.merge(part));
        if self.reversible && self.width() > 0 {
            moments = moments.pooled_with_reversal();
        }
        let raw = moments.clone().into_products(1.0);
        let mut covariance = Array2::zeros((self.width(), self.width()));
        for (i, j) in [(0, 0), (1, 0), (1, 1)] {
            let place = s![self.columns(i), self.columns(j)];
            let left = (self.sides[i].smoother.view(), Shape::Lower);
            let half = shaped_product(left, (raw.slice(place), Shape::Full));
            let multiply = if i == j { symmetric_product } else { shaped_product };
            let right = (self.sides[j].smoother.t(), Shape::Upper);
            covariance.slice_mut(place).assign(&multiply((half.view(), Shape::Full), right));
        }
        mirror_lower(&mut covariance);
        Training { expansion: self, moments, covariance }
    }

    /// In rows: the covariance of each pair's scores under these moments, and their two variances.
    pub fn scatter(&self, coefficients: [ArrayView2<f64>; 2], moments: &Moments) -> Array2<f64> {
        let shape = (moments.width(), moments.width());
        let lower = ArrayView2::from_shape(shape, &moments.products).expect("they are square");
        let block = |i, j| lower.slice(s![self.columns(i), self.columns(j)]);
        let [x, y] = coefficients;
        let variances = |side: usize| {
            let mut own = block(side, side).to_owned();
            mirror_lower(&mut own);
            row_products(&product(&coefficients[side], &own), &coefficients[side])
        };
        let cross = row_products(&product(&y, &block(1, 0)), &x);
        ndarray::stack![Axis(0), cross, variances(0), variances(1)]
    }
}

/// Work on so many features goes one piece at a time, each on all threads, to spare memory and to
/// stay interruptible.
pub fn is_large(width: usize) -> bool {
    width > 1024
}

/// Checks that there is room for the moments of these many features in each fold, and to solve them.
pub fn check_room(width: usize, folds: usize) -> Result<()> {
    require!(
        width <= memory::MAX_COLUMNS,
        "x and y would have {width} features, and the limit is {}; ask for fewer features, or for \
         many columns use kind=\"kernel\"",
        memory::MAX_COLUMNS
    );
    let at_once = if is_large(width) { 1 } else { threads::thread_count() };
    memory::check_square(width, folds + 12 * at_once)
}

impl Training<'_> {
    /// Up to `k` pairs of `(1 − s) C + s trace(C) I`, where C is each side's covariance.
    pub fn solve(&self, shrinkage: [f64; 2], k: usize) -> Result<Solution> {
        let Self { expansion, moments, .. } = self;
        let columns = [0, 1].map(|side| expansion.columns(side));
        let mut ridged = self.covariance.clone();
        let mut k = k;
        for (own, share) in columns.iter().zip(shrinkage) {
            let mut diagonal = ridged.diag_mut().slice_move(s![own.clone()]);
            let (total, share) = (diagonal.sum(), share.max(LEAST_SHRINKAGE));
            diagonal += total * share / (1.0 - share);
            k = if total > 0.0 { k.min(own.len()) } else { 0 };
        }
        let mut coefficients = columns.each_ref().map(|own| Array2::zeros((0, own.len())));
        if k > 0 {
            let given = Covariance::new(ridged.view());
            let layout = given.split_at(columns[1].start)?;
            let options =
                Options { k: Some(k), reversible: expansion.reversible, ..Options::default() };
            let pairs: Pairs = solve(&mut Input::from_covariance(given, &layout), &options)?;
            coefficients =
                [0, 1].map(|i| product(&pairs.views[i].map, &expansion.sides[i].smoother));
        }

        let scatter = expansion.scatter(coefficients.each_ref().map(|c| c.view()), moments);
        let std = Array1::from_shape_fn(moments.width(), |j| moments.variance(j).max(0.0).sqrt());
        // Few distinct rows have few functions. The scores of any further pairs are rounding error.
        let varies = |pair: usize, side: usize| {
            let size =
                coefficients[side].row(pair).abs().dot(&std.slice(s![columns[side].clone()]));
            scatter[[1 + side, pair]] > 16.0 * f64::EPSILON * size * size
        };
        let kept: Vec<usize> =
            (0..scatter.ncols()).filter(|&i| varies(i, 0) && varies(i, 1)).collect();
        let (scatter, mean) = (scatter.select(Axis(1), &kept), moments.mean());
        let sides = [0, 1].map(|side| {
            let score_std = scatter.row(1 + side).sqrt().insert_axis(Axis(1));
            let coefficients = coefficients[side].select(Axis(0), &kept) / score_std;
            let offset = -coefficients.dot(&mean.slice(s![columns[side].clone()]));
            Functions { coefficients, offset }
        });
        Ok(Solution { sides, correlations: correlations(&scatter) })
    }
}

/// From a [`Expansion::scatter`] of scores whose variance was 1 where they were fitted.
pub fn correlations(scatter: &Array2<f64>) -> Array1<f64> {
    let of_pair = |pair: ArrayView1<f64>| crate::inference::correlation(pair[0], pair[1], pair[2]);
    scatter.columns().into_iter().map(of_pair).collect()
}
