//! The symmetric eigenproblem, with every answer checked.

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::evd::tridiag::{tridiag_in_place, tridiag_in_place_scratch};
use faer::linalg::evd::{
    ComputeEigenvectors, SelfAdjointEvdParams, self_adjoint_evd, self_adjoint_evd_scratch,
};
use faer::linalg::householder::{
    apply_block_householder_sequence_on_the_left_in_place_scratch as reflect_scratch,
    apply_block_householder_sequence_on_the_left_in_place_with_conj as reflect,
};
use faer::linalg::qr::no_pivoting::factor::recommended_block_size;
use faer::{Conj, Spec};
use nalgebra::{DMatrix, SymmetricEigen};
use ndarray::{Array1, Array2, ArrayRef2, Axis};

use super::tridiagonal::Tridiagonal;
use super::{scatter, to_faer, to_faer_mut, unit_scale, with_par};
use crate::{Result, invalid, threads};

/// `matrix = vectorsᵗ · diag(values) · vectors`, with the values descending.
pub struct Eigen {
    pub values: Array1<f64>,
    pub vectors: Array2<f64>,
}

/// Up to this size QL steps beat divide and conquer.
const QL_SIZE: usize = 80;
/// Single eigenpairs are worth finding if fewer than one in this many is wanted.
const FEW: usize = 6;

pub fn symmetric_eigen(symmetric: &ArrayRef2<f64>) -> Result<Eigen> {
    leading_eigen(symmetric, symmetric.nrows())
}

/// At least the `count` largest eigenpairs; all of them where that costs little more.
pub fn leading_eigen(symmetric: &ArrayRef2<f64>, count: usize) -> Result<Eigen> {
    let size = symmetric.nrows();
    if size > QL_SIZE {
        threads::check_interrupt()?;
    }
    let scale = unit_scale(
        symmetric.fold(0.0, |most: f64, &v| if v.abs() > most { v.abs() } else { most }),
    );
    let rescaled = (!(1e-3..1e3).contains(&scale)).then(|| symmetric * scale);
    let (matrix, scale) = rescaled.as_deref().map_or((symmetric, 1.0), |matrix| (matrix, scale));
    let own = || match count * FEW < size {
        true => by_reduction(matrix, |reduced| Some(reduced.leading(count))),
        false => (size <= QL_SIZE)
            .then(|| by_reduction(matrix, |reduced| reduced.all().map(Eigen::sorted)))?,
    };
    let methods: [&dyn Fn() -> Option<Eigen>; 3] =
        [&own, &|| by_faer(matrix), &|| by_nalgebra(matrix)];
    let checked =
        methods.into_iter().find_map(|method| method().filter(|eigen| eigen.explains(matrix)));
    let mut eigen = checked.ok_or_else(|| {
        invalid!("an eigendecomposition did not converge; check the input for extreme values")
    })?;
    eigen.values /= scale;
    Ok(eigen)
}

/// Reduces to tridiagonal form, lets `solve` find eigenpairs there, and carries them back.
fn by_reduction(
    symmetric: &ArrayRef2<f64>,
    solve: impl Send + FnOnce(Tridiagonal) -> Option<Eigen>,
) -> Option<Eigen> {
    let size = symmetric.nrows();
    let steps = size.checked_sub(1)?;
    let mut reduced = to_faer(symmetric.t()).to_owned();
    with_par(0.05 * (size as f64).powi(3), |par| {
        let block = recommended_block_size::<f64>(size, size);
        let mut factors = faer::Mat::zeros(block, steps);
        let scratch = tridiag_in_place_scratch::<f64>(size, par, Default::default())
            .or(reflect_scratch::<f64>(steps, block, size));
        let mut scratch = MemBuffer::try_new(scratch).ok()?;
        let stack = MemStack::new(&mut scratch);
        tridiag_in_place(reduced.as_mut(), factors.as_mut(), par, stack, Default::default());
        let diagonal = (0..size).map(|i| reduced[(i, i)]).collect();
        let beside = (0..steps).map(|i| reduced[(i + 1, i)]).chain([0.0]).collect();
        let mut eigen = solve(Tridiagonal { diagonal, beside })?;
        let columns = to_faer_mut(eigen.vectors.view_mut()).transpose_mut().subrows_mut(1, steps);
        reflect(
            reduced.submatrix(1, 0, steps, steps),
            factors.as_ref(),
            Conj::No,
            columns,
            par,
            stack,
        );
        Some(eigen)
    })
}

fn by_faer(symmetric: &ArrayRef2<f64>) -> Option<Eigen> {
    let size = symmetric.nrows();
    let mut values = faer::diag::Diag::zeros(size);
    let mut vectors = Array2::zeros((size, size));
    let columns = to_faer_mut(vectors.view_mut()).transpose_mut();
    let matrix = to_faer(symmetric.t());
    with_par((size as f64).powi(3), |par| {
        let wanted = ComputeEigenvectors::Yes;
        // The default leaves blocks of up to 128 to QR steps, which are slow.
        let params = Spec::new(SelfAdjointEvdParams {
            recursion_threshold: 32,
            ..faer::Auto::<f64>::auto()
        });
        let scratch = self_adjoint_evd_scratch::<f64>(size, wanted, par, params);
        let mut scratch = MemBuffer::try_new(scratch).ok()?;
        let stack = MemStack::new(&mut scratch);
        self_adjoint_evd(matrix, values.as_mut(), Some(columns), par, stack, params).ok()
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

    #[test]
    fn our_own_solvers_pass_the_check_without_falling_back() {
        for size in [1, 2, 3, 9, 64, 130] {
            let random = gram(&scattered(size, size + 3, 2));
            let rotation = by_nalgebra(&random).unwrap().vectors;
            let steps = Array1::from_shape_fn(size, |i| if i < 5 { 0.9 } else { 0.3 });
            for matrix in [random, gram(&(&rotation.t() * &steps)), Array2::eye(size)] {
                let expected = by_nalgebra(&matrix).unwrap().values;
                let all =
                    by_reduction(&matrix, |reduced| reduced.all().map(Eigen::sorted)).unwrap();
                let few =
                    by_reduction(&matrix, |reduced| Some(reduced.leading(size.min(11)))).unwrap();
                assert!(all.explains(&matrix) && few.explains(&matrix), "size {size}");
                assert_close(&all.values, &expected, 1e-11);
                assert_close(&few.values, &expected.slice(ndarray::s![..size.min(11)]), 1e-11);
            }
        }
    }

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
