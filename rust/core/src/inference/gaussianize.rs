//! Ranks mapped to a normal distribution.

use ndarray::{ArrayRef2, Axis};
use statrs::distribution::{ContinuousCDF, Normal};

use crate::Result;
use crate::runtime::{memory, threads};

/// Sorting this many values takes about a third of a second.
const LONG: usize = 10_000_000;
/// The values between looks for an interrupt.
const RUN: usize = 1 << 16;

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
    // Long variables go one at a time, each on all threads, to spare memory and stay interruptible.
    let flops = if length < LONG { 500.0 * variables.len() as f64 } else { 0.0 };
    let at_once = if length < LONG { threads::thread_count().min(variables.nrows()) } else { 1 };
    memory::check_room(length as f64 * (1 + 2 * at_once) as f64, "ranking the rows")?;
    let mut usual = vec![0.0; length];
    threads::for_each(
        usual.chunks_mut(RUN).enumerate(),
        200.0 * length as f64,
        |(run, scores)| {
            let ranked = scores.iter_mut().zip(run * RUN + 1..);
            ranked.for_each(|(score, rank)| *score = quantile(rank as f64, length));
            Ok(())
        },
    )?;
    threads::for_each(variables.axis_iter_mut(Axis(0)), flops, |mut values| {
        let known = values.iter().enumerate().filter(|(_, value)| !value.is_nan());
        let mut keys = Vec::with_capacity(length);
        keys.extend(known.map(|(i, &value)| (order_key(value), i)));
        let sorted = sorted(keys)?;
        let mut below = 0;
        for ties in sorted.chunk_by(|a, b| a.0 == b.0) {
            let score = if ties.len() % 2 == 1 && sorted.len() == length {
                usual[below + ties.len() / 2]
            } else {
                quantile(below as f64 + (ties.len() + 1) as f64 / 2.0, sorted.len())
            };
            ties.iter().for_each(|&(_, i)| values[i] = score);
            below += ties.len();
            if below % RUN < ties.len() {
                threads::check_interrupt()?;
            }
        }
        Ok(())
    })
}

fn sorted(mut keys: Vec<(i64, usize)>) -> Result<Vec<(i64, usize)>> {
    let flops = if keys.len() < LONG { 0.0 } else { 1000.0 * keys.len() as f64 };
    threads::abandonable(flops, move || {
        threads::sort(&mut keys, flops);
        Ok(keys)
    })
}

/// An integer that sorts as the value does, with both zeros equal. Integers sort twice as fast.
fn order_key(value: f64) -> i64 {
    let magnitude = value.abs().to_bits() as i64;
    if value < 0.0 { -magnitude } else { magnitude }
}
