//! Rows that can be read again, wherever they live.

use std::ops::Range;

use ndarray::Array1;

use super::accumulator::{LIBRARY_WIDTH, SHARED_PRODUCT_WIDTH};
use super::{Moments, Preconditioner, delayed, run_length, sparse, sum_run};
use crate::Result;
use crate::rows::{Layout, Rows};
use crate::runtime::{memory, threads};

/// Wide rows are quickest summed as two halves, but Ctrl-C must then wait for one of them.
const MOST_HALVED_FLOPS: f64 = 5e10;

/// Rows in memory, on a cluster or on a device. A fit asks for their moments once, and again only
/// if that did not give the promised accuracy.
pub trait Source {
    fn layout(&self) -> &Layout;

    /// The machine epsilon to which each column was rounded. It is asked after the moments.
    fn precision(&self) -> Result<Vec<f64>>;

    /// The moments of the transformed rows. A NaN or an overflow need only make them not finite.
    fn moments(&self, preconditioner: &Preconditioner) -> Result<Moments>;

    /// The largest absolute value in each column. Must refuse a NaN or an infinity, by its place.
    fn magnitudes(&self) -> Result<Array1<f64>>;

    /// The rows themselves, if they are in this process's memory.
    fn in_memory(&self) -> Option<&Rows<'_>> {
        None
    }
}

/// The work of summing these many rows.
pub fn summing_flops(len: usize, width: usize) -> f64 {
    len as f64 * (width * (width + 32)) as f64
}

/// Equal runs, and an even number of them, so that no thread is left with a stub. Rows that would
/// fit one run are divided all the same, as far as that pays for the merging.
fn run_count(len: usize, width: usize) -> usize {
    let needed = len.div_ceil(run_length(width));
    let least_rows = if width < LIBRARY_WIDTH { 256 } else { 2 * width };
    if needed < 2 && (len < least_rows || summing_flops(len, width) < 3e6) {
        return needed;
    }
    let affordable = (len / (8 * width).max(1024)).min(8);
    needed.max(affordable).next_multiple_of(2)
}

impl Source for Rows<'_> {
    fn layout(&self) -> &Layout {
        Rows::layout(self)
    }

    fn precision(&self) -> Result<Vec<f64>> {
        Ok(Rows::precision(self))
    }

    fn moments(&self, preconditioner: &Preconditioner) -> Result<Moments> {
        let (len, width) = (self.len(), self.width());
        let in_runs = |(runs, flops): (usize, f64)| {
            let sum = |run: usize| {
                sum_run(self, len * run / runs..len * (run + 1) / runs, preconditioner)
            };
            let total = threads::reduce(runs, flops, sum, |total, next| total.merge(&next))?;
            Ok(total.unwrap_or_else(|| Moments::empty(width)))
        };
        if self.is_sparse() && preconditioner.is_identity() {
            memory::check_square(width, 5)?;
            return in_runs(sparse::plan(self));
        }
        if preconditioner.is_identity()
            && let Some(moments) = delayed::sum(self, 0..len)?
        {
            return Ok(moments);
        }
        let flops = summing_flops(len, width);
        let wide = width >= SHARED_PRODUCT_WIDTH;
        if wide && len >= 4 * width && flops < MOST_HALVED_FLOPS {
            memory::check_square(width, 5)?;
            let half = |run: Range<usize>| move || sum_run(self, run, preconditioner);
            let (first, second) = threads::join(flops, half(0..len / 2), half(len / 2..len));
            let mut total = first?;
            total.merge(&second?);
            return Ok(total);
        }
        memory::check_square(width, 3)?;
        in_runs(if wide {
            (len.div_ceil(run_length(width)), 0.0)
        } else {
            (run_count(len, width), flops)
        })
    }

    fn magnitudes(&self) -> Result<Array1<f64>> {
        let sparse = self.is_sparse().then(|| sparse::magnitudes(self)).transpose()?;
        if let Some(largest) = sparse.filter(|largest| largest.iter().all(|size| size.is_finite()))
        {
            return Ok(largest);
        }
        let mut largest = vec![0.0; self.width()];
        self.usable(|block, _| {
            for row in 0..block.len {
                for (largest, value) in largest.iter_mut().zip(block.values.row(row)) {
                    *largest = if value.abs() > *largest { value.abs() } else { *largest };
                }
            }
        })?;
        Ok(largest.into())
    }

    fn in_memory(&self) -> Option<&Rows<'_>> {
        Some(self)
    }
}
