//! Reading the rows a block of whole columns at a time.

use std::ops::Range;

use ndarray::{Array1, Array2, Axis, s};

use crate::linalg::{product, unit_scale};
use crate::pairs::joint::{Columns, Sample, reciprocal};
use crate::pairs::options::SideOptions;
use crate::pairs::root::{Basis, Root};
use crate::rows::{Rows, Shift};
use crate::simd::{Padded, vectorised};
use crate::{Result, memory};

/// Reads columns whole, as unit vectors over the rows that count.
pub struct Reader<'a> {
    rows: &'a Rows<'a>,
    precision: Array1<f64>,
    /// Runs of consecutive rows that count.
    runs: Vec<Range<usize>>,
    weights: Vec<f64>,
    pub sample: Sample,
    pub(in crate::pairs) confounds: Option<(Columns, Basis)>,
}

impl<'a> Reader<'a> {
    pub fn new(rows: &'a Rows<'a>) -> Result<Self> {
        memory::check_room(4.0 * rows.width() as f64, "a list of the columns")?;
        let (mut runs, mut weights, mut dropped) = (Vec::<Range<usize>>::new(), Vec::new(), 0);
        if rows.is_filtered() {
            memory::check_room(4.0 * rows.len() as f64, "the list of usable rows")?;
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
            memory::check_room(rows.len() as f64, "a column of the rows")?;
            runs.push(0..rows.len());
            weights.resize(rows.len(), 1.0);
        }
        let sample = Sample::counted(weights.len() as u64, weights.iter().sum(), dropped)?;
        Ok(Self { rows, precision: rows.precision(), runs, weights, sample, confounds: None })
    }

    /// From now on, regresses out any columns from `first` on.
    pub fn remove_confounds(&mut self, first: usize) -> Result<()> {
        if first < self.rows.width() {
            let (root, _) = self.read(first..self.rows.width())?;
            let basis = root.whiten(&SideOptions::default())?;
            self.sample.confound_rank = basis.whitening.rank();
            self.confounds = Some((root.columns, basis));
        }
        Ok(())
    }

    pub fn len(&self) -> usize {
        self.weights.len()
    }

    fn copy(&self, columns: Range<usize>, mut shift: Option<Shift>) -> Padded {
        let mut block = Padded::zeros(self.len(), columns.len());
        let mut filled = 0;
        for run in &self.runs {
            self.rows.copy_shifted(
                run.clone(),
                columns.clone(),
                (&mut block, filled),
                shift.as_mut(),
            );
            filled += run.len();
        }
        block
    }

    /// The dot products of `vectors` with columns that were read before, as `read` gave them.
    /// The vectors must be combinations of such columns, so that no confound is left to remove.
    pub(super) fn project(
        &self,
        vectors: &Array2<f64>,
        range: Range<usize>,
        columns: &Columns,
    ) -> Array2<f64> {
        let block = self.copy(range, Some(Shift::new(columns.mean.to_vec())));
        let total: f64 = self.weights.iter().sum();
        let roots: Array1<f64> =
            self.weights.iter().map(|weight| (weight / (total - 1.0)).sqrt()).collect();
        let mut weighted = vectors * &roots;
        // The mean is rounded, so a constant is left in each column; make it count for nothing.
        let along = weighted.sum_axis(Axis(1)) / roots.dot(&roots);
        weighted -= &(along.insert_axis(Axis(1)) * roots.pow2());
        product(&weighted, &block.view()) * columns.spread.mapv(reciprocal)
    }

    /// These columns, standardised and free of the confounds, and the coefficients removed.
    pub(super) fn read(&self, columns: Range<usize>) -> Result<(Root, Option<Array2<f64>>)> {
        let mut block = self.copy(columns.clone(), None);
        let precision = self.precision.slice(s![columns]).to_vec();
        let mut root = vectorised(
            #[inline(always)]
            || standardise(&mut block, &self.weights, &precision),
        );
        if root.columns.mean.iter().any(|mean| !mean.is_finite()) {
            self.rows.usable(|_, _| ())?;
        }
        let coefficients =
            self.confounds.as_ref().map(|(columns, basis)| root.remove((columns, basis)));
        Ok((root, coefficients))
    }
}

#[inline(always)]
fn standardise(block: &mut Padded, weights: &[f64], precision: &[f64]) -> Root {
    let (n, width, total) = (block.rows(), block.columns(), weights.iter().sum::<f64>());
    let mut scale = vec![0.0; width];
    for row in 0..n {
        scale
            .iter_mut()
            .zip(block.row(row))
            .for_each(|(s, v)| *s = if v.abs() > *s { v.abs() } else { *s });
    }
    scale.iter_mut().for_each(|scale| *scale = unit_scale(*scale));
    // Centring twice makes a large mean cost no digits.
    let (mut mean, mut rest, mut squares) = (vec![0.0; width], vec![0.0; width], vec![0.0; width]);
    for (row, share) in weights.iter().map(|weight| weight / total).enumerate() {
        for ((value, scale), mean) in block.row_mut(row).iter_mut().zip(&scale).zip(&mut mean) {
            *value *= scale;
            *mean += share * *value;
        }
    }
    for (row, share) in weights.iter().map(|weight| weight / total).enumerate() {
        for ((value, mean), rest) in block.row_mut(row).iter_mut().zip(&mean).zip(&mut rest) {
            *value -= mean;
            *rest += share * *value;
        }
    }
    for (row, root) in weights.iter().map(|weight| (weight / (total - 1.0)).sqrt()).enumerate() {
        for ((value, rest), square) in block.row_mut(row).iter_mut().zip(&rest).zip(&mut squares) {
            *value = (*value - rest) * root;
            *square += *value * *value;
        }
    }
    let mean = (0..width).map(|j| (mean[j] + rest[j]) / scale[j]).collect();
    let spread = (0..width).map(|j| squares[j].sqrt() / scale[j]).collect();
    let columns = Columns::new(mean, spread, |j| precision[j]);
    let inverse: Vec<f64> = (0..width).map(|j| reciprocal(columns.spread[j] * scale[j])).collect();
    let mut entries = Vec::with_capacity(n * width);
    for row in 0..n {
        entries.extend(block.row(row).iter().zip(&inverse).map(|(value, inverse)| value * inverse));
    }
    let vectors = Array2::from_shape_vec((n, width), entries).expect("one entry per place");
    Root::new(vectors.reversed_axes(), columns)
}
