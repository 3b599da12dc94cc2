//! The product kernel for operands that are already in cache.
//!
//! A library product packs its operands first, which costs as much as the arithmetic when they are
//! a few dozen columns wide. This one reads them where they lie.

use std::ops::Range;

use ndarray::ArrayView2;
use pulp::{Simd, WithSimd};

use super::lookahead::{prefetch, request};
use super::{Lookahead, Padded};

/// `out += a · b`, where `b` is the first `a.ncols()` rows of `right`.
///
/// Row `i` of the result is needed only in its first `needed(i)` columns, which is how a triangle
/// costs half; entries beyond may or may not be added to. `a` may have any strides.
///
/// # Panics
/// If the shapes do not agree.
pub fn add_product(
    out: &mut Padded,
    a: ArrayView2<f64>,
    right: &Padded,
    needed: impl Fn(usize) -> usize,
    lookahead: &mut Lookahead,
) {
    super::arch().dispatch(Product { out, a, right, needed: &needed, lookahead, replace: false });
}

/// `out = a · b`, in the rows that `a` has.
pub fn set_product(
    out: &mut Padded,
    a: ArrayView2<f64>,
    right: &Padded,
    lookahead: &mut Lookahead,
) {
    super::arch().dispatch(Product {
        out,
        a,
        right,
        needed: &|_| usize::MAX,
        lookahead,
        replace: true,
    });
}

struct Product<'a, 'view> {
    out: &'a mut Padded,
    a: ArrayView2<'view, f64>,
    right: &'a Padded,
    needed: &'a dyn Fn(usize) -> usize,
    lookahead: &'a mut Lookahead,
    replace: bool,
}

impl WithSimd for Product<'_, '_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let (rows, depth) = self.a.dim();
        assert!(rows <= self.out.rows() && depth <= self.right.rows());
        assert!(self.out.columns() == self.right.columns());
        self.tiles(simd);
    }
}

/// The rows of each band of tiles. With 16 registers, six rows by two vectors is the largest tile
/// that the compiler keeps in them: at four by three it spills a sum, which halves the speed.
#[inline(always)]
fn bands<S: Simd>(rows: usize) -> impl Iterator<Item = Range<usize>> {
    let band_from = move |row: usize| {
        let height = match rows - row {
            0 => return None,
            _ if S::REGISTER_COUNT >= 32 => 8,
            1..=4 | 7 | 8 => 4,
            _ => 6,
        };
        Some(row..rows.min(row + height))
    };
    std::iter::successors(band_from(0), move |band| band_from(band.end))
}

impl Product<'_, '_> {
    /// Covers the result with tiles of a few rows by up to three vectors, which fill the registers.
    #[inline(always)]
    fn tiles<S: Simd>(mut self, simd: S) {
        let (rows, roomy) = (self.a.nrows(), S::REGISTER_COUNT >= 32);
        let (needed, columns) = (self.needed, self.out.columns());
        let vectors_in = |band: Range<usize>| {
            needed(band.start).max(needed(band.end - 1)).min(columns).div_ceil(S::F64_LANES)
        };
        if !self.lookahead.is_empty() {
            let tiles: usize = bands::<S>(rows)
                .map(|band| vectors_in(band).div_ceil(2 + usize::from(roomy)))
                .sum();
            self.lookahead.share_among(tiles);
        }
        for band in bands::<S>(rows) {
            let (row, tall) = (band.start, band.len() > 4);
            let (mut vector, vectors) = (0, vectors_in(band));
            while vector < vectors {
                // A tile one vector wide waits on its own sums, so none is left over if possible.
                let width = match vectors - vector {
                    left @ ..=3 => left,
                    5.. if roomy => 3,
                    _ => 2,
                };
                let column = vector * S::F64_LANES;
                match (width, tall) {
                    (3, _) if roomy => self.tile::<S, 8, 3>(simd, row, column),
                    (2, _) if roomy => self.tile::<S, 8, 2>(simd, row, column),
                    _ if roomy => self.tile::<S, 8, 1>(simd, row, column),
                    (3, true) => {
                        self.tile::<S, 3, 3>(simd, row, column);
                        self.tile::<S, 3, 3>(simd, row + 3, column);
                    }
                    (3, false) => {
                        self.tile::<S, 2, 3>(simd, row, column);
                        self.tile::<S, 2, 3>(simd, row + 2, column);
                    }
                    (2, true) => self.tile::<S, 6, 2>(simd, row, column),
                    (2, false) => self.tile::<S, 4, 2>(simd, row, column),
                    (_, true) => self.tile::<S, 6, 1>(simd, row, column),
                    (_, false) => self.tile::<S, 4, 1>(simd, row, column),
                }
                vector += width;
            }
        }
    }

    #[inline(always)]
    fn tile<S: Simd, const ROWS: usize, const VECTORS: usize>(
        &mut self,
        simd: S,
        row: usize,
        column: usize,
    ) {
        let (rows, depth) = self.a.dim();
        let (row_step, depth_step) = (self.a.strides()[0], self.a.strides()[1]);
        let a = self.a.as_ptr().wrapping_offset(row.min(rows - 1) as isize * row_step);
        let b = self.right.as_slice().as_ptr().wrapping_add(column);
        let walk = Walk { a, b, depth_step, stride: self.right.stride() };
        let band = (rows.saturating_sub(row).max(1), row_step);
        // SAFETY: `a` moves within the view, by its own strides. `b` moves over `depth` rows of
        // `right`, checked on entry, and reads no further than the row's padding.
        let sums: [[S::f64s; VECTORS]; ROWS] =
            unsafe { walk.tile(simd, band, depth, self.lookahead.take()) };
        let stride = self.out.stride();
        let height = ROWS.min(rows.saturating_sub(row));
        let out = self.out.as_mut_slice().as_mut_ptr().wrapping_add(row * stride + column);
        for (i, mut sums) in sums.into_iter().enumerate() {
            if i < height {
                // SAFETY: the row is one of `out`'s, checked on entry; the columns are as for `b`.
                unsafe {
                    let out = out.add(i * stride).cast::<[S::f64s; VECTORS]>();
                    if !self.replace {
                        let entries = out.read_unaligned();
                        for j in 0..VECTORS {
                            sums[j] = simd.add_f64s(entries[j], sums[j]);
                        }
                    }
                    out.write_unaligned(sums);
                }
            }
        }
    }
}

/// The innermost loop of the crate, where bounds checks would outnumber the loads.
pub(super) struct Walk {
    pub a: *const f64,
    pub b: *const f64,
    pub depth_step: isize,
    pub stride: usize,
}

impl Walk {
    /// [`Self::sum`] for the first of `rows` rows, `row_step` apart. Past the last, it is repeated.
    #[inline(always)]
    pub unsafe fn tile<S: Simd, const ROWS: usize, const VECTORS: usize>(
        self,
        simd: S,
        (rows, row_step): (usize, isize),
        depth: usize,
        hints: &[usize],
    ) -> [[S::f64s; VECTORS]; ROWS] {
        if row_step == 1 && rows >= ROWS {
            // Constant offsets free the registers that would hold them.
            return unsafe {
                self.sum::<S, ROWS, VECTORS, true>(
                    simd,
                    std::array::from_fn(|i| i as isize),
                    depth,
                    hints,
                )
            };
        }
        let offsets = std::array::from_fn(|i| i.min(rows - 1) as isize * row_step);
        unsafe { self.sum::<S, ROWS, VECTORS, false>(simd, offsets, depth, hints) }
    }

    /// Takes `depth` steps, requesting one of `hints` on each of the first.
    ///
    /// # Safety
    /// At every step, `a` must be readable at each offset, and `b` for `VECTORS` vectors.
    #[inline(always)]
    unsafe fn sum<S: Simd, const ROWS: usize, const VECTORS: usize, const TRANSPOSED: bool>(
        mut self,
        simd: S,
        offsets: [isize; ROWS],
        depth: usize,
        hints: &[usize],
    ) -> [[S::f64s; VECTORS]; ROWS] {
        let mut sums = [[simd.splat_f64s(0.0); VECTORS]; ROWS];
        for &line in hints.iter().take(depth) {
            prefetch(line);
            unsafe { self.step::<S, ROWS, VECTORS, TRANSPOSED>(simd, &offsets, &mut sums) };
        }
        for _ in hints.len()..depth {
            unsafe { self.step::<S, ROWS, VECTORS, TRANSPOSED>(simd, &offsets, &mut sums) };
        }
        sums
    }

    #[inline(always)]
    unsafe fn step<S: Simd, const ROWS: usize, const VECTORS: usize, const TRANSPOSED: bool>(
        &mut self,
        simd: S,
        offsets: &[isize; ROWS],
        sums: &mut [[S::f64s; VECTORS]; ROWS],
    ) {
        // Each step of a transposed operand is another line, which the other operand has pushed out.
        if TRANSPOSED && S::F64_LANES >= 8 {
            request::<true>(self.a.wrapping_offset(8 * self.depth_step).addr());
        }
        let across = unsafe { self.b.cast::<[S::f64s; VECTORS]>().read_unaligned() };
        for i in 0..ROWS {
            let down = simd.splat_f64s(unsafe { *self.a.offset(offsets[i]) });
            for j in 0..VECTORS {
                sums[i][j] = simd.mul_add_e_f64s(down, across[j], sums[i][j]);
            }
        }
        (self.a, self.b) =
            (self.a.wrapping_offset(self.depth_step), self.b.wrapping_add(self.stride));
    }
}

#[cfg(test)]
mod tests {
    use ndarray::Array2;

    use super::*;

    #[test]
    fn every_instruction_set_matches_the_plain_product() {
        let integers = |shape| Array2::from_shape_fn(shape, |(i, j)| ((7 * i + 3 * j) % 11) as f64);
        for (name, arch) in crate::kernels::available() {
            for (m, k, n) in
                (1..=21).flat_map(|m| [(m, 1, 1), (m, 0, 5), (m, 4, 17), (m, 33, 32), (m, 9, 64)])
            {
                let (a, b) = (integers((k, m)).reversed_axes(), integers((k, n)));
                let mut out = Padded::zeros(m, n);
                arch.dispatch(Product {
                    out: &mut out,
                    a: a.view(),
                    right: &Padded::from_view(b.view()),
                    needed: &|_| n,
                    lookahead: &mut Lookahead::default(),
                    replace: m % 2 == 0,
                });
                assert_eq!(out.view(), a.dot(&b), "{name} at {m} × {k} × {n}");
            }
        }
    }
}
