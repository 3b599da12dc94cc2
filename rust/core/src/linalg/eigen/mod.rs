//! The symmetric eigenproblem, with every answer checked.
//!
//! Our own solver is quicker than faer's, most of all at a few hundred rows. Should its answer ever fail the
//! check, faer's is tried.

mod divide;
mod reduction;
mod secular;
mod tridiagonal;

use ndarray::{Array1, Array2, ArrayRef2, Axis};

use super::{dot, scatter, select_rows, squared_norm, to_faer, unit_scale};
use crate::runtime::shortcut::Shortcut;
use crate::{Result, invalid};

/// `matrix = vectorsᵗ · diag(values) · vectors`, with the values descending.
pub struct Eigen {
    pub values: Array1<f64>,
    pub vectors: Array2<f64>,
}

/// Single eigenpairs are worth finding if fewer than one in this many is wanted.
const FEW: usize = 6;

pub fn symmetric_eigen(symmetric: &ArrayRef2<f64>) -> Result<Eigen> {
    leading_eigen(symmetric, symmetric.nrows())
}

/// At least the `count` largest eigenpairs; all of them where that costs little more.
pub fn leading_eigen(symmetric: &ArrayRef2<f64>, count: usize) -> Result<Eigen> {
    let scale = unit_scale(
        symmetric.fold(0.0, |most: f64, &v| if v.abs() > most { v.abs() } else { most }),
    );
    let rescaled = (!(1e-3..1e3).contains(&scale)).then(|| symmetric * scale);
    let (matrix, scale) = rescaled.as_deref().map_or((symmetric, 1.0), |matrix| (matrix, scale));
    let own = Shortcut::Eigensolver.is_on().then(|| by_reduction(matrix, count)).transpose()?;
    let explains = |eigen: &Eigen| eigen.explains(matrix);
    let checked = own.filter(explains).or_else(|| by_faer(matrix).filter(explains));
    let mut eigen = checked.ok_or_else(|| {
        invalid!("an eigendecomposition did not converge; check the input for extreme values")
    })?;
    eigen.values /= scale;
    Ok(eigen)
}

/// The eigenvalues alone, descending, of a matrix whose entries' squares are representable.
pub fn eigenvalues(symmetric: &ArrayRef2<f64>) -> Result<Array1<f64>> {
    let (size, norm) = (symmetric.nrows(), squared_norm(symmetric));
    if Shortcut::Eigensolver.is_on() && (1e-6..1e6).contains(&norm) {
        let (reduced, mut none) = (reduction::reduce(symmetric)?.0, Array2::zeros((size, 0)));
        let (negligible, mut values) = (f64::EPSILON * reduced.reach() / 4.0, reduced.diagonal);
        tridiagonal::by_rotations(&mut values, &reduced.beside, none.view_mut(), negligible);
        // Rotations keep the norm, so it shows whether anything is left off the diagonal.
        if (dot(&values, &values) - norm).abs() <= 16.0 * (size + 4) as f64 * f64::EPSILON * norm {
            values.sort_by(|a, b| b.total_cmp(a));
            return Ok(values.into());
        }
    }
    Ok(symmetric_eigen(symmetric)?.values)
}

/// Reduces to tridiagonal form, finds eigenpairs there, and carries them back.
fn by_reduction(symmetric: &ArrayRef2<f64>, count: usize) -> Result<Eigen> {
    let (reduced, reflections) = reduction::reduce(symmetric)?;
    let mut eigen = match count * FEW < symmetric.nrows() {
        true => reduced.leading(count),
        false => divide::all_pairs(reduced)?.sorted(),
    };
    reflections.carry_back(&mut eigen.vectors)?;
    Ok(eigen)
}

fn by_faer(symmetric: &ArrayRef2<f64>) -> Option<Eigen> {
    let found = to_faer(symmetric.t()).self_adjoint_eigen(faer::Side::Lower).ok()?;
    let values = found.S().column_vector().iter().copied().collect();
    let vectors = Array2::from_shape_fn(symmetric.dim(), |(i, j)| found.U()[(j, i)]);
    Some(Eigen { values, vectors }.sorted())
}

impl Eigen {
    fn sorted(self) -> Self {
        let mut order: Vec<usize> = (0..self.values.len()).collect();
        order.sort_by(|&i, &j| self.values[j].total_cmp(&self.values[i]));
        Self {
            values: self.values.select(Axis(0), &order),
            vectors: select_rows(&self.vectors, &order),
        }
    }

    /// Probes with a mixture of all the vectors: each must be an eigenvector, and all orthonormal.
    fn explains(&self, symmetric: &ArrayRef2<f64>) -> bool {
        let size = symmetric.nrows();
        let weights = Array1::from_shape_fn(self.values.len(), scatter);
        let (mut mixture, mut image) = (Array1::zeros(size), Array1::zeros(size));
        for ((vector, &weight), value) in self.vectors.outer_iter().zip(&weights).zip(&self.values)
        {
            mixture.scaled_add(weight, &vector);
            image.scaled_add(weight * value, &vector);
        }
        let tolerance = 16.0 * (size + 4) as f64 * f64::EPSILON;
        let largest = self.values.fold(0.0, |largest, value| value.abs().max(largest));
        let agrees = |matrix: &ArrayRef2<f64>, expected: &Array1<f64>, tolerance: f64| {
            let mut rows = matrix.outer_iter().zip(expected);
            rows.all(|(row, expected)| (row.dot(&mixture) - expected).abs() <= tolerance)
        };
        agrees(symmetric, &image, tolerance * largest) && agrees(&self.vectors, &weights, tolerance)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::linalg::gram;
    use crate::linalg::testing::{assert_close, scattered};

    fn tridiagonal(
        size: usize,
        diagonal: fn(usize) -> f64,
        beside: fn(usize) -> f64,
    ) -> Array2<f64> {
        Array2::from_shape_fn((size, size), |(i, j)| match i.abs_diff(j) {
            0 => diagonal(i),
            1 => beside(i.min(j)),
            _ => 0.0,
        })
    }

    fn awkward_matrices(size: usize) -> Vec<Array2<f64>> {
        let random = gram(&scattered(size, size + 3, 2)) / size as f64;
        let rotation = by_faer(&random).unwrap().vectors;
        let spectra: [fn(usize) -> f64; 6] = [
            |i| if i < 5 { 0.9 } else { 0.3 },
            |i| if i < 3 { 1.0 } else { 0.0 },
            |i| 0.7_f64.powi(i as i32),
            |i| 1.0 + 1e-15 * i as f64,
            |i| (i % 4) as f64 - 1.5 + 1e-11 * scatter(i),
            |i| 1.0 - 0.5_f64.powi(i as i32),
        ];
        let planted = spectra.map(|spectrum| {
            let matrix = (&rotation.t() * &Array1::from_shape_fn(size, spectrum)).dot(&rotation);
            (&matrix + &matrix.t()) / 2.0
        });
        let units = Array1::from_shape_fn(size, |i| 10_f64.powf(-4.0 - 4.0 * scatter(i)));
        let others = [
            &random * &units * units.view().insert_axis(Axis(1)),
            random,
            Array2::eye(size),
            Array2::zeros((size, size)),
            Array2::ones((size, size)),
            tridiagonal(size, |_| 2.0, |_| -1.0),
            tridiagonal(size, |_| 0.0, |i| scatter(i).powi(9)),
            // Wilkinson's matrices, barely joined, have eigenvalues in very tight clusters.
            tridiagonal(size, |i| (i % 21).abs_diff(10) as f64, |i| [1.0, 1e-9][i % 21 / 20]),
        ];
        planted.into_iter().chain(others).collect()
    }

    #[test]
    fn our_own_solver_agrees_with_nalgebra_without_falling_back() {
        for size in [1, 2, 3, 9, 25, 64, 131, 350] {
            for (kind, matrix) in awkward_matrices(size).into_iter().enumerate() {
                let copy = nalgebra::DMatrix::from_iterator(size, size, matrix.iter().copied());
                let mut expected = copy.symmetric_eigenvalues().as_slice().to_vec();
                expected.sort_by(|a, b| b.total_cmp(a));
                let tolerance = 1e-13 * expected[0].max(-expected[size - 1]) + 1e-90;
                assert_close(
                    &eigenvalues(&matrix).unwrap(),
                    &ndarray::aview1(&expected),
                    tolerance,
                );
                for count in [size, size / 12] {
                    let found = by_reduction(&matrix, count).unwrap();
                    let count = found.values.len();
                    assert!(found.explains(&matrix), "kind {kind}, {count} of {size}");
                    assert_close(&found.values, &ndarray::aview1(&expected[..count]), tolerance);
                    assert_close(&gram(&found.vectors), &Array2::eye(count), 1e-13);
                }
            }
        }
    }

    #[test]
    fn a_wrong_answer_is_caught() {
        for size in [1, 2, 7, 40, 150] {
            let matrix = gram(&scattered(size, size + 3, 1));
            let mut found = by_faer(&matrix).unwrap();
            assert!(found.explains(&matrix));
            found.vectors[[0, 0]] += 1e-8;
            assert!(!found.explains(&matrix));
        }
    }
}
