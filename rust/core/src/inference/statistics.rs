//! The test statistics of "is there anything from pair i on?", for eight resamples at a time.
//!
//! Both sides are whitened once and turned to face each other, pair by pair. A resample is then one
//! matrix, `M = Xᵗ P Y`, where `P` moves rows or flips their signs.
//!
//! What was removed from the data (the mean, confounds, and the pairs before i) leaves both sides in
//! one subspace, which `P` does not keep. Ignoring that gives the resamples more room than the data
//! had, and so too many false alarms (Winkler et al. 2020, "Permutation inference for canonical
//! correlation analysis"). They permute in a basis of the subspace, which mixes the rows. Here rows
//! keep their identity, so that blocks survive: `P` is followed by the reflection that brings each
//! removed direction back to its place. On `M` that reflection is one step of Gaussian elimination,
//! with the pivot moved one unit away from zero.

use std::ops::Range;

use ndarray::{Array3, ArrayViewMut3, Axis, s};
use pulp::{Simd, WithSimd};

use super::Progress;
use crate::kernels::arch;
use crate::kernels::lanes::{LANES, Lanes, Matrix, Number, compiled, dot, separate};
use crate::linalg::{self, gram, into_cholesky, scatter};
use crate::runtime::{chunks, memory, threads};
use crate::whiten::rules;
use crate::{Result, require};

/// Operations in one task: enough to pay for its scratch space, few enough to share out evenly.
const TASK_FLOPS: f64 = 3e7;
/// Beyond this many pairs, eight matrices leave the cache, and a library multiplies each in turn.
const MOST_IN_LANES: usize = 96;
/// An unexplained share below this is rounding error: the pair is exact.
const EXACT: f64 = 1e-9;

/// What the rows and the columns of `M` are, and which pairs to test. Its rows are the narrower side.
#[derive(Clone)]
pub struct Steps {
    /// The directions removed from both sides come first.
    pub removed: usize,
    /// Then, if the scores are not orthonormal, the direction that leaves with each of this many
    /// pairs. Then come the scores.
    pub departing: usize,
    pub pairs: Range<usize>,
}

/// Makes the matrices `M`. Number 0 is that of the rows as they are.
pub(super) trait Resamples: Sync {
    fn shape(&self) -> (usize, usize);

    /// The work of making one.
    fn flops(&self) -> f64;

    /// Writes these resamples into the lanes, and says whether that was in full precision, as it
    /// must be if `exact`.
    fn write<S: Simd>(&self, which: Range<usize>, exact: bool, out: &mut Matrix<S>)
    -> Result<bool>;
}

/// For the rows as they are and then for each of `count` resamples, for each pair: the bits from
/// that pair on, and those of the largest correlation among them.
pub(super) fn null_distribution(
    resamples: &impl Resamples,
    count: usize,
    steps: &Steps,
    progress: &Progress,
) -> Result<Array3<f64>> {
    let ((narrow, wide), tested) = (resamples.shape(), steps.pairs.len());
    require!(
        tested > 0 && steps.removed + steps.departing + steps.pairs.end <= narrow.min(wide),
        "the pairs to test must be among the scores"
    );
    memory::check_room(8.0 * count as f64 * tested as f64, "keeping that many resamples")?;
    let scratch = LANES * threads::thread_count() * narrow * (2 * wide + narrow);
    memory::check_room(scratch as f64, "the test")?;
    let mut null = Array3::zeros((count + 1, tested, 2));
    progress.plan(count + 1);
    let run = |start: usize, out: ArrayViewMut3<f64>, observed: Option<f64>| {
        arch().dispatch(Task { resamples, steps, progress, start, out, observed })
    };
    let first = LANES.min(count + 1);
    run(0, null.slice_mut(s![..first, .., ..]), None)?;
    let (observed, mut rest) = (null[[0, 0, 0]], null.slice_mut(s![first.., .., ..]));
    let flops = resamples.flops() + (tested * narrow * narrow * (wide + 32)) as f64;
    let per_task = LANES * ((TASK_FLOPS / flops) as usize / LANES).clamp(1, 8);
    let tasks = rest.axis_chunks_iter_mut(Axis(0), per_task).enumerate();
    threads::for_each(tasks, flops * count as f64, |(task, out)| {
        run(first + task * per_task, out, Some(observed))
    })?;
    Ok(null)
}

struct Task<'a, 'out, R> {
    resamples: &'a R,
    steps: &'a Steps,
    progress: &'a Progress,
    start: usize,
    out: ArrayViewMut3<'out, f64>,
    /// The bits from the first tested pair on, once they are known.
    observed: Option<f64>,
}

impl<R: Resamples> WithSimd for Task<'_, '_, R> {
    type Output = Result<()>;

    fn with_simd<S: Simd>(mut self, simd: S) -> Result<()> {
        let (narrow, wide) = self.resamples.shape();
        let size = narrow.min(MOST_IN_LANES);
        let square = || Matrix::zeros(simd, size, size);
        let cross = Matrix::zeros(simd, narrow, wide);
        let mut batch = Batch { cross, squares: square(), inverse: square() };
        for lanes in chunks(0..self.out.len_of(Axis(0)), LANES) {
            let which = self.start + lanes.start..self.start + lanes.end;
            let mut out = self.out.slice_mut(s![lanes.clone(), .., ..]);
            for exact in [self.observed.is_none(), true] {
                let was_exact = self.resamples.write(which.clone(), exact, &mut batch.cross)?;
                batch.step_down(self.steps, &mut out, self.progress)?;
                // Single precision errs by under 1e-7, and so do the roots of the bits unless a pair
                // is strong. It must not decide a tie.
                let observed = self.observed.unwrap_or(0.0).sqrt();
                let is_clear = |bits: &f64| *bits < 3.0 && (bits.sqrt() - observed).abs() > 1e-5;
                if was_exact || out.slice(s![.., 0, 0]).iter().all(is_clear) {
                    break;
                }
            }
            self.progress.advance(lanes.len());
        }
        Ok(())
    }
}

struct Batch<S> {
    cross: Matrix<S>,
    /// `M Mᵗ` from the current pair on, whose eigenvalues are the squared correlations.
    squares: Matrix<S>,
    inverse: Matrix<S>,
}

impl<S: Simd> Batch<S> {
    fn step_down(
        &mut self,
        steps: &Steps,
        out: &mut ArrayViewMut3<f64>,
        progress: &Progress,
    ) -> Result<()> {
        let (simd, mut reflected) = (self.cross.simd, 0);
        for (place, pair) in steps.pairs.clone().enumerate() {
            for pivot in reflected..steps.removed + pair {
                compiled(
                    simd,
                    #[inline(always)]
                    || reflect_back(&mut self.cross, pivot),
                );
                progress.check_interrupt()?;
            }
            reflected = steps.removed + pair;
            let first = reflected + steps.departing;
            let [bits, largest] = match self.cross.rows - first {
                ..=MOST_IN_LANES => self.together(first),
                _ => self.in_turn(first, out.len_of(Axis(0)), progress)?,
            };
            for (lane, mut out) in out.index_axis_mut(Axis(1), place).outer_iter_mut().enumerate() {
                let square = largest[lane].max(0.0);
                let own = rules::bits(square, 1.0 - square);
                let resolved = square < 1.0 - EXACT && bits[lane].is_finite();
                [out[0], out[1]] =
                    if resolved { [bits[lane].max(0.0), own] } else { [f64::INFINITY; 2] };
            }
        }
        Ok(())
    }

    /// For the rows and columns from `first` on: −½ log₂ det(I − M Mᵗ), and the largest eigenvalue of
    /// M Mᵗ.
    fn together(&mut self, first: usize) -> [[f64; LANES]; 2] {
        let Self { cross, squares, inverse } = self;
        let (size, zero) = (cross.rows - first, Lanes::splat(cross.simd, 0.0));
        (squares.rows, squares.columns, inverse.rows, inverse.columns) = (size, size, size, size);
        let largest = compiled(
            zero.simd,
            #[inline(always)]
            || {
                square(cross, first, squares);
                let largest = largest_eigenvalue(
                    zero,
                    size,
                    #[inline(always)]
                    |vector, out| multiply(squares, vector, out),
                );
                for i in 0..size {
                    for entry in &mut squares.row_mut(i)[..=i] {
                        *entry = zero - *entry;
                    }
                    squares[(i, i)] = squares[(i, i)] + 1.0;
                }
                largest
            },
        );
        squares.factor(inverse);
        // Each pivot is above 1e-5 unless the pair is exact, so this many cannot underflow.
        let bits = |lane: usize, part: Range<usize>| {
            -part.map(|i| squares[(i, i)].values[lane]).product::<f64>().log2()
        };
        let total = |lane| chunks(0..size, 48).map(|part| bits(lane, part)).sum();
        [std::array::from_fn(total), largest.values]
    }

    /// The same for the first `lanes`, one at a time.
    fn in_turn(
        &self,
        first: usize,
        lanes: usize,
        progress: &Progress,
    ) -> Result<[[f64; LANES]; 2]> {
        let mut apart = Array3::zeros((lanes, self.cross.rows, self.cross.columns));
        separate(&self.cross.entries, apart.as_slice_mut().expect("row-major"));
        let (mut found, zero) = ([[0.0; LANES]; 2], Lanes::splat(self.cross.simd, 0.0));
        for (lane, cross) in apart.outer_iter().enumerate() {
            let mut squares = gram(&cross.slice(s![first.., first..]));
            let (size, entries) = (squares.nrows(), squares.as_slice().expect("row-major"));
            let multiply = |vector: &[Lanes<S>], out: &mut [Lanes<S>]| {
                let vector: Vec<f64> = vector.iter().map(|entry| entry.values[0]).collect();
                for (out, row) in out.iter_mut().zip(entries.chunks_exact(size)) {
                    out.values = [linalg::dot(row, &vector); LANES];
                }
            };
            let largest = compiled(
                zero.simd,
                #[inline(always)]
                || largest_eigenvalue(zero, size, multiply),
            );
            squares.mapv_inplace(|entry| -entry);
            squares.diag_mut().mapv_inplace(|entry| entry + 1.0);
            let bits = into_cholesky(squares).map(|lower| -lower.diag().log2().sum());
            [found[0][lane], found[1][lane]] = [bits.unwrap_or(f64::INFINITY), largest.values[0]];
            progress.check_interrupt()?;
        }
        Ok(found)
    }
}

/// Removes direction `pivot` from both sides.
#[inline(always)]
fn reflect_back<S: Simd>(cross: &mut Matrix<S>, pivot: usize) {
    let (entry, columns) = (cross[(pivot, pivot)], cross.columns);
    let scale = entry.if_below(entry.all(0.0), entry - 1.0, entry + 1.0).reciprocal();
    let (head, rest) = cross.entries[pivot * columns..].split_at_mut(columns);
    for row in rest.chunks_exact_mut(columns) {
        let factor = row[pivot] * scale;
        for (entry, &above) in row[pivot + 1..].iter_mut().zip(&head[pivot + 1..]) {
            *entry = entry.minus_product(factor, above);
        }
    }
}

/// The products of the rows of `cross`, from row and column `first` on, in tiles of two by two.
#[inline(always)]
fn square<S: Simd>(cross: &Matrix<S>, first: usize, out: &mut Matrix<S>) {
    let last = out.rows - 1;
    for top in (0..=last).step_by(2) {
        for left in (0..=top).step_by(2) {
            let (down, across) = ([top, last.min(top + 1)], [left, last.min(left + 1)]);
            let (a, b) =
                (&cross.row(first + down[0])[first..], &cross.row(first + down[1])[first..]);
            let (c, d) =
                (&cross.row(first + across[0])[first..], &cross.row(first + across[1])[first..]);
            let mut sums = [Lanes::splat(cross.simd, 0.0); 4];
            for (((&a, &b), &c), &d) in a.iter().zip(b).zip(c).zip(d) {
                sums[0] = sums[0].plus_product(a, c);
                sums[1] = sums[1].plus_product(a, d);
                sums[2] = sums[2].plus_product(b, c);
                sums[3] = sums[3].plus_product(b, d);
            }
            for (place, sum) in sums.into_iter().enumerate() {
                let (i, j) = (down[place / 2], across[place % 2]);
                (out[(i, j)], out[(j, i)]) = (sum, sum);
            }
        }
    }
}

/// `out = matrix · vector`, four sums at a time so that none waits on itself.
#[inline(always)]
fn multiply<S: Simd>(matrix: &Matrix<S>, vector: &[Lanes<S>], out: &mut [Lanes<S>]) {
    let size = vector.len();
    for top in (0..size).step_by(4) {
        let rows = [top, top + 1, top + 2, top + 3].map(|row| row.min(size - 1));
        let [a, b, c, d] = rows.map(|row| &matrix.entries[row * size..][..size]);
        let mut sums = [Lanes::splat(matrix.simd, 0.0); 4];
        for (j, &entry) in vector.iter().enumerate() {
            sums[0] = sums[0].plus_product(a[j], entry);
            sums[1] = sums[1].plus_product(b[j], entry);
            sums[2] = sums[2].plus_product(c[j], entry);
            sums[3] = sums[3].plus_product(d[j], entry);
        }
        rows.into_iter().zip(sums).for_each(|(row, sum)| out[row] = sum);
    }
}

/// By Lanczos's method. The gap below the largest of `size` chance values shrinks as size^(−2/3), so
/// steps in proportion to size^(1/3) leave an error far below the spread of the resamples.
#[inline(always)]
fn largest_eigenvalue<S: Simd>(
    zero: Lanes<S>,
    size: usize,
    multiply: impl Fn(&[Lanes<S>], &mut [Lanes<S>]),
) -> Lanes<S> {
    let (simd, steps) = (zero.simd, size.min((3.5 * (size as f64).cbrt()).ceil() as usize));
    let (mut before, mut now, mut next) = (vec![zero; size], vec![zero; size], vec![zero; size]);
    for (i, entry) in next.iter_mut().enumerate() {
        *entry = zero.all(1.0 + 0.5 * scatter(i));
    }
    // The diagonal, each entry with the one before it in its row.
    let mut tridiagonal = Vec::with_capacity(steps);
    for step in 0..steps {
        let length = dot(simd, &next, &next).sqrt();
        let (scale, beside) =
            ((length + 1e-150).reciprocal(), if step == 0 { zero } else { length });
        std::mem::swap(&mut before, &mut now);
        for (now, &next) in now.iter_mut().zip(&next) {
            *now = next * scale;
        }
        multiply(&now, &mut next);
        let own = dot(simd, &next, &now);
        for ((next, &now), &before) in next.iter_mut().zip(&now).zip(&before) {
            *next = next.minus_product(own, now).minus_product(beside, before);
        }
        tridiagonal.push([own, beside]);
    }
    largest_root(&tridiagonal)
}

/// The largest eigenvalue of a tridiagonal matrix, by Laguerre's iteration, which comes down to it
/// from any upper bound.
#[inline(always)]
fn largest_root<S: Simd>(tridiagonal: &[[Lanes<S>; 2]]) -> Lanes<S> {
    let (zero, size) = (tridiagonal[0][0].all(0.0), tridiagonal.len() as f64);
    let (mut bound, mut after) = (zero.all(1e-150), zero);
    for &[own, beside] in tridiagonal.iter().rev() {
        (bound, after) = (bound.max(own + beside + after), beside);
    }
    let (scale, mut root) = (bound.reciprocal(), zero.all(1.0));
    for _ in 0..40 {
        // The characteristic polynomial and two derivatives, of the last two leading minors.
        let (mut earlier, mut last) = ([zero; 3], [zero.all(1.0), zero, zero]);
        for &[own, beside] in tridiagonal {
            let (gap, square) = (root.minus_product(own, scale), beside * scale * beside * scale);
            let next = [
                (gap * last[0]).minus_product(square, earlier[0]),
                last[0].plus_product(gap, last[1]).minus_product(square, earlier[1]),
                (last[1] * 2.0).plus_product(gap, last[2]).minus_product(square, earlier[2]),
            ];
            (earlier, last) = (last, next);
        }
        let [value, slope, curve] = last;
        let spread = (slope * slope * (size - 1.0) - value * curve * size) * (size - 1.0);
        let step = value * size / (slope + spread.max(zero).sqrt());
        let step = zero.if_below(value, zero.if_below(slope, step, zero), zero);
        root = root - step;
        if !zero.all(1e-6).below(step).any() {
            break;
        }
    }
    root * bound
}

#[cfg(test)]
mod tests {
    use ndarray::{Array1, Array2};

    use super::*;
    use crate::kernels::lanes::write_lane;
    use crate::linalg::svd;
    use crate::linalg::testing::scattered;

    struct Given(Vec<Array2<f64>>);

    impl Resamples for Given {
        fn shape(&self) -> (usize, usize) {
            self.0[0].dim()
        }

        fn flops(&self) -> f64 {
            0.0
        }

        fn write<S: Simd>(
            &self,
            which: Range<usize>,
            _: bool,
            out: &mut Matrix<S>,
        ) -> Result<bool> {
            for (lane, matrix) in self.0[which].iter().enumerate() {
                write_lane(&mut out.entries, lane, matrix.as_slice().unwrap());
            }
            Ok(true)
        }
    }

    #[test]
    fn both_statistics_match_singular_values_at_every_size() {
        for (narrow, wide) in [(1, 1), (2, 7), (5, 5), (13, 20), (40, 41), (110, 130)] {
            let noise = |seed| scattered(narrow, wide, seed) * (0.3 / (wide as f64).sqrt());
            let mut given: Vec<_> = (0..11).map(noise).collect();
            given[1][[0, 0]] = 0.9;
            given[2].fill(0.0);
            given[3] = Array2::from_shape_fn((narrow, wide), |(i, j)| 0.5 * f64::from(i == j));
            let steps = Steps { removed: 0, departing: 0, pairs: 0..1 };
            let given = Given(given);
            let null = null_distribution(&given, 10, &steps, &Progress::default()).unwrap();
            for (matrix, found) in given.0.iter().zip(null.outer_iter()) {
                let bits: Array1<f64> = svd(matrix, narrow).unwrap().values.mapv(rules::bits_of);
                assert!((found[[0, 0]] - bits.sum()).abs() < 1e-11);
                let tolerance = if narrow <= 5 { 1e-5 } else { 0.03 };
                assert!((found[[0, 1]] - bits[0]).abs() <= tolerance * bits[0] + 1e-100);
            }
        }
    }
}
