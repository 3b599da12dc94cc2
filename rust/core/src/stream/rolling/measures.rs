//! What is recorded for each window.

use std::collections::HashMap;

use pulp::Simd;

use crate::Result;
use crate::moments::Moments;
use crate::pairs::{Bits, Options, Pairs, Sample, bias_in_bits, from_moments};
use crate::stack::batch::Batch;
use crate::stack::lanes::LANES;
use crate::stream::range::check_resolved;

pub trait Measure: Clone + Sync {
    /// Looks at a filled batch, and may overwrite it.
    fn prepare<S: Simd>(&mut self, batch: &mut Batch<S>);

    /// Records a lane of the prepared batch, or says that it needs [`Self::record_alone`].
    fn record_lane<S: Simd>(&mut self, batch: &Batch<S>, lane: usize, out: &mut [f64]) -> bool;

    fn record_alone(&mut self, moments: &Moments, out: &mut [f64]) -> Result<()>;
}

#[derive(Clone)]
pub struct Information {
    widths: [usize; 2],
    precision: Vec<f64>,
    options: Options,
    /// If the bits are to be unbiased: the biases met so far, by row count and ranks.
    biases: Option<HashMap<(u64, [usize; 2]), f64>>,
    bits: [f64; LANES],
}

impl Information {
    pub fn new(widths: [usize; 2], precision: Vec<f64>, options: Options, unbiased: bool) -> Self {
        Self { widths, precision, options, biases: unbiased.then(HashMap::new), bits: [0.0; LANES] }
    }

    fn bias(&mut self, rows: u64, ranks: [usize; 2]) -> f64 {
        // Rows too few for a bias are refused unless a side is constant, and then there is none.
        let find = || bias_in_bits(rows as f64, ranks[0], ranks[1]).unwrap_or(0.0);
        self.biases.as_mut().map_or(0.0, |known| *known.entry((rows, ranks)).or_insert_with(find))
    }
}

impl Measure for Information {
    fn prepare<S: Simd>(&mut self, batch: &mut Batch<S>) {
        self.bits = batch.solve_bits();
    }

    fn record_lane<S: Simd>(&mut self, batch: &Batch<S>, lane: usize, out: &mut [f64]) -> bool {
        out[0] = self.bits[lane] - self.bias(batch.rows.values[lane] as u64, self.widths);
        batch.is_sound(lane)
    }

    fn record_alone(&mut self, moments: &Moments, out: &mut [f64]) -> Result<()> {
        check_resolved(moments)?;
        out[0] = if self.biases.is_some() {
            let pairs: Pairs =
                from_moments(moments, self.widths[0], &self.precision, &self.options)?;
            pairs.mutual_information() - self.bias(moments.rows, [pairs.x.rank, pairs.y.rank])
        } else {
            from_moments::<Bits>(moments, self.widths[0], &self.precision, &self.options)?.0
        };
        Ok(())
    }
}

#[derive(Clone)]
pub struct Covariance;

impl Measure for Covariance {
    fn prepare<S: Simd>(&mut self, batch: &mut Batch<S>) {
        let matrix = &mut batch.covariance;
        for i in 0..matrix.rows {
            (0..i).for_each(|j| matrix[(j, i)] = matrix[(i, j)]);
        }
    }

    fn record_lane<S: Simd>(&mut self, batch: &Batch<S>, lane: usize, out: &mut [f64]) -> bool {
        crate::stack::lanes::read_lane(&batch.covariance.entries, lane, out);
        true
    }

    fn record_alone(&mut self, moments: &Moments, out: &mut [f64]) -> Result<()> {
        Sample::counted(moments.rows, moments.weight, moments.dropped)?;
        check_resolved(moments)?;
        out.copy_from_slice(moments.clone().into_covariance().as_slice().unwrap_or_default());
        Ok(())
    }
}
