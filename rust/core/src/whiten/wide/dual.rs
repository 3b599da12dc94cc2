//! Whitening a view that has more columns than rows, through its Gram matrix.

use std::ops::Range;
use std::sync::Arc;

use ndarray::{Array1, Array2, Axis, concatenate, s};

use super::gram::{Gram, largest_std};
use super::reader::{BLOCK_COLUMNS, Reader};
use super::scaling::Scaling;
use super::sparse;
use crate::Result;
use crate::linalg::{Eigen, Shape, product, shaped_product, solve_lower, svd, symmetric_eigen};
use crate::rows::Rows;
use crate::runtime::{chunks, threads};
use crate::whiten::columns::Columns;
use crate::whiten::options::ViewOptions;
use crate::whiten::root::{jittered_cholesky, rough_cholesky};
use crate::whiten::rules;
use crate::whiten::whitening::Combinations;

/// A view known by its principal axes, each as a vector over the rows.
pub struct Dual {
    reader: Arc<Reader>,
    pub range: Range<usize>,
    pub rank: usize,
    scaling: Scaling,
    axes: Axes,
    ridge: f64,
}

/// One row for each axis, the largest first.
struct Axes {
    variances: Array1<f64>,
    /// Orthonormal.
    scores: Array2<f64>,
    /// Their dot products with a scaled column give its entry in each unit axis.
    weights: Array2<f64>,
}

impl Axes {
    fn from_gram(matrix: Array2<f64>) -> Result<Self> {
        let flops = 10.0 * (matrix.nrows() as f64).powi(3);
        let Eigen { values, vectors } =
            threads::abandonable(flops, move || symmetric_eigen(&matrix))?;
        let weights = &vectors / &values.sqrt().insert_axis(Axis(1));
        Ok(Self { variances: values, scores: vectors, weights })
    }

    /// From the Gram matrix of columns that were preconditioned by `rough`.
    fn from_second_pass(matrix: Array2<f64>, rough: Array2<f64>) -> Result<Self> {
        threads::abandonable(20.0 * (matrix.nrows() as f64).powi(3), move || {
            let fine = jittered_cholesky(&matrix, 0.0)?;
            let root = shaped_product((rough.view(), Shape::Lower), (fine.view(), Shape::Lower));
            let found = svd(&root, usize::MAX)?;
            // Reversing both axes makes the transposed factor a lower triangle again.
            let mut weights = found.right;
            let reversed = weights.slice_mut(s![.., ..;-1]).reversed_axes();
            solve_lower(&fine.t().slice(s![..;-1, ..;-1]), reversed);
            Ok(Self { variances: found.values.pow2(), scores: found.left, weights })
        })
    }

    fn leading(self, count: usize) -> Self {
        Self {
            variances: self.variances.slice_move(s![..count]),
            scores: self.scores.slice_move(s![..count, ..]),
            weights: self.weights.slice_move(s![..count, ..]),
        }
    }
}

/// Whether the least of these descending variances is too large to be the columns' rounding error.
fn are_clear(variances: &[f64], columns: &Columns, scaling: &Scaling) -> bool {
    let possible = (scaling.units(columns) * &columns.possible_rounding).pow2().sum();
    variances.last().is_none_or(|&least| possible < rules::CLEAR_OF_ROUNDING * least)
}

/// Whether one Gram matrix resolves all of these descending variances.
fn are_resolved(variances: &[f64]) -> bool {
    variances.last().is_none_or(|least| least * rules::ONE_PASS_CONDITION > variances[0])
}

impl Dual {
    /// With the view's columns and the confounds' coefficients, a block at a time. `None` if the
    /// rank is in question, which only a root can decide.
    #[expect(clippy::type_complexity)]
    pub fn new(
        reader: &Arc<Reader>,
        rows: &Rows,
        range: Range<usize>,
        options: ViewOptions,
        epsilon: Option<f64>,
    ) -> Result<Option<(Self, Columns, Vec<Array2<f64>>)>> {
        let (ridge, dimension) = (options.ridge(), reader.dimension());
        let sum = |scaling: &Scaling| Gram::sum(reader, rows, range.clone(), scaling);
        let unit = options.pca.map(|_| largest_std(reader, rows, range.clone())).transpose()?;
        let mut scaling = Scaling { unit, preconditioner: None };
        let Gram { matrix, blocks, coefficients } = sum(&scaling)?;
        let mut columns = Columns::joined(&blocks);
        drop(blocks);
        let dimension = dimension.min(columns.varying_count());
        let wanted = |axes: &Axes| {
            let mut variances = axes.variances.to_vec()[..dimension].to_vec();
            let shrunk: Vec<f64> = variances.iter().map(|v| (1.0 - ridge) * v + ridge).collect();
            variances.truncate(options.count(&shrunk, epsilon));
            variances
        };
        let mut axes = Axes::from_gram(matrix.clone())?;
        if !are_resolved(&wanted(&axes)) {
            if ridge == 0.0 && options.pca.is_none() {
                return Ok(None);
            }
            let rough = rough_cholesky(&matrix)?;
            scaling.preconditioner = Some(rough.clone());
            axes = Axes::from_second_pass(sum(&scaling)?.matrix, rough)?;
        }
        let mut variances = wanted(&axes);
        let floor = rules::LEAST_STD.powi(2) * axes.variances[0];
        let kept = variances.partition_point(|&variance| variance > floor);
        // Whatever a column's units, what is under this is under the floor once standardised too.
        let least_unit = scaling.units(&columns).into_iter().filter(|&unit| unit > 0.0);
        let nothing = (rules::LEAST_STD * least_unit.fold(1.0, f64::min)).powi(2);
        variances.retain(|&variance| variance > nothing * axes.variances[0]);
        if ridge == 0.0 && !are_clear(&variances, &columns, &scaling) {
            columns.allow_for_outliers(rows, range.clone());
        }
        if ridge == 0.0 && !are_clear(&variances, &columns, &scaling) {
            // A few large columns may make their own rounding error look like everyone's.
            let standardised = Scaling::default();
            let all = Axes::from_gram(sum(&standardised)?.matrix)?.variances.to_vec();
            if kept < variances.len() || !are_clear(&all[..dimension], &columns, &standardised) {
                return Ok(None);
            }
        }
        // The ridge also gives a variance to the directions in which no row varies.
        let largest = (1.0 - ridge) * axes.variances[0] + ridge;
        let keeps_all = ridge > epsilon.unwrap_or(0.0) * largest;
        let rank = if keeps_all { columns.varying_count() } else { kept };
        let dual =
            Self { reader: reader.clone(), range, rank, scaling, axes: axes.leading(kept), ridge };
        Ok(Some((dual, columns, coefficients)))
    }

    fn shrunk_variances(&self) -> Array1<f64> {
        (1.0 - self.ridge) * &self.axes.variances + self.ridge
    }

    pub fn condition(&self) -> f64 {
        self.shrunk_variances().last().map_or(1.0, |least| 1.0 / least)
    }

    /// The whitened axes over the rows.
    pub fn vectors(&self) -> Array2<f64> {
        &self.axes.scores
            * &(&self.axes.variances / self.shrunk_variances()).sqrt().insert_axis(Axis(1))
    }

    /// Reads the columns again for their covariances with some vectors over the rows.
    pub fn covariances(
        &self,
        vectors: Array2<f64>,
        columns: &Columns,
        rows: &Rows,
    ) -> Result<Array2<f64>> {
        let (weights, first) = (self.reader.row_weights(vectors), self.range.start);
        let mut covariances = Array2::zeros((weights.nrows(), self.range.len()));
        let flops = (self.reader.len() * (2 * weights.nrows() + 20) * self.range.len()) as f64;
        let outputs = covariances.axis_chunks_iter_mut(Axis(1), BLOCK_COLUMNS);
        let blocks = chunks(self.range.clone(), BLOCK_COLUMNS).zip(outputs);
        threads::for_each(blocks, flops, |(range, mut output)| {
            let columns = columns.part(range.start - first..range.end - first);
            output.assign(&self.reader.project(rows, &weights, range, &columns));
            Ok(())
        })?;
        Ok(covariances)
    }

    /// Reads the columns again to carry combinations of the whitened axes back to them.
    pub fn combine(
        &self,
        directions: &Array2<f64>,
        columns: &Columns,
        rows: &Rows,
    ) -> Result<Combinations> {
        let (reader, (k, width)) = (&self.reader, (directions.nrows(), self.range.len()));
        let on_axes = directions / &self.shrunk_variances().sqrt();
        let (weights, vectors, directions) =
            (self.axes.weights.clone(), self.vectors(), directions.clone());
        let flops = 4.0 * directions.len() as f64 * reader.len() as f64;
        let (weights, scores) = threads::abandonable(flops, move || {
            Ok((product(&on_axes, &weights), product(&directions, &vectors)))
        })?;
        let both = reader.row_weights(concatenate![Axis(0), weights, scores]);
        let by_rows = rows.is_sparse().then(|| both.t().as_standard_layout().into_owned());
        let (mut map, mut covariances) = (Array2::zeros((k, width)), Array2::zeros((k, width)));
        let outputs = map
            .axis_chunks_iter_mut(Axis(1), BLOCK_COLUMNS)
            .zip(covariances.axis_chunks_iter_mut(Axis(1), BLOCK_COLUMNS));
        let flops = (reader.len() * (4 * k + 40)) as f64 * width as f64;
        let blocks = chunks(self.range.clone(), BLOCK_COLUMNS).zip(outputs);
        threads::for_each(blocks, flops, |(range, (mut map, mut covariances))| {
            let columns =
                columns.part(range.start - self.range.start..range.end - self.range.start);
            let units = self.scaling.units(&columns);
            if self.scaling.preconditioner.is_none() {
                let found = match reader.stored(rows, range.clone()).zip(by_rows.as_ref()) {
                    Some((entries, weights)) => sparse::project(&entries, weights, &columns),
                    None => reader.project(rows, &both, range, &columns),
                };
                map.assign(&found.slice(s![..k, ..]));
                if self.scaling.unit.is_some() {
                    map *= &units.pow2();
                }
                covariances.assign(&found.slice(s![k.., ..]));
            } else {
                let mut vectors = reader.read(rows, range)?.0.vectors;
                covariances.assign(&product(&scores, &vectors.t()));
                self.scaling.apply(&mut vectors, &columns);
                map.assign(&(product(&weights, &vectors.t()) * units));
            }
            Ok(())
        })?;
        Ok(Combinations { map, covariances })
    }
}
