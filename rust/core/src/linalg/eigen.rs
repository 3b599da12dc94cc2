//! The symmetric eigenproblem, with every answer checked.

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::evd::{ComputeEigenvectors, self_adjoint_evd, self_adjoint_evd_scratch};
use nalgebra::{DMatrix, SymmetricEigen};
use ndarray::{Array1, Array2, ArrayRef2, Axis};

use super::{scatter, to_faer, to_faer_mut, unit_scale, with_par};
use crate::{Result, invalid};

/// `matrix = vectorsᵗ · diag(values) · vectors`, with the values descending.
pub struct Eigen {
    pub values: Array1<f64>,
    pub vectors: Array2<f64>,
}

pub fn symmetric_eigen(symmetric: &ArrayRef2<f64>) -> Result<Eigen> {
    let scale = unit_scale(symmetric.fold(0.0, |largest, entry| entry.abs().max(largest)));
    let scaled = symmetric * scale;
    let checked = |eigen: Option<Eigen>| eigen.filter(|eigen| eigen.explains(&scaled));
    let mut eigen =
        checked(by_faer(&scaled)).or_else(|| checked(by_nalgebra(&scaled))).ok_or_else(|| {
            invalid!("an eigendecomposition did not converge; check the input for extreme values")
        })?;
    eigen.values /= scale;
    Ok(eigen)
}

fn by_faer(symmetric: &ArrayRef2<f64>) -> Option<Eigen> {
    let size = symmetric.nrows();
    let mut values = faer::diag::Diag::zeros(size);
    let mut vectors = Array2::zeros((size, size));
    let columns = to_faer_mut(vectors.view_mut()).transpose_mut();
    let matrix = to_faer(symmetric.t());
    with_par((size as f64).powi(3), |par| {
        let wanted = ComputeEigenvectors::Yes;
        let scratch = self_adjoint_evd_scratch::<f64>(size, wanted, par, Default::default());
        let mut scratch = MemBuffer::try_new(scratch).ok()?;
        let stack = MemStack::new(&mut scratch);
        self_adjoint_evd(matrix, values.as_mut(), Some(columns), par, stack, Default::default())
            .ok()
    })?;
    Some(Eigen { values: values.column_vector().iter().copied().collect(), vectors }.sorted())
}

fn by_nalgebra(symmetric: &ArrayRef2<f64>) -> Option<Eigen> {
    let size = symmetric.nrows();
    let matrix = DMatrix::from_iterator(size, size, symmetric.iter().copied());
    let eigen = SymmetricEigen::try_new(matrix, f64::EPSILON, 100 * size)?;
    let vectors = Array2::from_shape_vec((size, size), eigen.eigenvectors.data.into()).ok()?;
    Some(Eigen { values: eigen.eigenvalues.iter().copied().collect(), vectors }.sorted())
}

impl Eigen {
    fn sorted(self) -> Self {
        let mut order: Vec<usize> = (0..self.values.len()).collect();
        order.sort_by(|&i, &j| self.values[j].total_cmp(&self.values[i]));
        Self {
            values: self.values.select(Axis(0), &order),
            vectors: super::svd::select_rows(&self.vectors, &order),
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
        let largest = self.values.fold(1.0, |largest, value| value.abs().max(largest));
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

    #[test]
    fn both_libraries_agree_and_a_wrong_answer_is_caught() {
        for size in [1, 2, 7, 40, 150] {
            let matrix = gram(&scattered(size, size + 3, 1));
            let (mut first, second) = (by_faer(&matrix).unwrap(), by_nalgebra(&matrix).unwrap());
            assert_close(&first.values, &second.values, 1e-11);
            assert!(first.explains(&matrix));
            first.vectors[[0, 0]] += 1e-8;
            assert!(!first.explains(&matrix));
        }
    }
}
