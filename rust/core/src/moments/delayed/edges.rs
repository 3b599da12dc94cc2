//! Adding the products at the ends of the runs, which differ between the pairs of a class.

use std::ops::Range;

use ndarray::{ArrayViewMut2, s};

use super::Middles;
use super::plan::{Class, Plan};
use crate::Result;
use crate::kernels::vectors::add_multiple;
use crate::kernels::{Padded, vectorised};
use crate::linalg::{Shape, multiply_into};
use crate::moments::Moments;
use crate::rows::{Rows, Shift};
use crate::runtime::threads;

/// The most numbers held from the ends of runs at once.
const BATCH_NUMBERS: usize = 1 << 18;

/// For each series, twice the span's rows from one end of some runs: the first row of every run,
/// then the second of every run, and so on.
struct Ends {
    values: Vec<Padded>,
    runs: usize,
}

impl Ends {
    fn new(
        (rows, plan, centres): (&Rows, &Plan, &[Vec<f64>]),
        runs: &[Range<usize>],
        start: impl Fn(&Range<usize>) -> usize,
    ) -> Self {
        let (len, mut values) = (2 * plan.span, Vec::new());
        for (series, centre) in plan.series.iter().zip(centres) {
            let (mut own, mut shift) =
                (Padded::zeros(len, series.width), Shift::new(centre.clone()));
            let mut all = Padded::zeros(len * runs.len(), series.width);
            for (place, run) in runs.iter().enumerate() {
                series.load(
                    rows,
                    run,
                    start(run)..start(run) + len,
                    (&mut own, 0),
                    Some(&mut shift),
                );
                (0..len)
                    .for_each(|i| all.row_mut(i * runs.len() + place).copy_from_slice(own.row(i)));
            }
            values.push(all);
        }
        Self { values, runs: runs.len() }
    }

    /// Adds the class's products whose earlier rows are these.
    #[inline(always)]
    fn add_products(&self, out: &mut [f64], class: &Class, rows: Range<usize>) {
        let (early, late) = (&self.values[class.early], &self.values[class.late]);
        let (rows, ahead) =
            (rows.start * self.runs..rows.end * self.runs, class.distance * self.runs);
        if rows.len() >= 8 && rows.len() * out.len() >= 512 {
            let out = ArrayViewMut2::from_shape((early.columns(), late.columns()), out)
                .expect("one block");
            let late = late.view().slice_move(s![rows.start + ahead..rows.end + ahead, ..]);
            let early = early.view().slice_move(s![rows, ..]).reversed_axes();
            return multiply_into(
                (out, Shape::Full),
                Some(1.0),
                (early, Shape::Full),
                (late, Shape::Full),
            );
        }
        for row in rows {
            for (out, &value) in out.chunks_exact_mut(late.columns()).zip(early.row(row)) {
                add_multiple(out, value, late.row(row + ahead));
            }
        }
    }

    fn add_sums(&self, out: &mut [f64], series: usize, rows: Range<usize>) {
        (rows.start * self.runs..rows.end * self.runs)
            .for_each(|row| add_multiple(out, 1.0, self.values[series].row(row)));
    }
}

/// Gives each of `blocks` the terms from its offset up to the span, at the heads, and those from
/// `tail_start` up to the span plus its offset, at the tails. Offsets ascend, so these are running sums.
#[inline(always)]
fn add_running_sums(
    blocks: &mut [f64],
    offsets: impl DoubleEndedIterator<Item = usize> + ExactSizeIterator + Clone,
    [span, tail_start]: [usize; 2],
    add: impl Fn(&mut [f64], usize, Range<usize>),
) {
    let size = blocks.len() / offsets.len();
    let (mut running, mut done) = (vec![0.0; size], span);
    for (block, offset) in blocks.chunks_exact_mut(size).zip(offsets.clone()).rev() {
        add(&mut running, 0, offset..std::mem::replace(&mut done, offset));
        add_multiple(block, 1.0, &running);
    }
    running.fill(0.0);
    done = tail_start;
    for (block, offset) in blocks.chunks_exact_mut(size).zip(offsets) {
        add(&mut running, 1, std::mem::replace(&mut done, span + offset)..span + offset);
        add_multiple(block, 1.0, &running);
    }
}

pub(super) fn complete(
    rows: &Rows,
    plan: &Plan,
    runs: &[Range<usize>],
    centres: &[Vec<f64>],
    middles: &Middles,
) -> Result<Moments> {
    let (span, width) = (plan.span, rows.width());
    let classes = plan.classes.iter().zip(&middles.products);
    let mut products: Vec<Vec<f64>> = classes
        .map(|(class, middle)| middle.as_slice().expect("row-major").repeat(class.pairs.len()))
        .collect();
    let series = plan.series.iter().zip(&middles.sums);
    let mut sums: Vec<Vec<f64>> =
        series.map(|(series, middle)| middle.repeat(series.copies.len())).collect();
    for runs in runs.chunks((BATCH_NUMBERS / (4 * span * plan.width())).max(16)) {
        let source = (rows, plan, centres);
        let ends =
            [Ends::new(source, runs, |_| 0), Ends::new(source, runs, |run| run.len() - span)];
        let flops = (2 * span * runs.len()) as f64 * plan.flops + 20.0 * (width * width) as f64;
        threads::for_each(plan.classes.iter().zip(&mut products), flops, |(class, blocks)| {
            let offsets = class.pairs.iter().map(|[early, _]| early.offset);
            vectorised(
                #[inline(always)]
                || {
                    add_running_sums(
                        blocks,
                        offsets,
                        [span, span - class.distance],
                        #[inline(always)]
                        |out, end, rows| ends[end].add_products(out, class, rows),
                    )
                },
            );
            Ok(())
        })?;
        for (index, (series, sums)) in plan.series.iter().zip(&mut sums).enumerate() {
            let offsets = series.copies.iter().map(|copy| copy.offset);
            add_running_sums(sums, offsets, [span; 2], |out, end, rows| {
                ends[end].add_sums(out, index, rows)
            });
        }
    }

    let (mut centre, mut totals) = (vec![0.0; width], vec![0.0; width]);
    for ((series, sums), own) in plan.series.iter().zip(&sums).zip(centres) {
        for (copy, sums) in series.copies.iter().zip(sums.chunks_exact(series.width)) {
            centre[copy.column..][..series.width].copy_from_slice(own);
            totals[copy.column..][..series.width].copy_from_slice(sums);
        }
    }
    let mut whole = Padded::zeros(width, width);
    for (class, blocks) in plan.classes.iter().zip(products) {
        let [height, length] = [class.early, class.late].map(|index| plan.series[index].width);
        for (&[early, late], block) in class.pairs.iter().zip(blocks.chunks_exact(height * length))
        {
            place(&mut whole, block, length, [early.column, late.column], class.is_symmetric());
        }
    }
    let mut moments = Moments::empty(width);
    moments.count(runs.iter().map(Range::len).sum(), &[]);
    moments.set_from_sums(&centre, &totals, &whole);
    Ok(moments)
}

/// Writes a block to the lower triangle. Of a symmetric block, only its own lower triangle counts.
fn place(
    whole: &mut Padded,
    block: &[f64],
    length: usize,
    [row, column]: [usize; 2],
    symmetric: bool,
) {
    let (stride, whole) = (whole.stride(), whole.as_mut_slice());
    for (i, entries) in block.chunks_exact(length).enumerate() {
        for (j, &entry) in entries[..if symmetric { i + 1 } else { length }].iter().enumerate() {
            for (a, b) in [(row + i, column + j), (row + j, column + i)]
                .into_iter()
                .take(1 + usize::from(symmetric))
            {
                whole[a.max(b) * stride + a.min(b)] = entry;
            }
        }
    }
}
