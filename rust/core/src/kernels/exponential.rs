//! The exponential of many numbers. The standard library's takes them one at a time.

use std::f64::consts::LOG2_E;

use pulp::{Simd, WithSimd};

use super::lanes::{LANES, Lanes, Number};
use crate::runtime::shortcut::Shortcut;

/// Exponents are cut to this size, so that products of the results neither overflow nor become
/// denormal, which is slow.
const LARGEST_EXPONENT: f64 = 100.0;
/// ln 2 in two parts, of which the first has few enough bits that its multiples are exact.
const LN_2: [f64; 2] = [0.693_145_751_953_125, 1.428_606_820_309_417_3e-6];
/// Adding this rounds to a whole number, and leaves it in the last bits with an exponent's bias.
const ROUNDER: f64 = (3_u64 << 51) as f64 + 1023.0;
/// 1 / i!, for as many terms as float64 needs within ln 2 / 2 of zero.
const SERIES: [f64; 13] = {
    let (mut terms, mut i) = ([1.0; 13], 1);
    while i < terms.len() {
        terms[i] = terms[i - 1] / i as f64;
        i += 1;
    }
    terms
};

/// Replaces each value by its exponential, having cut it to ±100.
///
/// # Panics
/// Unless the values fill whole cache lines, as those of a [`super::Padded`] do.
pub fn exponentiate(values: &mut [f64]) {
    if Shortcut::Exponential.is_on() {
        return super::arch().dispatch(Exponential(values));
    }
    values.iter_mut().for_each(|v| *v = v.clamp(-LARGEST_EXPONENT, LARGEST_EXPONENT).exp());
}

struct Exponential<'a>(&'a mut [f64]);

impl WithSimd for Exponential<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let (lines, rest) = self.0.as_chunks_mut::<LANES>();
        assert!(rest.is_empty());
        for line in lines {
            let x = Lanes { values: *line, simd };
            let x = x.max(x.all(-LARGEST_EXPONENT)).min(x.all(LARGEST_EXPONENT));
            let shifted = x.all(ROUNDER).plus_product(x, x.all(LOG2_E));
            let whole = shifted - ROUNDER;
            let rest = x.minus_product(whole, x.all(LN_2[0])).minus_product(whole, x.all(LN_2[1]));
            let mut sum = x.all(SERIES[SERIES.len() - 1]);
            for i in (0..SERIES.len() - 1).rev() {
                sum = x.all(SERIES[i]).plus_product(sum, rest);
            }
            *line =
                sum.zip(shifted, |sum, power| sum * f64::from_bits(power.to_bits() << 52)).values;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_instruction_set_matches_the_standard_library() {
        let mut exponents: Vec<f64> =
            (0..4000).map(|i| 120.0 * crate::linalg::scatter(i)).collect();
        exponents[..3].copy_from_slice(&[0.0, f64::INFINITY, f64::NEG_INFINITY]);
        for (name, arch) in crate::kernels::available() {
            let mut found = exponents.clone();
            arch.dispatch(Exponential(&mut found));
            for (x, found) in exponents.iter().zip(found) {
                let error = found / x.clamp(-100.0, 100.0).exp() - 1.0;
                assert!(error.abs() < 1e-15, "{name} at {x}: {error:e}");
            }
        }
    }
}
