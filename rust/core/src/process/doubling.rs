//! The doubling iteration `C ← C + M C Mᵗ, M ← M²` in ordinary precision.

use ndarray::{Array2, ArrayView2, Axis};

use super::decay::{Decay, UNFINISHED};
use crate::Result;
use crate::kernels::{Lookahead, Padded, add_product, set_product, transpose_into};
use crate::linalg::{Shape, mirror_lower, multiply_into};
use crate::runtime::threads;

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
            divided_round(&power, &mut sum, &mut spares, square)?;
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

fn divided_round(
    power: &Padded,
    sum: &mut Padded,
    [spare, weighted]: &mut [Padded; 2],
    square: bool,
) -> Result<()> {
    multiply_large(weighted, power, sum)?;
    let (left, right) =
        ((weighted.view(), Shape::Full), (power.view().reversed_axes(), Shape::Full));
    multiply_into((sum.view_mut(), Shape::Lower), Some(1.0), left, right);
    mirror_lower(&mut sum.view_mut());
    if square { multiply_large(spare, power, power) } else { Ok(()) }
}

/// `out = left · right` on all threads, a band at a time so that Ctrl-C is soon noticed.
fn multiply_large(out: &mut Padded, left: &Padded, right: &Padded) -> Result<()> {
    if right.rows() <= UNDIVIDED_UP_TO {
        multiply(out, left.view(), right);
        return Ok(());
    }
    let (left, band) = (left.view(), (2e10 / (right.rows() as f64).powi(2)).max(96.0) as usize);
    for (out, left) in
        out.view_mut().axis_chunks_iter_mut(Axis(0), band).zip(left.axis_chunks_iter(Axis(0), band))
    {
        multiply_into((out, Shape::Full), None, (left, Shape::Full), (right.view(), Shape::Full));
        threads::check_interrupt()?;
    }
    Ok(())
}

/// `matrix^exponent` for a positive exponent.
pub fn power(matrix: &Padded, exponent: usize) -> Result<Padded> {
    let (mut result, mut next) = (matrix.clone(), matrix.clone());
    for bit in (0..exponent.ilog2()).rev() {
        multiply_large(&mut next, &result, &result)?;
        std::mem::swap(&mut result, &mut next);
        if exponent >> bit & 1 == 1 {
            multiply_large(&mut next, &result, matrix)?;
            std::mem::swap(&mut result, &mut next);
        }
    }
    Ok(result)
}

/// Makes the square at the top symmetric, from its lower triangle.
fn mirror_head(matrix: &mut Padded) {
    let stride = matrix.stride();
    for i in 1..matrix.columns() {
        let (above, row) = matrix.as_mut_slice().split_at_mut(i * stride);
        above[i..].iter_mut().step_by(stride).zip(&row[..i]).for_each(|(out, entry)| *out = *entry);
    }
}
