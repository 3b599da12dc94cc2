//! What is fixed about a stream.

use ndarray::ArrayView1;

use super::held::{Chunk, HeldAccumulator};
use crate::rows::{Layout, Missing, Rows, Table};
use crate::runtime::memory;
use crate::runtime::shortcut::Shortcut;
use crate::{Result, require};

/// How long a row counts. Time is in rows, or in pairs of rows for a lagged stream.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Memory {
    Forever,
    Halflife(f64),
    Window(usize),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Settings {
    /// The widths of x and y.
    pub widths: [usize; 2],
    /// With a lag there is one series: x is each row, and y the row this much later.
    pub lag: Option<usize>,
    pub memory: Memory,
    pub missing: Missing,
}

impl Settings {
    pub fn width(&self) -> usize {
        self.widths[0].saturating_add(self.widths[1])
    }

    pub fn layout(&self) -> Layout {
        Layout::new(self.widths, None)
    }

    /// The width of each table in an update.
    pub fn table_widths(&self) -> &[usize] {
        &self.widths[..if self.lag.is_some() { 1 } else { 2 }]
    }

    pub(super) fn check(&self) -> Result<()> {
        let ([p, q], width) = (self.widths, self.width());
        require!(p > 0 && q > 0, "a stream needs at least one column on each side");
        require!(self.lag.is_none_or(|lag| lag > 0 && p == q), "lag must be at least 1");
        memory::check_square(width, 5)?;
        memory::check_room(self.lag.unwrap_or(0) as f64 * (p + 1) as f64, "a lag this long")?;
        match self.memory {
            Memory::Forever => {}
            Memory::Halflife(halflife) => {
                require!(
                    halflife > 0.0 && halflife.is_finite(),
                    "halflife is {halflife}; give a positive, finite number of rows"
                );
            }
            Memory::Window(window) => {
                require!(window > 1, "window is {window}; a covariance needs at least 2 rows");
                memory::check_room(2.0 * window as f64 * (width + 1) as f64, "a window this long")?;
            }
        }
        Ok(())
    }

    /// Whether rows may be summed in any order, as a [`super::Run`] needs.
    pub(super) fn allows_runs(&self) -> bool {
        Shortcut::StreamRun.is_on() && self.memory == Memory::Forever && self.lag.is_none()
    }

    pub(super) fn halflife(&self) -> Option<f64> {
        if let Memory::Halflife(halflife) = self.memory { Some(halflife) } else { None }
    }

    /// Rows are summed once this many have gathered. A window keeps the moments of every block,
    /// which must not outweigh its rows.
    pub(super) fn block_rows(&self) -> usize {
        let most = if matches!(self.memory, Memory::Window(_)) { usize::MAX } else { 512 };
        self.width().clamp(128, most)
    }

    /// Whether a chunk of this many rows should go through [`Self::digest`].
    pub fn is_long(&self, rows: usize) -> bool {
        rows > self.block_rows()
    }

    pub(super) fn accumulator(&self) -> HeldAccumulator {
        HeldAccumulator::new(self.width(), self.missing, self.halflife())
    }

    pub(super) fn chunk<'a>(
        &self,
        tables: Vec<Table<'a>>,
        weights: Option<ArrayView1<'a, f64>>,
    ) -> Result<Chunk<'a>> {
        let rows = Rows::new(tables)?;
        require!(
            rows.layout().view_widths().eq(self.table_widths().iter().copied()),
            "the rows have {:?} columns, but the stream has {:?}; give the same variables as before",
            Vec::from_iter(rows.layout().view_widths()),
            self.table_widths()
        );
        Chunk::new(rows, weights, self.missing)
    }
}
