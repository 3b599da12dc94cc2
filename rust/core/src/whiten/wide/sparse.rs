//! Wide sparse columns, worked on through their stored entries. Like dense ones they are centred,
//! scaled to unit length, and weighted by the root of each row's share.

use std::ops::Range;

use ndarray::{Array1, Array2, ArrayView2, Axis, aview1};

use super::reader::{BLOCK_COLUMNS, Reader};
use super::scaling::Scaling;
use crate::Result;
use crate::kernels::vectors::add_multiple;
use crate::linalg::{Entries, Shape, multiply_into, reciprocal, unit_scale};
use crate::rows::{DENSE_SHARE, Rows};
use crate::whiten::columns::Columns;

pub(super) struct SparseColumns<'a> {
    reader: &'a Reader,
    /// A list for each column, times a power of two that brings it near 1.
    entries: Entries,
    /// In those units: each column's mean in two parts, and its standard deviation.
    moments: Vec<[f64; 3]>,
    pub columns: Columns,
}

impl<'a> SparseColumns<'a> {
    /// `None` unless these columns are sparse, and are used as they stand.
    pub fn read(reader: &'a Reader, rows: &Rows, range: Range<usize>) -> Result<Option<Self>> {
        let Some(mut entries) = reader.stored(rows, range.clone()) else { return Ok(None) };
        let largest =
            entries.lists().map(|list| list.iter().fold(0.0, |most, (_, v)| v.abs().max(most)));
        let scales: Vec<f64> = largest.map(unit_scale).collect();
        entries.scale(scales.iter().copied());
        let (shares, mut moments) = (&reader.shares, Vec::with_capacity(range.len()));
        for list in entries.lists() {
            let average = |term: &dyn Fn(f64) -> f64| -> f64 {
                list.iter().map(|(row, value)| shares[row] * term(value)).sum()
            };
            let is_full = list.iter().len() == shares.len();
            let zeros = if is_full { 0.0 } else { (1.0 - average(&|_| 1.0)).max(0.0) };
            let mean = average(&|value| value);
            let rest = average(&|value| value - mean) - zeros * mean;
            let variance =
                average(&|value| (value - mean - rest).powi(2)) + zeros * (mean + rest).powi(2);
            moments.push([mean, rest, (variance * reader.sample.bessel_correction()).sqrt()]);
        }
        let unscaled = |part: fn(&[f64; 3]) -> f64| -> Array1<f64> {
            moments.iter().zip(&scales).map(|(moments, scale)| part(moments) / scale).collect()
        };
        let (mean, std) = (unscaled(|m| m[0] + m[1]), unscaled(|m| m[2]));
        if mean.iter().any(|mean| !mean.is_finite()) {
            rows.usable(|_, _| ())?;
        }
        let precision = &reader.precision;
        let columns = Columns::new(mean, std, |j| precision[range.start + j], precision.len());
        Ok(Some(Self { reader, entries, moments, columns }))
    }

    /// Adds the columns' outer products to the lower triangle, which then still needs [`centre`].
    pub fn add_to(&self, gram: &mut Array2<f64>, scaling: &Scaling) {
        let shares = &self.reader.shares;
        let roots = (&aview1(shares) * self.reader.sample.bessel_correction()).sqrt();
        let (mut sparse, mut dense) = (Entries::default(), Vec::new());
        let add_dense = |dense: &mut Vec<f64>, gram: &mut Array2<f64>| {
            let vectors = ArrayView2::from_shape((dense.len() / roots.len(), roots.len()), dense);
            let vectors = vectors.expect("whole columns were added");
            let out = (gram.view_mut(), Shape::Lower);
            multiply_into(out, Some(1.0), (vectors.t(), Shape::Full), (vectors, Shape::Full));
            dense.clear();
        };
        let columns = self.entries.lists().zip(&self.moments).zip(scaling.units(&self.columns));
        for ((list, &[mean, rest, std]), unit) in columns.filter(|(_, unit)| *unit > 0.0) {
            let factor = unit / std;
            if list.iter().map(|(row, _)| shares[row]).sum::<f64>() <= DENSE_SHARE {
                list.iter().for_each(|(row, value)| sparse.push(row, value * factor * roots[row]));
                sparse.end_list();
                continue;
            }
            let (first, standard) = (dense.len(), |value: f64| (value - mean - rest) * factor);
            dense.extend(roots.iter().map(|root| standard(0.0) * root));
            list.iter().for_each(|(row, value)| dense[first + row] = standard(value) * roots[row]);
            if dense.len() == BLOCK_COLUMNS * roots.len() {
                add_dense(&mut dense, gram);
            }
        }
        if !dense.is_empty() {
            add_dense(&mut dense, gram);
        }
        sparse.add_outer_products(gram.view_mut());
    }
}

/// Takes the constant out of the columns that were summed into the symmetric `gram`.
pub(super) fn centre(gram: &mut Array2<f64>, reader: &Reader) {
    let constant = aview1(&reader.shares).sqrt();
    let along = gram.dot(&constant);
    let along = &along - &(&constant * (0.5 * along.dot(&constant)));
    for (i, mut row) in gram.outer_iter_mut().enumerate() {
        row.scaled_add(-constant[i], &along);
        row.scaled_add(-along[i], &constant);
    }
}

/// As [`Reader::project`]. The weights, here one row for each row of data, sum to zero, so the mean
/// need be taken only from a full column, where it may be large.
pub(super) fn project(entries: &Entries, weights: &Array2<f64>, columns: &Columns) -> Array2<f64> {
    let (count, flat) = (weights.ncols(), weights.as_slice().expect("row-major"));
    let mut found = Array2::zeros((columns.mean.len(), count));
    for (j, (list, out)) in entries.lists().zip(found.axis_iter_mut(Axis(0))).enumerate() {
        let shift = if list.iter().len() == weights.nrows() { columns.mean[j] } else { 0.0 };
        let (out, inverse) = (out.into_slice().expect("fresh"), reciprocal(columns.std[j]));
        list.iter().for_each(|(row, value)| {
            add_multiple(out, (value - shift) * inverse, &flat[row * count..])
        });
    }
    found.reversed_axes()
}
