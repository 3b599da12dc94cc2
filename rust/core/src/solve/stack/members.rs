//! The two kinds of stack: covariances, and tables of rows.

use std::ops::Range;

use ndarray::{ArrayView1, ArrayView2, ArrayView3, Axis, Slice};
use pulp::Simd;

use crate::Result;
use crate::kernels::lanes::LANES;
use crate::moments::{Preconditioner, Sample, Source, run_length, sum_run};
use crate::rows::{Layout, Rows};
use crate::solve::lanes::{Batch, Origin};
use crate::solve::{self, Answer};
use crate::whiten::{Covariance, Input, Options};

/// Problems of one shape.
pub trait Members: Sync {
    fn count(&self) -> usize;

    fn layout(&self) -> &Layout;

    fn origin(&self) -> Origin;

    /// The work of finding one member's covariance.
    fn flops(&self) -> f64;

    /// Puts these members in the first lanes.
    fn load<S: Simd>(&self, members: Range<usize>, batch: &mut Batch<S>)
    -> Result<[Sample; LANES]>;

    /// What a single call gives.
    fn solve_alone<A: Answer>(&self, member: usize, options: &Options) -> Result<A>;
}

/// Square matrices along the first axis. The rest is as in [`Covariance`], with an entry for each.
pub struct Covariances<'a> {
    pub matrices: ArrayView3<'a, f64>,
    pub layout: Layout,
    pub means: Option<ArrayView2<'a, f64>>,
    pub n_samples: Option<ArrayView1<'a, f64>>,
    pub precision: f64,
}

impl Members for Covariances<'_> {
    fn count(&self) -> usize {
        self.matrices.dim().0
    }

    fn layout(&self) -> &Layout {
        &self.layout
    }

    fn origin(&self) -> Origin {
        Origin::Given(self.precision)
    }

    fn flops(&self) -> f64 {
        0.0
    }

    fn load<S: Simd>(
        &self,
        members: Range<usize>,
        batch: &mut Batch<S>,
    ) -> Result<[Sample; LANES]> {
        batch.load_matrices(self.matrices.slice_axis(Axis(0), Slice::from(members.clone())));
        for (lane, member) in members.enumerate() {
            let mean = self.means.as_ref().map(|means| means.row(member));
            batch.load_given(lane, mean, self.n_samples.map(|counts| counts[member]));
        }
        Ok([Sample::default(); LANES])
    }

    fn solve_alone<A: Answer>(&self, member: usize, options: &Options) -> Result<A> {
        let given = Covariance {
            matrix: self.matrices.index_axis(Axis(0), member),
            mean: self.means.as_ref().map(|means| means.row(member)),
            n_samples: self.n_samples.map(|counts| counts[member]),
            precision: self.precision,
        };
        solve::solve(&mut Input::from_covariance(given, &self.layout), options)
    }
}

/// Tables of rows, made on demand.
pub struct Tables<'a> {
    pub count: usize,
    /// The rows in each.
    pub len: usize,
    pub layout: Layout,
    pub rows: &'a (dyn Fn(usize) -> Result<Rows<'a>> + Sync),
}

impl Members for Tables<'_> {
    fn count(&self) -> usize {
        self.count
    }

    fn layout(&self) -> &Layout {
        &self.layout
    }

    fn origin(&self) -> Origin {
        Origin::Rows
    }

    fn flops(&self) -> f64 {
        crate::moments::summing_flops(self.len + 100, self.layout.width())
    }

    fn load<S: Simd>(
        &self,
        members: Range<usize>,
        batch: &mut Batch<S>,
    ) -> Result<[Sample; LANES]> {
        let (as_given, mut samples) = (Preconditioner::default(), [Sample::default(); LANES]);
        for (lane, member) in members.enumerate() {
            let summed = (self.rows)(member).and_then(|rows| {
                let short = self.len <= run_length(rows.width());
                let moments = if short {
                    sum_run(&rows, 0..self.len, &as_given)
                } else {
                    rows.moments(&as_given)
                };
                Ok((moments?, rows.precision()))
            });
            match summed {
                Ok((moments, precision)) => samples[lane] = batch.load(lane, &moments, &precision),
                // The main solver will refuse it in the same words.
                Err(error) if error.is_refusal() => batch.rows.values[lane] = 0.0,
                Err(error) => return Err(error),
            }
        }
        Ok(samples)
    }

    fn solve_alone<A: Answer>(&self, member: usize, options: &Options) -> Result<A> {
        solve::fit(&(self.rows)(member)?, options)
    }
}
