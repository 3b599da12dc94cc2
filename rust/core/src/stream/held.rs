//! Rows that a stream has checked and keeps: too few yet to be worth summing, or inside a window.

use std::ops::Range;

use ndarray::{ArrayView1, ArrayView2, aview1};

use super::range::{all_fit, check_values, check_weights, scale_weights, sum_checked};
use crate::Result;
use crate::kernels::Padded;
use crate::linalg::unit_scale;
use crate::moments::Moments;
use crate::rows::{Missing, Rows, Table, Values};
use crate::runtime::chunks;

/// A user's rows, with their weights checked.
pub struct Chunk<'a> {
    pub rows: Rows<'a>,
    pub weights: Option<ArrayView1<'a, f64>>,
    pub missing: Missing,
}

impl<'a> Chunk<'a> {
    pub fn new(
        rows: Rows<'a>,
        weights: Option<ArrayView1<'a, f64>>,
        missing: Missing,
    ) -> Result<Self> {
        let rows = rows.with_missing(missing).weighted(weights)?;
        weights.map(check_weights).transpose()?;
        Ok(Self { rows, weights, missing })
    }
}

/// Incomplete rows and rows of no weight are kept too, because they take up time.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Held {
    /// Row-major.
    pub values: Vec<f64>,
    pub weights: Vec<f64>,
}

impl Held {
    pub fn len(&self) -> usize {
        self.weights.len()
    }

    pub fn is_empty(&self) -> bool {
        self.weights.is_empty()
    }

    pub fn clear(&mut self) {
        self.values.clear();
        self.weights.clear();
    }

    /// Space through which [`Self::append`] converts rows of this width.
    pub fn scratch(width: usize) -> Padded {
        Padded::zeros(32, width)
    }

    pub fn copied(chunk: &Chunk, range: Range<usize>) -> Result<Self> {
        let width = chunk.rows.width();
        let values = Vec::with_capacity(range.len() * width);
        let mut held = Self { values, weights: Vec::with_capacity(range.len()) };
        held.append(chunk, range, &mut Self::scratch(width))?;
        Ok(held)
    }

    /// Adds all these rows, or none if one is refused.
    pub fn append(
        &mut self,
        chunk: &Chunk,
        range: Range<usize>,
        scratch: &mut Padded,
    ) -> Result<()> {
        let (width, before) = (scratch.columns(), self.values.len());
        for part in chunks(range.clone(), scratch.rows()) {
            chunk.rows.copy_to(part.clone(), 0..width, scratch, 0);
            self.extend_values(scratch, part.len());
        }
        check_values(&self.values[before..], width, &chunk.rows, range.start, chunk.missing)
            .inspect_err(|_| self.values.truncate(before))?;
        match chunk.weights {
            Some(weights) => self.weights.extend(range.map(|row| weights[row])),
            None => self.weights.extend(range.map(|_| 1.0)),
        }
        Ok(())
    }

    /// Adds `len` rows of unit weight if no value needs a second look, and says whether none did.
    pub fn try_append(&mut self, tables: &[Values], len: usize, scratch: &mut Padded) -> bool {
        let before = self.values.len();
        for part in chunks(0..len, scratch.rows()) {
            let mut column = 0;
            for values in tables {
                values.copy_to(part.clone(), scratch, (0, column), None);
                column += values.dim().1;
            }
            self.extend_values(scratch, part.len());
        }
        let fit = all_fit(&self.values[before..]);
        if fit {
            self.weights.resize(self.len() + len, 1.0);
        } else {
            self.values.truncate(before);
        }
        fit
    }

    fn extend_values(&mut self, scratch: &Padded, rows: usize) {
        if scratch.stride() == scratch.columns() {
            self.values.extend_from_slice(&scratch.as_slice()[..rows * scratch.stride()]);
        } else {
            (0..rows).for_each(|row| self.values.extend_from_slice(scratch.row(row)));
        }
    }

    pub fn view(&self, width: usize) -> ArrayView2<'_, f64> {
        ArrayView2::from_shape((self.len(), width), &self.values).expect("whole rows are appended")
    }
}

/// What it takes to sum held rows.
pub struct HeldAccumulator {
    width: usize,
    missing: Missing,
    halflife: Option<f64>,
    /// The weight left to a row of each age, as far as it has been needed.
    decay: Vec<f64>,
}

impl HeldAccumulator {
    pub fn new(width: usize, missing: Missing, halflife: Option<f64>) -> Self {
        Self { width, missing, halflife, decay: Vec::new() }
    }

    /// The moments of all but the first `skipped` rows, as of the last one.
    pub fn sum(&mut self, held: &Held, skipped: usize) -> Result<Moments> {
        let run = skipped..held.len();
        if run.is_empty() {
            return Ok(Moments::empty(self.width));
        }
        let rows = Rows::new(vec![Table::new("rows", held.view(self.width))])?;
        let rows = rows.with_missing(self.missing);
        if self.halflife.is_none() && held.weights.iter().all(|&weight| weight == 1.0) {
            return sum_checked(&rows, run, None);
        }
        let mut weights = held.weights.clone();
        if let Some(halflife) = self.halflife {
            let ages = self.decay.len()..held.len();
            self.decay.extend(ages.map(|age| decay(age, halflife)));
            weights.iter_mut().rev().zip(&self.decay).for_each(|(weight, decay)| *weight *= decay);
        }
        // Weights near 1 keep weighted squares within the range of unweighted ones.
        let scale = unit_scale(weights[skipped..].iter().fold(0.0, |most, &w| w.max(most)));
        weights.iter_mut().for_each(|weight| *weight *= scale);
        let (rows, weights) = (rows.reweighted(aview1(&weights)), Some(aview1(&weights)));
        let mut moments = sum_checked(&rows, run, weights)?;
        scale_weights(&mut moments, 1.0 / scale);
        Ok(moments)
    }
}

/// The share of its weight that a row keeps when this many more have arrived.
pub fn decay(age: usize, halflife: f64) -> f64 {
    (-(age as f64) / halflife).exp2()
}
