//! Matrices of about 32 digits, each entry the unevaluated sum of two floats ("double-double").

use ndarray::{Array2, ArrayRef2, Axis, Zip};

use crate::Result;
use crate::kernels::vectorised;
use crate::linalg::two_sum;
use crate::runtime::threads;

/// Rows of a product that are made together, sharing each row of the right operand.
const BAND: usize = 4;

/// Both parts are square and row-major, and `high` is the entry rounded to a float.
#[derive(Clone)]
pub struct Extended {
    pub high: Array2<f64>,
    low: Array2<f64>,
}

impl Extended {
    pub fn new(matrix: &ArrayRef2<f64>) -> Self {
        Self { high: matrix.as_standard_layout().into_owned(), low: Array2::zeros(matrix.dim()) }
    }

    pub fn transposed(&self) -> Self {
        let transposed = |part: &Array2<f64>| part.t().as_standard_layout().into_owned();
        Self { high: transposed(&self.high), low: transposed(&self.low) }
    }

    pub fn plus(mut self, other: &Self) -> Self {
        Zip::from(&mut self.high).and(&mut self.low).and(&other.high).and(&other.low).for_each(
            |high, low, &other_high, &other_low| {
                let (sum, lost) = two_sum(*high, other_high);
                (*high, *low) = two_sum(sum, lost + *low + other_low);
            },
        );
        self
    }

    pub fn minus(self, other: &Self) -> Self {
        self.plus(&Self { high: -&other.high, low: -&other.low })
    }

    /// Exact for a power of two.
    pub fn scaled(self, factor: f64) -> Self {
        Self { high: self.high * factor, low: self.low * factor }
    }

    /// A Newton step, which doubles the digits to which this is the inverse of `matrix`.
    pub fn closer_to_inverse_of(self, matrix: &Self) -> Result<Self> {
        let overshoot = self.times(matrix)?.times(&self)?;
        Ok(self.scaled(2.0).minus(&overshoot))
    }

    /// `self · inner · selfᵗ`.
    pub fn sandwich(&self, inner: &Self) -> Result<Self> {
        self.times(inner)?.times(&self.transposed())
    }

    pub fn times(&self, right: &Self) -> Result<Self> {
        let size = self.high.nrows();
        let mut out = Self::new(&Array2::zeros((size, size)));
        let highs = out.high.axis_chunks_iter_mut(Axis(0), BAND);
        let bands = highs.zip(out.low.axis_chunks_iter_mut(Axis(0), BAND)).enumerate();
        threads::for_each(bands, 20.0 * (size as f64).powi(3), |(band, (high, low))| {
            let (high, low) = (high.into_slice().expect(LAYOUT), low.into_slice().expect(LAYOUT));
            vectorised(
                #[inline(always)]
                || self.fill_band(band * BAND, right, high, low),
            );
            Ok(())
        })?;
        Ok(out)
    }

    #[inline(always)]
    fn fill_band(&self, first: usize, right: &Self, high: &mut [f64], low: &mut [f64]) {
        let size = self.high.nrows();
        let right_highs = right.high.as_slice().expect(LAYOUT).chunks_exact(size);
        let right_lows = right.low.as_slice().expect(LAYOUT).chunks_exact(size);
        for (k, (b_high, b_low)) in right_highs.zip(right_lows).enumerate() {
            let rows = high.chunks_exact_mut(size).zip(low.chunks_exact_mut(size));
            for (i, (high, low)) in (first..).zip(rows) {
                let (a_high, a_low) = (self.high[[i, k]], self.low[[i, k]]);
                for ((high, low), (&b_high, &b_low)) in
                    high.iter_mut().zip(low).zip(b_high.iter().zip(b_low))
                {
                    let product = a_high * b_high;
                    let rest = a_high.mul_add(b_high, -product);
                    let rest = a_low.mul_add(b_high, a_high.mul_add(b_low, rest));
                    let (sum, lost) = two_sum(*high, product);
                    *high = sum;
                    *low += lost + rest;
                }
            }
        }
        for (high, low) in high.iter_mut().zip(low) {
            (*high, *low) = two_sum(*high, *low);
        }
    }
}

const LAYOUT: &str = "every constructor makes row-major parts";

#[cfg(test)]
mod tests {
    use ndarray::array;

    use super::*;

    #[test]
    fn keeps_what_a_float_would_lose() {
        let tiny = 2_f64.powi(-40);
        let matrix = Extended::new(&array![[1.0 + tiny, 0.0], [0.0, 1.0]]);
        let rounded = Extended::new(&array![[1.0 + 2.0 * tiny, 0.0], [0.0, 1.0]]);
        let lost = matrix.times(&matrix).unwrap().minus(&rounded);
        assert_eq!(lost.high, array![[tiny * tiny, 0.0], [0.0, 0.0]]);
    }
}
