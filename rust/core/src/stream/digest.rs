//! The long part of a long update. It needs no stream, so it can fail, be interrupted, or run beside
//! other updates, and the stream is none the worse.

use ndarray::{Array1, ArrayView1, Axis, Slice};

use super::held::{Chunk, Held, decay};
use super::range::{is_moderate, mark_underflow};
use super::seen::{Seen, Weights};
use super::settings::{Memory, Settings};
use super::total::Total;
use super::window::WindowBlock;
use crate::Result;
use crate::moments::{Moments, Preconditioner, Source, summing_flops};
use crate::rows::{Rows, Table};
use crate::runtime::chunks;
use crate::runtime::{memory, threads};

/// The blocks that one task sums with the same scratch space.
const BLOCKS_PER_TASK: usize = 4;
/// A fading chunk is summed in place up to this length, where its weights take 2 MB.
const MOST_WEIGHTS: usize = 1 << 18;

/// A chunk, checked and summed, for [`super::Stream::absorb`].
pub struct Digest {
    pub(super) seen: Seen,
    /// The first rows of a lagged chunk, whose partners came earlier.
    pub(super) head: Held,
    pub(super) body: Option<Body>,
    /// The last rows of a lagged chunk, whose partners are still to come.
    pub(super) tail: Held,
}

pub(super) enum Body {
    /// With the number of rows that it spans.
    Total(Total, usize),
    Blocks(Vec<WindowBlock>),
}

impl Settings {
    pub fn digest<'a>(
        &self,
        tables: Vec<Table<'a>>,
        weights: Option<ArrayView1<'a, f64>>,
    ) -> Result<Digest> {
        let chunk = self.chunk(tables.clone(), weights)?;
        let (len, lag) = (chunk.rows.len(), self.span);
        let window = if let Memory::Window(window) = self.memory { window } else { 0 };
        let copied = 2.0 * len.min(window.saturating_add(lag)) as f64;
        let width = self.width() as f64;
        memory::check_room((copied + 12.0 * width) * (width + 1.0), "this update")?;
        let (rows, precision) = (Some(len as u64), chunk.rows.precision());
        let seen = Seen { rows, weights: Weights::of(weights), precision };
        let head = Held::copied(&chunk, 0..lag.min(len))?;
        if len <= lag {
            return Ok(Digest { seen, head, body: None, tail: Held::default() });
        }
        let body = if lag == 0 {
            self.body(&chunk)?
        } else {
            let [before, after] = self.layout.reach();
            let weights =
                weights.map(|w| w.slice_axis_move(Axis(0), Slice::from(before..len - after)));
            let rows = Rows::arranged(self.layout.clone(), [tables])?;
            self.body(&Chunk::new(rows, weights, self.missing)?)?
        };
        Ok(Digest { seen, head, body: Some(body), tail: Held::copied(&chunk, len - lag..len)? })
    }

    fn body(&self, chunk: &Chunk) -> Result<Body> {
        let len = chunk.rows.len();
        if let Memory::Window(window) = self.memory {
            return self.blocks(chunk, len.saturating_sub(window)).map(Body::Blocks);
        }
        if self.memory == Memory::Forever && chunk.weights.is_none() {
            let mut moments = chunk.rows.moments(&Preconditioner::default())?;
            if is_moderate(&moments) {
                mark_underflow(&mut moments, &chunk.rows, 0..len);
                return Ok(Body::Total(Total::new(moments), len));
            }
        }
        if let Some(halflife) =
            self.halflife().filter(|_| chunk.weights.is_none() && len <= MOST_WEIGHTS)
        {
            let weights = fading_weights(len, halflife);
            let moments =
                chunk.rows.reweighted(weights.view()).moments(&Preconditioner::default())?;
            if (0..self.width()).all(|j| (1e-250..1e250).contains(&moments.variance(j))) {
                return Ok(Body::Total(Total { sizeable: vec![true; self.width()], moments }, len));
            }
        }
        self.total(chunk).map(|total| Body::Total(total, len))
    }

    /// Copies a block at a time, which checks each value and lets each row have its own weight.
    fn total(&self, chunk: &Chunk) -> Result<Total> {
        let (len, width, halflife) = (chunk.rows.len(), self.width(), self.halflife());
        let (block, nothing) = (2 * self.block_rows(), || Total::new(Moments::empty(width)));
        let size = BLOCKS_PER_TASK * block;
        let task = |task: usize| {
            let (mut accumulator, mut scratch) = (self.accumulator(), Held::scratch(width));
            let (run, mut held, mut total) =
                (task * size..len.min((task + 1) * size), Held::default(), nothing());
            for range in chunks(run.clone(), block) {
                held.clear();
                held.append(chunk, range, &mut scratch)?;
                total.extend(Total::of(&held, &mut accumulator, halflife)?, held.len(), halflife);
            }
            Ok((total, run.len()))
        };
        let join = |(total, span): &mut (Total, usize), (later, later_span): (Total, usize)| {
            total.extend(later, later_span, halflife);
            *span += later_span;
        };
        let whole = threads::reduce(len.div_ceil(size), flops(&chunk.rows), task, join)?;
        Ok(whole.map_or_else(nothing, |(total, _)| total))
    }

    /// Checks all the rows, and keeps those from `first` on.
    fn blocks(&self, chunk: &Chunk, first: usize) -> Result<Vec<WindowBlock>> {
        let (len, block) = (chunk.rows.len(), 2 * self.block_rows());
        let size = BLOCKS_PER_TASK * block;
        let task = |task: usize| {
            let (mut accumulator, mut blocks) = (self.accumulator(), Vec::new());
            for range in chunks(task * size..len.min((task + 1) * size), block) {
                let rows = Held::copied(chunk, range.clone())?;
                if range.end > first {
                    let moments = accumulator.sum(&rows, 0)?;
                    blocks.push(WindowBlock { rows, moments });
                }
            }
            Ok(blocks)
        };
        let join = |blocks: &mut Vec<WindowBlock>, later| blocks.extend(later);
        Ok(threads::reduce(len.div_ceil(size), flops(&chunk.rows), task, join)?.unwrap_or_default())
    }
}

/// The weights left to `len` rows when the last arrives, as products from two short tables.
fn fading_weights(len: usize, halflife: f64) -> Array1<f64> {
    let within: Vec<f64> = (0..32).map(|age| decay(age, halflife)).collect();
    let mut weights = vec![0.0; len];
    for (group, weights) in weights.rchunks_mut(within.len()).enumerate() {
        let newest = decay(group * within.len(), halflife);
        weights.iter_mut().rev().zip(&within).for_each(|(weight, share)| *weight = newest * share);
    }
    weights.into()
}

fn flops(rows: &Rows) -> f64 {
    summing_flops(rows.len(), rows.width())
}
