//! The moments of every row so far, fading or not.

use super::held::{Held, HeldAccumulator, decay};
use super::range::{SMALLEST_VARIANCE, has_underflowed, scale_weights};
use crate::Result;
use crate::moments::Moments;

#[derive(Clone)]
pub struct Total {
    pub moments: Moments,
    /// Under a half-life, the columns that have held a value whose square is representable. If the
    /// variance of one underflows, it has faded to a constant, and is not in too small a unit.
    pub sizeable: Vec<bool>,
}

impl Total {
    pub fn new(moments: Moments) -> Self {
        Self { sizeable: vec![false; moments.width()], moments }
    }

    pub fn of(
        held: &Held,
        accumulator: &mut HeldAccumulator,
        halflife: Option<f64>,
    ) -> Result<Self> {
        let mut total = Self::new(accumulator.sum(held, 0)?);
        if halflife.is_some() {
            let width = total.sizeable.len();
            for (j, sizeable) in total.sizeable.iter_mut().enumerate() {
                let mut column = held.values.iter().skip(j).step_by(width);
                *sizeable = column.any(|value| value * value > 1e3 * SMALLEST_VARIANCE);
            }
        }
        Ok(total)
    }

    pub fn is_empty(&self) -> bool {
        self.moments.rows == 0 && self.moments.dropped == 0
    }

    /// Adds the `span` rows that came next.
    pub fn extend(&mut self, later: Self, span: usize, halflife: Option<f64>) {
        if let Some(halflife) = halflife {
            scale_weights(&mut self.moments, decay(span, halflife));
            self.sizeable.iter_mut().zip(&later.sizeable).for_each(|(own, later)| *own |= later);
        }
        self.moments.absorb(later.moments);
    }

    /// The moments, with each column that has faded away made exactly constant.
    pub fn into_moments(self) -> Moments {
        let Self { mut moments, sizeable } = self;
        let width = moments.width();
        for (j, sizeable) in sizeable.into_iter().enumerate() {
            if sizeable && has_underflowed(&moments, j) {
                moments.products[j * width..][..width].fill(0.0);
                moments.products.iter_mut().skip(j).step_by(width).for_each(|entry| *entry = 0.0);
            }
        }
        moments
    }
}
