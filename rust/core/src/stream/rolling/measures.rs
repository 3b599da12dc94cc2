//! What is recorded for each window.

use std::collections::HashMap;

use pulp::Simd;

use crate::Result;
use crate::kernels::lanes::LANES;
use crate::moments::Moments;
use crate::rows::Layout;
use crate::solve::lanes::Batch;
use crate::solve::{Bits, Pairs, bias_in_bits, solve};
use crate::stream::range::check_resolved;
use crate::whiten::{Input, Options};

pub trait Measure: Clone + Sync {
    /// Looks at a filled batch, and may overwrite it.
    fn prepare<S: Simd>(&mut self, batch: &mut Batch<S>);

    /// Records a lane of the prepared batch, or says that it needs [`Self::record_alone`].
    fn record_lane<S: Simd>(&mut self, batch: &Batch<S>, lane: usize, out: &mut [f64]) -> bool;

    fn record_alone(&mut self, moments: &Moments, out: &mut [f64]) -> Result<()>;
}

#[derive(Clone)]
pub struct Information {
    layout: Layout,
    precision: Vec<f64>,
    options: Options,
    /// If the bits are to be unbiased: the biases met so far, by row count and ranks.
    biases: Option<HashMap<(u64, [usize; 2]), f64>>,
    bits: [f64; LANES],
}

impl Information {
    pub fn new(layout: Layout, precision: Vec<f64>, options: Options, unbiased: bool) -> Self {
        Self { layout, precision, options, biases: unbiased.then(HashMap::new), bits: [0.0; LANES] }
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
        out[0] = self.bits[lane] - self.bias(batch.rows.values[lane] as u64, batch.widths());
        batch.is_sound(lane)
    }

    fn record_alone(&mut self, moments: &Moments, out: &mut [f64]) -> Result<()> {
        check_resolved(moments)?;
        let mut input = Input::from_moments(moments, &self.precision, &self.layout);
        out[0] = if self.biases.is_some() {
            let pairs: Pairs = solve(&mut input, &self.options)?;
            pairs.mutual_information()
                - self.bias(moments.rows, [0, 1].map(|i| pairs.views[i].rank))
        } else {
            solve::<Bits>(&mut input, &self.options)?.0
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
        crate::kernels::lanes::read_lane(&batch.covariance.entries, lane, out);
        true
    }

    fn record_alone(&mut self, moments: &Moments, out: &mut [f64]) -> Result<()> {
        check_resolved(moments)?;
        out.copy_from_slice(moments.clone().into_covariance().as_slice().expect("row-major"));
        Ok(())
    }
}
