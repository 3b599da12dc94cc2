//! The product kernel for large operands, which are first packed into strips (Goto's method).
//!
//! A panel of a few rows of the left operand stays in the first-level cache while the strips of the
//! right one stream past from the second.

use std::ops::Range;

use ndarray::{ArrayView2, ArrayViewMut2, Axis};
use pulp::{Simd, WithSimd};

use super::lookahead::prefetch;
use super::product::Walk;
use super::{LINE, transpose_into, vectorised};

/// The rows and the columns of the tile that fills the registers.
pub fn tile_shape() -> [usize; 2] {
    struct Ask;
    impl WithSimd for Ask {
        type Output = [usize; 2];

        fn with_simd<S: Simd>(self, _: S) -> [usize; 2] {
            shape_for::<S>()
        }
    }
    super::arch().dispatch(Ask)
}

fn shape_for<S: Simd>() -> [usize; 2] {
    if S::REGISTER_COUNT >= 32 { [8, 3 * S::F64_LANES] } else { [6, 2 * S::F64_LANES] }
}

/// Copies `source`, which has a row for each step, into row-major strips of `width` columns. What
/// lies beyond its last column is left as it was.
pub fn pack(out: &mut [f64], source: ArrayView2<f64>, width: usize) {
    let size = source.nrows() * width;
    if source.strides()[1] != 1 {
        for (strip, part) in out.chunks_exact_mut(size).zip(source.axis_chunks_iter(Axis(1), width))
        {
            let strip =
                ArrayViewMut2::from_shape((source.nrows(), width), strip).expect("one strip");
            transpose_into(strip.split_at(Axis(1), part.ncols()).0, part.t());
        }
        return;
    }
    vectorised(
        #[inline(always)]
        || {
            for (step, row) in source.outer_iter().enumerate() {
                let row = row.to_slice().expect("the stride is 1");
                match width {
                    6 => scatter::<6>(&mut out[step * width..], row, size),
                    8 => scatter::<8>(&mut out[step * width..], row, size),
                    24 => scatter::<24>(&mut out[step * width..], row, size),
                    2 => scatter::<2>(&mut out[step * width..], row, size),
                    _ => unreachable!("no tile is {width} wide"),
                }
            }
        },
    );
}

#[inline(always)]
fn scatter<const WIDTH: usize>(out: &mut [f64], row: &[f64], size: usize) {
    let (parts, rest) = row.as_chunks::<WIDTH>();
    parts.iter().enumerate().for_each(|(i, part)| out[i * size..][..WIDTH].copy_from_slice(part));
    if !rest.is_empty() {
        out[parts.len() * size..][..rest.len()].copy_from_slice(rest);
    }
}

/// Packed strips of this many steps and columns.
#[derive(Clone, Copy)]
pub struct Strips<'a> {
    pub entries: &'a [f64],
    pub depth: usize,
    pub width: usize,
}

impl<'a> Strips<'a> {
    /// These steps of the strip that holds this column, from that column on.
    #[inline(always)]
    fn part(&self, column: usize, steps: &Range<usize>) -> &'a [f64] {
        let strip = &self.entries[column / self.width * self.width * self.depth..];
        &strip[steps.start * self.width..steps.end * self.width][column % self.width..]
    }
}

#[derive(Clone, Copy)]
pub enum Left<'a> {
    /// Its transpose, in strips whose width is a multiple of the tile's rows.
    Packed(Strips<'a>),
    /// Contiguous rows are as good as packed.
    InPlace(ArrayView2<'a, f64>),
}

/// Some rows and columns of a product: `out += factor · left · right`, or `out =` without a factor.
pub struct Block<'a, 'out> {
    /// Its rows are contiguous.
    pub out: ArrayViewMut2<'out, f64>,
    /// Where it lies in the whole; multiples of the tile's shape.
    pub corner: [usize; 2],
    pub factor: Option<f64>,
    pub left: Left<'a>,
    pub right: Strips<'a>,
    /// Given some rows and columns of the whole, the columns that are wanted and the steps that
    /// are not zero.
    pub needed: &'a (dyn Fn(Range<usize>, Range<usize>) -> [Range<usize>; 2] + Sync),
}

impl Block<'_, '_> {
    pub fn multiply(self) {
        super::arch().dispatch(self);
    }
}

impl WithSimd for Block<'_, '_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(mut self, simd: S) {
        let ([height, width], (rows, columns)) = (shape_for::<S>(), self.out.dim());
        assert!(self.right.width == width);
        assert!(!matches!(self.left, Left::Packed(strips) if !strips.width.is_multiple_of(height)));
        assert!(self.corner[0].is_multiple_of(height) && self.corner[1].is_multiple_of(width));
        assert!(columns < 2 || self.out.strides()[1] == 1);
        for row in (0..rows).step_by(height) {
            for column in (0..columns).step_by(width) {
                let [top, first] = [self.corner[0] + row, self.corner[1] + column];
                let [wanted, steps] = (self.needed)(
                    top..top + height.min(rows - row),
                    first..first + width.min(columns - column),
                );
                if wanted.is_empty() || (steps.is_empty() && self.factor.is_some()) {
                    continue;
                }
                let place = [row, column];
                match (height, (wanted.end - first).div_ceil(S::F64_LANES)) {
                    (8, 3) => self.tile::<S, 8, 3>(simd, place, steps),
                    (8, 2) => self.tile::<S, 8, 2>(simd, place, steps),
                    (8, _) => self.tile::<S, 8, 1>(simd, place, steps),
                    _ => self.tile::<S, 6, 2>(simd, place, steps),
                }
            }
        }
    }
}

impl Block<'_, '_> {
    #[inline(always)]
    fn tile<S: Simd, const ROWS: usize, const VECTORS: usize>(
        &mut self,
        simd: S,
        [row, column]: [usize; 2],
        steps: Range<usize>,
    ) {
        let (height, span) = (ROWS.min(self.out.nrows() - row), VECTORS * S::F64_LANES);
        let (length, down) = (span.min(self.out.ncols() - column), self.out.strides()[0]);
        let out = self.out.as_mut_ptr().wrapping_offset(row as isize * down + column as isize);
        let mut sums = [[simd.splat_f64s(0.0); VECTORS]; ROWS];
        if !steps.is_empty() {
            let top = self.corner[0] + row;
            let (a, band, depth_step) = match self.left {
                Left::Packed(strips) => {
                    (strips.part(top, &steps).as_ptr(), (ROWS, 1), strips.width as isize)
                }
                Left::InPlace(view) => {
                    assert!(top + height <= view.nrows() && steps.end <= view.ncols());
                    let first =
                        top as isize * view.strides()[0] + steps.start as isize * view.strides()[1];
                    (
                        view.as_ptr().wrapping_offset(first),
                        (height, view.strides()[0]),
                        view.strides()[1],
                    )
                }
            };
            let b = self.right.part(self.corner[1] + column, &steps).as_ptr();
            for i in 0..height {
                let start = out.wrapping_offset(i as isize * down);
                (0..=span).step_by(LINE).for_each(|j| prefetch(start.wrapping_add(j).addr()));
            }
            let walk = Walk { a, b, depth_step, stride: shape_for::<S>()[1] };
            // SAFETY: both operands have these steps, and the tile lies within each of them.
            sums = unsafe { walk.tile(simd, band, steps.len(), &[]) };
        }
        if height < ROWS || length < span {
            return self.store_edge([row, column], [height, length], &{ sums });
        }
        let factor = simd.splat_f64s(self.factor.unwrap_or(0.0));
        for (i, mut sums) in sums.into_iter().enumerate() {
            // SAFETY: the whole tile lies within `out`, whose rows are contiguous.
            unsafe {
                let out = out.offset(i as isize * down).cast::<[S::f64s; VECTORS]>();
                if self.factor.is_some() {
                    let old = out.read_unaligned();
                    for j in 0..VECTORS {
                        sums[j] = simd.mul_add_e_f64s(factor, sums[j], old[j]);
                    }
                }
                out.write_unaligned(sums);
            }
        }
    }

    #[inline(always)]
    fn store_edge<T: bytemuck::Pod, const VECTORS: usize>(
        &mut self,
        [row, column]: [usize; 2],
        [height, length]: [usize; 2],
        sums: &[[T; VECTORS]],
    ) {
        for (i, sums) in sums[..height].iter().enumerate() {
            let out = self.out.row_mut(row + i).into_slice().expect("contiguous");
            for (out, &sum) in
                out[column..][..length].iter_mut().zip(bytemuck::cast_slice::<T, f64>(sums))
            {
                *out = self.factor.map_or(sum, |factor| *out + factor * sum);
            }
        }
    }
}
