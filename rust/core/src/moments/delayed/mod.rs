//! The moments of delayed copies, without building them.
//!
//! Two pairs of copies that lie equally far apart sum the same products, but for a few at each end
//! of a run. So the products of each run's middle, which every copy holds, are summed once for each
//! distance, and the ends are added to that. Nothing is subtracted: an outlier that only one copy
//! holds leaves no trace in the others.

mod direct;
mod edges;
mod plan;
mod runs;
mod spectral;

use std::ops::Range;

use ndarray::Array2;
use plan::{Plan, Series};

use super::{Moments, Preconditioner, Source};
use crate::Result;
use crate::kernels::Padded;
use crate::rows::Rows;
use crate::runtime::{chunks, memory, threads};

/// Part of a run's middle, in the run's own rows (see [`Series`]).
struct Stretch {
    run: Range<usize>,
    rows: Range<usize>,
}

/// Sums over the middles, less the shift: of products for each class, and of each series.
struct Middles {
    products: Vec<Array2<f64>>,
    sums: Vec<Vec<f64>>,
}

/// The moments of these rows, unless they are as quick to sum one by one.
pub(super) fn sum(rows: &Rows, range: Range<usize>) -> Result<Option<Moments>> {
    let Some(plan) = Plan::new(rows.layout(), range.len()) else { return Ok(None) };
    let Some((runs, dropped)) = runs::usable(rows, &plan, range)? else { return Ok(None) };
    let (long, short): (Vec<_>, Vec<_>) =
        runs.into_iter().partition(|run| run.len() >= plan.shortest_run);
    if long.is_empty() {
        return Ok(None);
    }
    memory::check_square(rows.width(), 4)?;
    let mut centres = guess_centres(rows, &plan, &long[long.len() / 2]);
    let mut moments = Moments::empty(0);
    for _ in 0..3 {
        let middles = sum_middles(rows, &plan, &long, &centres)?;
        moments = edges::complete(rows, &plan, &long, &centres, &middles)?;
        if moments.is_near_its_origin() {
            break;
        }
        let count: usize = long.iter().map(|run| run.len() - plan.span).sum();
        for (centre, sum) in centres.iter_mut().flatten().zip(middles.sums.iter().flatten()) {
            *centre += sum / count as f64;
        }
    }
    if !short.is_empty() {
        moments.merge(&rows.only(&short).moments(&Preconditioner::default())?);
    }
    Ok(Some(Moments { dropped, ..moments }))
}

/// For each series, the median of three rows that every copy holds.
fn guess_centres(rows: &Rows, plan: &Plan, run: &Range<usize>) -> Vec<Vec<f64>> {
    let guess = |series: &Series| {
        let mut block = Padded::zeros(3, series.width);
        for (at, row) in
            [plan.span, plan.span.midpoint(run.len()), run.len() - 1].into_iter().enumerate()
        {
            series.load(rows, run, row..row + 1, (&mut block, at), None);
        }
        super::accumulator::medians(&block, 3)
    };
    plan.series.iter().map(guess).collect()
}

fn sum_middles(
    rows: &Rows,
    plan: &Plan,
    runs: &[Range<usize>],
    centres: &[Vec<f64>],
) -> Result<Middles> {
    let total: usize = runs.iter().map(|run| run.len() - plan.span).sum();
    let spectral = plan.fft_block(total / runs.len(), total);
    let length = match spectral {
        Some(block) => total.div_ceil(plan.fft_tasks(block, total)).next_multiple_of(block),
        None => plan.task_rows(total),
    };
    let (mut tasks, mut filled) = (Vec::<Vec<Stretch>>::new(), length);
    for run in runs {
        for rows in chunks(plan.span..run.len(), length) {
            if filled >= length {
                tasks.push(Vec::new());
                filled = 0;
            }
            filled += rows.len();
            tasks.last_mut().expect("just pushed").push(Stretch { run: run.clone(), rows });
        }
    }
    let sum = |task: usize| match spectral {
        Some(block) => spectral::sum(rows, plan, &tasks[task], centres, block),
        None => direct::sum(rows, plan, &tasks[task], centres),
    };
    let add = |total: &mut Middles, next: Middles| {
        total.products.iter_mut().zip(&next.products).for_each(|(own, next)| *own += next);
        total
            .sums
            .iter_mut()
            .flatten()
            .zip(next.sums.iter().flatten())
            .for_each(|(own, next)| *own += next);
    };
    let whole = threads::reduce(tasks.len(), total as f64 * plan.flops, sum, add)?;
    Ok(whole.expect("there is a run"))
}

#[cfg(test)]
mod tests;
