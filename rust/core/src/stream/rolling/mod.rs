//! Bits or covariances of every window along rows in memory, at a cost per step that does not grow
//! with the window.

mod measures;
mod slide;
mod tiles;

use measures::{Covariance, Information, Measure};
use pulp::{Simd, WithSimd};
use slide::{Windows, slide};
use tiles::{Tiles, tile_size};

use super::held::Chunk;
use super::range::{SMALLEST_VARIANCE, check_values, too_small};
use crate::kernels::Padded;
use crate::kernels::lanes::LANES;
use crate::moments::Moments;
use crate::rows::{Missing, Rows};
use crate::runtime::chunks;
use crate::runtime::{memory, threads};
use crate::solve::lanes::{Batch, Origin, bits_suit_lanes};
use crate::solve::solver_flops;
use crate::solve::stack::Refusals;
use crate::whiten::Options;
use crate::{Result, kernels, require};

/// The work in one task, at least and at most.
const TASK_FLOPS: [f64; 2] = [6e7, 1e9];

/// Window `i` covers `window` rows from `i · step` on.
pub struct Rolling<'a> {
    chunk: Chunk<'a>,
    precision: Vec<f64>,
    windows: Windows,
    /// A window with fewer usable rows gives NaN.
    min_rows: usize,
}

impl<'a> Rolling<'a> {
    /// `rows` are x and y. `min_rows` is half the window by default.
    pub fn new(
        rows: Rows<'a>,
        missing: Missing,
        [window, step]: [usize; 2],
        min_rows: Option<usize>,
    ) -> Result<Self> {
        let (len, precision) = (rows.len(), rows.precision());
        require!(step > 0, "step is 0; give a whole number of rows, at least 1");
        require!(window > 1, "window is {window}; a covariance needs at least 2 rows");
        require!(
            window <= len,
            "window is {window}, but x and y have only {len} rows, so no window is full; use a \
             shorter one, and check that time runs down the rows"
        );
        let min_rows = min_rows.unwrap_or(window.div_ceil(2)).max(2);
        require!(
            min_rows <= window,
            "min_rows is {min_rows}, but a window holds only {window} rows; give no more than that"
        );
        memory::check_square(rows.width(), 24)?;
        let count = (len - window) / step + 1;
        let windows = Windows { start: 0, step: step.min(len), length: window, count };
        Ok(Self { chunk: Chunk::new(rows, None, missing)?, precision, windows, min_rows })
    }

    /// The number of full windows.
    pub fn count(&self) -> usize {
        self.windows.count
    }

    /// Writes each window's bits. Windows with no answer make an [`crate::Error::Members`].
    pub fn information(mut self, shrinkage: &[f64], unbiased: bool, out: &mut [f64]) -> Result<()> {
        let (options, layout) =
            (Options::default().with_shrinkage(shrinkage), self.chunk.rows.layout());
        let [p, q] = [0, 1].map(|view| layout.view(view).len());
        options.check(layout)?;
        require!(
            !(unbiased && options.is_shrunk()),
            "the bias of shrunk bits is unknown; give unbiased=True or shrinkage, not both"
        );
        require!(
            options.is_shrunk() || self.windows.length > p + q,
            "window is {}, but with {p} + {q} columns so few rows force a correlation of 1 whatever \
             they hold; use a window above {}, or shrinkage",
            self.windows.length,
            p + q
        );
        let measure =
            Information::new(layout.clone(), self.precision.clone(), options.clone(), unbiased);
        if !options.is_shrunk() {
            self.min_rows = self.min_rows.max(p + q + 1);
        }
        self.measure(&measure, &options, out, 1)
    }

    /// Writes each window's joint covariance, row-major.
    pub fn covariances(&self, out: &mut [f64]) -> Result<()> {
        self.measure(&Covariance, &Options::default(), out, self.chunk.rows.width().pow(2))
    }

    /// Refuses values that moments cannot hold, and columns made only of such.
    fn check_rows(&self) -> Result<()> {
        let (len, width) = (self.chunk.rows.len(), self.chunk.rows.width());
        let (size, block) = ((1 << 17) / width, (2048 / width).max(1));
        let task = |task: usize| {
            let (Chunk { rows, missing, .. }, mut scratch) =
                (&self.chunk, Padded::zeros(block, width));
            let mut largest = vec![0.0_f64; width];
            for range in chunks(task * size..len.min((task + 1) * size), block) {
                rows.copy_to(range.clone(), 0..width, &mut scratch, 0);
                let values = &scratch.as_slice()[..range.len() * scratch.stride()];
                check_values(values, scratch.stride(), rows, range.start, *missing)?;
                // One sizeable value settles a column, and the first row mostly has it.
                for (j, largest) in largest.iter_mut().enumerate() {
                    for value in values.iter().skip(j).step_by(scratch.stride()) {
                        if largest.powi(2) >= SMALLEST_VARIANCE {
                            break;
                        }
                        *largest = largest.max(value.abs());
                    }
                }
            }
            Ok(largest)
        };
        let join =
            |a: &mut Vec<f64>, b: Vec<f64>| a.iter_mut().zip(b).for_each(|(a, b)| *a = a.max(b));
        let largest = threads::reduce(len.div_ceil(size), 32.0 * (len * width) as f64, task, join)?;
        let tiny = |size: f64| size > 0.0 && size * size < SMALLEST_VARIANCE;
        largest.into_iter().flatten().position(tiny).map_or(Ok(()), |column| Err(too_small(column)))
    }

    fn measure(
        &self,
        measure: &impl Measure,
        options: &Options,
        out: &mut [f64],
        each: usize,
    ) -> Result<()> {
        let (Windows { step, length, count, .. }, width) = (self.windows, self.chunk.rows.width());
        require!(out.len() == count * each, "the output must have room for {count} windows");
        self.check_rows()?;
        let tile = tile_size(width, &self.windows)
            .filter(|_| bits_suit_lanes(self.chunk.rows.layout(), options));
        let flops = solver_flops(width) + (step.min(length) * 2 * width * (width + 32)) as f64;
        // A task begins by summing a whole window, so it should go on for about as long.
        let [least, most] = TASK_FLOPS.map(|task| (task / flops).ceil() as usize);
        let size = (length / step).clamp(least, most.max(4));
        let size = size.next_multiple_of(tile.map_or(1, |tile| tile * LANES));
        let refusals = Refusals::default();
        let tasks = chunks(0..count, size).zip(out.chunks_mut(size * each));
        threads::for_each(tasks, flops * count as f64, |(range, out)| {
            let start = self.windows.rows(range.start).start;
            let windows = Windows { start, count: range.len(), ..self.windows };
            let (measure, refusals, first) = (measure.clone(), &refusals, range.start);
            let task =
                Task { rolling: self, windows, first, tile, options, measure, out, each, refusals };
            kernels::arch().dispatch(task)
        })?;
        refusals.into_result()
    }
}

/// Consecutive windows, of which the first is number `first` overall.
struct Task<'a, 'rows, M> {
    rolling: &'a Rolling<'rows>,
    windows: Windows,
    first: usize,
    /// The windows in a tile, if they are to be summed in lanes.
    tile: Option<usize>,
    options: &'a Options,
    measure: M,
    out: &'a mut [f64],
    /// The numbers recorded for each window.
    each: usize,
    refusals: &'a Refusals,
}

impl<M: Measure> WithSimd for Task<'_, '_, M> {
    type Output = Result<()>;

    fn with_simd<S: Simd>(mut self, simd: S) -> Result<()> {
        let Rolling { chunk: Chunk { rows, .. }, precision, .. } = self.rolling;
        let batch = bits_suit_lanes(rows.layout(), self.options).then(|| {
            let mut batch = Batch::new(simd, rows.layout(), Origin::Moments, self.options);
            (0..LANES).for_each(|lane| batch.set_precision(lane, precision));
            batch
        });
        match (batch, self.tile) {
            (Some(batch), Some(tile)) => self.by_tiles(rows, batch, tile),
            (batch, _) => self.by_merging(rows, batch.filter(|_| self.each == 1)),
        }
    }
}

impl<M: Measure> Task<'_, '_, M> {
    fn record_lane<S: Simd>(&mut self, window: usize, batch: &Batch<S>, lane: usize) -> bool {
        let out = &mut self.out[window * self.each..][..self.each];
        if batch.rows.values[lane] < self.rolling.min_rows as f64 {
            out.fill(f64::NAN);
            return true;
        }
        self.measure.record_lane(batch, lane, out)
    }

    fn record_alone(&mut self, window: usize, moments: &Moments) -> Result<()> {
        let out = &mut self.out[window * self.each..][..self.each];
        if moments.rows < self.rolling.min_rows as u64 {
            out.fill(f64::NAN);
        } else {
            self.refusals.note(self.first + window, self.measure.record_alone(moments, out))?;
        }
        threads::check_interrupt()
    }

    /// Merges moments for each window, and solves them in `batch` if there is one.
    fn by_merging<S: Simd>(&mut self, rows: &Rows, mut batch: Option<Batch<S>>) -> Result<()> {
        let (windows, mut done, mut waiting) = (self.windows, 0, Vec::new());
        slide(rows, windows, &mut |moments| {
            done += 1;
            let Some(batch) = &mut batch else { return self.record_alone(done - 1, &moments) };
            batch.load(waiting.len(), &moments, &self.rolling.precision);
            // A lane that the solver is to skip may still hold rows enough.
            let skipped = batch.rows.values[waiting.len()] == 0.0;
            waiting.push((moments, skipped));
            if waiting.len() == LANES || done == windows.count {
                self.measure.prepare(batch);
                let first = done - waiting.len();
                for (lane, (moments, skipped)) in waiting.drain(..).enumerate() {
                    if skipped || !self.record_lane(first + lane, batch, lane) {
                        self.record_alone(first + lane, &moments)?;
                    }
                }
            }
            Ok(())
        })
    }

    fn by_tiles<S: Simd>(&mut self, rows: &Rows, mut batch: Batch<S>, size: usize) -> Result<()> {
        let (windows, mut done) = (self.windows, 0_usize);
        let mut tiles = Tiles::new(batch.covariance.simd, rows.width(), size, windows.step);
        let cores = windows.cores(size);
        slide(rows, cores, &mut |core| {
            tiles.set_core(done % LANES, &core);
            done += 1;
            if done % LANES != 0 && done < cores.count {
                return Ok(());
            }
            let group = (done - 1) / LANES * LANES * size..windows.count.min(done * size);
            tiles.begin(rows, &windows, group.clone());
            for place in 0..size.min(group.len()) {
                tiles.advance(place, windows.step);
                let accurate = tiles.fill(place, &mut batch);
                self.measure.prepare(&mut batch);
                let mut awkward = Vec::new();
                for (lane, window) in group.clone().skip(place).step_by(size).enumerate() {
                    let thin = batch.rows.values[lane] < self.rolling.min_rows as f64;
                    if !((accurate[lane] || thin) && self.record_lane(window, &batch, lane)) {
                        awkward.push((lane, window));
                    }
                }
                if !awkward.is_empty() {
                    tiles.fill(place, &mut batch);
                }
                for (lane, window) in awkward {
                    let moments = match batch.moments(lane) {
                        moments if accurate[lane] => moments,
                        _ => slide::sum(rows, windows.rows(window))?,
                    };
                    let dropped = windows.length as u64 - moments.rows;
                    self.record_alone(window, &Moments { dropped, ..moments })?;
                }
            }
            Ok(())
        })
    }
}
