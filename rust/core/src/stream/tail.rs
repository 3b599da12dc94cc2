//! The last rows of a trajectory, which later rows need as delayed copies.

use super::held::Held;
use super::settings::Settings;

/// A ring, so that a row costs the same at any lag.
#[derive(Default)]
pub struct Tail {
    rows: Held,
    oldest: usize,
}

impl Tail {
    /// `rows` are in order, and no more than the settings' span.
    pub fn new(rows: Held) -> Self {
        Self { rows, oldest: 0 }
    }

    /// Takes in a row. If that completes a row of the layout, adds it to `out` at the weight of its
    /// undelayed row, which lies `ahead` rows back.
    pub fn push(
        &mut self,
        row: &[f64],
        weight: f64,
        settings: &Settings,
        ahead: usize,
        out: &mut Held,
    ) {
        let (span, width) = (settings.span, row.len());
        if self.rows.len() < span {
            self.rows.values.extend_from_slice(row);
            self.rows.weights.push(weight);
            return;
        }
        let place = |age: usize| match self.oldest.checked_sub(age) {
            Some(place) => place,
            None => self.oldest + span - age,
        };
        for (columns, age) in &settings.copies {
            let source = if *age == 0 { row } else { &self.rows.values[place(*age) * width..] };
            out.values.extend_from_slice(&source[columns.clone()]);
        }
        out.weights.push(if ahead == 0 { weight } else { self.rows.weights[place(ahead)] });
        self.rows.values[self.oldest * width..][..width].copy_from_slice(row);
        self.rows.weights[self.oldest] = weight;
        self.oldest = (self.oldest + 1) % span;
    }

    pub fn in_order(&self, width: usize) -> Held {
        let mut rows = self.rows.clone();
        rows.values.rotate_left(self.oldest * width);
        rows.weights.rotate_left(self.oldest);
        rows
    }
}
