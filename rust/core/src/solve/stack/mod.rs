//! Many problems of one shape. Small ones are solved one per SIMD lane; a large or awkward one goes
//! to the main solver alone. Threads share out the members.

mod members;
mod results;

use std::ops::Range;
use std::sync::Mutex;

pub use members::{Covariances, Members, Tables};
use pulp::{Simd, WithSimd};
pub use results::{Results, Stacked};

use super::lanes::{Batch, Origin, fills_lanes};
use super::solver_flops;
use crate::kernels::lanes::LANES;
use crate::runtime::{chunks, threads};
use crate::whiten::Options;
use crate::{Error, Result, kernels};

/// The work in one task: a fraction of a millisecond, which hides the cost of its scratch space.
const TASK_FLOPS: f64 = 1e7;
/// A member with more work than this is spread over the threads itself, and can be interrupted.
const LARGE_FLOPS: f64 = 1e9;

/// Solves every member. If some are invalid, the error is [`Error::Members`] and lists them all.
pub fn solve<R: Results>(members: &impl Members, options: &Options, mut results: R) -> Result<()> {
    let (layout, width) = (members.layout(), members.layout().width());
    options.check(layout)?;
    let each = members.flops() + solver_flops(width);
    let pays =
        members.count() > 1 && fills_lanes(members.count(), width) && members.flops() < TASK_FLOPS;
    let origin = (pays && R::SUIT_LANES(layout, options)).then(|| members.origin());
    let size = (TASK_FLOPS / each).ceil() as usize;
    let size = if origin.is_some() { size.next_multiple_of(4 * LANES) } else { size };
    let tasks = chunks(0..members.count(), size).map(|range| (results.take(range.len()), range));
    let flops = if each < LARGE_FLOPS { each * members.count() as f64 } else { 0.0 };
    let refusals = Refusals::default();
    threads::for_each(threads::apart(tasks), flops, |(results, range)| {
        let task = Task { members, range, options, origin, results, refusals: &refusals };
        kernels::arch().dispatch(task)?;
        threads::check_interrupt()
    })?;
    refusals.into_result()
}

struct Task<'a, M, R> {
    members: &'a M,
    range: Range<usize>,
    options: &'a Options,
    /// `None` to solve every member alone.
    origin: Option<Origin>,
    results: R,
    refusals: &'a Refusals,
}

impl<M: Members, R: Results> WithSimd for Task<'_, M, R> {
    type Output = Result<()>;

    fn with_simd<S: Simd>(self, simd: S) -> Result<()> {
        let Self { members, range, options, origin, mut results, refusals } = self;
        let mut batch = origin.map(|origin| Batch::new(simd, members.layout(), origin, options));
        for group in chunks(range.clone(), LANES) {
            if let Some(batch) = &mut batch {
                let samples = members.load(group.clone(), batch)?;
                let places = group.start - range.start..group.end - range.start;
                results.solve_batch(places, batch, &samples);
            }
            for (lane, member) in group.enumerate() {
                if !batch.as_ref().is_some_and(|batch| batch.is_sound(lane))
                    && let Some(answer) =
                        refusals.note(member, members.solve_alone(member, options))?
                {
                    results.put(member - range.start, answer, options);
                }
            }
        }
        Ok(())
    }
}

/// The invalid members found so far, and what is wrong with the earliest.
#[derive(Default)]
pub(crate) struct Refusals {
    indices: Mutex<Vec<usize>>,
    earliest: Mutex<Option<(usize, Error)>>,
}

impl Refusals {
    /// Keeps a refusal for later, and passes on any other outcome.
    pub fn note<T>(&self, member: usize, outcome: Result<T>) -> Result<Option<T>> {
        let cause = match outcome {
            Err(error) if error.is_refusal() => error,
            outcome => return outcome.map(Some),
        };
        threads::lock(&self.indices).push(member);
        let mut earliest = threads::lock(&self.earliest);
        if earliest.as_ref().is_none_or(|(first, _)| member < *first) {
            *earliest = Some((member, cause));
        }
        Ok(None)
    }

    pub fn into_result(self) -> Result<()> {
        let mut indices = std::mem::take(&mut *threads::lock(&self.indices));
        let earliest = threads::lock(&self.earliest).take();
        indices.sort_unstable();
        earliest
            .map_or(Ok(()), |(_, cause)| Err(Error::Members { indices, cause: Box::new(cause) }))
    }
}

#[cfg(test)]
mod tests;
