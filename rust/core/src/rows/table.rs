//! One argument's numbers, read where they lie, whatever their type and layout.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use ndarray::{ArrayBase, ArrayView2, Axis, Ix2, Slice, ViewRepr};

use super::copy::{Number, Shift, Target, transpose};
use super::csr::{Csr, Stored};
use crate::kernels::{Lookahead, Padded};
use crate::runtime::shortcut::Shortcut;
use crate::{Error, invalid};

/// An `ArrayView`, spelled so that a struct holding one stays covariant in its lifetime.
pub type View<'a, T, D> = ArrayBase<ViewRepr<&'a T>, D, T>;

/// A borrowed matrix of one of the types that are read in place.
#[derive(Clone, Copy)]
pub enum Values<'a> {
    F64(View<'a, f64, Ix2>),
    F32(View<'a, f32, Ix2>),
    I64(View<'a, i64, Ix2>),
    I32(View<'a, i32, Ix2>),
    I16(View<'a, i16, Ix2>),
    U8(View<'a, u8, Ix2>),
    Sparse(Csr<'a>),
}

/// Evaluates `$body` with `$view` bound to the matrix, whichever type it has, or else `$sparse`.
macro_rules! with_view {
    ($values:expr, $view:pat => $body:expr, $csr:pat => $sparse:expr) => {
        match $values {
            Values::F64($view) => $body,
            Values::F32($view) => $body,
            Values::I64($view) => $body,
            Values::I32($view) => $body,
            Values::I16($view) => $body,
            Values::U8($view) => $body,
            Values::Sparse($csr) => $sparse,
        }
    };
}

pub(super) use with_view;

macro_rules! numbers {
    ($($variant:ident: $type:ty),*) => {$(
        impl Number for $type {
            #[inline(always)]
            fn to_f64(self) -> f64 {
                self as f64
            }
        }

        impl<'a> From<View<'a, $type, Ix2>> for Values<'a> {
            fn from(view: View<'a, $type, Ix2>) -> Self {
                Self::$variant(view)
            }
        }
    )*};
}
numbers!(F64: f64, F32: f32, I64: i64, I32: i32, I16: i16, U8: u8);

impl Values<'_> {
    #[inline(always)]
    pub fn dim(&self) -> (usize, usize) {
        with_view!(self, view => view.dim(), csr => csr.dim())
    }

    /// Copies whole rows into `block`, with their corner at `(row, column)`, less any shift.
    #[inline]
    pub(crate) fn copy_to(
        &self,
        rows: Range<usize>,
        block: &mut Padded,
        corner: (usize, usize),
        shift: Option<&mut Shift>,
    ) {
        let (target, all) = (Target { block, corner, shift }, 0..self.dim().1);
        with_view!(self, view => target.fill(view, rows, all), csr => csr.fill(target, rows, all));
    }

    /// Notes the memory that holds these rows, where they are dense enough to be worth fetching.
    pub(crate) fn look_ahead(&self, rows: Range<usize>, lookahead: &mut Lookahead) {
        with_view!(self, view => look_ahead(view, rows, lookahead), _ => ());
    }

    #[inline(always)]
    fn sliced(mut self, rows: Range<usize>) -> Self {
        with_view!(
            &mut self,
            view => view.slice_axis_inplace(Axis(0), Slice::from(rows)),
            csr => *csr = csr.slice_rows(rows)
        );
        self
    }
}

/// Adjacent columns of one type. An array is one panel; a data frame may have one per column.
#[derive(Clone, Copy)]
pub struct Panel<'a> {
    pub values: Values<'a>,
    /// The machine epsilon of the type in which the user held these numbers.
    pub precision: f64,
}

impl<'a> Panel<'a> {
    pub fn new(values: impl Into<Values<'a>>) -> Self {
        let values = values.into();
        let single =
            matches!(values, Values::F32(_) | Values::Sparse(Csr { values: Stored::F32(_), .. }));
        Self { values, precision: if single { f32::EPSILON.into() } else { f64::EPSILON } }
    }

    /// The machine epsilon, once for each column.
    pub fn precisions(&self) -> std::iter::RepeatN<f64> {
        std::iter::repeat_n(self.precision, self.values.dim().1)
    }

    pub(super) fn is_column_major(&self) -> bool {
        with_view!(&self.values, view => view.strides()[0] == 1, _ => false)
    }

    /// Copies each column of these rows, less its centre, into a row of `out`, from `corner` on.
    pub(super) fn copy_transposed(
        &self,
        rows: Range<usize>,
        centre: &[f64],
        out: &mut Padded,
        corner: (usize, usize),
    ) {
        with_view!(self.values.sliced(rows), view => transpose(view, centre, out, corner), csr => {
            let (len, width) = csr.dim();
            let mut block = Padded::zeros(len, width);
            Values::Sparse(csr).copy_to(0..len, &mut block, (0, 0), None);
            transpose(block.view(), centre, out, corner)
        });
    }
}

/// Four panels that are each one contiguous column of the same type of float.
enum Separate<'a> {
    F64([&'a [f64]; 4]),
    F32([&'a [f32]; 4]),
}

impl<'a> Separate<'a> {
    #[inline(always)]
    fn of(panels: &[Panel<'a>; 4]) -> Option<Self> {
        #[inline(always)]
        fn slices<'a, T>(views: [&View<'a, T, Ix2>; 4]) -> Option<[&'a [T]; 4]> {
            let column = |i: usize| views[i].to_slice().filter(|_| views[i].ncols() == 1);
            Some([column(0)?, column(1)?, column(2)?, column(3)?])
        }
        use Values::{F32, F64};
        match panels.each_ref().map(|panel| &panel.values) {
            [F64(a), F64(b), F64(c), F64(d)] => slices([a, b, c, d]).map(Self::F64),
            [F32(a), F32(b), F32(c), F32(d)] => slices([a, b, c, d]).map(Self::F32),
            _ => None,
        }
    }
}

/// The columns of one argument, such as `x`.
#[derive(Clone)]
pub struct Table<'a> {
    label: Cow<'static, str>,
    names: Option<Arc<[String]>>,
    panels: Vec<Panel<'a>>,
    /// Where row 0 lies in the user's array, for messages.
    first_row: usize,
}

impl<'a> Table<'a> {
    /// `label` is the argument's name in error messages.
    pub fn new(label: impl Into<Cow<'static, str>>, values: impl Into<Values<'a>>) -> Self {
        Self { label: label.into(), names: None, panels: vec![Panel::new(values)], first_row: 0 }
    }

    pub fn from_panels(
        label: impl Into<Cow<'static, str>>,
        panels: Vec<Panel<'a>>,
        names: Option<Vec<String>>,
    ) -> crate::Result<Self> {
        let table = Self { label: label.into(), names: names.map(Arc::from), panels, first_row: 0 };
        let even = table.panels.iter().all(|panel| panel.values.dim().0 == table.len());
        crate::require!(even, "the columns of {} differ in length; give whole rows", table.label);
        Ok(table)
    }

    /// Counts rows from `first_row` in messages, for a table that is part of a longer one.
    pub fn starting_at(self, first_row: usize) -> Self {
        Self { first_row, ..self }
    }

    pub fn first_row(&self) -> usize {
        self.first_row
    }

    pub(super) fn panels(&self) -> &[Panel<'a>] {
        &self.panels
    }

    /// Each column's machine epsilon, going by its type alone.
    pub fn declared_precision(&self) -> impl Iterator<Item = f64> {
        self.panels.iter().flat_map(Panel::precisions)
    }

    pub fn label(&self) -> &str {
        &self.label
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.panels.first().map_or(0, |panel| panel.values.dim().0)
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    #[inline]
    pub fn width(&self) -> usize {
        self.panels.iter().map(|panel| panel.values.dim().1).sum()
    }

    pub fn slice_rows(&self, rows: Range<usize>) -> Self {
        let mut table = self.clone().starting_at(self.first_row + rows.start);
        table.panels.iter_mut().for_each(|panel| panel.values = panel.values.sliced(rows.clone()));
        table
    }

    /// Copies a rectangle into `block` as float64, with its corner at `(row, column)`.
    pub fn copy_to(
        &self,
        rows: Range<usize>,
        columns: Range<usize>,
        block: &mut Padded,
        corner: (usize, usize),
    ) {
        self.copy_shifted(rows, columns, block, corner, None);
    }

    /// As [`Self::copy_to`], less the shift of each column of `block`, if one is given.
    pub(super) fn copy_shifted(
        &self,
        rows: Range<usize>,
        columns: Range<usize>,
        block: &mut Padded,
        (row, column): (usize, usize),
        mut shift: Option<&mut Shift>,
    ) {
        let (mut first, mut panels) = (0, &self.panels[..]);
        while let [panel, rest @ ..] = panels {
            let end = first + panel.values.dim().1;
            let wanted = columns.start.max(first)..columns.end.min(end);
            if !wanted.is_empty() {
                let corner = (row, column + wanted.start - columns.start);
                let target = Target { block, corner, shift: shift.as_deref_mut() };
                if let Some((four, rest)) = panels.split_first_chunk::<4>()
                    && Shortcut::GatheredColumns.is_on()
                    && first + 4 <= columns.end
                    && let Some(separate) = Separate::of(four)
                {
                    match separate {
                        Separate::F64(four) => target.gather(four, rows.clone()),
                        Separate::F32(four) => target.gather(four, rows.clone()),
                    }
                    (first, panels) = (first + 4, rest);
                    continue;
                }
                let within = wanted.start - first..wanted.end - first;
                with_view!(
                    &panel.values,
                    view => target.fill(view, rows.clone(), within),
                    csr => csr.fill(target, rows.clone(), within)
                );
            }
            (first, panels) = (end, rest);
        }
    }

    /// Notes the memory that holds these rows, where they are dense enough to be worth fetching.
    pub fn look_ahead(&self, rows: Range<usize>, lookahead: &mut Lookahead) {
        for panel in &self.panels {
            panel.values.look_ahead(rows.clone(), lookahead);
        }
    }

    /// The refusal of a NaN, an infinity or a value too large for a stream at this place.
    pub fn refuse(&self, row: usize, column: usize, value: f64) -> Error {
        let name = self.names.as_ref().and_then(|names| names.get(column));
        let name = name.map(|name| format!(" ({name:?})")).unwrap_or_default();
        let (label, row) = (&self.label, self.first_row + row);
        let (what, remedy) = if value.is_nan() {
            ("a missing value (NaN)", "fill it in, or skip incomplete rows with missing=\"drop\"")
        } else if value.is_finite() {
            (
                "a value beyond ±1e153",
                "running moments cannot hold its square, so rescale the column",
            )
        } else {
            ("an infinite value", "it has no finite variance, so correct it or remove the row")
        };
        invalid!("{label} has {what} at row {row}, column {column}{name}; {remedy}")
    }
}

fn look_ahead<T>(view: &ArrayView2<T>, rows: Range<usize>, lookahead: &mut Lookahead) {
    let size = size_of::<T>() as isize;
    let (down, across) = (view.strides()[0] * size, view.strides()[1] * size);
    let (length, width) = (rows.len() as isize, view.ncols() as isize);
    let corner = (view.as_ptr().addr() as isize).wrapping_add(rows.start as isize * down);
    let mut span = |start: isize, bytes: isize| {
        lookahead.push(start as usize..start.saturating_add(bytes) as usize);
    };
    if down > 0 && down <= 2 * width * size && (across == size || across == 2 * size || width == 1)
    {
        span(corner, length * down);
    } else if down == size {
        (0..width).for_each(|j| span(corner.wrapping_add(j * across), length * size));
    } else if across == size {
        (0..length).for_each(|i| span(corner.wrapping_add(i * down), width * size));
    }
}
