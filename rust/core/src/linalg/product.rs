//! Matrix products.

use faer::Accum;
use faer::linalg::matmul::triangular::{self, BlockStructure};
use ndarray::{Array2, ArrayRef2, ArrayView2, ArrayViewMut2};

use super::{to_faer, to_faer_mut, with_par};

/// Up to this size, skipping a triangle's zeros costs more than multiplying them.
const TRIANGLE_PAYS_ABOVE: usize = 32;

/// Which part of a square matrix matters. An operand must hold zeros in the rest; in a result the
/// rest may or may not be written.
#[derive(Clone, Copy, PartialEq, Debug)]
pub enum Shape {
    Full,
    Lower,
    Upper,
}

impl Shape {
    pub fn transposed(self) -> Self {
        match self {
            Self::Full => Self::Full,
            Self::Lower => Self::Upper,
            Self::Upper => Self::Lower,
        }
    }

    fn structure(self, size: usize) -> BlockStructure {
        match self {
            Self::Lower if size > TRIANGLE_PAYS_ABOVE => BlockStructure::TriangularLower,
            Self::Upper if size > TRIANGLE_PAYS_ABOVE => BlockStructure::TriangularUpper,
            _ => BlockStructure::Rectangular,
        }
    }
}

/// `out += factor · a · b`, or `out = a · b` if `factor` is `None`.
pub fn multiply_into(
    (out, out_shape): (ArrayViewMut2<f64>, Shape),
    factor: Option<f64>,
    (a, a_shape): (ArrayView2<f64>, Shape),
    (b, b_shape): (ArrayView2<f64>, Shape),
) {
    let (rows, depth, columns) = (a.nrows(), a.ncols(), b.ncols());
    let accum = if factor.is_some() { Accum::Add } else { Accum::Replace };
    let factor = factor.unwrap_or(1.0);
    // Transposed, because faer is quickest at filling columns and our results are row-major.
    let (out, a, b) = (to_faer_mut(out).transpose_mut(), to_faer(a), to_faer(b));
    let (a, b) = (a.transpose(), b.transpose());
    let structures = [(out_shape, rows), (a_shape, depth), (b_shape, depth)]
        .map(|(shape, size)| shape.transposed().structure(size));
    // A product is over so soon that threads pay only at a few times the usual size.
    with_par(0.25 * rows as f64 * depth as f64 * columns as f64, |par| {
        if structures.iter().all(|structure| structure.is_dense()) {
            faer::linalg::matmul::matmul(out, accum, b, a, factor, par);
        } else {
            let [out_part, a_part, b_part] = structures;
            triangular::matmul(out, out_part, accum, b, b_part, a, a_part, factor, par);
        }
    });
}

/// `a · b`, skipping the zeros of triangular operands.
pub fn shaped_product(a: (ArrayView2<f64>, Shape), b: (ArrayView2<f64>, Shape)) -> Array2<f64> {
    let mut out = Array2::zeros((a.0.nrows(), b.0.ncols()));
    multiply_into((out.view_mut(), Shape::Full), None, a, b);
    out
}

pub fn product(a: &ArrayRef2<f64>, b: &ArrayRef2<f64>) -> Array2<f64> {
    shaped_product((a.view(), Shape::Full), (b.view(), Shape::Full))
}

/// `a · aᵗ`: the dot products of the rows, exactly symmetric.
pub fn gram(a: &ArrayRef2<f64>) -> Array2<f64> {
    let mut out = Array2::zeros((a.nrows(), a.nrows()));
    let lower = (out.view_mut(), Shape::Lower);
    multiply_into(lower, None, (a.view(), Shape::Full), (a.t(), Shape::Full));
    mirror_lower(&mut out);
    out
}

/// Copies the lower triangle onto the upper one, a tile at a time to stay in cache.
pub fn mirror_lower<T: Copy>(matrix: &mut ArrayRef2<T>) {
    const TILE: usize = 8;
    let size = matrix.nrows();
    let Some(entries) = matrix.as_slice_mut() else {
        return (0..size).for_each(|i| (0..i).for_each(|j| matrix[[j, i]] = matrix[[i, j]]));
    };
    for first in (0..size).step_by(TILE) {
        let last = size.min(first + TILE);
        for i in first..last {
            (first..i).for_each(|j| entries[j * size + i] = entries[i * size + j]);
        }
        let (above, below) = entries.split_at_mut(last * size);
        for (row, i) in below.chunks_exact(size).zip(last..) {
            let strip = &row[first..first + TILE];
            (0..TILE).for_each(|j| above[(first + j) * size + i] = strip[j]);
        }
    }
}
