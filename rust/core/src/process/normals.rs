//! Standard normal numbers for several random streams at once.
//!
//! The generator is SplitMix64, whose n-th number is a function of n, so any step of a path can be
//! drawn without the earlier ones. The transform is Box and Muller's, with its logarithm, sine and
//! cosine as plain series, so that all of it vectorises. A library's ziggurat goes one number at a
//! time, and took half of a simulation.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_PI_2, LN_2};

use ndarray::{ArrayView2, ShapeBuilder};

use crate::kernels::vectorised;

/// What SplitMix64 adds to its counter for each number.
const INCREMENT: u64 = 0x9E37_79B9_7F4A_7C15;

/// SplitMix64's output for a counter.
#[inline(always)]
pub fn scrambled(counter: u64) -> u64 {
    let bits = (counter ^ counter >> 30).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    let bits = (bits ^ bits >> 27).wrapping_mul(0x94D0_49BB_1331_11EB);
    bits ^ bits >> 31
}

/// A table of normal numbers with one row for each stream, redrawn in place.
pub struct Normals {
    shape: (usize, usize),
    /// What a draw adds to every counter.
    leap: u64,
    /// Both go column by column, with an even number of columns: the two halves are drawn in pairs.
    counters: Vec<u64>,
    table: Vec<f64>,
}

impl Normals {
    /// Each stream is given by its seed and the number of draws to skip.
    pub fn new(streams: &[(u64, usize)], columns: usize) -> Self {
        let width = columns.next_multiple_of(2) as u64;
        let leap = width.wrapping_mul(INCREMENT);
        let mut counters = Vec::with_capacity(streams.len() * width as usize);
        for column in 1..=width {
            let offset = column.wrapping_mul(INCREMENT);
            counters.extend(streams.iter().map(|&(seed, skipped)| {
                seed.wrapping_add(leap.wrapping_mul(skipped as u64)).wrapping_add(offset)
            }));
        }
        Self { shape: (streams.len(), columns), leap, table: vec![0.0; counters.len()], counters }
    }

    /// One stream, with a row for each of its next `steps` draws.
    pub fn consecutive((seed, skipped): (u64, usize), steps: usize, columns: usize) -> Self {
        let normals = Self::new(&Vec::from_iter((0..steps).map(|i| (seed, skipped + i))), columns);
        Self { leap: normals.leap.wrapping_mul(steps as u64), ..normals }
    }

    pub fn draw(&mut self) -> ArrayView2<'_, f64> {
        let (half, leap) = (self.table.len() / 2, self.leap);
        vectorised(
            #[inline(always)]
            || {
                // Short loops overlap their iterations better than one long one.
                for (entry, counter) in self.table.iter_mut().zip(&mut self.counters) {
                    *entry = f64::from_bits(scrambled(*counter));
                    *counter = counter.wrapping_add(leap);
                }
                let (firsts, seconds) = self.table.split_at_mut(half);
                for first in firsts.iter_mut() {
                    *first = radius(first.to_bits());
                }
                for (first, second) in firsts.iter_mut().zip(seconds) {
                    let (x, y) = direction(second.to_bits());
                    (*first, *second) = (*first * x, *first * y);
                }
            },
        );
        ArrayView2::from_shape(self.shape.f(), &self.table).expect("allocated for this shape")
    }
}

/// Uniform on [1, 2), from the top 52 bits.
#[inline(always)]
fn one_to_two(bits: u64) -> f64 {
    f64::from_bits(bits >> 12 | 1_f64.to_bits())
}

/// `√(−2 ln u)` for `u` uniform on (0, 1]. It reaches 8.5 standard deviations.
#[inline(always)]
fn radius(bits: u64) -> f64 {
    const TWO_TO_52: f64 = (1_u64 << 52) as f64;
    let uniform = (2.0 - one_to_two(bits)).to_bits();
    // Write it as m / 2^halvings with m in [√½, √2). AVX2 cannot convert an integer, hence the mask.
    let halvings = (FRAC_1_SQRT_2.to_bits() + (1 << 52) - 1 - uniform) >> 52;
    let m = f64::from_bits(uniform + (halvings << 52));
    let halvings = f64::from_bits(halvings | TWO_TO_52.to_bits()) - TWO_TO_52;
    // ln m = 2 (s + s³/3 + s⁵/5 + …).
    let s = (m - 1.0) / (m + 1.0);
    let series = polynomial::<10>(s * s, |k| 1.0 / (2 * k + 1) as f64);
    (2.0 * LN_2 * halvings - 4.0 * s * series).sqrt()
}

/// A uniform point of the unit circle: a point of one quarter, and two spare bits for the quarter.
#[inline(always)]
fn direction(bits: u64) -> (f64, f64) {
    /// 1 / n!, with the sign that it has in the series of the sine or the cosine.
    const TAYLOR: [f64; 18] = {
        let (mut terms, mut n) = ([1.0; 18], 2);
        while n < terms.len() {
            terms[n] = -terms[n - 2] / (n * (n - 1)) as f64;
            n += 1;
        }
        terms
    };
    let angle = (one_to_two(bits) - 1.5) * FRAC_PI_2;
    let cos = polynomial::<9>(angle * angle, |k| TAYLOR[2 * k]);
    let sin = polynomial::<8>(angle * angle, |k| TAYLOR[2 * k + 1]) * angle;
    let (x, y) = if bits & 2 == 0 { (cos, sin) } else { (sin, cos) };
    let flipped = |value: f64| f64::from_bits(value.to_bits() ^ bits << 63);
    (flipped(x), flipped(y))
}

/// Horner's rule on the even and the odd terms side by side, which halves the wait for the result.
#[inline(always)]
fn polynomial<const TERMS: usize>(x: f64, coefficient: impl Fn(usize) -> f64) -> f64 {
    let mut sums = [0.0_f64; 2];
    for k in (0..TERMS).rev() {
        let is_leading = k + 2 >= TERMS;
        sums[k % 2] =
            if is_leading { coefficient(k) } else { sums[k % 2].mul_add(x * x, coefficient(k)) };
    }
    sums[1].mul_add(x, sums[0])
}

#[cfg(test)]
mod tests {
    use rand::{Rng, SeedableRng};
    use rand_xoshiro::SplitMix64;

    use super::*;

    #[test]
    fn a_row_continues_the_reference_generator() {
        let mut reference = SplitMix64::seed_from_u64(77);
        let bits: Vec<u64> = (0..16).map(|_| reference.next_u64()).collect();
        let mut normals = Normals::new(&[(5, 0), (77, 2)], 3);
        for bits in bits.chunks(4).skip(2) {
            let (first, second) = (direction(bits[2]), direction(bits[3]));
            let expected =
                [radius(bits[0]) * first.0, radius(bits[1]) * second.0, radius(bits[0]) * first.1];
            assert_eq!(normals.draw().row(1).to_vec(), expected);
        }
    }

    #[test]
    fn the_series_match_the_standard_functions() {
        let mut stream = SplitMix64::seed_from_u64(0);
        let extremes = (0..64).flat_map(|shift| [u64::MAX << shift, u64::MAX >> shift, 0]);
        for bits in extremes.chain((0..100_000).map(|_| stream.next_u64())) {
            let expected = (-2.0 * (2.0 - one_to_two(bits)).ln()).sqrt();
            assert!((radius(bits) - expected).abs() <= 1e-15 * expected, "{bits}");
            let (sin, cos) = ((one_to_two(bits) - 1.5) * FRAC_PI_2).sin_cos();
            let quarters = [(cos, sin), (-cos, -sin), (sin, cos), (-sin, -cos)];
            let ((x, y), expected) = (direction(bits), quarters[bits as usize % 4]);
            assert!((x - expected.0).hypot(y - expected.1) < 4e-16, "{bits}");
        }
    }
}
