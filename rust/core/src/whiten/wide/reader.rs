//! Reading the rows a block of whole columns at a time.

use std::ops::Range;

use ndarray::{Array2, Axis, concatenate};
use pulp::{Simd, WithSimd};

use crate::Result;
use crate::kernels::lanes::{Lanes, Number};
use crate::kernels::{LINE, Padded, arch, vectorised};
use crate::linalg::{Entries, product, reciprocal, subtract_product, unit_scale};
use crate::moments::Sample;
use crate::rows::{Rows, Shift};
use crate::runtime::memory;
use crate::whiten::columns::Columns;
use crate::whiten::confounds::{Confounds, Regressors};
use crate::whiten::options::Options;
use crate::whiten::rank::Context;
use crate::whiten::root::Root;
use crate::whiten::rules::Resolution;

/// The columns that are read at once.
pub const BLOCK_COLUMNS: usize = 256;
/// The most columns of a view that are asked whether they depend on a doubted confound.
const WITNESSES: usize = 256;

/// Reads columns whole, as unit vectors over the rows that count. Its methods take those rows.
pub struct Reader {
    pub(super) precision: Vec<f64>,
    /// Runs of consecutive rows that count.
    runs: Vec<Range<usize>>,
    /// Each row's share of the total weight.
    pub shares: Vec<f64>,
    /// In a reversible fit, each column goes on with the one this far to its right.
    partner: Option<usize>,
    pub sample: Sample,
    pub(in crate::whiten) regressors: Option<Regressors>,
}

impl Reader {
    pub fn new(rows: &Rows, options: &Options) -> Result<Self> {
        memory::check_room(6.0 * rows.width() as f64, "a list of the columns")?;
        memory::check_room(4.0 * rows.len() as f64, "the list of usable rows")?;
        let (mut runs, mut weights, mut dropped) = (Vec::<Range<usize>>::new(), Vec::new(), 0);
        if rows.is_filtered() {
            rows.usable(|block, kept| {
                dropped += block.dropped as u64;
                for (place, &row) in kept.iter().enumerate() {
                    weights.push(block.weights.get(place).copied().unwrap_or(1.0));
                    match runs.last_mut() {
                        Some(run) if run.end == row => run.end += 1,
                        _ => runs.push(row..row + 1),
                    }
                }
            })?;
        } else {
            runs.push(0..rows.len());
            weights.resize(rows.len(), 1.0);
        }
        let sums = [weights.iter().sum(), weights.iter().map(|weight| weight * weight).sum()];
        let sample = Sample::new(weights.len() as u64, sums, dropped, options.relative_weights)?;
        let (layout, copies) = (rows.layout(), 1 + usize::from(options.reversible));
        let shares =
            weights.repeat(copies).into_iter().map(|w| w / sums[0] / copies as f64).collect();
        let partner = options.reversible.then(|| layout.view(1).start);
        let mut reader =
            Self { precision: rows.precision(), runs, shares, partner, sample, regressors: None };
        if let Some(range) = layout.confounds() {
            let witnesses = || {
                let leading = (0..layout.view_count()).map(|view| layout.view(view));
                let leading =
                    leading.map(|range| range.start..range.end.min(range.start + WITNESSES));
                let roots =
                    leading.map(|range| reader.read(rows, range)).collect::<Result<Vec<_>>>()?;
                let vectors: Vec<_> = roots.iter().map(|(root, _)| root.vectors.view()).collect();
                Ok(concatenate(Axis(0), &vectors).expect("all run over the same rows"))
            };
            let context =
                Context { sample, resolution: Resolution::OF_ROWS, epsilon: options.epsilon };
            let regressors =
                Regressors::from_root(reader.read(rows, range)?.0, witnesses, &context)?;
            (reader.sample.confound_rank, reader.regressors) =
                (regressors.rank(), Some(regressors));
        }
        Ok(reader)
    }

    /// The regression that was removed, from the coefficients that [`Self::read`] gave, in order.
    pub fn confounds(&self, coefficients: &[Array2<f64>]) -> Result<Option<Confounds>> {
        let blocks: Vec<_> = coefficients.iter().map(|rows| rows.view()).collect();
        let found = self.regressors.as_ref().zip(concatenate(Axis(1), &blocks).ok());
        found.map(|(regressors, all)| regressors.with_coefficients(all)).transpose()
    }

    /// The length of a column.
    pub fn len(&self) -> usize {
        self.shares.len()
    }

    /// The directions in which a column can vary, once it is centred and free of the confounds.
    pub fn dimension(&self) -> usize {
        self.len().saturating_sub(1 + self.sample.confound_rank)
    }

    fn copy(&self, rows: &Rows, columns: Range<usize>, mut shift: Option<Shift>) -> Padded {
        let (mut block, mut filled) = (Padded::zeros(self.len(), columns.len()), 0);
        for offset in [Some(0), self.partner].into_iter().flatten() {
            for run in &self.runs {
                let columns = columns.start + offset..columns.end + offset;
                rows.copy_shifted(run.clone(), columns, (&mut block, filled), shift.as_mut());
                filled += run.len();
            }
        }
        block
    }

    /// A list of stored entries for each of these columns, if they are sparse and used as they stand.
    pub(super) fn stored(&self, rows: &Rows, columns: Range<usize>) -> Option<Entries> {
        let plain = rows.is_sparse() && self.partner.is_none() && self.regressors.is_none();
        Some(
            plain
                .then(|| rows.stored_entries(&self.runs, columns.clone()))??
                .transposed(columns.len()),
        )
    }

    /// What turns `vectors` over the rows into weights for [`Self::project`].
    pub(super) fn row_weights(&self, mut vectors: Array2<f64>) -> Array2<f64> {
        // The columns will be taken as given, so what they share with the confounds must count for
        // nothing. So must the constant that a rounded mean leaves in them.
        if let Some(Regressors { vectors: confounds, .. }) = &self.regressors {
            let overlap = product(&vectors, &confounds.t());
            subtract_product(&mut vectors, &overlap, confounds);
        }
        let shares = ndarray::aview1(&self.shares);
        vectors *= &(&shares * self.sample.bessel_correction()).sqrt();
        &vectors - &(vectors.sum_axis(Axis(1)).insert_axis(Axis(1)) * shares)
    }

    /// The dot products of some vectors with what [`Self::read`] gave for these columns, at a
    /// fraction of its cost.
    pub(super) fn project(
        &self,
        rows: &Rows,
        row_weights: &Array2<f64>,
        range: Range<usize>,
        columns: &Columns,
    ) -> Array2<f64> {
        let block = self.copy(rows, range, Some(Shift::new(columns.mean.to_vec())));
        let mut found = product(row_weights, &block.view());
        found *= &columns.inverse_std();
        found
    }

    /// These columns, standardised and free of the confounds, and the coefficients removed.
    pub fn read(&self, rows: &Rows, columns: Range<usize>) -> Result<(Root, Option<Array2<f64>>)> {
        let (mut block, precision) =
            (self.copy(rows, columns.clone(), None), &self.precision[columns]);
        let mut root = vectorised(
            #[inline(always)]
            || self.standardise(&mut block, precision),
        );
        if root.columns.mean.iter().any(|mean| !mean.is_finite()) {
            rows.usable(|_, _| ())?;
        }
        let coefficients =
            self.regressors.as_ref().map(|regressors| regressors.remove_from(&mut root));
        Ok((root, coefficients))
    }

    #[inline(always)]
    fn standardise(&self, block: &mut Padded, precision: &[f64]) -> Root {
        let (n, width, unbiased) = (block.rows(), block.columns(), self.sample.bessel_correction());
        let roots: Vec<f64> = self.shares.iter().map(|share| (share * unbiased).sqrt()).collect();
        let found = arch().dispatch(Centring { block, shares: &self.shares, roots: &roots });
        let part = |which: usize, j: usize| found[j / LINE][which][j % LINE];
        let mean = (0..width).map(|j| part(1, j) / part(0, j)).collect();
        let std = (0..width).map(|j| part(2, j).sqrt() / part(0, j)).collect();
        let columns = Columns::new(mean, std, |j| precision[j], self.precision.len());
        let inverse: Vec<f64> =
            (0..width).map(|j| reciprocal(columns.std[j] * part(0, j))).collect();
        let mut entries = Vec::with_capacity(n * width);
        for row in 0..n {
            entries.extend(
                block.row(row).iter().zip(&inverse).map(|(value, inverse)| value * inverse),
            );
        }
        let vectors = Array2::from_shape_vec((n, width), entries).expect("one entry per place");
        Root { vectors: vectors.reversed_axes(), columns }
    }
}

/// Scales, centres and weighs a block, a line of whole columns at a time so that they stay in cache.
struct Centring<'a> {
    block: &'a mut Padded,
    shares: &'a [f64],
    roots: &'a [f64],
}

impl WithSimd for Centring<'_> {
    /// For each line of columns: their scales, and in those units their means and sums of squares.
    type Output = Vec<[[f64; LINE]; 3]>;

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) -> Self::Output {
        let Self { block, shares, roots } = self;
        let (step, mut found) = (block.stride() / LINE, Vec::new());
        for strip in 0..block.columns().div_ceil(LINE) {
            let lines = &mut block.as_mut_slice().as_chunks_mut::<LINE>().0[strip..];
            let [mut largest, mut mean, mut rest, mut squares] = [Lanes::splat(simd, 0.0); 4];
            for row in 0..shares.len() {
                largest = largest.max(Lanes { values: lines[row * step], simd }.abs());
            }
            let scale = Lanes { values: largest.values.map(unit_scale), simd };
            // Centring twice makes a large mean cost no digits.
            for (row, &share) in shares.iter().enumerate() {
                mean = mean + Lanes { values: lines[row * step], simd } * scale * share;
            }
            for (row, &share) in shares.iter().enumerate() {
                rest = rest + (Lanes { values: lines[row * step], simd } * scale - mean) * share;
            }
            for (row, &root) in roots.iter().enumerate() {
                let line = (Lanes { values: lines[row * step], simd } * scale - mean - rest) * root;
                (lines[row * step], squares) = (line.values, squares.plus_product(line, line));
            }
            found.push([scale, mean + rest, squares].map(|lanes| lanes.values));
        }
        found
    }
}
