//! The products of the middles, by one matrix product for each distance.

use ndarray::s;

use super::plan::Plan;
use super::{Middles, Stretch};
use crate::Result;
use crate::kernels::{Lookahead, Padded};
use crate::moments::accumulator::{add_block_products, block_rows};
use crate::rows::{Rows, Shift};
use crate::runtime::{chunks, threads};

/// Sums the products whose later row lies in one of the stretches.
pub(super) fn sum(
    rows: &Rows,
    plan: &Plan,
    stretches: &[Stretch],
    centres: &[Vec<f64>],
) -> Result<Middles> {
    let (span, step) = (plan.span, block_rows(plan.width()));
    let buffers = |len: usize| -> Vec<Padded> {
        plan.series.iter().map(|series| Padded::zeros(len, series.width)).collect()
    };
    // The newest block is the right operand, and the left ones are earlier rows of the history.
    let (mut newest, mut history) = (buffers(step), buffers(span + step.max(span)));
    let mut shifts: Vec<Shift> = centres.iter().cloned().map(Shift::new).collect();
    let (mut uncounted, mut lookahead) = (shifts.clone(), Lookahead::default());
    let empty = |class: &super::plan::Class| {
        Padded::zeros(plan.series[class.early].width, plan.series[class.late].width)
    };
    let mut products: Vec<Padded> = plan.classes.iter().map(empty).collect();
    for Stretch { run, rows: own } in stretches {
        let earlier = span.max(own.start - span)..own.start;
        for ((series, history), shift) in plan.series.iter().zip(&mut history).zip(&mut uncounted) {
            let stride = history.stride();
            history.as_mut_slice()[..span * stride].fill(0.0);
            series.load(rows, run, earlier.clone(), (history, span - earlier.len()), Some(shift));
        }
        let mut end = span;
        for part in chunks(own.clone(), step) {
            let is_full = end + part.len() > history[0].rows();
            let start = if is_full { span } else { end };
            lookahead.clear();
            for (i, series) in plan.series.iter().enumerate() {
                series.load(rows, run, part.clone(), (&mut newest[i], 0), Some(&mut shifts[i]));
                let (stride, history) = (history[i].stride(), history[i].as_mut_slice());
                if is_full {
                    history.copy_within((end - span) * stride..end * stride, 0);
                }
                let size = part.len() * stride;
                history[start * stride..][..size].copy_from_slice(&newest[i].as_slice()[..size]);
                let next = run.start + part.end - series.copies[0].offset;
                rows.look_ahead(
                    next..run.end.min(next + step),
                    series.copies[0].place,
                    &mut lookahead,
                );
            }
            end = start + part.len();
            // The requests are shared among the tiles of the last product, which is a full one.
            for (i, (class, out)) in plan.classes.iter().zip(&mut products).enumerate() {
                let early = history[class.early]
                    .view()
                    .slice_move(s![start - class.distance..end - class.distance, ..]);
                let lookahead = if i + 1 == plan.classes.len() {
                    &mut lookahead
                } else {
                    &mut Lookahead::default()
                };
                add_block_products(
                    out,
                    early,
                    &newest[class.late],
                    class.is_symmetric(),
                    lookahead,
                );
            }
            threads::check_interrupt()?;
        }
    }
    Ok(Middles {
        products: products.iter().map(|sums| sums.view().to_owned()).collect(),
        sums: shifts.into_iter().map(|shift| shift.sums).collect(),
    })
}
