//! The moments of rows that hold sparse tables, at a cost that follows the stored entries.

use std::ops::Range;

use ndarray::{Array1, Array2, ArrayViewMut2, aview1};

use super::{Moments, Preconditioner, Source};
use crate::Result;
use crate::kernels::vectorised;
use crate::kernels::vectors::add_multiple;
use crate::linalg::Entries;
use crate::rows::{Rows, Split, Table};
use crate::runtime::threads;

/// Longer sums would round by more than 1e-12 where their terms are all alike.
const LONGEST_RUN: usize = 1 << 17;

/// Into how many runs to cut the rows, and the work in them all.
pub(super) fn plan(rows: &Rows) -> (usize, f64) {
    let (len, stored) = (rows.len(), rows.stored_count(0..rows.len()) as f64);
    // A scattered product costs as much as about 30 operations of a dense one.
    let flops = 30.0 * stored * (0.5 * stored / len.max(1) as f64 + 10.0);
    let affordable = (flops / (300.0 * (rows.width() as f64).powi(2) + 1e7)).clamp(1.0, 8.0);
    match len.div_ceil(LONGEST_RUN).max(affordable as usize) {
        1 => (1, flops),
        runs => (runs.next_multiple_of(2), flops),
    }
}

pub(super) fn sum(rows: &Rows, run: Range<usize>) -> Result<Moments> {
    let (split, width) = (Split::new(rows, run.clone())?, rows.width());
    let (columns, least) = (&split.dense_columns, width * width / 8);
    let mut dense = Moments::empty(columns.len());
    for part in split.parts(least).filter(|_| !columns.is_empty()) {
        let block = split.dense(part.clone());
        let rows = Rows::new(vec![Table::new("rows", block.view())])?;
        let rows = rows.weighted(split.weights_of(&part).map(aview1))?;
        dense.merge(&rows.moments(&Preconditioner::default())?);
    }

    let mut moments = Moments { dropped: split.dropped, ..Moments::empty(width) };
    let positive: Vec<f64> = split.weights.iter().copied().filter(|&w| w > 0.0).collect();
    moments.count(if rows.is_filtered() { positive.len() } else { run.len() }, &positive);
    let (mut entries, mut cross) = (Entries::default(), Array2::zeros((width, columns.len())));
    for part in split.parts(least).filter(|_| columns.len() < width) {
        let root = |row: usize| split.weights_of(&part).map_or(1.0, |weights| weights[row].sqrt());
        split.sparse(part.clone(), &mut entries);
        if rows.is_filtered() {
            entries.scale((0..part.len()).map(root));
        }
        for (list, root) in entries.lists().zip((0..part.len()).map(root)) {
            list.iter().for_each(|(column, value)| moments.origin[column] += value * root);
        }
        let products = ArrayViewMut2::from_shape((width, width), &mut moments.products);
        entries.add_outer_products(products.expect("the products are square"));
        if !columns.is_empty() {
            let (mut block, cross) =
                (split.dense(part.clone()), cross.as_slice_mut().expect("fresh"));
            vectorised(
                #[inline(always)]
                || {
                    for (row, list) in entries.lists().enumerate() {
                        let (centred, root) = (block.row_mut(row), root(row));
                        for ((value, origin), offset) in
                            centred.iter_mut().zip(&dense.origin).zip(&dense.offset)
                        {
                            *value = (*value - origin - offset) * root;
                        }
                        for (column, value) in list.iter() {
                            add_multiple(&mut cross[column * centred.len()..], value, centred);
                        }
                    }
                },
            );
        }
        threads::check_interrupt()?;
    }
    if moments.weight > 0.0 {
        finish(&mut moments, columns, &dense, &cross);
    }
    Ok(moments)
}

/// Centres the sums of the sparse columns, and puts those of the dense ones in their places.
fn finish(moments: &mut Moments, columns: &[usize], dense: &Moments, cross: &Array2<f64>) {
    let (width, share) = (moments.width(), 1.0 / moments.weight.max(f64::MIN_POSITIVE));
    let Moments { origin, offset, products, .. } = moments;
    origin.iter_mut().for_each(|sum| *sum *= share);
    for (i, row) in products.chunks_exact_mut(width).enumerate() {
        row[..=i]
            .iter_mut()
            .zip(&*origin)
            .for_each(|(sum, mean)| *sum = *sum * share - origin[i] * mean);
    }
    for (place, &i) in columns.iter().enumerate() {
        (origin[i], offset[i]) = (dense.origin[place], dense.offset[place]);
        (0..width).for_each(|j| products[i.max(j) * width + i.min(j)] = cross[[j, place]] * share);
    }
    for (own, &i) in dense.products.chunks_exact(columns.len().max(1)).zip(columns) {
        own.iter()
            .zip(columns)
            .take_while(|(_, j)| **j <= i)
            .for_each(|(&p, j)| products[i * width + j] = p);
    }
}

/// The largest absolute value in each column; infinite for one that holds a NaN.
pub(super) fn magnitudes(rows: &Rows) -> Result<Array1<f64>> {
    let (split, mut entries) = (Split::new(rows, 0..rows.len())?, Entries::default());
    let mut largest = Array1::<f64>::zeros(rows.width());
    let mut note = |(column, value): (usize, f64)| {
        largest[column] = largest[column].max(value.abs().min(f64::INFINITY));
    };
    for part in split.parts(0) {
        for row in split.dense(part.clone()).view().outer_iter() {
            split.dense_columns.iter().copied().zip(row.iter().copied()).for_each(&mut note);
        }
        split.sparse(part, &mut entries);
        entries.lists().flat_map(|list| list.iter()).for_each(&mut note);
        threads::check_interrupt()?;
    }
    Ok(largest)
}
