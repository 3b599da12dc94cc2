//! The two kinds of stack: covariances, and tables of rows.

use std::ops::Range;

use ndarray::{ArrayView1, ArrayView2, ArrayView3, Axis, Slice};
use pulp::Simd;

use super::batch::{Batch, Origin};
use super::lanes::{LANES, interleave};
use crate::Result;
use crate::moments::{Source, Transform, run_length, sum_run};
use crate::pairs::{self, Answer, Covariance, Options, Sample};
use crate::rows::Rows;

/// Problems of one shape.
pub trait Members: Sync {
    fn count(&self) -> usize;

    /// The widths of x and y.
    fn widths(&self) -> [usize; 2];

    /// `None` if every member needs the main solver.
    fn origin(&self) -> Option<Origin>;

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
    pub split: usize,
    pub means: Option<ArrayView2<'a, f64>>,
    pub n_samples: Option<ArrayView1<'a, f64>>,
    pub precision: f64,
}

impl Members for Covariances<'_> {
    fn count(&self) -> usize {
        self.matrices.dim().0
    }

    fn widths(&self) -> [usize; 2] {
        [self.split, self.matrices.dim().1.saturating_sub(self.split)]
    }

    fn origin(&self) -> Option<Origin> {
        Some(Origin::Given(self.precision))
    }

    fn flops(&self) -> f64 {
        0.0
    }

    fn load<S: Simd>(
        &self,
        members: Range<usize>,
        batch: &mut Batch<S>,
    ) -> Result<[Sample; LANES]> {
        let matrices = self.matrices.slice_axis(Axis(0), Slice::from(members.clone()));
        let matrices = matrices.as_standard_layout();
        interleave(&mut batch.covariance.entries, matrices.as_slice().unwrap_or_default());
        let mut samples = [Sample::default(); LANES];
        for (lane, member) in members.enumerate() {
            let n_samples = self.n_samples.map(|counts| counts[member]);
            let mut valid = n_samples.is_none_or(f64::is_finite);
            if let Some(means) = self.means {
                for (mean, &given) in batch.mean.iter_mut().zip(means.row(member)) {
                    mean.values[lane] = given;
                    valid &= given.is_finite();
                }
            }
            batch.rows.values[lane] = if valid { n_samples.unwrap_or(f64::INFINITY) } else { 0.0 };
            samples[lane].n_samples = n_samples;
        }
        Ok(samples)
    }

    fn solve_alone<A: Answer>(&self, member: usize, options: &Options) -> Result<A> {
        let given = Covariance {
            matrix: self.matrices.index_axis(Axis(0), member),
            split: self.split,
            mean: self.means.as_ref().map(|means| means.row(member)),
            n_samples: self.n_samples.map(|counts| counts[member]),
            precision: self.precision,
        };
        pairs::from_covariance(&given, options)
    }
}

/// Tables of rows, made on demand.
pub struct Tables<'a> {
    pub count: usize,
    /// The rows in each.
    pub len: usize,
    /// The widths of x, y and, if there are any, the confounds.
    pub widths: Vec<usize>,
    /// The machine epsilons of x and y.
    pub precision: [f64; 2],
    pub rows: &'a (dyn Fn(usize) -> Result<Rows<'a>> + Sync),
}

impl Members for Tables<'_> {
    fn count(&self) -> usize {
        self.count
    }

    fn widths(&self) -> [usize; 2] {
        [self.widths[0], self.widths[1]]
    }

    fn origin(&self) -> Option<Origin> {
        (self.widths.len() == 2).then_some(Origin::Rows(self.precision))
    }

    fn flops(&self) -> f64 {
        let width = self.widths.iter().sum::<usize>() as f64;
        (self.len as f64 + 100.0) * width * (width + 32.0)
    }

    fn load<S: Simd>(
        &self,
        members: Range<usize>,
        batch: &mut Batch<S>,
    ) -> Result<[Sample; LANES]> {
        let (width, transform) = (batch.mean.len(), Transform::default());
        let mut samples = [Sample::default(); LANES];
        for (lane, member) in members.enumerate() {
            let moments = (self.rows)(member).and_then(|rows| {
                if self.len <= run_length(width) {
                    sum_run(&rows, 0..self.len, &transform)
                } else {
                    rows.moments(&transform)
                }
            });
            match moments {
                Ok(moments) => {
                    batch.load(lane, &moments);
                    samples[lane].n_samples = Some(moments.weight);
                    samples[lane].dropped = moments.dropped;
                }
                // The main solver will refuse it in the same words.
                Err(crate::Error::Invalid(_)) => batch.rows.values[lane] = 0.0,
                Err(error) => return Err(error),
            }
        }
        Ok(samples)
    }

    fn solve_alone<A: Answer>(&self, member: usize, options: &Options) -> Result<A> {
        pairs::fit(&(self.rows)(member)?, options)
    }
}
