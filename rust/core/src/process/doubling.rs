//! The doubling iteration `C ← C + M C Mᵗ, M ← M²` in ordinary precision.
//!
//! Each task makes one strip of columns of the next `C` or `M`. A strip stays in cache while the
//! other operand streams past, and a round has only one point where threads wait for each other.

use std::ops::Range;

use ndarray::{Array2, ArrayView2, ArrayViewMut2, Axis, s};

use super::decay::{Decay, UNFINISHED};
use crate::Result;
use crate::kernels::{Lookahead, Padded, add_product, set_product, transpose_into};
use crate::runtime::threads;

/// Whole tiles of the product kernel on every instruction set.
const STRIP: usize = 16;
/// The error grows as machine epsilon times 2^rounds, so slower processes need more precision.
const MOST_ROUNDS: i32 = 28;

/// Up to this size all the matrices fit in cache, and a round is too short to share among threads.
const UNDIVIDED_UP_TO: usize = 80;

/// `Σ Aᵏ Q Aᵏᵗ`, unchecked, or `None` if the sum overflows or is slow to settle.
pub fn sum(transition: ArrayView2<f64>, noise: ArrayView2<f64>) -> Result<Option<Array2<f64>>> {
    let size = transition.nrows();
    let (mut power, mut sum) = (Padded::from_view(transition), Padded::from_view(noise));
    let mut spares = [Padded::zeros(size, size), Padded::zeros(size, size)];
    for _ in 0..MOST_ROUNDS {
        let Some(decay) = Decay::of(power.view(), sum.view(), UNFINISHED) else { break };
        let square = decay.left_after_round() > f64::EPSILON;
        if size <= UNDIVIDED_UP_TO {
            undivided_round(&power, &mut sum, &mut spares, square);
        } else {
            let [next_power, next_sum] = &mut spares;
            let squarings = squaring_tasks(next_power).filter(|_| square);
            run(update_tasks(next_sum).chain(squarings), &power, &sum)?;
            std::mem::swap(&mut sum, next_sum);
        }
        if !square {
            return Ok(Some(sum.view().to_owned()));
        }
        std::mem::swap(&mut power, &mut spares[0]);
    }
    Ok(None)
}

/// Updates the sum in place and, if asked, leaves the power's square in the first spare.
fn undivided_round(
    power: &Padded,
    sum: &mut Padded,
    [spare, weighted]: &mut [Padded; 2],
    square: bool,
) {
    transpose_into(spare.view_mut(), power.view());
    multiply(weighted, sum.view(), spare);
    add_product(sum, power.view(), weighted, |row| row + 1, &mut Lookahead::default());
    mirror_head(sum);
    if square {
        multiply(spare, power.view(), power);
    }
}

/// `out = left · right`.
pub fn multiply(out: &mut Padded, left: ArrayView2<f64>, right: &Padded) {
    set_product(out, left, right, &mut Lookahead::default());
}

/// `matrix^exponent` for a positive exponent, rounded alike on any thread count.
pub fn power(matrix: &Padded, exponent: usize) -> Result<Padded> {
    let (mut result, mut next) = (matrix.clone(), matrix.clone());
    let flops = 2.0 * (matrix.rows() as f64).powi(3);
    for bit in (0..exponent.ilog2()).rev() {
        run(squaring_tasks(&mut next), &result, matrix)?;
        std::mem::swap(&mut result, &mut next);
        if exponent >> bit & 1 == 1 {
            threads::for_each(strips(&mut next), flops, |(columns, out)| {
                multiply_strip(&result, matrix, columns, out);
                Ok(())
            })?;
            std::mem::swap(&mut result, &mut next);
        }
    }
    Ok(result)
}

enum Task<'a> {
    /// A strip of the next sum from the diagonal down, and its mirror image right of the diagonal.
    Update {
        columns: Range<usize>,
        below: ArrayViewMut2<'a, f64>,
        beside: ArrayViewMut2<'a, f64>,
    },
    Square {
        columns: Range<usize>,
        out: ArrayViewMut2<'a, f64>,
    },
}

fn run<'a>(
    tasks: impl Iterator<Item = Task<'a>> + Send,
    power: &Padded,
    sum: &Padded,
) -> Result<()> {
    threads::for_each(tasks, 5.0 * (power.rows() as f64).powi(3), |task| {
        match task {
            Task::Update { columns, below, beside } => {
                update_strip(power, sum, columns, below, beside)
            }
            Task::Square { columns, out } => multiply_strip(power, power, columns, out),
        }
        Ok(())
    })
}

fn strip_ranges(size: usize) -> impl Iterator<Item = Range<usize>> {
    (0..size).step_by(STRIP).map(move |first| first..size.min(first + STRIP))
}

fn strips(matrix: &mut Padded) -> impl Iterator<Item = (Range<usize>, ArrayViewMut2<'_, f64>)> {
    strip_ranges(matrix.columns()).zip(matrix.view_mut().into_axis_chunks_iter_mut(Axis(1), STRIP))
}

fn squaring_tasks(next_power: &mut Padded) -> impl Iterator<Item = Task<'_>> {
    strips(next_power).map(|(columns, out)| Task::Square { columns, out })
}

fn update_tasks(next_sum: &mut Padded) -> impl Iterator<Item = Task<'_>> {
    strip_ranges(next_sum.columns()).scan(Some(next_sum.view_mut()), |corner, columns| {
        let (below, right) = corner.take()?.split_at(Axis(1), columns.len());
        let (beside, rest) = right.split_at(Axis(0), columns.len());
        *corner = Some(rest);
        Some(Task::Update { columns, below, beside })
    })
}

fn multiply_strip(left: &Padded, right: &Padded, columns: Range<usize>, out: ArrayViewMut2<f64>) {
    store(&times(left, &strip_of(right, 0, columns)), out);
}

fn update_strip(
    power: &Padded,
    sum: &Padded,
    columns: Range<usize>,
    below: ArrayViewMut2<f64>,
    beside: ArrayViewMut2<f64>,
) {
    let (first, width) = (columns.start, columns.len());
    let mut transposed = Padded::zeros(power.rows(), width);
    transpose_into(transposed.view_mut(), power.view().slice(s![columns.clone(), ..]));
    let weighted = times(sum, &transposed);
    let mut strip = strip_of(sum, first, columns);
    let lower_rows = power.view().slice_move(s![first.., ..]);
    add_product(&mut strip, lower_rows, &weighted, |row| row + 1, &mut Lookahead::default());
    mirror_head(&mut strip);
    store(&strip, below);
    transpose_into(beside, strip.view().slice(s![width.., ..]));
}

fn times(left: &Padded, strip: &Padded) -> Padded {
    let mut out = Padded::zeros(left.rows(), strip.columns());
    multiply(&mut out, left.view(), strip);
    out
}

// The copies below go by slices, because ndarray's general ones took a tenth of the time.

fn strip_of(matrix: &Padded, first_row: usize, columns: Range<usize>) -> Padded {
    let mut strip = Padded::zeros(matrix.rows() - first_row, columns.len());
    for i in 0..strip.rows() {
        strip.row_mut(i).copy_from_slice(&matrix.row(first_row + i)[columns.clone()]);
    }
    strip
}

fn store(strip: &Padded, mut out: ArrayViewMut2<f64>) {
    for (i, row) in out.outer_iter_mut().enumerate() {
        row.into_slice().expect("a row of a row-major matrix").copy_from_slice(strip.row(i));
    }
}

/// Makes the square at the top symmetric, from its lower triangle.
fn mirror_head(matrix: &mut Padded) {
    let stride = matrix.stride();
    for i in 1..matrix.columns() {
        let (above, row) = matrix.as_mut_slice().split_at_mut(i * stride);
        above[i..].iter_mut().step_by(stride).zip(&row[..i]).for_each(|(out, entry)| *out = *entry);
    }
}
