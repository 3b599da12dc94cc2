//! Matrix products, cut into tiles that faer multiplies on one thread each.
//!
//! That beats faer's own threads and triangular products, and rounds alike on any thread count.

use std::ops::Range;

use faer::linalg::matmul::matmul;
use faer::{Accum, Par};
use ndarray::{Array2, ArrayRef2, ArrayView2, ArrayViewMut2, Axis, s};

use super::{mirror_lower, to_faer, to_faer_mut, transposed};
use crate::threads;

/// A product of fewer operations is one tile.
const TILED_FLOPS: f64 = 3e5;
/// Columns in a strip: whole tiles of faer's kernels on every instruction set.
const STRIP: usize = 48;

/// Which part of a square matrix matters. An operand must hold zeros in the rest; in a result the
/// rest may or may not be written.
#[derive(Clone, Copy, PartialEq, Debug)]
pub enum Shape {
    Full,
    Lower,
    Upper,
}

impl Shape {
    pub fn transposed(self) -> Self {
        match self {
            Self::Full => Self::Full,
            Self::Lower => Self::Upper,
            Self::Upper => Self::Lower,
        }
    }

    /// Those of `columns` that matter in any of `rows`.
    fn clip(self, rows: &Range<usize>, Range { start, end }: Range<usize>) -> Range<usize> {
        match self {
            Self::Full => start..end,
            Self::Lower => start..rows.end.clamp(start, end),
            Self::Upper => rows.start.clamp(start, end)..end,
        }
    }
}

/// The types that products take. Single precision is twice as quick.
pub trait Real: faer::traits::ComplexField + ndarray::LinalgScalar + Send + Sync {}
impl Real for f64 {}
impl Real for f32 {}

/// `out += factor · a · b`, or `out = a · b` if `factor` is `None`.
pub fn multiply_into<T: Real>(
    (mut out, out_shape): (ArrayViewMut2<T>, Shape),
    factor: Option<T>,
    (a, a_shape): (ArrayView2<T>, Shape),
    (b, b_shape): (ArrayView2<T>, Shape),
) {
    let (rows, depth, columns) = (a.nrows(), a.ncols(), b.ncols());
    let flops = 2.0 * rows as f64 * depth as f64 * columns as f64;
    if flops < TILED_FLOPS {
        return multiply_tile(out, factor, a, b);
    }
    if out.strides()[0] == 1 && out.strides()[1] > 1 && rows > 1 {
        let (a, b) = ((a.t(), a_shape.transposed()), (b.t(), b_shape.transposed()));
        return multiply_into((out.reversed_axes(), out_shape.transposed()), factor, b, a);
    }
    // faer reads `a` where it lies, which for each entry of a long column is another page.
    let copy = (a.strides()[1] != 1 && columns > 4 * STRIP && rows > 4 * STRIP)
        .then(|| transposed(&a.t()));
    let a = copy.as_ref().map_or(a.view(), |copy| copy.view());
    let (height, width) = tile_size([rows, depth, columns], [out_shape, a_shape, b_shape]);
    let mut tiles = Vec::new();
    for (i, band) in out.axis_chunks_iter_mut(Axis(0), height).enumerate() {
        for (j, tile) in band.into_axis_chunks_iter_mut(Axis(1), width).enumerate() {
            let (top, columns) = (i * height, j * width..j * width + tile.ncols());
            let rows = out_shape.transposed().clip(&columns, top..top + tile.nrows());
            let steps = b_shape.transposed().clip(&columns, a_shape.clip(&rows, 0..depth));
            let tile = tile.slice_move(s![rows.start - top..rows.end - top, ..]);
            tiles.push((tile, a.slice(s![rows, steps.clone()]), b.slice(s![steps, columns])));
        }
    }
    // The largest first, so that the threads finish together.
    tiles.sort_by_key(|(tile, a, _)| std::cmp::Reverse(tile.len() * a.ncols()));
    threads::spread(tiles, flops, |(tile, a, b)| multiply_tile(tile, factor, a, b));
}

/// faer copies its part of `b` for each tile, so tall strips are best unless `a` is a triangle,
/// the strips are too few to share, or writing the result is most of the work.
fn tile_size([rows, depth, columns]: [usize; 3], [out, a, b]: [Shape; 3]) -> (usize, usize) {
    let eighth = |size: usize| size.div_ceil(8).next_multiple_of(STRIP / 2);
    if a != Shape::Full {
        (eighth(rows).min(2 * STRIP), 4 * STRIP)
    } else if b == Shape::Full && rows >= 4 * depth && (out == Shape::Full || columns > 8 * STRIP) {
        (eighth(rows).min(4 * STRIP), if out == Shape::Full { columns } else { 2 * STRIP })
    } else if rows > 4 * columns {
        (eighth(rows).min(8 * STRIP), STRIP)
    } else {
        (rows, eighth(columns).min(STRIP))
    }
}

fn multiply_tile<T: Real>(
    out: ArrayViewMut2<T>,
    factor: Option<T>,
    a: ArrayView2<T>,
    b: ArrayView2<T>,
) {
    let accum = if factor.is_some() { Accum::Add } else { Accum::Replace };
    // Transposed, because faer is quickest at filling columns and our results are row-major.
    let (out, a, b) = (to_faer_mut(out).transpose_mut(), to_faer(a), to_faer(b));
    matmul(out, accum, b.transpose(), a.transpose(), factor.unwrap_or(T::one()), Par::Seq);
}

/// `a · b`, skipping the zeros of triangular operands.
pub fn shaped_product(a: (ArrayView2<f64>, Shape), b: (ArrayView2<f64>, Shape)) -> Array2<f64> {
    let mut out = Array2::zeros((a.0.nrows(), b.0.ncols()));
    multiply_into((out.view_mut(), Shape::Full), None, a, b);
    out
}

pub fn product(a: &ArrayRef2<f64>, b: &ArrayRef2<f64>) -> Array2<f64> {
    shaped_product((a.view(), Shape::Full), (b.view(), Shape::Full))
}

/// `a · aᵗ`: the dot products of the rows, exactly symmetric.
pub fn gram(a: &ArrayRef2<f64>) -> Array2<f64> {
    let mut out = Array2::zeros((a.nrows(), a.nrows()));
    let lower = (out.view_mut(), Shape::Lower);
    multiply_into(lower, None, (a.view(), Shape::Full), (a.t(), Shape::Full));
    mirror_lower(&mut out);
    out
}

