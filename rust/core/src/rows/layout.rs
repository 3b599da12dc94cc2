//! Which columns are which view, which are confounds, and what is made of them on the way in.

use std::ops::Range;

use super::table::Table;
use crate::{Result, require};

/// What is made of a table's columns before they are summed. It may change their number.
#[derive(Clone, Debug, PartialEq)]
pub enum Transform {
    Identity,
    /// Copies side by side: delay l is the row l steps earlier. Rows that lack one are left out.
    Delays(Vec<isize>),
}

/// One view, or the confounds.
#[derive(Clone, Debug, PartialEq)]
pub struct Part {
    /// Which of the given tables it is made from. Several parts may read one table.
    pub table: usize,
    pub table_width: usize,
    pub transform: Transform,
}

impl Part {
    fn delays(&self) -> &[isize] {
        match &self.transform {
            Transform::Identity => &[0],
            Transform::Delays(delays) => delays,
        }
    }

    pub fn width(&self) -> usize {
        self.table_width.saturating_mul(self.delays().len())
    }
}

/// Any number of views side by side, and then any confounds.
#[derive(Clone, Debug, PartialEq)]
pub struct Layout {
    views: Vec<Part>,
    confounds: Option<Part>,
    width: usize,
}

impl Layout {
    /// Each view, and then the confounds, is one table as it stands.
    pub fn new(views: impl IntoIterator<Item = usize>, confounds: Option<usize>) -> Self {
        let part =
            |(table, table_width)| Part { table, table_width, transform: Transform::Identity };
        let views: Vec<Part> = views.into_iter().enumerate().map(part).collect();
        let confounds = confounds.map(|width| part((views.len(), width)));
        Self::of_parts(views, confounds)
    }

    /// One table: each of its rows, and the row `lag` later.
    pub fn lagged(table_width: usize, lag: usize) -> Self {
        let part =
            |delay| Part { table: 0, table_width, transform: Transform::Delays(vec![delay]) };
        Self::of_parts(vec![part(0), part(0_isize.saturating_sub_unsigned(lag))], None)
    }

    pub fn of_parts(views: Vec<Part>, confounds: Option<Part>) -> Self {
        let width = views.iter().chain(&confounds).map(Part::width).fold(0, usize::saturating_add);
        Self { views, confounds, width }
    }

    /// The columns of the views and of the confounds together.
    pub fn width(&self) -> usize {
        self.width
    }

    pub fn view_count(&self) -> usize {
        self.views.len()
    }

    pub fn view_widths(&self) -> impl ExactSizeIterator<Item = usize> + Clone {
        self.views.iter().map(Part::width)
    }

    /// The columns of one view.
    pub fn view(&self, view: usize) -> Range<usize> {
        let first = self.view_widths().take(view).sum();
        first..first + self.views[view].width()
    }

    /// The columns of all the views.
    pub fn views_width(&self) -> usize {
        self.view_widths().sum()
    }

    pub fn confounds(&self) -> Option<Range<usize>> {
        self.confounds.as_ref().map(|part| self.width - part.width()..self.width)
    }

    /// The width of each table that is read.
    pub fn table_widths(&self) -> Vec<usize> {
        let mut widths = Vec::new();
        for (part, _) in self.copies() {
            widths.resize(widths.len().max(part.table + 1), 0);
            widths[part.table] = part.table_width;
        }
        widths
    }

    /// How many rows before it, and how many after it, a row needs.
    pub fn reach(&self) -> [usize; 2] {
        self.copies().fold([0; 2], |[before, after], (_, delay)| match delay {
            0.. => [before.max(delay.unsigned_abs()), after],
            _ => [before, after.max(delay.unsigned_abs())],
        })
    }

    /// Each part with each of its delays, in the order of the columns.
    pub fn copies(&self) -> impl Iterator<Item = (&Part, isize)> {
        let parts = self.views.iter().chain(&self.confounds);
        parts.flat_map(|part| part.delays().iter().map(move |&delay| (part, delay)))
    }

    /// The layout of one view and any confounds, and which of the [`Self::copies`] are theirs.
    pub(super) fn view_alone(&self, view: usize) -> (Self, Vec<usize>) {
        let before = |view: usize| self.views[..view].iter().map(|part| part.delays().len()).sum();
        let own = before(view)..before(view + 1);
        let copies = own.chain(before(self.views.len())..self.copies().count()).collect();
        (Self::of_parts(vec![self.views[view].clone()], self.confounds.clone()), copies)
    }

    /// The width of each table that [`Self::arrange`] gives.
    pub(super) fn copy_widths(&self) -> impl Iterator<Item = usize> {
        self.copies().map(|(part, _)| part.table_width)
    }

    /// Checks one run's tables, and gives the slices of them that lie side by side. `first` is what
    /// the first run gave.
    pub(super) fn arrange<'a>(
        &self,
        tables: Vec<Table<'a>>,
        first: Option<&[Table]>,
    ) -> Result<Vec<Table<'a>>> {
        let len = tables.first().map_or(0, Table::len);
        for (place, (part, _)) in self.copies().enumerate() {
            let (table, width) = (&tables[part.table], part.table_width);
            let label = table.label();
            require!(width > 0, "{label} has no columns; give at least one variable");
            require!(
                table.width() == width,
                "{label} has {} columns but {} has {width}; every trajectory needs the same variables",
                table.width(),
                first.map_or("the layout", |first| first[place].label())
            );
            require!(
                table.len() == len,
                "{} has {len} rows but {label} has {}; rows are samples and must pair up \
                 (transpose the arrays if the samples are in columns)",
                tables[0].label(),
                table.len()
            );
        }
        if self
            .copies()
            .map(|(part, delay)| (part.table, delay))
            .eq((0..tables.len()).zip(std::iter::repeat(0)))
        {
            return Ok(tables);
        }
        let [before, after] = self.reach();
        let rows = len.saturating_sub(before.saturating_add(after));
        let slice = |(part, delay): (&Part, isize)| {
            let start = before.saturating_add_signed(delay.saturating_neg()).min(len - rows);
            tables[part.table].slice_rows(start..start + rows)
        };
        Ok(self.copies().map(slice).collect())
    }
}
