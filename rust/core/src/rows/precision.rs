//! The precision to which columns were rounded, read from their type and from their values.
//!
//! A cast to a wider type changes no value, so it must change no result. It shows in the values:
//! their last bits are all zero.

use super::copy::Number;
use super::csr::Stored;
use super::table::{Panel, Values, with_view};

/// The rows looked at, evenly spaced. Most columns show their whole type's digits in the first.
const SAMPLED_ROWS: usize = 32;
/// The significant bits of bfloat16, float16 and float32.
const FORMATS: [u32; 3] = [8, 11, 24];

/// What some values of one column show.
#[derive(Clone, Copy, Default)]
struct Digits {
    /// The most significant bits that any has.
    most: u32,
    /// A flag for each exponent at which a value has that many.
    exponents: u64,
    /// A flag for each exponent that any value has.
    all_exponents: u64,
    /// Whole numbers are counts or labels, which are exact in any type.
    fractional: bool,
}

impl Digits {
    /// Stops at a value with more than `limit` bits.
    fn of(values: impl Iterator<Item = f64>, limit: u32) -> Self {
        let mut digits = Self::default();
        for value in values.filter(|value| value.is_normal()) {
            let bits = 53 - (value.to_bits() | 1 << 52).trailing_zeros();
            let exponent = (value.to_bits() >> 52 & 0x7ff) as u32;
            if bits > digits.most {
                (digits.most, digits.exponents) = (bits, 0);
            }
            if bits > limit {
                break;
            }
            digits.exponents |= u64::from(bits == digits.most) << (exponent % 64);
            digits.all_exponents |= 1 << (exponent % 64);
            digits.fractional |= exponent < 1022 + bits;
        }
        digits
    }

    /// The format that rounded these values. Exact values on a fixed grid, such as sixteenths, also
    /// have few bits, but they have their most at their largest exponent only.
    fn format(&self) -> Option<u32> {
        let floating = self.exponents.count_ones() >= 3;
        let far_from_zero = self.fractional && self.all_exponents.count_ones() <= 2;
        match self.most {
            8 | 11 if floating && self.fractional => Some(self.most),
            22..=24 if floating || far_from_zero => Some(24),
            _ => None,
        }
    }
}

/// Raises each of `precision` to the machine epsilon of its column in these panels.
pub(super) fn coarsen(precision: &mut [f64], panels: &[Panel]) {
    let epsilon = |format: u32| 0.5_f64.powi(format as i32 - 1);
    let (mut first, mut most, mut shown, mut unclear) = (0, 0, 0, Vec::new());
    let [_, half, single] = FORMATS;
    for panel in panels {
        let (rows, width) = panel.values.dim();
        let limit = FORMATS.into_iter().rfind(|&format| epsilon(format) > panel.precision);
        let limit = limit.filter(|_| {
            matches!(panel.values, Values::F64(_) | Values::F32(_) | Values::Sparse(_))
        });
        let step = rows.div_ceil(SAMPLED_ROWS).max(1);
        // A sparse matrix has one type, and too few values in a column, so it is judged whole.
        let whole = with_view!(&panel.values, _ => None, csr => limit.map(|limit| {
            let stored = csr.entries(0..rows);
            let sampled = stored.clone().step_by(stored.len().div_ceil(8 * SAMPLED_ROWS).max(1));
            match csr.values {
                Stored::F64(values) => Digits::of(sampled.map(|at| values[at]), limit),
                Stored::F32(values) => Digits::of(sampled.map(|at| values[at].into()), limit),
            }
        }));
        for (j, precision) in precision[first..first + width].iter_mut().enumerate() {
            *precision = precision.max(panel.precision);
            let Some(limit) = limit else { continue };
            let digits = with_view!(&panel.values, view => {
                Digits::of((0..rows).step_by(step).map(|row| view[[row, j]].to_f64()), limit)
            }, _ => whole.unwrap_or_default());
            most = most.max(digits.most);
            match digits.format().filter(|&format| format <= limit) {
                Some(format) => {
                    (*precision, shown) = (precision.max(epsilon(format)), shown.max(format))
                }
                None if most <= limit && (digits.fractional || digits.most == 0) => {
                    // Subtracting an offset in float32 leaves a grid, with fewer bits than that.
                    shown = if digits.most > half { single } else { shown };
                    unclear.push(first + j)
                }
                None => {}
            }
        }
        first += width;
    }
    // Columns that show too little, being mostly zero or far from it, were cast with the rest.
    if shown > 0 && most <= shown {
        unclear.into_iter().for_each(|j| precision[j] = precision[j].max(epsilon(shown)));
    }
}

#[cfg(test)]
mod tests {
    use ndarray::{Array2, Axis, concatenate};

    use super::*;
    use crate::linalg::testing::scattered;

    fn precision_of(table: &Array2<f64>) -> Vec<f64> {
        let mut precision = vec![0.0; table.ncols()];
        coarsen(&mut precision, &[Panel::new(table.view())]);
        precision
    }

    #[test]
    fn a_cast_shows_and_exact_numbers_do_not() {
        let (plain, single) = (scattered(500, 1, 1), f64::from(f32::EPSILON));
        let cut = |table: &Array2<f64>, bits: u32| {
            table.mapv(|value| f64::from_bits(value.to_bits() & u64::MAX << (53 - bits)))
        };
        let (counts, sixteenths) = ((&plain * 255.0).round(), (&plain * 255.0).round() / 16.0);
        let mixed =
            concatenate![Axis(1), plain, cut(&plain, 24), cut(&plain, 11), counts, sixteenths];
        assert_eq!(
            precision_of(&mixed),
            [f64::EPSILON, single, 1.0 / 1024.0, f64::EPSILON, f64::EPSILON]
        );
        let referenced = cut(&(&plain + 100.0), 24) - 100.0;
        assert_eq!(precision_of(&referenced), [single]);
        let grid = ndarray::Array::linspace(0.0, 1.0, 257).insert_axis(Axis(1));
        let powers = concatenate![Axis(1), grid, grid.powi(3), grid.powi(5)];
        assert_eq!(precision_of(&powers), [f64::EPSILON; 3]);
        let layer = cut(&concatenate![Axis(1), plain, &plain + 12.0, &plain * 0.0], 8);
        assert_eq!(precision_of(&layer), [1.0 / 128.0; 3]);
    }
}
