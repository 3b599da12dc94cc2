//! The singular value decomposition, by layers of symmetric eigenproblems.
//!
//! The eigenvectors of `A Aᵗ` cost half a library SVD, but squaring blurs the small singular values.
//! So each round keeps only those near its largest, and decomposes what is left at its own scale.

use ndarray::{Array1, Array2, ArrayRef2, s};

use super::eigen::eigenvalues;
use super::{
    gram, leading_eigen, product, scatter, squared_norm, subtract_product, symmetric_eigen, to_faer,
};
use crate::runtime::shortcut::Shortcut;
use crate::{Result, invalid};

/// A round keeps singular values down to this share of its largest. Its vectors are then orthogonal
/// to about machine epsilon over the square of it.
const LAYER_DEPTH: f64 = 1.0 / 64.0;

/// `matrix ≈ leftᵗ · diag(values) · right`, with the values descending and orthonormal rows.
pub struct Svd {
    pub left: Array2<f64>,
    pub values: Array1<f64>,
    pub right: Array2<f64>,
}

/// The leading `count` singular triplets, or all of them if there are fewer.
/// Entries must be of a size whose square is representable.
pub fn svd(matrix: &ArrayRef2<f64>, count: usize) -> Result<Svd> {
    if matrix.nrows() > matrix.ncols() {
        let Svd { left, values, right } = svd(&matrix.t(), count)?;
        return Ok(Svd { left: right, values, right: left });
    }
    let count = count.min(matrix.nrows());
    if !Shortcut::LayeredSvd.is_on() {
        let found = to_faer(matrix.view()).thin_svd().map_err(|error| invalid!("{error:?}"))?;
        return Ok(Svd {
            left: Array2::from_shape_fn((count, matrix.nrows()), |(i, j)| found.U()[(j, i)]),
            values: found.S().column_vector().iter().take(count).copied().collect(),
            right: Array2::from_shape_fn((count, matrix.ncols()), |(i, j)| found.V()[(j, i)]),
        });
    }
    let squares = gram(matrix);
    let mut eigen = leading_eigen(&squares, count)?;
    if layer_size(&eigen.values) < count && eigen.values.len() < squares.nrows() {
        eigen = symmetric_eigen(&squares)?;
    }
    let mut layer = layer_size(&eigen.values);
    let mut left = eigen.vectors;
    if layer >= count {
        left = left.slice_move(s![..count, ..]);
    }
    // Rows of `right` from `done` on are those of `left · matrix`, not yet resolved.
    let mut right = product(&left, matrix);
    let mut values = Array1::zeros(right.nrows());
    let negligible = eigen.values.first().map_or(0.0, |top| top * f64::EPSILON.powi(2) / 64.0);
    let (mut done, mut exhausted) = (0, false);
    loop {
        for i in done..(done + layer).min(count) {
            let mut row = right.row_mut(i);
            let length = row.dot(&row).sqrt();
            row *= 1.0 / length;
            values[i] = if exhausted { 0.0 } else { length };
        }
        done += layer;
        if done >= count {
            break;
        }
        project_out_leading(&mut right, done);
        if squared_norm(&right.slice(s![done.., ..])) <= negligible.max(f64::MIN_POSITIVE) {
            // The rest is zero, so any orthonormal completion serves.
            let mut rest = right.slice_mut(s![done.., ..]);
            rest.iter_mut().enumerate().for_each(|(i, entry)| *entry = scatter(i + (done << 32)));
            project_out_leading(&mut right, done);
            exhausted = true;
        }
        let eigen = symmetric_eigen(&gram(&right.slice(s![done.., ..])))?;
        layer = layer_size(&eigen.values).max(1);
        for vectors in [&mut left, &mut right] {
            let mut rest = vectors.slice_mut(s![done.., ..]);
            let rotated = product(&eigen.vectors, &rest);
            rest.assign(&rotated);
        }
    }
    // Equal values may have come out a rounding error out of order.
    for i in 1..count {
        values[i] = values[i].min(values[i - 1]);
    }
    Ok(Svd {
        left: left.slice_move(s![..count, ..]),
        values: values.slice_move(s![..count]),
        right: right.slice_move(s![..count, ..]),
    })
}

/// The values of [`svd`], each within about 1e-11 of the largest.
pub fn singular_values(matrix: &ArrayRef2<f64>, count: usize) -> Result<Array1<f64>> {
    let short = if matrix.nrows() > matrix.ncols() { matrix.t() } else { matrix.view() };
    if (1..=short.nrows()).contains(&count) {
        let squares = eigenvalues(&gram(&short))?;
        if squares[count - 1] > 1e-10 * squares[0] {
            return Ok(squares.slice(s![..count]).sqrt());
        }
    }
    Ok(svd(matrix, count)?.values)
}

fn layer_size(squares: &Array1<f64>) -> usize {
    let floor = |top: &f64| (top * LAYER_DEPTH.powi(2)).max(f64::MIN_POSITIVE);
    let floor = squares.first().map_or(0.0, floor);
    squares.iter().take_while(|&&square| square > floor).count()
}

/// Makes the rows from `leading` on orthogonal to the orthonormal rows before them.
fn project_out_leading(rows: &mut Array2<f64>, leading: usize) {
    let (head, mut rest) = rows.view_mut().split_at(ndarray::Axis(0), leading);
    // Once leaves errors in proportion to what was removed, which may dwarf what remains.
    for _ in 0..2 {
        let overlap = product(&rest, &head.t());
        subtract_product(&mut rest, &overlap, &head);
    }
}

/// The given rows, in that order. (`ndarray`'s `select` is several times slower.)
pub fn select_rows(matrix: &ArrayRef2<f64>, rows: &[usize]) -> Array2<f64> {
    let mut entries = Vec::with_capacity(rows.len() * matrix.ncols());
    for row in rows.iter().map(|&row| matrix.row(row)) {
        match row.as_slice() {
            Some(row) => entries.extend_from_slice(row),
            None => row.for_each(|&entry| entries.push(entry)),
        }
    }
    Array2::from_shape_vec((rows.len(), matrix.ncols()), entries).expect("whole rows were copied")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::linalg::testing::{assert_close, scattered};

    fn orthonormal(rows: usize, columns: usize, seed: usize) -> Array2<f64> {
        let square = scattered(columns, columns, seed);
        symmetric_eigen(&(&square + &square.t())).unwrap().vectors.slice_move(s![..rows, ..])
    }

    #[test]
    fn recovers_planted_spectra() {
        let spectra: [fn(usize) -> f64; 5] = [
            |i| 0.97_f64.powi(i as i32),
            |i| 0.1_f64.powi(i as i32),
            |i| if i < 2 { 0.9 } else { 0.0 },
            |i| if i < 3 { 0.5 } else { 1e-9 },
            |_| 0.0,
        ];
        for (m, n) in [(1, 1), (4, 4), (5, 9), (30, 20), (140, 140)] {
            for spectrum in spectra {
                let k = m.min(n);
                let values = Array1::from_shape_fn(k, spectrum);
                let matrix = (&orthonormal(k, m, 1).t() * &values).dot(&orthonormal(k, n, 2));
                let found = svd(&matrix, k).unwrap();
                assert_close(&found.values, &values, 1e-14);
                assert_close(&gram(&found.left), &Array2::eye(k), 1e-11);
                assert_close(&gram(&found.right), &Array2::eye(k), 1e-11);
                assert_close(&(&found.left.t() * &found.values).dot(&found.right), &matrix, 1e-13);
            }
        }
    }
}
