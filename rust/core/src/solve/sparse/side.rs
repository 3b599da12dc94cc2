//! One side of a sparse pair: its variables, and what earlier pairs have taken from them.

use ndarray::{Array1, Array2, ArrayRef2, ArrayView2, Axis};

use crate::linalg::{
    cholesky_skipping, gram, invert_lower, product, select_rows, subtract_product,
};

/// A smaller share of a variance is lost in the rounding of a correlation matrix.
pub(super) const NEGLIGIBLE: f64 = 1e-10;

/// Variances are those of the shrunk correlation matrix throughout.
pub(super) struct Side<'a> {
    /// The standardised variables, one per row, as vectors whose dot products are correlations.
    pub vectors: ArrayView2<'a, f64>,
    /// The variables that are not constant.
    pub varying: Vec<usize>,
    pub keep: usize,
    pub shrinkage: f64,
    /// A variable is chosen only if the others leave it more than this share of its variance.
    pub least_pivot: f64,
    /// The earlier pairs' scores, made orthonormal, one per row.
    earlier: Array2<f64>,
    /// Their covariances with the variables.
    overlaps: Array2<f64>,
}

/// A combination of some of a side's variables, of unit variance.
#[derive(Clone, Default)]
pub(super) struct Score {
    /// Ascending.
    pub columns: Vec<usize>,
    pub weights: Array1<f64>,
    pub vector: Array1<f64>,
    /// What the earlier pairs leave of `vector`. Only this counts towards a covariance.
    pub fresh: Array1<f64>,
}

impl<'a> Side<'a> {
    /// `rounding` is the largest error that a variable may hold, in standard deviations.
    pub fn new(vectors: ArrayView2<'a, f64>, keep: usize, shrinkage: f64, rounding: f64) -> Self {
        let (width, len) = vectors.dim();
        let varies = |&column: &usize| vectors.row(column).iter().any(|&entry| entry != 0.0);
        let varying: Vec<usize> = (0..width).filter(varies).collect();
        let (earlier, overlaps) = (Array2::zeros((0, len)), Array2::zeros((0, width)));
        // Shrinkage keeps rounding error from being magnified, so no variable need be passed over.
        let least_pivot = NEGLIGIBLE.max(if shrinkage > 0.0 { 0.0 } else { rounding * rounding });
        let keep = keep.min(varying.len());
        Self { vectors, keep, varying, shrinkage, least_pivot, earlier, overlaps }
    }

    /// The shrunk correlation matrix of some variables' vectors.
    pub fn correlation(&self, vectors: &ArrayRef2<f64>) -> Array2<f64> {
        let mut matrix = gram(vectors) * (1.0 - self.shrinkage);
        matrix.diag_mut().fill(1.0);
        matrix
    }

    /// What the earlier pairs leave of these variables.
    pub fn fresh(&self, columns: &[usize]) -> Array2<f64> {
        let mut vectors = select_rows(&self.vectors, columns);
        if !self.earlier.is_empty() {
            subtract_product(
                &mut vectors,
                &select_rows(&self.overlaps.t(), columns),
                &self.earlier,
            );
        }
        vectors
    }

    /// The part of a variable's covariance with `target` that the earlier pairs account for.
    pub fn explained(&self, target: &Array1<f64>) -> impl Fn(usize) -> f64 {
        let along = self.earlier.dot(target);
        move |column| along.iter().enumerate().map(|(i, a)| a * self.overlaps[[i, column]]).sum()
    }

    /// One row for each target: the fresh covariance with every variable that the side's current
    /// score leaves unexplained. It is the gradient of the pair's correlation.
    pub fn gradients(&self, pairs: &[(&Score, &Array1<f64>)]) -> Array2<f64> {
        let mut targets = Array2::zeros((pairs.len(), self.vectors.ncols()));
        targets.outer_iter_mut().zip(pairs).for_each(|(mut row, (_, target))| row.assign(target));
        let along = product(&targets, &self.earlier.t());
        for (mut row, (own, target)) in targets.outer_iter_mut().zip(pairs) {
            if !own.columns.is_empty() {
                row.scaled_add(-(1.0 - self.shrinkage) * own.fresh.dot(*target), &own.vector);
            }
        }
        let mut gradients = product(&targets, &self.vectors.t());
        if !self.earlier.is_empty() {
            subtract_product(&mut gradients, &along, &self.overlaps);
        }
        gradients
    }

    /// Weights on these variables that give uncorrelated scores of unit variance, one per row.
    pub fn whitening(&self, columns: &[usize]) -> Array2<f64> {
        let correlation = self.correlation(&select_rows(&self.vectors, columns));
        let (lower, skipped) = cholesky_skipping(&correlation, 0.1 * self.least_pivot);
        let mut map = invert_lower(&lower);
        skipped.into_iter().for_each(|row| map.row_mut(row).fill(0.0));
        map
    }

    /// The combination with weights in these proportions.
    pub fn score(&self, terms: impl IntoIterator<Item = (usize, f64)>) -> Score {
        let mut terms = Vec::from_iter(terms);
        terms.sort_unstable_by_key(|&(column, _)| column);
        let mut vector = Array1::zeros(self.vectors.ncols());
        for &(column, weight) in &terms {
            vector.scaled_add(weight, &self.vectors.row(column));
        }
        let mut fresh = vector.clone();
        for (earlier, overlaps) in self.earlier.outer_iter().zip(self.overlaps.outer_iter()) {
            let along: f64 = terms.iter().map(|&(column, weight)| weight * overlaps[column]).sum();
            fresh.scaled_add(-along, &earlier);
        }
        let (columns, weights): (Vec<usize>, Vec<f64>) = terms.into_iter().unzip();
        let weights = Array1::from(weights);
        let variance =
            (1.0 - self.shrinkage) * vector.dot(&vector) + self.shrinkage * weights.dot(&weights);
        let scale = if variance.is_normal() { variance.sqrt().recip() } else { 0.0 };
        Score { columns, weights: weights * scale, vector: vector * scale, fresh: fresh * scale }
    }

    /// Takes a finished pair's score out of what later pairs may share with the other side.
    pub fn deflate(&mut self, score: &Score) {
        let mut overlaps = self.vectors.dot(&score.vector) * (1.0 - self.shrinkage);
        for (&column, weight) in score.columns.iter().zip(&score.weights) {
            overlaps[column] += self.shrinkage * weight;
        }
        let along = self.overlaps.select(Axis(1), &score.columns).dot(&score.weights);
        overlaps -= &along.dot(&self.overlaps);
        let variance = 1.0 - along.dot(&along);
        if variance > NEGLIGIBLE {
            let scale = variance.sqrt().recip();
            self.earlier.push_row((&score.fresh * scale).view()).expect("of the vectors' length");
            self.overlaps.push_row((overlaps * scale).view()).expect("one for each variable");
        }
    }
}

/// The `count` of `indices` with the largest sizes, largest first; of equals, the first.
pub(super) fn largest(
    indices: impl IntoIterator<Item = usize>,
    size: impl Fn(usize) -> f64,
    count: usize,
) -> Vec<usize> {
    let order = |a: &(f64, usize), b: &(f64, usize)| b.0.total_cmp(&a.0).then(a.1.cmp(&b.1));
    let (mut kept, mut floor) = (Vec::with_capacity(2 * count + 1), f64::NEG_INFINITY);
    for index in indices {
        let size = size(index);
        if size > floor {
            kept.push((size, index));
            if kept.len() > 2 * count {
                floor = kept.select_nth_unstable_by(count, order).1.0;
                kept.truncate(count);
            }
        }
    }
    kept.sort_unstable_by(order);
    kept.into_iter().take(count).map(|(_, index)| index).collect()
}
