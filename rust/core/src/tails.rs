//! Upper tails of the F, chi-squared and t distributions, at any degrees of freedom.
//!
//! statrs' incomplete beta function stops after 140 terms, which gives 0.63 for 0.49 at a few million
//! degrees of freedom, and its inverse can loop for ever. Every function here gives NaN for a NaN or
//! for degrees of freedom that are not positive.

use std::f64::consts::TAU;

use statrs::function::gamma::ln_gamma;

/// Degrees of freedom that no float64 result can tell from infinitely many.
const UNLIMITED: f64 = 1e30;
/// Near the mean, the continued fraction needs some multiple of the cube root of the smaller degrees
/// of freedom. This is enough for 1e15 of them.
const MOST_TERMS: u32 = 1_000_000;

/// The probability that an F variable with these degrees of freedom exceeds `f`.
pub fn f_tail(f: f64, numerator: f64, denominator: f64) -> f64 {
    if f.is_nan() || !(numerator > 0.0 && denominator > 0.0) {
        return f64::NAN;
    }
    let (a, b) = (0.5 * denominator.min(UNLIMITED), 0.5 * numerator.min(UNLIMITED));
    let odds = f.max(0.0) * (b / a);
    let (x, y) = (1.0 / (1.0 + odds), 1.0 / (1.0 + 1.0 / odds));
    // a y − b x, without the cancellation.
    let excess = b * x * (f - 1.0);
    match (x, y) {
        (0.0, _) => 0.0,
        (_, 0.0) => 1.0,
        _ if excess > x - y => lower_beta(a, b, x, y, excess),
        _ => 1.0 - lower_beta(b, a, y, x, -excess),
    }
}

/// The probability that a chi-squared variable exceeds `value`.
pub fn chi_squared_tail(value: f64, freedom: f64) -> f64 {
    f_tail(value / freedom, freedom, UNLIMITED)
}

/// The probability that a t variable exceeds `t`. With infinite `freedom` the variable is normal.
pub fn t_tail(t: f64, freedom: f64) -> f64 {
    let beyond = 0.5 * f_tail(t * t, 1.0, freedom);
    if t < 0.0 { 1.0 - beyond } else { beyond }
}

/// The value that a t variable exceeds with probability `tail`: the inverse of [`t_tail`].
pub fn t_quantile(tail: f64, freedom: f64) -> f64 {
    if !(freedom > 0.0 && (0.0..=1.0).contains(&tail)) {
        return f64::NAN;
    } else if tail > 0.5 {
        return -t_quantile(1.0 - tail, freedom);
    } else if tail == 0.0 {
        return f64::INFINITY;
    }
    // Positive floats are ordered as their bits are, so this ends in 63 steps.
    let (mut low, mut high) = (0, f64::INFINITY.to_bits());
    while high - low > 1 {
        let middle = low.midpoint(high);
        let is_short = t_tail(f64::from_bits(middle), freedom) > tail;
        (low, high) = if is_short { (middle, high) } else { (low, middle) };
    }
    f64::from_bits(low)
}

/// The regularised incomplete beta function Iₓ(a, b) for x below about the mean, where `y` is 1 − x
/// and `excess` is a y − b x. The continued fraction is that of DiDonato and Morris (1992), summed
/// by Lentz's method.
fn lower_beta(a: f64, b: f64, x: f64, y: f64, excess: f64) -> f64 {
    let mut fraction = a * (excess + 1.0) / (a + 1.0);
    let (mut above, mut below) = (fraction, 0.0);
    for m in (1..MOST_TERMS).map(f64::from) {
        let (step, before) = (m * (b - m) * x / (a + 2.0 * m - 1.0), a + (m - 1.0));
        let numerator = step * before * (before + b) * x / (a + 2.0 * m - 1.0);
        let denominator = m + step + (a + m) * (excess + 1.0 + m * (1.0 + y)) / (a + 2.0 * m + 1.0);
        above = denominator + numerator / above;
        below = 1.0 / (denominator + numerator * below);
        fraction *= above * below;
        if (above * below - 1.0).abs() <= 2.0 * f64::EPSILON {
            break;
        }
    }
    // xᵃ yᵇ / B(a, b), in a form whose terms stay small however large a and b are.
    let total = a + b;
    let exponent = stirling_error(total) - stirling_error(a) - stirling_error(b)
        + a * log_less_line(total * x / a, -excess / a)
        + b * log_less_line(total * y / b, excess / b);
    (exponent.exp() * (a / total * b / TAU).sqrt() / fraction).min(1.0)
}

/// ln(ratio) − gap, where `gap` is ratio − 1 known to full precision.
fn log_less_line(ratio: f64, gap: f64) -> f64 {
    if gap.abs() > 0.1 {
        return ratio.ln() - gap;
    }
    -gap * gap * (2..20).rev().fold(0.0, |sum, power| 1.0 / f64::from(power) - gap * sum)
}

/// ln Γ(z), less Stirling's approximation to it.
fn stirling_error(z: f64) -> f64 {
    if z < 15.0 {
        return ln_gamma(z) - (z - 0.5) * z.ln() + z - 0.5 * TAU.ln();
    }
    let series = [1188.0, 1680.0, 1260.0, 360.0, 12.0];
    series.iter().fold(0.0, |sum, divisor| 1.0 / divisor - sum / (z * z)) / z
}
