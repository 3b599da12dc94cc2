//! Every eigenpair of a tridiagonal matrix, by Cuppen's divide and conquer.
//!
//! Without the entry that joins them, the two halves are separate problems. Putting it back is a
//! change of rank one, after which each eigenvector is a combination of the halves' eigenvectors.

use ndarray::{Array2, ArrayViewMut2, Axis, s};

use super::tridiagonal::{Tridiagonal, by_rotations};
use super::{Eigen, secular};
use crate::Result;
use crate::linalg::{Shape, multiply_into, select_rows};
use crate::runtime::threads;

/// Up to this size QL steps are quicker.
const LEAF: usize = 24;

/// Unsorted, and unchecked: an iteration that does not settle leaves its last estimate.
pub(super) fn all_pairs(matrix: Tridiagonal) -> Result<Eigen> {
    let (size, negligible) = (matrix.diagonal.len(), f64::EPSILON * matrix.reach());
    let Tridiagonal { diagonal: mut values, beside } = matrix;
    let mut vectors = Array2::zeros((size, size));
    solve(&mut values, &beside, vectors.view_mut(), negligible)?;
    Ok(Eigen { values: values.into(), vectors })
}

/// Replaces the diagonal by the eigenvalues. `vectors` starts as zeros.
fn solve(
    values: &mut [f64],
    beside: &[f64],
    mut vectors: ArrayViewMut2<f64>,
    negligible: f64,
) -> Result<()> {
    let (size, half) = (values.len(), values.len() / 2);
    if size <= LEAF {
        by_rotations(values, beside, vectors, 0.25 * negligible);
        return Ok(());
    }
    let (link, (first, second)) = (beside[half - 1], values.split_at_mut(half));
    first[half - 1] -= link.abs();
    second[0] -= link.abs();
    let (upper, lower) = vectors.multi_slice_mut((s![..half, ..half], s![half.., half..]));
    let outcomes = threads::join(
        (size * size * (size + 600)) as f64 / 3.0,
        || solve(first, &beside[..half], upper, negligible),
        || solve(second, &beside[half..], lower, negligible),
    );
    outcomes.0.and(outcomes.1)?;
    let root = link.abs().sqrt();
    let end = |i: usize| match i < half {
        true => root * vectors[[i, half - 1]],
        false => root.copysign(link) * vectors[[i, half]],
    };
    let z = (0..size).map(end).collect();
    let reach = (0..size).map(|i| if i < half { Reach::First } else { Reach::Second }).collect();
    let mut merge = Merge { values, vectors, z, reach };
    let changing = merge.deflate(negligible, root);
    merge.combine(&changing)
}

/// The halves in which a vector is not zero.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Reach {
    First,
    Both,
    Second,
}

/// The problem `diag(values) + z zᵗ`, in the basis of `vectors`.
struct Merge<'a, 'view> {
    values: &'a mut [f64],
    vectors: ArrayViewMut2<'view, f64>,
    z: Vec<f64>,
    reach: Vec<Reach>,
}

impl Merge<'_, '_> {
    /// The pairs that z changes, by ascending value. Of two with equal values, it need change only one.
    fn deflate(&mut self, negligible: f64, z_length: f64) -> Vec<usize> {
        let Self { values, vectors, z, reach } = self;
        let mut order: Vec<usize> =
            (0..z.len()).filter(|&i| z[i].abs() * z_length > negligible).collect();
        order.sort_by(|&i, &j| values[i].total_cmp(&values[j]));
        let mut changing: Vec<usize> = Vec::with_capacity(order.len());
        for j in order {
            let close = |&mut i: &mut usize| {
                let coupling = (values[j] - values[i]) * (z[i] * z[j]).abs();
                coupling <= negligible * (z[i] * z[i] + z[j] * z[j])
            };
            if let Some(i) = changing.pop_if(close) {
                let length = z[i].hypot(z[j]);
                let (cosine, sine) = (z[j] / length, z[i] / length);
                let moved = sine * sine * (values[j] - values[i]);
                (values[i], values[j], z[j]) = (values[i] + moved, values[j] - moved, length);
                let (freed, kept) = vectors.multi_slice_mut((s![i, ..], s![j, ..]));
                ndarray::Zip::from(freed).and(kept).for_each(|a, b| {
                    (*a, *b) = (cosine * *a - sine * *b, sine * *a + cosine * *b);
                });
                if reach[i] != reach[j] {
                    reach[j] = Reach::Both;
                }
            }
            changing.push(j);
        }
        changing
    }

    /// Replaces the changing pairs by the new ones, which take the first rows.
    fn combine(self, changing: &[usize]) -> Result<()> {
        let Self { values, mut vectors, z, reach } = self;
        let (count, half) = (changing.len(), values.len() / 2);
        let pick = |from: &[f64], rows: &[usize]| rows.iter().map(|&i| from[i]).collect::<Vec<_>>();
        let ascending = pick(values, changing);
        let roots = secular::roots(&ascending, &pick(&z, changing))?;
        // Grouped by reach, so that the products skip the zeros.
        let mut rows = changing.to_vec();
        rows.sort_by_key(|&i| reach[i]);
        let mixing = secular::vectors(&pick(values, &rows), &pick(&z, &rows), &ascending, &roots)?;
        let after = |last: Reach| rows.partition_point(|&i| reach[i] <= last);
        let parts = [(0..after(Reach::Both), 0..half), (after(Reach::First)..count, half..z.len())];
        let old = parts
            .clone()
            .map(|(used, columns)| select_rows(&vectors.slice(s![.., columns]), &rows[used]));
        let mut unchanged = vec![true; z.len()];
        rows.iter().for_each(|&i| unchanged[i] = false);
        for (from, &to) in
            (0..count).filter(|&i| unchanged[i]).zip(rows.iter().filter(|&&i| i >= count))
        {
            let (source, mut target) = vectors.multi_slice_mut((s![from, ..], s![to, ..]));
            target.assign(&source);
            values[to] = values[from];
        }
        values.iter_mut().zip(&roots).for_each(|(value, root)| *value = root.value());
        let mut new = vectors.split_at(Axis(0), count).0;
        for ((used, columns), old) in parts.into_iter().zip(old) {
            let (mixing, old) =
                ((mixing.slice(s![.., used]), Shape::Full), (old.view(), Shape::Full));
            multiply_into((new.slice_mut(s![.., columns]), Shape::Full), None, mixing, old);
        }
        Ok(())
    }
}
