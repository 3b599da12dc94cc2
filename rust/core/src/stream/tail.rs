//! The last rows of a trajectory, which wait for their partners `lag` rows later.

use super::held::Held;

/// A ring, so that a row costs the same at any lag.
#[derive(Default)]
pub struct Tail {
    rows: Held,
    oldest: usize,
}

impl Tail {
    /// `rows` are in order, and at most `lag`.
    pub fn new(rows: Held) -> Self {
        Self { rows, oldest: 0 }
    }

    /// Takes in a row. If it has a partner, adds the two to `pairs` at the partner's weight.
    pub fn push(&mut self, row: &[f64], weight: f64, lag: usize, pairs: &mut Held) {
        if self.rows.len() < lag {
            self.rows.values.extend_from_slice(row);
            self.rows.weights.push(weight);
            return;
        }
        let partner = &mut self.rows.values[self.oldest * row.len()..][..row.len()];
        pairs.values.extend_from_slice(partner);
        pairs.values.extend_from_slice(row);
        partner.copy_from_slice(row);
        pairs.weights.push(std::mem::replace(&mut self.rows.weights[self.oldest], weight));
        self.oldest = (self.oldest + 1) % lag;
    }

    pub fn in_order(&self, width: usize) -> Held {
        let mut rows = self.rows.clone();
        rows.values.rotate_left(self.oldest * width);
        rows.weights.rotate_left(self.oldest);
        rows
    }
}
