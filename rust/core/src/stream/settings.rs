//! What is fixed about a stream.

use std::ops::Range;

use ndarray::ArrayView1;

use super::held::{Chunk, HeldAccumulator};
use crate::rows::{Layout, Missing, Part, Rows, Table};
use crate::runtime::memory;
use crate::runtime::shortcut::Shortcut;
use crate::{Result, require};

/// How long a row counts. Time is in rows, less those that lack a delayed copy.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Memory {
    Forever,
    Halflife(f64),
    Window(usize),
}

/// What weights mean. Where it is not stated, they count rows for as long as they are whole numbers.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum WeightKind {
    Counts,
    Relative,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Settings {
    pub(super) layout: Layout,
    pub(super) memory: Memory,
    pub(super) missing: Missing,
    pub weight_kind: Option<WeightKind>,
    table_widths: Vec<usize>,
    /// How many rows must be kept until their delayed copies have been used.
    pub(super) span: usize,
    /// For each copy of a table in a row of the layout: its columns among the tables', and how many
    /// rows before the newest it lies.
    pub(super) copies: Vec<(Range<usize>, usize)>,
}

impl Settings {
    pub fn new(
        layout: Layout,
        memory: Memory,
        missing: Missing,
        weight_kind: Option<WeightKind>,
    ) -> Result<Self> {
        let (table_widths, width, [before, after]) =
            (layout.table_widths(), layout.width(), layout.reach());
        require!(width > 0 && !table_widths.contains(&0), "each table needs at least one column");
        memory::check_square(width, 5)?;
        let span = before.saturating_add(after);
        memory::check_room(
            span as f64 * (table_widths.iter().sum::<usize>() + 1) as f64,
            "a lag this long",
        )?;
        match memory {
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
        let copy = |(part, delay): (&Part, isize)| {
            let first: usize = table_widths[..part.table].iter().sum();
            (first..first + part.table_width, after.saturating_add_signed(delay))
        };
        let copies = layout.copies().map(copy).collect();
        Ok(Self { layout, memory, missing, weight_kind, table_widths, span, copies })
    }

    /// The columns of the covariance.
    pub fn width(&self) -> usize {
        self.layout.width()
    }

    /// The width of each table in an update.
    pub fn table_widths(&self) -> &[usize] {
        &self.table_widths
    }

    pub(super) fn given_width(&self) -> usize {
        self.table_widths.iter().sum()
    }

    /// Whether rows may be summed in any order, as a [`super::Run`] needs.
    pub(super) fn allows_runs(&self) -> bool {
        Shortcut::StreamRun.is_on() && self.memory == Memory::Forever && self.span == 0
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
