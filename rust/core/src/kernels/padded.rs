//! The scratch matrix that kernels work on.

use ndarray::{ArrayView2, ArrayViewMut2, ShapeBuilder};

/// Numbers in a cache line, which is also the widest vector.
pub const LINE: usize = 8;

#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C, align(64))]
struct Line([f64; LINE]);

/// A row-major matrix whose rows start on cache lines, with both axes padded to multiples of eight
/// so that kernels need no edge cases. What the padding holds never reaches the visible part.
#[derive(Clone)]
pub struct Padded {
    lines: Vec<Line>,
    rows: usize,
    columns: usize,
    stride: usize,
}

impl Padded {
    pub fn zeros(rows: usize, columns: usize) -> Self {
        let mut lines_per_row = columns.div_ceil(LINE).max(1);
        // Rows a multiple of 512 bytes apart would crowd into a few cache sets.
        lines_per_row += usize::from(lines_per_row.is_multiple_of(8));
        let lines = bytemuck::zeroed_vec(rows.max(1).next_multiple_of(LINE) * lines_per_row);
        Self { lines, rows, columns, stride: lines_per_row * LINE }
    }

    pub fn from_view(matrix: ArrayView2<f64>) -> Self {
        let mut padded = Self::zeros(matrix.nrows(), matrix.ncols());
        padded.view_mut().assign(&matrix);
        padded
    }

    #[inline(always)]
    pub fn rows(&self) -> usize {
        self.rows
    }

    #[inline(always)]
    pub fn columns(&self) -> usize {
        self.columns
    }

    /// The distance between rows in [`Self::as_slice`].
    #[inline(always)]
    pub fn stride(&self) -> usize {
        self.stride
    }

    #[inline(always)]
    pub fn as_slice(&self) -> &[f64] {
        bytemuck::cast_slice(&self.lines)
    }

    #[inline(always)]
    pub fn as_mut_slice(&mut self) -> &mut [f64] {
        bytemuck::cast_slice_mut(&mut self.lines)
    }

    #[inline(always)]
    pub fn row(&self, row: usize) -> &[f64] {
        &self.as_slice()[row * self.stride..][..self.columns]
    }

    #[inline(always)]
    pub fn row_mut(&mut self, row: usize) -> &mut [f64] {
        let (start, columns) = (row * self.stride, self.columns);
        &mut self.as_mut_slice()[start..][..columns]
    }

    pub fn view(&self) -> ArrayView2<'_, f64> {
        let shape = (self.rows, self.columns).strides((self.stride, 1));
        ArrayView2::from_shape(shape, self.as_slice()).expect("allocated for this shape")
    }

    pub fn view_mut(&mut self) -> ArrayViewMut2<'_, f64> {
        let shape = (self.rows, self.columns).strides((self.stride, 1));
        ArrayViewMut2::from_shape(shape, self.as_mut_slice()).expect("allocated for this shape")
    }

    pub fn clear(&mut self) {
        self.as_mut_slice().fill(0.0);
    }
}
