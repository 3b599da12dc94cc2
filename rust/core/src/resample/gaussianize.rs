//! Ranks mapped to a normal distribution.

use ndarray::{ArrayRef2, Axis};
use statrs::distribution::{ContinuousCDF, Normal};

use crate::{Result, threads};

/// Replaces each value of each *row* by the normal quantile of `rank / (count + 1)`, with tied values
/// sharing their average rank. NaN stays where it is, and is not counted.
pub fn gaussianize_rows(variables: &mut ArrayRef2<f64>) -> Result<()> {
    let length = variables.ncols();
    let quantile = |rank: f64, count: usize| {
        // From the nearer tail, so that the result is exactly symmetric.
        let mirrored = (count + 1) as f64 - rank;
        let depth = Normal::standard().inverse_cdf(rank.min(mirrored) / (count + 1) as f64);
        if rank > mirrored { -depth } else { depth + 0.0 }
    };
    let usual: Vec<f64> = (1..=length).map(|rank| quantile(rank as f64, length)).collect();
    let flops = 500.0 * variables.len() as f64;
    threads::for_each(variables.axis_iter_mut(Axis(0)), flops, |mut values| {
        let known = values.iter().enumerate().filter(|(_, value)| !value.is_nan());
        let mut sorted: Vec<(i64, usize)> =
            known.map(|(i, &value)| (order_key(value), i)).collect();
        sorted.sort_unstable_by_key(|&(key, _)| key);
        let mut below = 0;
        for ties in sorted.chunk_by(|a, b| a.0 == b.0) {
            let score = if ties.len() % 2 == 1 && sorted.len() == length {
                usual[below + ties.len() / 2]
            } else {
                quantile(below as f64 + (ties.len() + 1) as f64 / 2.0, sorted.len())
            };
            ties.iter().for_each(|&(_, i)| values[i] = score);
            below += ties.len();
        }
        Ok(())
    })
}

/// An integer that sorts as the value does, with both zeros equal. Integers sort twice as fast.
fn order_key(value: f64) -> i64 {
    let magnitude = value.abs().to_bits() as i64;
    if value < 0.0 { -magnitude } else { magnitude }
}
