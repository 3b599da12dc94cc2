//! The entries that complete a vector so that it lies as near as it can to some axes.
//!
//! With axes A, one per column, the gaps z_m minimise zᵗ (I − A Aᵗ) z. If that matrix is an inverse
//! covariance, they are the conditional mean; if A is orthonormal, a least-squares fit.

use ndarray::{ArrayView2, ArrayViewMut2, Zip};

use crate::kernels::vectorised;
use crate::kernels::vectors::{add_multiple, dot};
use crate::linalg::product;

/// Space to complete one vector after another.
pub(super) struct Completion {
    /// No pivot is smaller, for gaps that the other entries do not determine.
    least_pivot: f64,
    gathered: Vec<f64>,
    factor: Vec<f64>,
    values: Vec<f64>,
}

impl Completion {
    pub fn new(least_pivot: f64) -> Self {
        Self { least_pivot, gathered: Vec::new(), factor: Vec::new(), values: Vec::new() }
    }

    /// Turns the `scores` Aᵗ z of a vector with zeros in its `gaps` into those of the completed one,
    /// whose gaps hold A · scores. `axes` is A, row-major.
    #[inline(always)]
    pub fn complete(&mut self, axes: &[f64], gaps: &[usize], scores: &mut [f64]) {
        let Self { least_pivot, gathered, factor, values } = self;
        let (k, m) = (scores.len(), gaps.len());
        let row = |gap: usize| &axes[gaps[gap] * k..][..k];
        // By Woodbury's identity, the system can be as small as the gaps or as the axes.
        if m <= k {
            values.clear();
            for gap in 0..m {
                values.push(dot(row(gap), scores));
            }
            solve(row, *least_pivot, factor, values);
            for (gap, &value) in values.iter().enumerate() {
                add_multiple(scores, value, row(gap));
            }
        } else {
            gathered.resize(k * m, 0.0);
            for gap in 0..m {
                for (axis, &entry) in row(gap).iter().enumerate() {
                    gathered[axis * m + gap] = entry;
                }
            }
            solve(|axis| &gathered[axis * m..][..m], *least_pivot, factor, scores);
        }
    }
}

/// Solves (I − V Vᵗ) x = b in place, where V has these `vectors` as rows. Most systems have a handful
/// of unknowns, for which a library's factorisation spends its time setting up.
#[inline(always)]
fn solve<'a>(
    vectors: impl Fn(usize) -> &'a [f64],
    least_pivot: f64,
    factor: &mut Vec<f64>,
    b: &mut [f64],
) {
    let size = b.len();
    factor.resize(size * size, 0.0);
    for i in 0..size {
        let (done, row) = factor.split_at_mut(i * size);
        for (j, earlier) in done.chunks_exact(size).enumerate() {
            row[j] = -(dot(vectors(i), vectors(j)) + dot(&row[..j], earlier)) / earlier[j];
        }
        let pivot = 1.0 - dot(vectors(i), vectors(i)) - dot(&row[..i], row);
        row[i] = pivot.max(least_pivot).sqrt();
        b[i] = (b[i] - dot(&row[..i], b)) / row[i];
    }
    for i in (0..size).rev() {
        b[i] /= factor[i * size + i];
        let solved = b[i];
        add_multiple(&mut b[..i], -solved, &factor[i * size..][..i]);
    }
}

/// Replaces what each row of `values` holds in its `gaps`.
pub(super) fn fill_rows(
    mut values: ArrayViewMut2<f64>,
    gaps: ArrayView2<bool>,
    axes: ArrayView2<f64>,
) {
    Zip::from(&mut values)
        .and(gaps)
        .for_each(|value, &gap| *value = if gap { 0.0 } else { *value });
    let (mut scores, k) = (product(&values, &axes), axes.ncols());
    let (mut completion, mut places) = (Completion::new(4.0 * f64::EPSILON), Vec::new());
    let axes = axes.to_slice().expect("row-major");
    let rows = values.outer_iter_mut().zip(gaps.outer_iter()).zip(scores.outer_iter_mut());
    vectorised(
        #[inline(always)]
        || {
            for ((mut values, gaps), scores) in rows {
                let scores = scores.into_slice().expect("row-major");
                places.clear();
                places.extend((0..gaps.len()).filter(|&j| gaps[j]));
                completion.complete(axes, &places, scores);
                for &j in &places {
                    values[j] = dot(&axes[j * k..][..k], scores);
                }
            }
        },
    );
}
