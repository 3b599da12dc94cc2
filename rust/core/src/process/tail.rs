//! The end of the doubling iteration, whose terms are so small that single precision is enough.

use ndarray::{Array2, ArrayView2, ArrayViewMut2, Zip};

use super::decay::{Decay, stds};
use crate::Result;
use crate::linalg::{Shape, product, symmetric_product};
use crate::runtime::shortcut::Shortcut;
use crate::runtime::threads;

/// Below this size, converting costs more than the quicker products save.
const SMALLEST_SIZE: usize = 48;

/// The largest share of a variance that may be added in single precision to a sum of this many
/// terms. Its rounding error then stays near or below 1e-13 of the variance.
fn largest_share(terms: f64) -> f64 {
    1e-9 * terms.min(256.0)
}

/// Whether the square of a power with this decay is likely to be small enough.
pub fn is_near(decay: Decay, size: usize, terms: f64) -> bool {
    Shortcut::SinglePrecisionTail.is_on()
        && size >= SMALLEST_SIZE
        && decay.total < 0.25
        && decay.largest.powi(2) <= largest_share(terms)
}

/// Adds `P C Pᵗ + P² C P²ᵗ + …` to the sum `C`, where `P` is the square of `power`.
/// Returns `false`, with nothing changed, if that is too large after all.
pub fn add(power: ArrayView2<f64>, mut sum: ArrayViewMut2<f64>, terms: f64) -> Result<bool> {
    const MOST_TERMS: usize = 4;
    let stds = stds(sum.view());
    let inverses: Vec<f64> = stds.iter().map(|&s| if s > 0.0 { 1.0 / s } else { 0.0 }).collect();
    let single = standardised(power, &inverses, &stds)?;
    let square = product(&single, &single);
    let longest_row = square.outer_iter().map(|row| row.dot(&row)).fold(0.0, f32::max);
    let mut added = vec![sandwich(&square, &standardised(sum.view(), &inverses, &inverses)?)?];
    if f64::from(added[0].diag().fold(0.0, |top, share| share.max(top))) > largest_share(terms) {
        return Ok(false);
    }
    // No entry of the next term exceeds the longest squared row of P times this term's trace.
    while let Some(term) = added.last()
        && f64::from(longest_row * term.diag().sum()) > terms * f64::EPSILON / 16.0
    {
        if added.len() == MOST_TERMS {
            return Ok(false);
        }
        added.push(sandwich(&square, term)?);
    }
    threads::for_each(sum.outer_iter_mut().enumerate(), pass_cost(power), |(i, mut row)| {
        for term in &added {
            Zip::from(&mut row).and(term.row(i)).and(&stds).for_each(|sum, &share, std| {
                *sum += f64::from(share) * (stds[i] * std);
            });
        }
        Ok(())
    })?;
    Ok(true)
}

/// A pass over memory takes as long as this many operations of a product.
fn pass_cost(matrix: ArrayView2<f64>) -> f64 {
    20.0 * matrix.len() as f64
}

fn standardised(matrix: ArrayView2<f64>, down: &[f64], across: &[f64]) -> Result<Array2<f32>> {
    let mut out = Array2::zeros(matrix.dim());
    threads::for_each(out.outer_iter_mut().enumerate(), pass_cost(matrix), |(i, row)| {
        Zip::from(row).and(matrix.row(i)).and(across).for_each(|out, entry, across| {
            *out = (entry * across * down[i]) as f32;
        });
        Ok(())
    })?;
    Ok(out)
}

/// `outer · inner · outerᵗ` for a symmetric `inner`.
fn sandwich(outer: &Array2<f32>, inner: &Array2<f32>) -> Result<Array2<f32>> {
    threads::check_interrupt()?;
    let half = product(outer, inner);
    Ok(symmetric_product((half.view(), Shape::Full), (outer.t(), Shape::Full)))
}
