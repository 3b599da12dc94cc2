//! The eigenpairs of `diag(poles) + z zᵗ`, from the roots of `1 + Σ zⱼ² / (poleⱼ − λ)`.
//!
//! The iteration is Li's (LAPACK Working Note 89), and the vectors are Gu and Eisenstat's.

use ndarray::{Array2, Axis};
use pulp::{Simd, WithSimd};

use crate::Result;
use crate::kernels::vectors::dot;
use crate::kernels::{LINE, arch, vectorised};
use crate::runtime::threads;

const ROOTS_PER_TASK: usize = 32;
const MOST_STEPS: usize = 100;
/// A division, with what goes with it, takes as long as this many operations of a product.
const FLOPS_PER_DIVISION: f64 = 20.0;

/// An eigenvalue, held as its offset from the nearest pole so that differences keep their digits.
#[derive(Clone, Copy, Default)]
pub(super) struct SecularRoot {
    pole: f64,
    offset: f64,
}

impl SecularRoot {
    pub fn value(self) -> f64 {
        self.pole + self.offset
    }

    #[inline(always)]
    fn distance_to(self, pole: f64) -> f64 {
        (pole - self.pole) - self.offset
    }
}

/// The roots, ascending, for poles that strictly ascend and a `z` without zeros.
pub(super) fn roots(poles: &[f64], z: &[f64]) -> Result<Vec<SecularRoot>> {
    let count = poles.len();
    let (mut padded, mut weights) = (poles.to_vec(), z.iter().map(|z| z * z).collect::<Vec<_>>());
    padded.resize(count.next_multiple_of(LINE), -1e100);
    weights.resize(padded.len(), 0.0);
    let mut roots = vec![SecularRoot::default(); count];
    let flops = 5.0 * FLOPS_PER_DIVISION * (count * count) as f64;
    threads::for_each(roots.chunks_mut(ROOTS_PER_TASK).enumerate(), flops, |(task, roots)| {
        let (first, weights) = (task * ROOTS_PER_TASK, weights.clone());
        arch().dispatch(Search { poles: &padded, weights, count, first, roots });
        Ok(())
    })?;
    Ok(roots)
}

/// One eigenvector per root. `poles` and `z` are in the order wanted for the entries.
pub(super) fn vectors(
    poles: &[f64],
    z: &[f64],
    ascending: &[f64],
    roots: &[SecularRoot],
) -> Result<Array2<f64>> {
    // The z for which the computed roots are exact makes the vectors orthogonal however close they are.
    let mut exact = vec![1.0; poles.len()];
    vectorised(
        #[inline(always)]
        || {
            for (root, &below) in roots.iter().zip(ascending) {
                for (exact, &pole) in exact.iter_mut().zip(poles) {
                    *exact *=
                        root.distance_to(pole) / if pole == below { 1.0 } else { pole - below };
                }
            }
        },
    );
    exact.iter_mut().zip(z).for_each(|(exact, z)| *exact = exact.abs().sqrt().copysign(*z));
    let mut vectors = Array2::zeros((roots.len(), poles.len()));
    let flops = 2.0 * FLOPS_PER_DIVISION * vectors.len() as f64;
    let tasks =
        vectors.axis_chunks_iter_mut(Axis(0), ROOTS_PER_TASK).zip(roots.chunks(ROOTS_PER_TASK));
    threads::for_each(tasks, flops, |(rows, roots)| {
        let rows =
            rows.into_slice().expect("a band of a row-major matrix").chunks_exact_mut(poles.len());
        vectorised(
            #[inline(always)]
            || {
                for (row, root) in rows.zip(roots) {
                    for ((entry, exact), &pole) in row.iter_mut().zip(&exact).zip(poles) {
                        *entry = exact / root.distance_to(pole);
                    }
                    let scale = 1.0 / dot(row, row).sqrt();
                    row.iter_mut().for_each(|entry| *entry *= scale);
                }
            },
        );
        Ok(())
    })?;
    Ok(vectors)
}

/// The search for some consecutive roots.
struct Search<'a> {
    /// Both are padded to whole vectors.
    poles: &'a [f64],
    weights: Vec<f64>,
    count: usize,
    first: usize,
    roots: &'a mut [SecularRoot],
}

impl WithSimd for Search<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(mut self, simd: S) {
        for place in 0..self.roots.len() {
            self.roots[place] = self.root_above(simd, self.first + place);
        }
    }
}

impl Search<'_> {
    /// Each step solves a model with the two nearest poles that matches the sum's value and slope.
    #[inline(always)]
    fn root_above<S: Simd>(&mut self, simd: S, index: usize) -> SecularRoot {
        if self.count == 1 {
            return SecularRoot { pole: self.poles[0], offset: self.weights[0] };
        }
        let is_last = index + 1 == self.count;
        let (mut near, mut far) = (index, if is_last { index - 1 } else { index + 1 });
        let mut gap = self.poles[far] - self.poles[near];
        let reach = if is_last { self.weights.iter().sum() } else { 0.5 * gap };
        let (mut root, mut bracket) =
            (SecularRoot { pole: self.poles[near], offset: reach }, [0.0, reach]);
        // Kept out of the sums, where they could swamp the rest.
        let mut weights = [near, far].map(|j| std::mem::take(&mut self.weights[j]));
        let (mut by_sides, mut previous) = (true, f64::INFINITY);
        for step in 0..MOST_STEPS {
            let Sums { value: rest, size, slopes } = self.sums(simd, root);
            let terms = [-weights[0] / root.offset, weights[1] / (gap - root.offset)];
            let value = 1.0 + rest + terms[0] + terms[1];
            if value.abs() <= 2.0 * f64::EPSILON * (1.0 + size + terms[0].abs() + terms[1].abs()) {
                break;
            }
            if step == 0 && !is_last && value < 0.0 {
                (near, far, gap, weights) = (far, near, -gap, [weights[1], weights[0]]);
                (root, bracket) =
                    (SecularRoot { pole: self.poles[near], offset: -reach }, [-reach, 0.0]);
            }
            bracket[usize::from(value > 0.0)] = root.offset;
            by_sides ^= value * previous > 0.0 && value.abs() > 0.1 * previous.abs();
            previous = value;
            // The slope of the other poles goes to the nearest on their side, or all to the far one.
            let (at, behind) = (root.offset, slopes[usize::from(root.offset < 0.0)]);
            let [own, other] = match by_sides {
                true => [behind, slopes[usize::from(root.offset > 0.0)]],
                false => [0.0, slopes[0] + slopes[1]],
            };
            let constant = 1.0 + rest + own * at - other * (gap - at);
            let (own, other) =
                (weights[0] + own * at * at, weights[1] + other * (gap - at).powi(2));
            let (sum, product) = (constant * gap + own + other, own * gap);
            let radical = (sum * sum - 4.0 * product * constant).abs().sqrt();
            let radical = if is_last { -radical } else { radical };
            let next = match sum * radical > 0.0 {
                true => 2.0 * product / (sum + radical),
                false => (sum - radical) / (2.0 * constant),
            };
            // The model errs by the square of the step.
            if (next - at).abs() <= 5e-9 * at.abs() {
                root.offset = next;
                break;
            }
            let inside = bracket[0] < next && next < bracket[1];
            root.offset = if inside { next } else { bracket[0].midpoint(bracket[1]) };
        }
        (self.weights[near], self.weights[far]) = weights.into();
        root
    }

    #[inline(always)]
    fn sums<S: Simd>(&self, simd: S, root: SecularRoot) -> Sums {
        let (zero, one) = (simd.splat_f64s(0.0), simd.splat_f64s(1.0));
        let (origin, offset) = (simd.splat_f64s(root.pole), simd.splat_f64s(root.offset));
        let [mut value, mut size, mut below, mut above] = [zero; 4];
        let (poles, weights) = (S::as_simd_f64s(self.poles).0, S::as_simd_f64s(&self.weights).0);
        for (&pole, &weight) in poles.iter().zip(weights) {
            let inverse = simd.div_f64s(one, simd.sub_f64s(simd.sub_f64s(pole, origin), offset));
            let term = simd.mul_f64s(weight, inverse);
            let magnitude = simd.abs_f64s(term);
            (value, size) = (simd.add_f64s(value, term), simd.add_f64s(size, magnitude));
            below = simd.mul_add_e_f64s(simd.sub_f64s(term, magnitude), inverse, below);
            above = simd.mul_add_e_f64s(simd.add_f64s(term, magnitude), inverse, above);
        }
        Sums {
            value: simd.reduce_sum_f64s(value),
            size: simd.reduce_sum_f64s(size),
            slopes: [0.5 * simd.reduce_sum_f64s(below), 0.5 * simd.reduce_sum_f64s(above)],
        }
    }
}

struct Sums {
    value: f64,
    /// The sum of the terms' magnitudes.
    size: f64,
    /// From the poles below, and from those above.
    slopes: [f64; 2],
}
