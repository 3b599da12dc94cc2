//! Square matrices with no symmetry: eigenvalues, Schur vectors, the exponential and equations.
//!
//! Neither library balances its input, so states in mixed units would ruin the first three.

use faer::linalg::solvers::Solve;
use nalgebra::{DMatrix, Schur};
use ndarray::{Array1, Array2, ArrayRef2, Axis};

use super::{product, to_faer, to_faer_mut, transposed, unit_scale};
use crate::runtime::threads;
use crate::{Result, invalid};

/// The same map in units that make each row about as large as its column.
pub struct Balanced {
    /// `diag(units)⁻¹ · original · diag(units)`.
    pub matrix: Array2<f64>,
    /// Powers of two, so that the change is exact.
    pub units: Array1<f64>,
}

/// Osborne's iteration. Counting the diagonal in both sizes keeps it finite on triangular matrices.
pub fn balance(square: &ArrayRef2<f64>) -> Balanced {
    const MOST_SWEEPS: usize = 200;
    let (mut matrix, mut units) = (square.to_owned(), Array1::<f64>::ones(square.nrows()));
    let largest = |largest: f64, entry: &f64| entry.abs().max(largest);
    for _ in 0..MOST_SWEEPS {
        let mut settled = true;
        for i in 0..units.len() {
            let (row, column) =
                (matrix.row(i).fold(0.0, largest), matrix.column(i).fold(0.0, largest));
            let ratio = row.sqrt() / column.sqrt();
            let factor = 1.0 / unit_scale(ratio * std::f64::consts::SQRT_2);
            if !ratio.is_normal() || factor == 1.0 || !(units[i] * factor).is_normal() {
                continue;
            }
            let diagonal = matrix[[i, i]];
            matrix.column_mut(i).mapv_inplace(|entry| entry * factor);
            matrix.row_mut(i).mapv_inplace(|entry| entry / factor);
            matrix[[i, i]] = diagonal;
            units[i] *= factor;
            settled = false;
        }
        if settled {
            break;
        }
    }
    Balanced { matrix, units }
}

/// `square⁻¹ · vector`, by elimination with row exchanges.
pub fn solve_square(square: &ArrayRef2<f64>, mut vector: Array1<f64>) -> Array1<f64> {
    let column = to_faer_mut(vector.view_mut().insert_axis(Axis(1)));
    to_faer(square.view()).partial_piv_lu().solve_in_place(column);
    vector
}

/// The inverse, and the base-2 logarithm of the determinant's size. Neither is finite if the matrix
/// is singular.
pub fn invert_square(square: Array2<f64>) -> Result<(Array2<f64>, f64)> {
    threads::abandonable(cost(&square) / 20.0, move || {
        let (factors, mut inverse) =
            (to_faer(square.view()).partial_piv_lu(), Array2::eye(square.nrows()));
        factors.solve_in_place(to_faer_mut(inverse.view_mut().reversed_axes()));
        let pivots = factors.U().diagonal().column_vector().iter();
        Ok((transposed(&inverse), pivots.map(|pivot| pivot.abs().log2()).sum()))
    })
}

/// The largest modulus of an eigenvalue.
pub fn spectral_radius(square: &ArrayRef2<f64>) -> Result<f64> {
    largest_of_eigenvalues(square, f64::hypot)
}

/// The largest real part of an eigenvalue.
pub fn spectral_abscissa(square: &ArrayRef2<f64>) -> Result<f64> {
    largest_of_eigenvalues(square, |real, _| real)
}

fn largest_of_eigenvalues(square: &ArrayRef2<f64>, size: fn(f64, f64) -> f64) -> Result<f64> {
    let mut matrix = balance(square).matrix;
    let scale = unit_scale(largest_entry(&matrix));
    matrix *= scale;
    threads::abandonable(cost(&matrix), move || {
        let values = to_faer(matrix.view()).eigenvalues().map_err(|_| no_convergence())?;
        let sizes = values.iter().map(|value| size(value.re, value.im));
        Ok(sizes.fold(f64::NEG_INFINITY, f64::max) / scale)
    })
}

/// Orthonormal rows `U` for which `U · square · Uᵗ` is upper triangular but for 2 × 2 blocks, or
/// `None` if the iteration stalls.
pub fn schur_vectors(square: &ArrayRef2<f64>) -> Result<Option<Array2<f64>>> {
    let (matrix, size) = (to_nalgebra(square), square.nrows());
    threads::abandonable(cost(square), move || {
        // Without exceptional shifts nalgebra can stall just short of the tightest tolerance.
        let schur = [1.0, 64.0, 4096.0].into_iter().find_map(|slack| {
            Schur::try_new(matrix.clone(), slack * f64::EPSILON, 300 + 30 * size)
        });
        Ok(schur.map(|schur| from_nalgebra(&schur.unpack().0).reversed_axes()))
    })
}

/// The matrix exponential of a finite matrix. Entries that overflow come back non-finite.
pub fn exponential(square: &ArrayRef2<f64>) -> Result<Array2<f64>> {
    let Balanced { matrix, units } = balance(square);
    // nalgebra takes its count of squarings from a 27th power, and never ends if that overflows.
    let halvings = (largest_entry(&matrix) / 64.0).log2().ceil().max(0.0) as i32;
    let small = to_nalgebra(&(matrix * 0.5_f64.powi(halvings)));
    let mut result = threads::abandonable(cost(square), move || Ok(from_nalgebra(&small.exp())))?;
    for _ in 0..halvings {
        threads::check_interrupt()?;
        result = product(&result, &result);
    }
    result.indexed_iter_mut().for_each(|((i, j), entry)| *entry = *entry * units[i] / units[j]);
    Ok(result)
}

pub fn largest_entry(matrix: &ArrayRef2<f64>) -> f64 {
    matrix.fold(0.0, |largest, entry| entry.abs().max(largest))
}

/// These routines take as long as this many operations of a product.
fn cost(square: &ArrayRef2<f64>) -> f64 {
    200.0 * (square.nrows() as f64).powi(3)
}

fn no_convergence() -> crate::Error {
    invalid!("an eigenvalue computation did not converge; check the input for extreme values")
}

fn to_nalgebra(matrix: &ArrayRef2<f64>) -> DMatrix<f64> {
    DMatrix::from_fn(matrix.nrows(), matrix.ncols(), |i, j| matrix[[i, j]])
}

fn from_nalgebra(matrix: &DMatrix<f64>) -> Array2<f64> {
    Array2::from_shape_fn(matrix.shape(), |index| matrix[index])
}

#[cfg(test)]
mod tests {
    use ndarray::array;

    use super::*;
    use crate::linalg::testing::{assert_close, scattered};

    #[test]
    fn a_rotation_in_mixed_units_keeps_its_exponential_and_radius() {
        let rotation = exponential(&array![[0.0, 2e100], [-2e-100, 0.0]]).unwrap();
        let (sin, cos) = 2_f64.sin_cos();
        let units = array![[1.0, 1e100], [1e-100, 1.0]];
        assert_close(&(&rotation / &units), &array![[cos, sin], [-sin, cos]], 1e-14);
        assert!((spectral_radius(&rotation).unwrap() - 1.0).abs() < 1e-14);
    }

    #[test]
    fn schur_vectors_make_a_matrix_nearly_triangular() {
        let matrix = scattered(12, 12, 1);
        let vectors = schur_vectors(&matrix).unwrap().unwrap();
        let form = vectors.dot(&matrix).dot(&vectors.t());
        assert!(form.indexed_iter().all(|((i, j), entry)| i <= j + 1 || entry.abs() < 1e-13));
    }
}
