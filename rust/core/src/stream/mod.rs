//! Covariances of rows that keep arriving, and of windows that roll along rows in memory.
//!
//! A short update only checks its rows and adds them to an open block, which is summed when full.
//! A read sums the open block on the side, so it changes no later result, even in the last bit.

mod checkpoint;
mod digest;
mod held;
mod range;
mod rolling;
mod run;
mod seen;
mod settings;
mod snapshot;
mod tail;
mod total;
mod window;

pub use checkpoint::Checkpoint;
use digest::Body;
pub use digest::Digest;
pub use held::Held;
use held::HeldAccumulator;
use ndarray::{ArrayView1, s};
pub use rolling::Rolling;
use run::Run;
pub use seen::{Seen, Weights};
pub use settings::{Memory, Settings, WeightKind};
pub use snapshot::Snapshot;
use tail::Tail;
use total::Total;
use window::{Window, WindowBlock};

use crate::kernels::Padded;
use crate::moments::Moments;
use crate::rows::{Panel, Rows, Table, Values, all_finite};
use crate::runtime::threads::uninterrupted;
use crate::{Result, require};

/// Running moments. Only a long [`Self::update`] runs the host's interrupt check, so everything
/// else may be called under a lock.
pub struct Stream {
    settings: Settings,
    seen: Seen,
    past: Past,
    /// The newest rows, not summed yet.
    open: Held,
    /// Without a half-life, a window or a lag: ordinary rows that are not in `past` or `open`.
    run: Option<Run>,
    tail: Tail,
    /// With delays: new rows, between being checked and being joined to their copies.
    unpaired: Held,
    scratch: Padded,
    accumulator: HeldAccumulator,
}

/// One stream's part in a merge.
pub struct Share {
    settings: Settings,
    moments: Option<Moments>,
    open: Held,
    seen: Seen,
}

enum Past {
    Total(Total),
    Window(Window),
}

impl Past {
    fn is_empty(&self) -> bool {
        match self {
            Self::Total(total) => total.is_empty(),
            Self::Window(window) => window.blocks().0.next().is_none(),
        }
    }
}

impl Stream {
    pub fn new(settings: Settings) -> Self {
        let past = match settings.memory {
            Memory::Window(length) => Past::Window(Window::new(length, settings.width())),
            _ => Past::Total(Total::new(Moments::empty(settings.width()))),
        };
        Self::after(settings, past)
    }

    fn after(settings: Settings, past: Past) -> Self {
        let precision = vec![f64::EPSILON; settings.given_width()];
        Self {
            seen: Seen { rows: Some(0), weights: Weights::None, precision },
            past,
            open: Held::default(),
            run: None,
            tail: Tail::default(),
            unpaired: Held::default(),
            scratch: Held::scratch(settings.given_width()),
            accumulator: settings.accumulator(),
            settings,
        }
    }

    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    pub fn rows_seen(&self) -> Option<u64> {
        self.seen.rows
    }

    /// Adds rows of each table. An error leaves the stream as it was.
    /// It can be interrupted only if [`Settings::is_long`].
    pub fn update<'a>(
        &mut self,
        tables: Vec<Table<'a>>,
        weights: Option<ArrayView1<'a, f64>>,
    ) -> Result<()> {
        let len = tables.first().map_or(0, Table::len);
        if self.settings.is_long(len) {
            return self.absorb(self.settings.digest(tables, weights)?);
        }
        let precision = tables.iter().flat_map(Table::declared_precision).collect();
        let chunk = self.settings.chunk(tables, weights)?;
        if self.settings.span == 0 {
            self.open.append(&chunk, 0..len, &mut self.scratch)?;
        } else {
            self.unpaired.clear();
            self.unpaired.append(&chunk, 0..len, &mut self.scratch)?;
            self.pair_up()?;
        }
        if len > 0 {
            self.seen.merge(Seen {
                rows: Some(len as u64),
                weights: Weights::of(weights),
                precision,
            });
        }
        self.settle()
    }

    /// [`Self::update`] without its setup, for a few rows of the right widths and ordinary values.
    /// Says whether they were such; if not, nothing was added.
    #[inline]
    pub fn try_update(&mut self, tables: &[Values]) -> Result<bool> {
        let (len, widths) = (tables.first().map_or(0, |t| t.dim().0), self.settings.table_widths());
        let shaped = tables.iter().map(Values::dim).eq(widths.iter().map(|&width| (len, width)));
        if !shaped || self.settings.is_long(len) {
            return Ok(false);
        }
        let added = match &mut self.run {
            Some(run) if len <= run::SHORT => run.try_add(tables, len),
            _ if self.settings.span == 0 => self.open.try_append(tables, len, &mut self.scratch),
            _ => {
                self.unpaired.clear();
                let added = self.unpaired.try_append(tables, len, &mut self.scratch);
                self.pair_up()?;
                added
            }
        };
        if added {
            self.seen.count(len);
            if len > 0 && tables.iter().any(|values| matches!(values, Values::F32(_))) {
                self.seen
                    .coarsen(tables.iter().flat_map(|&values| Panel::new(values).precisions()));
            }
            self.settle()?;
            self.renew_run();
        }
        Ok(added)
    }

    /// What has been seen, with any cast that the first block of short updates shows in its values.
    fn seen(&self) -> Result<Seen> {
        let mut seen = self.seen.clone();
        if self.past.is_empty() && !self.open.is_empty() {
            let (held, mut first) = (self.open.view(self.settings.width()), 0);
            for (columns, _) in &self.settings.copies {
                let table = Table::new("rows", held.slice(s![.., first..first + columns.len()]));
                let found = Rows::new(vec![table])?.precision();
                for (own, found) in seen.precision[columns.clone()].iter_mut().zip(found) {
                    *own = found.max(*own);
                }
                first += columns.len();
            }
        }
        Ok(seen)
    }

    #[inline]
    fn renew_run(&mut self) {
        if let (Past::Total(total), true) = (&mut self.past, self.settings.allows_runs())
            && self.run.as_ref().is_none_or(|run| run.is_full(&total.moments))
        {
            self.run = match self.run.take() {
                Some(run) => {
                    total.moments.merge(&run.moments());
                    run.restart(&total.moments)
                }
                None => Run::after(&total.moments),
            };
        }
    }

    /// Adds a chunk that this stream's settings have digested.
    pub fn absorb(&mut self, Digest { seen, head, body, tail }: Digest) -> Result<()> {
        self.seen.merge(seen);
        self.unpaired = head;
        self.pair_up()?;
        if let Some(body) = body {
            self.close_block()?;
            match (&mut self.past, body) {
                (Past::Total(total), Body::Total(later, span)) => {
                    total.extend(later, span, self.settings.halflife());
                }
                (Past::Window(window), Body::Blocks(blocks)) => {
                    blocks.into_iter().for_each(|block| window.push(block));
                }
                _ => return Err(crate::invalid!("the digest is for another kind of stream")),
            }
            self.tail = Tail::new(tail);
        }
        self.settle()
    }

    /// The next row will have no partner among those so far.
    pub fn end_trajectory(&mut self) {
        self.tail = Tail::default();
    }

    fn pair_up(&mut self) -> Result<()> {
        let (width, [_, ahead]) = (self.scratch.columns(), self.settings.layout.reach());
        for row in 0..self.unpaired.len() {
            let values = &self.unpaired.values[row * width..][..width];
            self.tail.push(
                values,
                self.unpaired.weights[row],
                &self.settings,
                ahead,
                &mut self.open,
            );
            self.settle()?;
        }
        Ok(())
    }

    #[inline]
    fn settle(&mut self) -> Result<()> {
        if self.open.len() >= self.settings.block_rows() {
            self.close_block()?;
        }
        if let Past::Window(window) = &mut self.past {
            window.expire(self.open.len());
        }
        Ok(())
    }

    fn close_block(&mut self) -> Result<()> {
        if self.past.is_empty() {
            self.seen = self.seen()?;
        }
        let Self { past, open, accumulator, settings, .. } = self;
        if !open.is_empty() {
            match past {
                Past::Total(total) => add_open(total, open, accumulator, settings)?,
                Past::Window(window) => {
                    let moments = uninterrupted(|| accumulator.sum(open, 0))?;
                    window.push(WindowBlock { rows: open.clone(), moments });
                }
            }
            open.clear();
        }
        Ok(())
    }

    /// Without a window: the total of the rows, in which the open block can be left out.
    fn total(&mut self, open_block: bool) -> Result<Option<Total>> {
        let Self { past: Past::Total(total), open, run, accumulator, settings, .. } = self else {
            return Ok(None);
        };
        if total.is_empty() && run.is_none() && open_block {
            return uninterrupted(|| Total::of(open, accumulator, settings.halflife())).map(Some);
        }
        let mut total = total.clone();
        run.as_ref().inspect(|run| total.moments.merge(&run.moments()));
        if open_block && !open.is_empty() {
            add_open(&mut total, open, accumulator, settings)?;
        }
        Ok(Some(total))
    }

    fn moments(&mut self, open_block: bool) -> Result<Moments> {
        crate::runtime::memory::check_square(self.settings.width(), 8)?;
        if let Past::Window(window) = &self.past {
            return uninterrupted(|| window.moments(&self.open, &mut self.accumulator));
        }
        Ok(self.total(open_block)?.expect("there is no window").into_moments())
    }

    /// The rows that count now. Only scratch space changes.
    pub fn read(&mut self) -> Result<Snapshot> {
        Ok(Snapshot::new(self.moments(true)?, &self.seen()?, &self.settings))
    }

    /// What [`Self::merged`] needs of each stream, so that only one is locked at a time.
    pub fn share(&mut self) -> Result<Share> {
        // Summed later, both streams' open rows make one product. Incomplete ones could not pass.
        let deferred = all_finite(&self.open.values);
        let open = if deferred { self.open.clone() } else { Held::default() };
        let (settings, seen) = (self.settings.clone(), self.seen()?);
        let nothing_else = deferred && self.run.is_none() && self.past.is_empty();
        let moments = (!nothing_else).then(|| self.moments(!deferred)).transpose()?;
        Ok(Share { moments, open, settings, seen })
    }

    /// A stream with the first one's settings that holds the rows of both, and is not in the middle
    /// of a trajectory.
    pub fn merged(first: Share, second: Share) -> Result<Self> {
        let (Share { mut settings, moments, mut open, mut seen }, other) = (first, second.settings);
        require!(
            settings.memory == Memory::Forever && other.memory == Memory::Forever,
            "streams with a halflife or a window cannot be merged, because their rows have no \
             common order in time; feed the rows to one stream"
        );
        require!(
            settings.table_widths() == other.table_widths(),
            "one stream has {:?} columns and the other {:?}; merge streams of the same variables",
            settings.table_widths(),
            other.table_widths()
        );
        require!(
            settings.layout == other.layout,
            "the streams differ in lag; merge streams of one lag"
        );
        let kinds =
            [seen.weight_kind(settings.weight_kind), second.seen.weight_kind(other.weight_kind)];
        let stated = [
            settings.weight_kind.filter(|_| kinds[0].is_some()),
            other.weight_kind.filter(|_| kinds[1].is_some()),
        ];
        require!(
            !(stated.contains(&Some(WeightKind::Counts))
                && kinds.contains(&Some(WeightKind::Relative))),
            "one stream's weights count rows and the other's are relative; give both one weight_kind"
        );
        if kinds != [None; 2] {
            settings.weight_kind = stated[0].or(stated[1]);
        }
        seen.merge(second.seen);
        let mut parts = moments.into_iter().chain(second.moments);
        let mut moments = parts.next().unwrap_or_else(|| Moments::empty(settings.width()));
        parts.for_each(|other| moments.absorb(other));
        open.values.extend(second.open.values);
        open.weights.extend(second.open.weights);
        let mut merged =
            Self { seen, open, ..Self::after(settings, Past::Total(Total::new(moments))) };
        merged.settle()?;
        Ok(merged)
    }
}

fn add_open(
    total: &mut Total,
    open: &Held,
    accumulator: &mut HeldAccumulator,
    settings: &Settings,
) -> Result<()> {
    let later = uninterrupted(|| Total::of(open, accumulator, settings.halflife()))?;
    total.extend(later, open.len(), settings.halflife());
    Ok(())
}
