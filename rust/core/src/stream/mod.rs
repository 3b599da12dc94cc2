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
use ndarray::ArrayView1;
pub use rolling::Rolling;
use run::Run;
pub use settings::{Memory, Settings};
pub use snapshot::Snapshot;
use tail::Tail;
use total::Total;
use window::{Window, WindowBlock};

use crate::kernels::Padded;
use crate::moments::Moments;
use crate::rows::{Panel, Table, Values, all_finite};
use crate::runtime::threads::uninterrupted;
use crate::{Result, require};

/// Running moments. Only a long [`Self::update`] runs the host's interrupt check, so everything
/// else may be called under a lock.
pub struct Stream {
    settings: Settings,
    /// For each column of an update, the coarsest machine epsilon that it has come in.
    precision: Vec<f64>,
    past: Past,
    /// The newest rows, not summed yet.
    open: Held,
    /// Without a half-life, a window or a lag: ordinary rows that are not in `past` or `open`.
    run: Option<Run>,
    tail: Tail,
    /// A lagged stream's new rows, between being checked and being paired.
    unpaired: Held,
    scratch: Padded,
    accumulator: HeldAccumulator,
}

/// One stream's part in a merge.
pub struct Share {
    settings: Settings,
    moments: Option<Moments>,
    open: Held,
    precision: Vec<f64>,
}

enum Past {
    Total(Total),
    Window(Window),
}

impl Stream {
    pub fn new(settings: Settings) -> Result<Self> {
        settings.check()?;
        let past = match settings.memory {
            Memory::Window(length) => Past::Window(Window::new(length, settings.width())),
            _ => Past::Total(Total::new(Moments::empty(settings.width()))),
        };
        Ok(Self::after(settings, past))
    }

    fn after(settings: Settings, past: Past) -> Self {
        Self {
            settings,
            precision: vec![f64::EPSILON; settings.table_widths().iter().sum()],
            past,
            open: Held::default(),
            run: None,
            tail: Tail::default(),
            unpaired: Held::default(),
            scratch: Held::scratch(settings.table_widths().iter().sum()),
            accumulator: settings.accumulator(),
        }
    }

    pub fn settings(&self) -> Settings {
        self.settings
    }

    /// Adds rows: x and y, or one series if there is a lag. An error leaves the stream as it was.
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
        let chunk = self.settings.chunk(tables, weights)?;
        if self.settings.lag.is_none() {
            self.open.append(&chunk, 0..len, &mut self.scratch)?;
        } else {
            self.unpaired.clear();
            self.unpaired.append(&chunk, 0..len, &mut self.scratch)?;
            self.pair_up()?;
        }
        if len > 0 {
            self.coarsen(chunk.rows.precision());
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
            _ if self.settings.lag.is_none() => {
                self.open.try_append(tables, len, &mut self.scratch)
            }
            _ => {
                self.unpaired.clear();
                let added = self.unpaired.try_append(tables, len, &mut self.scratch);
                self.pair_up()?;
                added
            }
        };
        if added {
            if len > 0 && tables.iter().any(|values| matches!(values, Values::F32(_))) {
                self.coarsen(tables.iter().flat_map(|&values| Panel::new(values).precisions()));
            }
            self.settle()?;
            self.renew_run();
        }
        Ok(added)
    }

    fn coarsen(&mut self, precision: impl IntoIterator<Item = f64>) {
        self.precision.iter_mut().zip(precision).for_each(|(own, given)| *own = given.max(*own));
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
    pub fn absorb(&mut self, Digest { precision, head, body, tail }: Digest) -> Result<()> {
        self.coarsen(precision);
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
        let (width, lag) = (self.settings.widths[0], self.settings.lag.unwrap_or(0));
        for row in 0..self.unpaired.len() {
            let values = &self.unpaired.values[row * width..][..width];
            self.tail.push(values, self.unpaired.weights[row], lag, &mut self.open);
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

    /// The moments of the rows that count now. Only scratch space changes.
    pub fn moments(&mut self) -> Result<Moments> {
        self.moments_with(true)
    }

    /// Without a window, the open block can be left out.
    fn moments_with(&mut self, open_block: bool) -> Result<Moments> {
        crate::runtime::memory::check_square(self.settings.width(), 8)?;
        let Self { past, open, run, accumulator, settings, .. } = self;
        match past {
            Past::Window(window) => uninterrupted(|| window.moments(open, accumulator)),
            Past::Total(total) if total.is_empty() && run.is_none() && open_block => {
                Ok(uninterrupted(|| Total::of(open, accumulator, settings.halflife()))?
                    .into_moments())
            }
            Past::Total(total) => {
                let mut total = total.clone();
                run.as_ref().inspect(|run| total.moments.merge(&run.moments()));
                if open_block && !open.is_empty() {
                    add_open(&mut total, open, accumulator, settings)?;
                }
                Ok(total.into_moments())
            }
        }
    }

    pub fn read(&mut self) -> Result<Snapshot> {
        Ok(Snapshot::new(self.moments()?, &self.precision, &self.settings))
    }

    /// What [`Self::merged`] needs of each stream, so that only one is locked at a time.
    pub fn share(&mut self) -> Result<Share> {
        // Summed later, both streams' open rows make one product. Incomplete ones could not pass.
        let deferred = all_finite(&self.open.values);
        let open = if deferred { self.open.clone() } else { Held::default() };
        let (settings, precision) = (self.settings, self.precision.clone());
        let nothing_else = deferred
            && self.run.is_none()
            && matches!(&self.past, Past::Total(total) if total.is_empty());
        let moments = (!nothing_else).then(|| self.moments_with(!deferred)).transpose()?;
        Ok(Share { moments, open, settings, precision })
    }

    /// A stream with the first one's settings that holds the rows of both, and is not in the middle
    /// of a trajectory.
    pub fn merged(first: Share, second: Share) -> Result<Self> {
        let (Share { settings, moments, mut open, precision }, other) = (first, second.settings);
        require!(
            settings.memory == Memory::Forever && other.memory == Memory::Forever,
            "streams with a halflife or a window cannot be merged, because their rows have no \
             common order in time; feed the rows to one stream"
        );
        require!(
            settings.widths == other.widths,
            "one stream has {:?} columns and the other {:?}; merge streams of the same variables",
            settings.table_widths(),
            other.table_widths()
        );
        require!(settings.lag == other.lag, "the streams differ in lag; merge streams of one lag");
        let mut parts = moments.into_iter().chain(second.moments);
        let mut moments = parts.next().unwrap_or_else(|| Moments::empty(settings.width()));
        parts.for_each(|other| moments.absorb(other));
        open.values.extend(second.open.values);
        open.weights.extend(second.open.weights);
        let mut merged =
            Self { precision, open, ..Self::after(settings, Past::Total(Total::new(moments))) };
        merged.coarsen(second.precision);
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
