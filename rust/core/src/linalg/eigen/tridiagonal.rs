//! Eigenpairs of a symmetric tridiagonal matrix: all of a small one's, and a few of a large one's.
//! Entries are of about unit size.

use ndarray::{Array1, Array2, ArrayViewMut2};

use super::Eigen;
use crate::kernels::{Padded, vectorised};
use crate::linalg::{dot, scatter};

/// Inverse iteration cannot tell apart eigenvalues closer than this, relative to the largest.
const RESOLUTION: f64 = 4.0 * f64::EPSILON;

pub(super) struct Tridiagonal {
    pub diagonal: Vec<f64>,
    /// Entry i joins rows i and i + 1; the last is 0.
    pub beside: Vec<f64>,
}

impl Tridiagonal {
    /// A bound on the size of the eigenvalues.
    pub fn reach(&self) -> f64 {
        let largest = |values: &[f64]| values.iter().fold(0.0, |largest, v| v.abs().max(largest));
        (largest(&self.diagonal) + 2.0 * largest(&self.beside)).max(1e-100)
    }

    /// The largest `count` eigenpairs, by bisection and inverse iteration.
    pub fn leading(&self, count: usize) -> Eigen {
        let (size, reach) = (self.diagonal.len(), self.reach());
        let values: Vec<f64> =
            (0..count).step_by(8).flat_map(|first| self.bisect(first)).take(count).collect();
        let mut vectors = Vec::<f64>::with_capacity(count * size);
        for (i, &value) in values.iter().enumerate() {
            let mut vector: Vec<f64> = (0..size).map(|j| scatter(i * size + j)).collect();
            for _ in 0..3 {
                // Just off the eigenvalue, so that all of a repeated one's vectors grow alike.
                self.solve_shifted(value + RESOLUTION * reach, &mut vector);
                for earlier in vectors.chunks_exact(size) {
                    let overlap = dot(earlier, &vector);
                    vector.iter_mut().zip(earlier).for_each(|(v, e)| *v -= overlap * e);
                }
                let scale = 1.0 / dot(&vector, &vector).sqrt();
                vector.iter_mut().for_each(|v| *v *= scale);
            }
            vectors.extend(vector);
        }
        let vectors = Array2::from_shape_fn((count, size), |(i, j)| vectors[i * size + j]);
        Eigen { values: Array1::from(values), vectors }
    }

    /// Eight eigenvalues from the `first` largest on, by counting the signs of Sturm sequences.
    fn bisect(&self, first: usize) -> [f64; 8] {
        let (mut low, mut width) = ([-self.reach(); 8], 2.0 * self.reach());
        vectorised(
            #[inline(always)]
            || {
                for _ in 0..55 {
                    width *= 0.5;
                    let (mut pivots, mut above, mut link) = ([1.0; 8], [0.0; 8], 0.0);
                    for (diagonal, beside) in self.diagonal.iter().zip(&self.beside) {
                        for j in 0..8 {
                            let pivot = diagonal - (low[j] + width) - link / pivots[j];
                            pivots[j] = if pivot == 0.0 { 1e-200 } else { pivot };
                            above[j] += if pivot >= 0.0 { 1.0 } else { 0.0 };
                        }
                        link = beside * beside;
                    }
                    (0..8).filter(|&j| above[j] > (first + j) as f64).for_each(|j| low[j] += width);
                }
            },
        );
        low
    }

    /// Replaces `vector` by `(T − shift)⁻¹ vector`, by elimination with row exchanges.
    fn solve_shifted(&self, shift: f64, vector: &mut [f64]) {
        let (size, least) = (vector.len(), f64::EPSILON * self.reach());
        let mut upper = Vec::with_capacity(size);
        let mut row = [self.diagonal[0] - shift, self.beside[0], 0.0];
        for i in 1..size {
            let mut next = [self.beside[i - 1], self.diagonal[i] - shift, self.beside[i]];
            if next[0].abs() > row[0].abs() {
                std::mem::swap(&mut row, &mut next);
                vector.swap(i - 1, i);
            }
            let factor = if next[0] == 0.0 { 0.0 } else { next[0] / row[0] };
            vector[i] -= factor * vector[i - 1];
            upper.push(row);
            row = [next[1] - factor * row[1], next[2] - factor * row[2], 0.0];
        }
        upper.push(row);
        let mut later = [0.0; 2];
        for (value, [pivot, one, two]) in vector.iter_mut().zip(upper).rev() {
            *value =
                (*value - one * later[0] - two * later[1]) / pivot.abs().max(least).copysign(pivot);
            later = [*value, later[0]];
        }
    }
}

/// Replaces the diagonal `d` by the eigenvalues, unsorted, by the implicit QL method. The scale being
/// known, rotations need no `hypot`, which is most of a general routine's time at this size. `out`
/// takes the eigenvectors, unless it has no columns.
pub(super) fn by_rotations(
    d: &mut [f64],
    beside: &[f64],
    mut out: ArrayViewMut2<f64>,
    negligible: f64,
) {
    let size = d.len();
    let mut e: Vec<f64> =
        beside.iter().copied().take(size.saturating_sub(1)).chain([0.0]).collect();
    let mut vectors = Padded::zeros(size, out.ncols());
    (0..out.ncols()).for_each(|i| vectors.row_mut(i)[i] = 1.0);
    vectorised(
        #[inline(always)]
        || {
            let mut first = 0;
            for _ in 0..40 * size {
                let Some(start) = (first..size).find(|&i| e[i].abs() > negligible) else { break };
                let end = (start..size).find(|&i| e[i].abs() <= negligible).unwrap_or(size - 1);
                sweep(d, &mut e, start..end, &mut vectors);
                first = start;
            }
        },
    );
    out.assign(&vectors.view());
}

/// One QL step with Wilkinson's shift on the unreduced rows `block.start..=block.end`.
#[inline(always)]
fn sweep(d: &mut [f64], e: &mut [f64], block: std::ops::Range<usize>, vectors: &mut Padded) {
    let (start, end, stride) = (block.start, block.end, vectors.stride());
    let ratio = (d[start + 1] - d[start]) / (2.0 * e[start]);
    let mut g =
        d[end] - d[start] + e[start] / (ratio + (ratio * ratio + 1.0).sqrt().copysign(ratio));
    let (mut sine, mut cosine, mut moved) = (1.0, 1.0, 0.0);
    for i in block.rev() {
        let (f, b) = (sine * e[i], cosine * e[i]);
        let squared = f * f + g * g;
        e[i + 1] = squared.sqrt();
        if squared < 1e-290 {
            d[i + 1] -= moved;
            e[end] = 0.0;
            return;
        }
        // The root and the reciprocal do not wait for each other.
        let inverse = e[i + 1] * (1.0 / squared);
        (sine, cosine) = (f * inverse, g * inverse);
        let lower = d[i + 1] - moved;
        let mixed = (d[i] - lower) * sine + 2.0 * cosine * b;
        moved = sine * mixed;
        d[i + 1] = lower + moved;
        g = cosine * mixed - b;
        let (this, next) = vectors.as_mut_slice()[i * stride..][..2 * stride].split_at_mut(stride);
        for (this, next) in this.as_chunks_mut::<8>().0.iter_mut().zip(next.as_chunks_mut::<8>().0)
        {
            let (a, b) = (*this, *next);
            *this = std::array::from_fn(|j| cosine * a[j] - sine * b[j]);
            *next = std::array::from_fn(|j| sine * a[j] + cosine * b[j]);
        }
    }
    d[start] -= moved;
    (e[start], e[end]) = (g, 0.0);
}
