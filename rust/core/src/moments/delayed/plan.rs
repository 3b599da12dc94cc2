//! Which products a layout's copies share, and the quickest way to sum them.

use std::ops::Range;

use crate::kernels::{LINE, Padded};
use crate::moments::{run_length, summing_flops};
use crate::rows::{Layout, Rows, Shift};
use crate::runtime::shortcut::Shortcut;

/// Reading one number takes as long as this many operations of a product.
const READ_FLOPS: usize = 40;
/// The same for its share of a Fourier transform, with the copying around it.
const FFT_FLOPS: usize = 350;
/// The most numbers in the rows that a thread keeps at hand, and in its spectra.
const MOST_HISTORY: usize = 1 << 18;
const MOST_SPECTRA: usize = 1 << 22;

/// The blocks whose spectra are multiplied together.
pub const BATCH: usize = 48;

/// One copy of a table. In a run of n rows it holds the table's rows from `offset` to `offset + n`.
#[derive(Clone, Copy)]
pub struct Copy {
    pub offset: usize,
    /// Its place among the layout's copies, and its first column.
    pub place: usize,
    pub column: usize,
}

/// One table. Rows are counted from the earliest that any copy of any table holds in the run.
pub struct Series {
    pub width: usize,
    /// The earliest first.
    pub copies: Vec<Copy>,
}

impl Series {
    /// Copies those of `wanted` that its copies hold, to their places from row `at` of `out` on. The
    /// run must be no shorter than the span.
    pub fn load(
        &self,
        rows: &Rows,
        run: &Range<usize>,
        wanted: Range<usize>,
        (out, at): (&mut Padded, usize),
        mut shift: Option<&mut Shift>,
    ) {
        let mut next = wanted.start;
        for copy in [self.copies[0], self.copies[self.copies.len() - 1]] {
            let held = next.max(copy.offset)..wanted.end.min(copy.offset + run.len());
            if !held.is_empty() {
                let first = run.start + held.start - copy.offset;
                let (columns, to) =
                    (copy.column..copy.column + self.width, at + held.start - wanted.start);
                rows.copy_shifted(
                    first..first + held.len(),
                    columns,
                    (out, to),
                    shift.as_deref_mut(),
                );
                next = held.end;
            }
        }
    }
}

/// The pairs of a copy of one series and a copy of another that is `distance` rows later.
pub struct Class {
    pub early: usize,
    pub late: usize,
    pub distance: usize,
    /// The earliest first.
    pub pairs: Vec<[Copy; 2]>,
}

impl Class {
    pub fn is_symmetric(&self) -> bool {
        self.early == self.late && self.distance == 0
    }
}

pub struct Plan {
    pub series: Vec<Series>,
    pub classes: Vec<Class>,
    /// The largest offset.
    pub span: usize,
    /// For each row, summed directly.
    pub flops: f64,
    /// A run needs a middle, and enough of one to pay for its ends.
    pub shortest_run: usize,
}

impl Plan {
    /// `None` unless `len` rows are quicker to sum in this way.
    pub fn new(layout: &Layout, len: usize) -> Option<Self> {
        let [before, after] = layout.reach();
        let span = before.saturating_add(after);
        if span == 0 || len < span.saturating_mul(4).max(512) || !Shortcut::SharedDelays.is_on() {
            return None;
        }
        let mut series: Vec<Series> = layout
            .table_widths()
            .into_iter()
            .map(|width| Series { width, copies: Vec::new() })
            .collect();
        let mut column = 0;
        for (place, (part, delay)) in layout.copies().enumerate() {
            let offset = before.saturating_add_signed(-delay);
            series[part.table].copies.push(Copy { offset, place, column });
            column += part.table_width;
        }
        series.retain(|series| !series.copies.is_empty());
        series.iter_mut().for_each(|series| series.copies.sort_by_key(|copy| copy.offset));
        if span * series.iter().map(|series| series.width).sum::<usize>() > MOST_HISTORY {
            return None;
        }
        let mut classes = Vec::new();
        for (late, early) in ndarray::indices((series.len(), series.len())) {
            let mut by_distance = vec![Vec::new(); span + 1];
            for &first in &series[early].copies {
                let later =
                    |second: &&Copy| (second.offset, second.place) >= (first.offset, first.place);
                for &second in series[late].copies.iter().filter(later) {
                    by_distance[second.offset - first.offset].push([first, second]);
                }
            }
            let found = by_distance.into_iter().enumerate().filter(|(_, pairs)| !pairs.is_empty());
            classes.extend(found.map(|(distance, pairs)| Class { early, late, distance, pairs }));
        }
        let mut plan = Self { series, classes, span, flops: 0.0, shortest_run: 0 };
        let products = plan.classes.iter().map(|class| {
            let [early, late] = [class.early, class.late].map(|index| plan.series[index].width);
            (2 - usize::from(class.is_symmetric())) * early * late.next_multiple_of(LINE)
        });
        plan.flops = (products.sum::<usize>() + READ_FLOPS * plan.width()) as f64;
        let saving = summing_flops(1, layout.width()) - plan.flops;
        let ends = span as f64 * (4.0 * plan.flops + (16 * READ_FLOPS * plan.width()) as f64) + 1e5;
        plan.shortest_run = ((ends / saving) as usize).max(2 * span + 16);
        (saving > 0.2 * plan.flops).then_some(plan)
    }

    /// The columns of all the series.
    pub fn width(&self) -> usize {
        self.series.iter().map(|series| series.width).sum()
    }

    /// The rows that one task sums directly.
    pub fn task_rows(&self, total: usize) -> usize {
        let longest = run_length(self.width()).min(1 << 14).max(8 * self.span);
        total.div_ceil(total.div_ceil(longest).next_multiple_of(2))
    }

    /// The rows in a block, if Fourier transforms are quicker for middles of about this length.
    pub fn fft_block(&self, length: usize, total: usize) -> Option<usize> {
        let (block, width) = (self.span.next_power_of_two().max(16), self.width());
        let padded = width.next_multiple_of(LINE);
        let flops = 6 * width * padded + (READ_FLOPS + FFT_FLOPS) * width;
        // The last block of a middle is half empty, and transforming back costs about 16 blocks.
        let waste = 1.0 + block as f64 * (0.5 / length as f64 + 16.0 / total as f64);
        let fits = block * padded * (3 * width + 2 * BATCH) <= MOST_SPECTRA;
        (Shortcut::SpectralDelays.is_on() && fits && flops as f64 * waste < self.flops)
            .then_some(block)
    }

    pub fn fft_tasks(&self, block: usize, total: usize) -> usize {
        (total / (512 * block)).clamp(2, 16).next_multiple_of(2)
    }
}
