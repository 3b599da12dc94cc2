//! The user's rows, handed to the kernels a cache-sized block at a time and never copied whole.

mod affine;
mod block;
mod copy;
mod csr;
pub mod features;
mod layout;
mod precision;
mod split;
mod table;

use std::ops::Range;

pub use affine::Affine;
pub use block::Block;
pub use copy::Shift;
pub use csr::{Csr, Stored};
pub use layout::{Layout, Part, Transform};
use ndarray::{ArrayView1, ArrayView2};
pub use split::{DENSE_SHARE, Split};
pub use table::{Panel, Table, Values, View};

use crate::kernels::vectors::all_within;
use crate::kernels::{Lookahead, Padded, vectorised};
use crate::runtime::{chunks, memory, threads};
use crate::{Error, Result, invalid, require};

/// What to do with a row that holds a NaN. An infinity is always refused.
#[derive(Clone, Copy, PartialEq, Debug, Default)]
pub enum Missing {
    #[default]
    Refuse,
    Drop,
}

/// The rows of some tables, arranged by a [`Layout`].
#[derive(Clone)]
pub struct Rows<'a> {
    layout: Layout,
    /// One piece per trajectory: the index of its first row, and the tables that lie side by side.
    pieces: Vec<(usize, Vec<Table<'a>>)>,
    len: usize,
    weights: Option<View<'a, f64, ndarray::Ix1>>,
    missing: Missing,
    sparse: bool,
}

impl<'a> Rows<'a> {
    /// Tables of equal length, each of them a view.
    pub fn new(views: Vec<Table<'a>>) -> Result<Self> {
        Self::with_confounds(views, None)
    }

    pub fn with_confounds(
        mut tables: Vec<Table<'a>>,
        confounds: Option<Table<'a>>,
    ) -> Result<Self> {
        let widths = tables.iter().map(Table::width);
        let layout = Layout::new(widths, confounds.as_ref().map(Table::width));
        tables.extend(confounds);
        Self::arranged(layout, [tables])
    }

    /// Each row of each trajectory beside the row `lag` later in the same trajectory.
    pub fn lagged(trajectories: &[Table<'a>], lag: usize) -> Result<Self> {
        require!(lag > 0, "lag is 0; give a whole number of rows, at least 1");
        let first =
            trajectories.first().ok_or(invalid!("z has no trajectories; give one or more"))?;
        let runs = trajectories.iter().map(|trajectory| vec![trajectory.clone()]);
        Self::arranged(Layout::lagged(first.width(), lag), runs)
    }

    /// Pools runs of rows, each given as the tables that the layout reads. No delay crosses a run.
    pub fn arranged(
        layout: Layout,
        runs: impl IntoIterator<Item = Vec<Table<'a>>>,
    ) -> Result<Self> {
        let (mut pieces, mut len) = (Vec::new(), 0);
        for tables in runs {
            let columns = layout
                .arrange(tables, pieces.first().map(|(_, first): &(_, Vec<_>)| &first[..]))?;
            let (start, rows) = (len, columns.first().map_or(0, Table::len));
            if rows > 0 || pieces.is_empty() {
                pieces.push((start, columns));
            }
            len += rows;
        }
        let mut panels = pieces.iter().flat_map(|(_, tables)| tables).flat_map(Table::panels);
        let sparse = panels.any(|panel| matches!(panel.values, Values::Sparse(_)));
        Ok(Self { layout, pieces, len, weights: None, missing: Missing::Refuse, sparse })
    }

    /// Counts each row `weights[row]` times.
    pub fn weighted(self, weights: Option<ArrayView1<'a, f64>>) -> Result<Self> {
        if let Some(weights) = weights {
            let (given, len) = (weights.len(), self.len);
            require!(given == len, "weights has {given} entries for {len} rows; give one per row");
            if let Some(row) = weights.iter().position(|&w| !(w >= 0.0 && w.is_finite())) {
                return Err(invalid!(
                    "weights has {} at row {}; a weight counts its row, so make it finite and \
                     not negative",
                    weights[row],
                    row + self.pieces[0].1.first().map_or(0, Table::first_row)
                ));
            }
        }
        Ok(Self { weights, ..self })
    }

    /// The same rows under other weights, which are known to be valid and one per row.
    pub(crate) fn reweighted<'b>(&'b self, weights: ArrayView1<'b, f64>) -> Rows<'b> {
        Rows { weights: Some(weights), ..self.clone() }
    }

    /// One view, beside any confounds.
    pub fn view_alone(&self, view: usize) -> Self {
        let (layout, copies) = self.layout.view_alone(view);
        let own = |tables: &[Table<'a>]| copies.iter().map(|&copy| tables[copy].clone()).collect();
        let pieces = self.pieces.iter().map(|(start, tables)| (*start, own(tables))).collect();
        Self { layout, pieces, ..*self }
    }

    pub fn with_missing(self, missing: Missing) -> Self {
        Self { missing, ..self }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    pub fn width(&self) -> usize {
        self.layout.width()
    }

    /// The machine epsilon to which each column was rounded; the coarsest, if trajectories differ.
    pub fn precision(&self) -> Vec<f64> {
        let mut coarsest = vec![f64::EPSILON; self.width()];
        for (_, tables) in &self.pieces {
            let mut rest = &mut coarsest[..];
            for table in tables {
                let (own, later) = rest.split_at_mut(table.width());
                precision::coarsen(own, table.panels());
                rest = later;
            }
        }
        coarsest
    }

    /// Whether some table is a sparse matrix.
    pub fn is_sparse(&self) -> bool {
        self.sparse
    }

    /// Whether rows may be left out or weighted.
    pub fn is_filtered(&self) -> bool {
        self.weights.is_some() || self.missing == Missing::Drop
    }

    pub fn weight(&self, row: usize) -> f64 {
        self.weights.as_ref().map_or(1.0, |weights| weights[row])
    }

    /// `range`, cut where one run ends and the next begins.
    pub fn runs_in(&self, range: Range<usize>) -> impl Iterator<Item = Range<usize>> {
        let start = range.start;
        self.pieces_in(range).map(move |(_, rows, at)| start + at..start + at + rows.len())
    }

    /// These rows alone, at unit weight.
    pub fn only(&self, ranges: &[Range<usize>]) -> Self {
        let (mut pieces, mut len) = (Vec::new(), 0);
        for (tables, rows, _) in ranges.iter().flat_map(|range| self.pieces_in(range.clone())) {
            pieces.push((len, tables.iter().map(|table| table.slice_rows(rows.clone())).collect()));
            len += rows.len();
        }
        Self {
            layout: self.layout.clone(),
            pieces,
            len,
            weights: None,
            missing: Missing::Refuse,
            sparse: self.sparse,
        }
    }

    /// Notes the memory that holds these rows of one of the layout's copies.
    pub fn look_ahead(&self, range: Range<usize>, copy: usize, lookahead: &mut Lookahead) {
        for (tables, rows, _) in self.pieces_in(range).filter(|(_, rows, _)| !rows.is_empty()) {
            tables[copy].look_ahead(rows, lookahead);
        }
    }

    /// The tables that hold `range`, each with its own row numbers and their place in `range`.
    fn pieces_in(
        &self,
        range: Range<usize>,
    ) -> impl Iterator<Item = (&[Table<'a>], Range<usize>, usize)> {
        let first = self.pieces.partition_point(|(start, _)| *start <= range.start) - 1;
        let touched = self.pieces[first..].iter().take_while(move |(start, _)| *start < range.end);
        touched.map(move |(start, tables)| {
            let from = range.start.max(*start);
            let to = range.end.min(start + tables[0].len());
            (&tables[..], from - start..to - start, from - range.start)
        })
    }

    /// Copies a rectangle into `out`, from its row `at` on, unchecked and unfiltered.
    pub fn copy_to(&self, range: Range<usize>, columns: Range<usize>, out: &mut Padded, at: usize) {
        self.copy_shifted(range, columns, (out, at), None);
    }

    /// As [`Self::copy_to`], less the shift of each column of `out`, if one is given.
    pub fn copy_shifted(
        &self,
        range: Range<usize>,
        columns: Range<usize>,
        (out, at): (&mut Padded, usize),
        mut shift: Option<&mut Shift>,
    ) {
        for (tables, rows, row) in self.pieces_in(range) {
            let mut first = 0;
            for (table, width) in tables.iter().zip(self.layout.copy_widths()) {
                let wanted = columns.start.max(first)..columns.end.min(first + width);
                if !wanted.is_empty() {
                    let corner = (at + row, wanted.start - columns.start);
                    let within = wanted.start - first..wanted.end - first;
                    table.copy_shifted(rows.clone(), within, out, corner, shift.as_deref_mut());
                }
                first += width;
            }
        }
    }

    /// Copies the rows of `range`, less `centre`, into the columns of `out`. Nothing is checked.
    pub fn copy_transposed(&self, range: Range<usize>, centre: &[f64], out: &mut Padded) {
        for (tables, rows, place) in self.pieces_in(range) {
            let mut first = 0;
            for panel in tables.iter().flat_map(Table::panels) {
                panel.copy_transposed(rows.clone(), &centre[first..], out, (first, place));
                first += panel.values.dim().1;
            }
        }
    }

    /// The rows, if they are one float64 array whose rows are contiguous.
    fn as_plain(&self) -> Option<ArrayView2<'a, f64>> {
        let [(_, tables)] = &self.pieces[..] else { return None };
        let [table] = &tables[..] else { return None };
        let [Panel { values: Values::F64(view), .. }] = table.panels() else { return None };
        (view.strides()[1] == 1).then_some(*view)
    }

    /// Whether every column lies in consecutive memory, as in Fortran order and data frames.
    pub fn is_column_major(&self) -> bool {
        self.pieces
            .iter()
            .flat_map(|(_, tables)| tables)
            .flat_map(Table::panels)
            .all(Panel::is_column_major)
    }

    /// Fills `block` with the rows of `range` that count: not dropped, and of positive weight.
    ///
    /// With no weights and nothing to drop, values go unchecked: a NaN shows up in whatever is
    /// computed from them, and [`Self::usable`] then finds its place.
    pub fn load(&self, range: Range<usize>, block: &mut Block) -> Result<()> {
        self.load_every_row(range.clone(), block, None);
        if self.is_filtered() { self.filter(range, block, |_| ()) } else { Ok(()) }
    }

    /// Fills `block` with all of `range`, less `shift`, whatever the weights and the values.
    pub fn load_every_row(
        &self,
        range: Range<usize>,
        block: &mut Block,
        shift: Option<&mut Shift>,
    ) {
        self.copy_shifted(range.clone(), 0..self.width(), (&mut block.values, 0), shift);
        (block.len, block.dropped) = (range.len(), 0);
        block.weights.clear();
        block.lookahead.clear();
        if range.end < self.len {
            for (tables, rows, _) in
                self.pieces_in(range.end..self.len.min(range.end + range.len()))
            {
                tables
                    .iter()
                    .for_each(|table| table.look_ahead(rows.clone(), &mut block.lookahead));
            }
        }
    }

    /// Closes up the rows of a freshly copied block that count, and tells `kept` their indices.
    fn filter(
        &self,
        range: Range<usize>,
        block: &mut Block,
        mut kept: impl FnMut(usize),
    ) -> Result<()> {
        let Block { values, weights, len, dropped, .. } = block;
        let (stride, width) = (values.stride(), values.columns());
        let lines = values.as_mut_slice()[..range.len() * stride].as_chunks_mut::<8>().0;
        let per_row = stride / 8;
        *len = 0;
        vectorised(
            #[inline(always)]
            || {
                let mut filled = 0;
                for (start, row) in (0..).step_by(per_row).zip(range) {
                    let weight = self.weights.as_ref().map(|weights| weights[row]);
                    let mut finite = true;
                    for line in 0..per_row {
                        let values = lines[start + line];
                        finite &=
                            values.iter().fold(true, |all, v| all & (v.abs() < f64::INFINITY));
                        lines[filled * per_row + line] = values;
                    }
                    if !finite {
                        self.excuse(row, &lines[filled * per_row..].as_flattened()[..width])?;
                        *dropped += 1;
                    } else if weight != Some(0.0) {
                        weights.extend(weight);
                        filled += 1;
                        kept(row);
                    }
                }
                *len = filled;
                Ok(())
            },
        )
    }

    /// Passes if a row that is not all finite may be dropped.
    fn excuse(&self, row: usize, values: &[f64]) -> Result<()> {
        let refused = |v: &f64| v.is_infinite() || (v.is_nan() && self.missing == Missing::Refuse);
        match values.iter().position(refused) {
            Some(column) => Err(self.refuse(row, column, values[column])),
            None => Ok(()),
        }
    }

    /// The refusal of a NaN or an infinity, naming its place in the user's own arrays.
    pub fn refuse(&self, row: usize, mut column: usize, value: f64) -> Error {
        for (tables, rows, _) in self.pieces_in(row..row + 1) {
            for table in tables {
                if column < table.width() {
                    return table.refuse(rows.start, column, value);
                }
                column -= table.width();
            }
        }
        invalid!("row {row} holds {value}; correct it or remove the row")
    }

    /// Checks every value, and shows `visit` each block of rows that count, with their indices.
    pub fn usable(&self, mut visit: impl FnMut(&Block, &[usize])) -> Result<()> {
        memory::check_room(10.0 * self.width() as f64, "a block of rows this wide")?;
        let capacity = (32_768 / self.width()).clamp(1, self.len.max(1));
        let (mut block, mut kept) = (Block::new(capacity, self.width()), Vec::new());
        for range in chunks(0..self.len, capacity) {
            self.copy_to(range.clone(), 0..self.width(), &mut block.values, 0);
            block.dropped = 0;
            block.weights.clear();
            kept.clear();
            self.filter(range, &mut block, |row| kept.push(row))?;
            visit(&block, &kept);
            threads::check_interrupt()?;
        }
        Ok(())
    }
}

pub fn all_finite(values: &[f64]) -> bool {
    vectorised(
        #[inline(always)]
        || all_within(values, f64::MAX),
    )
}

/// Refuses a matrix that holds a NaN or an infinity, by its place.
pub fn check_finite(matrix: ArrayView2<f64>, name: &str) -> Result<()> {
    if matrix.fold(true, |finite, entry| finite & entry.is_finite()) {
        return Ok(());
    }
    matrix.indexed_iter().try_for_each(|((i, j), entry)| {
        require!(
            entry.is_finite(),
            "{name} has {entry} at row {i}, column {j}; give finite numbers"
        );
        Ok(())
    })
}
