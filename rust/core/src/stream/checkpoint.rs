//! A stream's state as plain numbers. It is trusted no more than input.
//!
//! Without a window it holds moments and no rows, but for those that await their partners.

use ndarray::{ArrayView2, aview1};

use super::held::{Chunk, Held};
use super::range::{LARGEST_WEIGHT, is_moderate};
use super::run::Run;
use super::tail::Tail;
use super::total::Total;
use super::window::WindowBlock;
use super::{Past, Seen, Settings, Stream};
use crate::moments::Moments;
use crate::rows::{Rows, Table, all_finite};
use crate::runtime::memory;
use crate::{Result, invalid, require};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Checkpoint {
    /// Oldest first: a window's blocks, and then the open one, which format 1 held for every stream.
    pub rows: Held,
    /// The length of each of a window's blocks.
    pub blocks: Vec<usize>,
    /// How many of those blocks are leaving.
    pub leaving: usize,
    /// Without a window: the moments of all other rows.
    pub moments: Option<Moments>,
    /// Without a window: a flag for each column (see [`Total`]).
    pub sizeable: Vec<bool>,
    /// In format 1 only: see [`Run::restore`].
    pub run: Vec<f64>,
    /// The rows of a trajectory that await their partners.
    pub tail: Held,
    /// Its precision may be empty, for float64's.
    pub seen: Seen,
}

impl Stream {
    pub fn checkpoint(&mut self) -> Result<Checkpoint> {
        let width = self.settings.width();
        let rows = match &self.past {
            Past::Total(_) => width,
            Past::Window(window) => window.blocks().0.map(Held::len).sum(),
        };
        // A growing vector may take twice what it holds.
        let rows = 2 * (rows + self.open.len()) + self.settings.span;
        memory::check_room(rows as f64 * (width + 1) as f64, "a checkpoint")?;
        let tail = self.tail.in_order(self.settings.given_width());
        let mut saved = Checkpoint { tail, seen: self.seen()?, ..Checkpoint::default() };
        if let Some(Total { moments, sizeable }) = self.total(true)? {
            (saved.moments, saved.sizeable) = (Some(moments.recentred()), sizeable);
        }
        if let Past::Window(window) = &self.past {
            let mut keep = |held: &Held| {
                saved.rows.values.extend_from_slice(&held.values);
                saved.rows.weights.extend_from_slice(&held.weights);
                held.len()
            };
            let (blocks, leaving) = window.blocks();
            let blocks = blocks.map(&mut keep).collect();
            keep(&self.open);
            (saved.blocks, saved.leaving) = (blocks, leaving);
        }
        Ok(saved)
    }

    pub fn restore(settings: Settings, saved: Checkpoint) -> Result<Self> {
        let (mut stream, precision) = (Self::new(settings.clone()), &saved.seen.precision);
        require!(
            [0, settings.given_width()].contains(&precision.len())
                && precision.iter().all(|precision| (f64::EPSILON..1.0).contains(precision)),
            "the saved precisions do not fit the stream"
        );
        stream.seen.merge(saved.seen);
        let rows = as_chunk(&saved.rows, settings.width(), &settings)?;
        let (len, mut start) = (saved.rows.len(), 0);
        match (&mut stream.past, saved.moments) {
            (Past::Total(total), Some(mut moments)) => {
                check_moments(&moments, settings.width())?;
                let fits = saved.blocks.is_empty() && saved.sizeable.len() == settings.width();
                require!(fits, "the saved moments do not fit the stream");
                if !saved.run.is_empty() {
                    require!(settings.allows_runs(), "the saved sums do not fit the stream");
                    moments.merge(&Run::restore(&saved.run, settings.width())?.moments());
                    check_moments(&moments, settings.width())?;
                }
                if settings.span == 0 {
                    let rows = moments.rows + moments.dropped + len as u64;
                    stream.seen.rows = stream.seen.rows.or(Some(rows));
                }
                *total = Total { moments, sizeable: saved.sizeable };
            }
            (Past::Window(window), None) => {
                require!(saved.leaving <= saved.blocks.len(), "the saved blocks do not add up");
                for (index, &size) in saved.blocks.iter().enumerate() {
                    require!((1..=len - start).contains(&size), "the saved blocks do not add up");
                    let rows = Held::copied(&rows, start..start + size)?;
                    window.push(WindowBlock { moments: stream.accumulator.sum(&rows, 0)?, rows });
                    if index + 1 == saved.leaving {
                        window.turn_over();
                    }
                    start += size;
                }
                window.expire(len - start);
            }
            _ => return Err(invalid!("the saved state is that of another kind of stream")),
        }
        stream.open = Held::copied(&rows, start..len)?;
        let tail = as_chunk(&saved.tail, settings.given_width(), &settings)?;
        require!(saved.tail.len() <= settings.span, "the saved tail exceeds the lag");
        stream.tail = Tail::new(Held::copied(&tail, 0..saved.tail.len())?);
        Ok(stream)
    }
}

fn as_chunk<'a>(held: &'a Held, width: usize, settings: &Settings) -> Result<Chunk<'a>> {
    let values = ArrayView2::from_shape((held.len(), width), &held.values).ok();
    let values = values.filter(|values| values.len() == held.values.len());
    let values = values.ok_or_else(|| invalid!("the saved rows do not fit their weights"))?;
    let rows = Rows::new(vec![Table::new("the saved state", values)])?;
    Chunk::new(rows, Some(aview1(&held.weights)), settings.missing)
}

fn check_moments(moments: &Moments, width: usize) -> Result<()> {
    let Moments { rows, dropped, weight, squared_weight, origin, offset, products } = moments;
    require!(
        origin.len() == width && offset.len() == width && products.len() == width * width,
        "the saved moments do not fit the stream"
    );
    let most = *rows as f64 * LARGEST_WEIGHT * 2.0;
    let counted = *rows.max(dropped) < u64::MAX / 4
        && (0.0..=most).contains(weight)
        && (0.0..=2.0 * weight * weight + f64::MIN_POSITIVE).contains(squared_weight)
        && squared_weight * *rows as f64 + 1e-290 >= 0.5 * weight * weight;
    let stds: Vec<f64> = (0..width).map(|j| moments.variance(j).sqrt()).collect();
    let plausible = |i: usize, j: usize| {
        // Underflow can take a variance and leave a covariance.
        products[i * width + j].abs() <= 2.0 * (stds[i] + 1e-150) * (stds[j] + 1e-150)
    };
    let plausible = (0..width).all(|i| (0..=i).all(|j| plausible(i, j)));
    require!(
        counted && plausible && all_finite(origin) && is_moderate(moments),
        "the saved moments are not those of any rows"
    );
    Ok(())
}
