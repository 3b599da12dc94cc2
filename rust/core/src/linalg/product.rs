//! Matrix products. faer multiplies small ones, and the tiles of thin ones; `large` has the rest.
//!
//! All of them round alike on any thread count.

use std::ops::Range;

use faer::linalg::matmul::matmul;
use faer::{Accum, Par};
use ndarray::{Array2, ArrayRef2, ArrayView2, ArrayViewMut2, Axis, s};

use super::{faer_threads, large, mirror_lower, to_faer, to_faer_mut};
use crate::runtime::shortcut::Shortcut;
use crate::runtime::threads;

/// A product of fewer operations is one tile.
const TILED_FLOPS: f64 = 3e5;
/// Columns in a strip: whole tiles of faer's kernels on every instruction set.
const STRIP: usize = 48;
/// Packing pays if the result has this many rows and columns, and each entry a quarter as many terms.
/// On smaller ones, threads that share the packed copy were up to twice as slow as faer's tiles.
const PACKED_SIZE: usize = 512;
/// The same where the left operand is column-major, which slows faer down sooner.
const TRANSPOSED_PACKED_SIZE: usize = 320;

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
    pub(super) fn clip(
        self,
        rows: &Range<usize>,
        Range { start, end }: Range<usize>,
    ) -> Range<usize> {
        match self {
            Self::Full => start..end,
            Self::Lower => start..rows.end.clamp(start, end),
            Self::Upper => rows.start.clamp(start, end)..end,
        }
    }
}

/// `out += factor · a · b`, or `out = a · b` if `factor` is `None`.
pub fn multiply_into(
    (mut out, out_shape): (ArrayViewMut2<f64>, Shape),
    factor: Option<f64>,
    (a, a_shape): (ArrayView2<f64>, Shape),
    (b, b_shape): (ArrayView2<f64>, Shape),
) {
    let (rows, depth, columns) = (a.nrows(), a.ncols(), b.ncols());
    let flops = 2.0 * rows as f64 * depth as f64 * columns as f64;
    if flops < TILED_FLOPS {
        return multiply_tile(out, factor, a, b);
    }
    if !Shortcut::TiledProduct.is_on() {
        return multiply_by_faer((out, out_shape), factor, (a, a_shape), (b, b_shape));
    }
    if out.strides()[0] == 1 && out.strides()[1] > 1 && rows > 1 {
        let (a, b) = ((a.t(), a_shape.transposed()), (b.t(), b_shape.transposed()));
        return multiply_into((out.reversed_axes(), out_shape.transposed()), factor, b, a);
    }
    let least = if a.strides()[1] == 1 { PACKED_SIZE } else { TRANSPOSED_PACKED_SIZE };
    let large = rows.min(columns).min(4 * depth) >= least && out.strides()[1] == 1;
    if large && Shortcut::PackedProduct.is_on() {
        return large::multiply((out, out_shape), factor, (a, a_shape), (b, b_shape));
    }
    let (height, width) = tile_size([rows, depth, columns], a_shape);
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
    let size = |(tile, a, _): &(ArrayViewMut2<f64>, ArrayView2<f64>, _)| tile.len() * a.ncols();
    threads::distribute(tiles, flops, size, |(tile, a, b)| multiply_tile(tile, factor, a, b));
}

fn multiply_by_faer(
    (out, out_shape): (ArrayViewMut2<f64>, Shape),
    factor: Option<f64>,
    (a, a_shape): (ArrayView2<f64>, Shape),
    (b, b_shape): (ArrayView2<f64>, Shape),
) {
    use faer::linalg::matmul::triangular::{BlockStructure::*, matmul};
    let [out_shape, a_shape, b_shape] = [out_shape, a_shape, b_shape]
        .map(|shape| [Rectangular, TriangularUpper, TriangularLower][shape as usize]);
    let accum = if factor.is_some() { Accum::Add } else { Accum::Replace };
    let (out, a, b) = (to_faer_mut(out.reversed_axes()), to_faer(a.t()), to_faer(b.t()));
    let factor = factor.unwrap_or(1.0);
    matmul(out, out_shape, accum, b, b_shape, a, a_shape, factor, faer_threads());
}

/// faer copies its part of `b` for each tile, so tall strips are best unless `a` is a triangle,
/// the strips are too few to share, or writing the result is most of the work.
fn tile_size([rows, depth, columns]: [usize; 3], a: Shape) -> (usize, usize) {
    let eighth = |size: usize| size.div_ceil(8).next_multiple_of(STRIP / 2);
    if a != Shape::Full {
        (eighth(rows).min(2 * STRIP), STRIP)
    } else if rows > 4 * columns || rows > 8 * depth {
        (eighth(rows).clamp(STRIP, 4 * STRIP), STRIP)
    } else {
        (rows, if columns < 8 * STRIP { STRIP / 2 } else { STRIP })
    }
}

fn multiply_tile(
    out: ArrayViewMut2<f64>,
    factor: Option<f64>,
    a: ArrayView2<f64>,
    b: ArrayView2<f64>,
) {
    let accum = if factor.is_some() { Accum::Add } else { Accum::Replace };
    // Transposed, because faer is quickest at filling columns and our results are row-major.
    let (out, a, b) = (to_faer_mut(out).transpose_mut(), to_faer(a), to_faer(b));
    matmul(out, accum, b.transpose(), a.transpose(), factor.unwrap_or(1.0), Par::Seq);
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

/// `out −= a · b`.
pub fn subtract_product(out: &mut ArrayRef2<f64>, a: &ArrayRef2<f64>, b: &ArrayRef2<f64>) {
    let (a, b) = ((a.view(), Shape::Full), (b.view(), Shape::Full));
    multiply_into((out.view_mut(), Shape::Full), Some(-1.0), a, b);
}

/// `a · b` where that is known to be symmetric, which the result is exactly.
pub fn symmetric_product(a: (ArrayView2<f64>, Shape), b: (ArrayView2<f64>, Shape)) -> Array2<f64> {
    let mut out = Array2::zeros((a.0.nrows(), a.0.nrows()));
    multiply_into((out.view_mut(), Shape::Lower), None, a, b);
    mirror_lower(&mut out);
    out
}

/// `a · aᵗ`: the dot products of the rows.
pub fn gram(a: &ArrayRef2<f64>) -> Array2<f64> {
    symmetric_product((a.view(), Shape::Full), (a.t(), Shape::Full))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::linalg::testing::scattered;

    const SHAPES: [Shape; 3] = [Shape::Full, Shape::Lower, Shape::Upper];

    fn within(shape: Shape, (i, j): (usize, usize)) -> bool {
        [true, j <= i, j >= i][shape as usize]
    }

    fn integers(dim: (usize, usize), shape: Shape, by_columns: bool) -> Array2<f64> {
        let mut matrix = match by_columns {
            true => scattered(dim.1, dim.0, 1).reversed_axes(),
            false => scattered(dim.0, dim.1, 2),
        };
        matrix
            .indexed_iter_mut()
            .for_each(|(at, v)| *v = (*v * 9.0).round() * f64::from(within(shape, at)));
        matrix
    }

    #[test]
    fn every_shape_and_layout_matches_the_plain_product_without_reading_what_it_replaces() {
        let sizes = [
            (3, 3, 3),
            (9, 0, 4),
            (1, 700, 300),
            (900, 30, 7),
            (130, 20, 130),
            (331, 331, 331),
            (65, 33, 3100),
        ];
        for (m, k, n) in sizes {
            let shapes = |square: bool| if square { &SHAPES[..] } else { &SHAPES[..1] };
            let operands =
                shapes(m == k).iter().flat_map(|&a| shapes(k == n).iter().map(move |&b| (a, b)));
            for ((a_shape, b_shape), layout) in
                operands.flat_map(|pair| (0..8).map(move |i| (pair, i)))
            {
                let a = integers((m, k), a_shape, layout & 1 > 0);
                let b = integers((k, n), b_shape, layout & 2 > 0);
                let (expected, a, b) = (a.dot(&b), (a.view(), a_shape), (b.view(), b_shape));
                for &shape in shapes(m == n) {
                    let mut out = integers((m, n), Shape::Full, layout & 4 > 0) * f64::NAN;
                    multiply_into((out.view_mut(), shape), None, a, b);
                    // Sizes that would be packed of their own accord are too slow to test.
                    let packs = k > 0 && out.strides()[1] == 1;
                    let add = if packs { large::multiply } else { multiply_into };
                    add((out.view_mut(), shape), Some(2.0), a, b);
                    let right = |(at, &v): (_, &f64)| !within(shape, at) || v == 3.0 * expected[at];
                    assert!(out.indexed_iter().all(right), "{m} × {k} × {n}, layout {layout}");
                }
            }
        }
    }
}
