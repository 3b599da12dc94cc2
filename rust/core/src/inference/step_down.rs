//! The resampling test of "is there anything from pair i on?".
//!
//! Both sides are whitened once and turned to face each other, pair by pair. A resample then costs
//! one product, `M = Xᵗ P Y`, where `P` rearranges the rows.
//!
//! What was removed from the data (confounds, and the pairs before i) leaves both sides in one
//! subspace, which `P` does not keep. Ignoring that gives the resamples more room than the data had,
//! and so too many false alarms (Winkler et al. 2020, "Permutation inference for canonical
//! correlation analysis"). They permute in a basis of the subspace, which mixes the rows. Here rows
//! keep their identity, so that groups and time order survive: `P` is followed by the reflection that
//! brings each removed direction back to its place. On `M` that reflection is one step of Gaussian
//! elimination, with the pivot moved one unit away from zero.

use std::f64::consts::LN_2;

use ndarray::{Array1, Array2, ArrayRef2, ArrayView2, Axis, concatenate, s};

use super::rough::{LARGEST, Rough, Sum, tile_count};
use super::shuffle::{Arrangement, Shuffles};
use super::{Progress, Scores};
use crate::kernels::vectors::{add_multiple, dot};
use crate::kernels::{Lookahead, Padded, add_product, vectorised};
use crate::linalg::{cholesky, gram, invert_lower, product, transposed};
use crate::runtime::chunks;
use crate::runtime::{memory, threads};
use crate::{Result, invalid, require};

/// Rows gathered at a time, so that they are multiplied while still in cache.
const BLOCK_ROWS: usize = 64;
/// Operations in one task: enough to pay for its scratch space, few enough to share out evenly.
const TASK_FLOPS: f64 = 2e7;
/// With fewer rows than this, single precision saves too little.
const FEWEST_ROUGH_ROWS: usize = 128;
/// With shrinkage each pair costs a factorisation per resample. Up to this many are all tested...
const ALWAYS_TESTED: usize = 32;
/// ...and otherwise testing goes on in rounds, until a p-value has passed this.
const HOPELESS: f64 = 0.25;
/// An unexplained share below this is rounding error: the pair is exact.
const EXACT: f64 = 1e-12;

pub struct StepDown {
    /// One for each pair; 1 for those that were not reached.
    pub p_values: Array1<f64>,
    /// The bits from each tested pair on, with a row for each resample.
    pub null: Array2<f64>,
}

/// `needed` is how many pairs the caller has a use for; more are tested where that costs nothing.
pub fn step_down(
    scores: &Scores,
    shuffles: &Shuffles,
    needed: usize,
    progress: &Progress,
) -> Result<StepDown> {
    let rows = scores.x.nrows();
    require!(
        [scores.y.nrows(), scores.removed.nrows(), shuffles.rows()] == [rows; 3],
        "the scores and the shuffles must cover the same rows"
    );
    let pairs = scores.x.ncols().min(scores.y.ncols());
    if pairs.min(needed) == 0 {
        return Ok(StepDown { p_values: Array1::ones(pairs), null: Array2::zeros((0, 0)) });
    }
    let deepest = if scores.shrunk { pairs.min(needed) } else { pairs };
    let mut depth = if scores.shrunk && pairs > ALWAYS_TESTED { deepest.min(4) } else { deepest };
    loop {
        let problem = Problem::new(scores, depth, shuffles.flips())?;
        let unmoved = problem.multiply(&Arrangement::identity(rows), progress)?;
        let observed = problem.tail_bits(unmoved, progress)?;
        let null = problem.null(shuffles, &observed, progress)?;
        let mut p_values = Array1::ones(pairs);
        let mut highest = 0.0_f64;
        for ((p_value, null), observed) in p_values.iter_mut().zip(null.columns()).zip(observed) {
            // Rearrangements that change nothing must count as ties, whatever their rounding.
            let bar = observed * (1.0 - 1e-9) - 1e-13;
            let reached = null.iter().filter(|&&bits| bits >= bar).count();
            highest = highest.max((1 + reached) as f64 / (1 + null.len()) as f64);
            *p_value = highest;
        }
        if depth == deepest || highest > HOPELESS {
            return Ok(StepDown { p_values, null });
        }
        depth = deepest.min(2 * depth);
    }
}

/// The two tables to multiply. The columns of each are the directions removed from the data, then
/// (with shrinkage only) those to remove at each step, then the scores. `right` is the narrower.
struct Problem {
    left: Array2<f64>,
    right: Array2<f64>,
    /// Both in single precision, if the bits that chance gives are few enough for it. Where signs
    /// flip, the rows of `right` are followed by their negatives.
    rough: Option<[Rough; 2]>,
    /// Both transposed, if they are too narrow to fill vectors along their rows.
    columns: Option<[Array2<f64>; 2]>,
    removed: usize,
    depth: usize,
    shrunk: bool,
}

impl Problem {
    fn new(scores: &Scores, depth: usize, flips: bool) -> Result<Self> {
        let removed = scores.removed.ncols();
        let table = |side: &Array2<f64>| -> Result<Array2<f64>> {
            let steps = if scores.shrunk { depth } else { 0 };
            let shape = (side.nrows(), removed + steps + side.ncols());
            memory::check_room(2.0 * shape.0 as f64 * shape.1 as f64, "the test")?;
            let mut table = Array2::zeros(shape);
            table.slice_mut(s![.., ..removed]).assign(&scores.removed);
            if steps > 0 {
                let directions = departing_directions(side, steps)?;
                table.slice_mut(s![.., removed..removed + steps]).assign(&directions);
            }
            table.slice_mut(s![.., removed + steps..]).assign(side);
            Ok(table)
        };
        let mut sides = [&scores.x, &scores.y];
        sides.sort_by_key(|side| side.ncols());
        let (right, left) = (table(sides[0])?, table(sides[1])?);
        let entries = left.ncols() * right.ncols();
        let narrow = entries + 4 * right.ncols() <= 22;
        let columns = narrow.then(|| [transposed(&left), transposed(&right)]);
        let suits = !narrow
            && left.nrows() >= FEWEST_ROUGH_ROWS.max(scores.x.ncols() * scores.y.ncols() / 2)
            && left.nrows() * entries <= 64 * LARGEST
            && left.nrows() * (left.ncols() + 8) <= LARGEST;
        let rough = suits.then(|| match flips {
            true => [Rough::new(&left), Rough::new(&concatenate![Axis(0), right, -&right])],
            false => [Rough::new(&left), Rough::new(&right)],
        });
        Ok(Self { left, right, rough, columns, removed, depth, shrunk: scores.shrunk })
    }

    fn null(
        &self,
        shuffles: &Shuffles,
        observed: &Array1<f64>,
        progress: &Progress,
    ) -> Result<Array2<f64>> {
        let count = shuffles.count();
        memory::check_room(count as f64 * self.depth.max(1) as f64, "keeping that many resamples")?;
        let mut null = Array2::zeros((count, self.depth));
        progress.plan(count);
        let flops = 2.0 * self.left.len() as f64 * (self.right.ncols() + 8) as f64;
        let per_task = ((TASK_FLOPS / flops) as usize).clamp(1, 64);
        let tasks = null.axis_chunks_iter_mut(Axis(0), per_task).enumerate();
        let flips = shuffles.flips();
        threads::for_each(tasks, flops * count as f64, |(task, mut results)| {
            let mut drawn = Arrangement::identity(self.left.nrows());
            for (mut result, index) in results.outer_iter_mut().zip(task * per_task..) {
                shuffles.draw(index, &mut drawn);
                let rough = self.multiply_roughly(&drawn, flips);
                let rough = rough.map(|cross| self.tail_bits(cross, progress)).transpose()?;
                result.assign(&match rough {
                    Some(bits) if is_decisive(&bits, observed) => bits,
                    _ => self.tail_bits(self.multiply(&drawn, progress)?, progress)?,
                });
                progress.advance(1);
            }
            Ok(())
        })?;
        Ok(null)
    }

    /// The bits from each pair on.
    fn tail_bits(&self, mut cross: Padded, progress: &Progress) -> Result<Array1<f64>> {
        let cross = &mut cross;
        let mut bits = vec![0.0; self.depth];
        (0..self.removed).for_each(|pivot| reflect_back(cross, pivot, cross.rows()));
        if !self.shrunk {
            nested_bits(cross, self.removed, &mut bits);
            return Ok(bits.into());
        }
        for (pair, bits) in bits.iter_mut().enumerate() {
            let first = self.removed + self.depth + pair;
            let mut share = -gram(&cross.view().slice(s![first.., first..]).t());
            share.diag_mut().mapv_inplace(|entry| entry + 1.0);
            let roots = cholesky(&share).map(|factor| factor.diag().log2());
            *bits = roots.map_or(f64::INFINITY, |logs| -logs.sum());
            reflect_back(cross, self.removed + pair, cross.rows());
            progress.check_interrupt()?;
        }
        Ok(bits.into())
    }

    /// `M` for one arrangement.
    fn multiply(&self, arrangement: &Arrangement, progress: &Progress) -> Result<Padded> {
        if let Some(columns) = &self.columns {
            return Ok(multiply_by_columns(columns, arrangement));
        }
        let width = self.right.ncols();
        let mut block = Padded::zeros(BLOCK_ROWS, width);
        let mut cross = Padded::zeros(self.left.ncols(), width);
        let blocks_per_poll = 1 + (1 << 17) / cross.as_slice().len();
        for (done, range) in chunks(0..self.left.nrows(), BLOCK_ROWS).enumerate() {
            for (mut to, row) in block.view_mut().outer_iter_mut().zip(range.clone()) {
                let (from, sign) =
                    (self.right.row(arrangement.sources[row]), arrangement.signs[row]);
                to.zip_mut_with(&from, |to, from| *to = sign * from);
            }
            let left = self.left.slice(s![range, ..]);
            add_product(&mut cross, left.t(), &block, |_| width, &mut Lookahead::default());
            if (done + 1) % blocks_per_poll == 0 {
                progress.check_interrupt()?;
            }
        }
        Ok(cross)
    }

    /// The same in single precision, where the problem suits it.
    fn multiply_roughly(&self, arrangement: &Arrangement, flips: bool) -> Option<Padded> {
        let [left, right] = self.rough.as_ref()?;
        let negated = if flips { self.right.nrows() } else { 0 };
        let rows = (0..).zip(&arrangement.sources).zip(&arrangement.signs);
        let term = |((row, source), sign): ((u32, &usize), &f64)| {
            [row, (source + negated * usize::from(sign.is_sign_negative())) as u32]
        };
        let sum = |(rows, columns), tables, terms: Vec<_>| {
            let mut out = Padded::zeros(rows, columns);
            Sum { out: &mut out, factor: 1.0, tables, terms: &terms, triangle: false }.add();
            out
        };
        let (many, few) = (self.left.ncols(), self.right.ncols());
        if tile_count(many, few) <= tile_count(few, many) {
            return Some(sum((many, few), [left, right], rows.map(term).collect()));
        }
        let swapped = rows.map(term).map(|[i, j]| [j, i]).collect();
        Some(Padded::from_view(sum((few, many), [right, left], swapped).view().t()))
    }
}

/// [`Problem::multiply`] with lanes along the rows.
fn multiply_by_columns([left, right]: &[Array2<f64>; 2], arrangement: &Arrangement) -> Padded {
    const RUN: usize = 512;
    let (mut cross, mut moved, len) =
        (Padded::zeros(left.nrows(), right.nrows()), [0.0; RUN], left.ncols());
    let [left, right] = [left, right]
        .map(|side| side.as_slice().expect("the transposes are row-major").chunks_exact(len));
    vectorised(
        #[inline(always)]
        || {
            for (j, column) in right.enumerate() {
                for rows in chunks(0..len, RUN) {
                    let from = arrangement.sources[rows.clone()]
                        .iter()
                        .zip(&arrangement.signs[rows.clone()]);
                    moved
                        .iter_mut()
                        .zip(from)
                        .for_each(|(to, (&row, sign))| *to = sign * column[row]);
                    for (i, other) in left.clone().enumerate() {
                        cross.row_mut(i)[j] += dot(&other[rows.clone()], &moved);
                    }
                }
            }
        },
    );
    cross
}

/// Whether bits from a single-precision product surely lie on the right side of those observed. The
/// product errs by less than 1e-7, and so does their square root unless a pair is strong.
fn is_decisive(bits: &Array1<f64>, observed: &Array1<f64>) -> bool {
    let clear = |(bits, observed): (&f64, &f64)| {
        *bits < 3.0 && (bits.sqrt() - observed.sqrt()).abs() > 1e-5
    };
    bits.iter().zip(observed).all(clear)
}

/// For each of the first `count` columns, the unit vector that leaves the span of the columns from
/// there on when that column is dropped. Without shrinkage it is the column itself.
fn departing_directions(side: &ArrayRef2<f64>, count: usize) -> Result<Array2<f64>> {
    let reversed = side.slice(s![.., ..;-1]);
    let mut overlaps = gram(&reversed.t());
    // Shrinkage may leave next to nothing of some directions.
    overlaps.diag_mut().mapv_inplace(|square| square + 1e-12);
    let factor = cholesky(&overlaps).ok_or_else(|| invalid!("the scores are not finite"))?;
    Ok(product(&reversed, &invert_lower(&factor).slice(s![..;-1, ..]).slice(s![..count, ..]).t()))
}

/// Removes direction `pivot` from both sides of `cross`, in the rows before `end`. The pivot's row is
/// left holding the multipliers.
fn reflect_back(cross: &mut Padded, pivot: usize, end: usize) {
    let (stride, columns) = (cross.stride(), cross.columns());
    let (head, rest) = cross.as_mut_slice()[..end * stride].split_at_mut((pivot + 1) * stride);
    let head = &mut head[pivot * stride..][..columns];
    let scale = 1.0 / (head[pivot] + head[pivot].signum());
    let multipliers = &mut head[pivot + 1..];
    vectorised(
        #[inline(always)]
        || {
            multipliers.iter_mut().for_each(|entry| *entry *= scale);
            for row in rest.chunks_exact_mut(stride) {
                let factor = row[pivot];
                add_multiple(&mut row[pivot + 1..], -factor, multipliers);
            }
        },
    );
}

/// `I − crossᵗ · cross`, whose determinant gives the bits.
fn unexplained(cross: ArrayView2<f64>) -> Padded {
    let size = cross.ncols();
    let mut share = Padded::zeros(size, size);
    add_product(
        &mut share,
        cross.t(),
        &Padded::from_view(cross),
        |_| size,
        &mut Lookahead::default(),
    );
    share.as_mut_slice().iter_mut().for_each(|entry| *entry = -*entry);
    (0..size).for_each(|i| share.row_mut(i)[i] += 1.0);
    share
}

/// The bits from every pair on, for the price of one, when the scores are orthonormal.
///
/// Each reflection then restricts the form `I − MᵗM` to a smaller subspace. With `U` the unit upper
/// triangle of multipliers, those subspaces are spanned by the trailing columns of `U⁻¹`, so every
/// determinant is a trailing minor of `U⁻ᵗ (I − MᵗM) U⁻¹`.
fn nested_bits(cross: &mut Padded, first: usize, bits: &mut [f64]) {
    let size = bits.len();
    let mut form = unexplained(cross.view().slice(s![first.., first..]));
    (first..first + size).for_each(|pivot| reflect_back(cross, pivot, first + size));
    let stride = form.stride();
    let form = form.as_mut_slice();
    vectorised(
        #[inline(always)]
        || {
            for _ in 0..2 {
                for pivot in 0..size {
                    let (head, rest) = form.split_at_mut((pivot + 1) * stride);
                    let multipliers = &cross.row(first + pivot)[first + pivot + 1..];
                    for (row, &factor) in rest.chunks_exact_mut(stride).zip(multipliers) {
                        add_multiple(row, -factor, &head[pivot * stride..]);
                    }
                }
                for i in 0..size {
                    (0..i).for_each(|j| form.swap(i * stride + j, j * stride + i));
                }
            }
            let mut total = 0.0;
            for pivot in (0..size).rev() {
                let (rest, head) = form.split_at_mut(pivot * stride);
                let share = head[pivot].max(EXACT);
                total -= share.ln() / (2.0 * LN_2);
                bits[pivot] = total;
                for (row, factor) in rest.chunks_exact_mut(stride).zip(&head[..pivot]) {
                    add_multiple(row, -factor / share, &head[..stride]);
                }
            }
        },
    );
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::inference::{Class, Movement};
    use crate::linalg::svd;
    use crate::linalg::testing::{assert_close, scattered};

    #[test]
    fn nested_minors_match_one_determinant_per_pair() {
        let basis = |seed| svd(&scattered(9, 40, seed), 9).unwrap().right.reversed_axes();
        let (first, second) = (basis(1), basis(2));
        let removed = first.slice(s![.., ..2]).to_owned();
        let y = &second - &removed.dot(&removed.t().dot(&second));
        let y = svd(&y.t(), 5).unwrap().right.reversed_axes();
        let x = first.slice(s![.., 2..]).to_owned();
        let mut scores = Scores { x, y, removed, shrunk: false };
        let classes = vec![Class { units: 40, size: 1, flip: false }];
        let shuffles = Shuffles { classes, movement: Movement::Permute, wanted: 30, seed: 0 };
        let nested = step_down(&scores, &shuffles, 5, &Progress::default()).unwrap();
        scores.shrunk = true;
        let one_by_one = step_down(&scores, &shuffles, 5, &Progress::default()).unwrap();
        assert_close(&nested.null, &one_by_one.null, 1e-10);
    }
}
