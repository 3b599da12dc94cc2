//! Sums of products of scattered rows, in single precision.
//!
//! A resample is a random draw, so seven digits of it are plenty. At half the size, twice as many
//! numbers go into each instruction, and both tables stay in cache, where rows can be read in any
//! order without being gathered first. Callers check that the rounding is harmless.

use ndarray::ArrayRef2;
use pulp::{Simd, WithSimd};

use crate::kernels::{Padded, arch};

/// Tables of more numbers than this are not worth a copy. It also keeps row numbers within 32 bits.
pub(super) const LARGEST: usize = 1 << 26;
/// Terms summed in single precision: few enough to stay in cache, and to keep the rounding small.
const TERMS: usize = 128;
/// Tiles are five or six rows by two vectors, or three by three. Four by three would spill a sum on AVX2.
const BAND: usize = 6;

/// A cache line, which is also the widest vector.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C, align(64))]
struct Line([f32; 16]);

/// A row-major float32 table, with a spare line at its end.
pub(super) struct Rough {
    lines: Vec<Line>,
    rows: usize,
    stride: usize,
}

impl Rough {
    pub fn new(table: &ArrayRef2<f64>) -> Self {
        let (rows, stride) = (table.nrows(), table.ncols().next_multiple_of(8).max(8));
        let mut lines = vec![Line([0.0; 16]); (rows * stride).div_ceil(16) + 1];
        let entries: &mut [f32] = bytemuck::cast_slice_mut(&mut lines);
        for (to, from) in entries.chunks_exact_mut(stride).zip(table.outer_iter()) {
            to.iter_mut().zip(from).for_each(|(to, &from)| *to = from as f32);
        }
        Self { lines, rows, stride }
    }

    #[inline(always)]
    fn entries(&self) -> &[f32] {
        bytemuck::cast_slice(&self.lines)
    }
}

/// About how many tiles a result of this shape takes.
pub(super) fn tile_count(rows: usize, columns: usize) -> usize {
    rows.div_ceil(BAND) * columns.div_ceil(8)
}

/// `out += Σ left[i]ᵗ right[j]` over the `terms` (i, j).
pub(super) struct Sum<'a> {
    pub out: &'a mut Padded,
    pub tables: [&'a Rough; 2],
    pub terms: &'a [[u32; 2]],
}

impl Sum<'_> {
    /// # Panics
    /// If a term or the result lies outside the tables.
    pub fn add(self) {
        arch().dispatch(self);
    }

    #[inline(always)]
    fn tile<S: Simd, const ROWS: usize, const VECTORS: usize>(
        &mut self,
        simd: S,
        terms: &[[u32; 2]],
        (row, column): (usize, usize),
    ) {
        let [left, right] = self.tables;
        let (downs, acrosses) =
            (left.entries()[row..].as_ptr(), right.entries()[column..].as_ptr());
        let mut sums = [[simd.splat_f32s(0.0); VECTORS]; ROWS];
        for &[i, j] in terms {
            // SAFETY: the rows and the widths were checked on entry, and a tile reaches past a row
            // by less than the spare line. Bounds checks would be as many as the loads.
            unsafe {
                let across = acrosses.add(j as usize * right.stride).cast::<[S::f32s; VECTORS]>();
                let (across, downs) =
                    (across.read_unaligned(), downs.add(i as usize * left.stride));
                for (place, sums) in sums.iter_mut().enumerate() {
                    let down = simd.splat_f32s(*downs.add(place));
                    for (sum, across) in sums.iter_mut().zip(across) {
                        *sum = simd.mul_add_e_f32s(down, across, *sum);
                    }
                }
            }
        }
        let stride = self.out.stride();
        for (out, sums) in
            self.out.as_mut_slice()[row * stride..].chunks_exact_mut(stride).zip(sums)
        {
            let sums: &[f32] = bytemuck::cast_slice(&sums);
            for (out, &sum) in out[column..].iter_mut().zip(sums) {
                *out += f64::from(sum);
            }
        }
    }
}

impl WithSimd for Sum<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(mut self, simd: S) {
        let [left, right] = self.tables;
        let last = self.terms.iter().fold([0, 0], |[a, b], &[i, j]| [i.max(a), j.max(b)]);
        assert!((last[0] as usize) < left.rows && (last[1] as usize) < right.rows);
        assert!(self.out.rows() <= left.stride && self.out.columns() <= right.stride);
        let (rows, vectors) = (self.out.rows(), self.out.columns().div_ceil(S::F32_LANES));
        let band = if vectors == 2 && rows.div_ceil(5) == rows.div_ceil(BAND) { 5 } else { BAND };
        for terms in self.terms.chunks(TERMS) {
            for row in (0..rows).step_by(band) {
                let mut done = 0;
                while done < vectors {
                    // A tile one vector wide waits on its own sums, so four go as two and two.
                    let width = if vectors - done == 4 { 2 } else { (vectors - done).min(3) };
                    let corner = (row, done * S::F32_LANES);
                    match width {
                        3 => {
                            for row in (row..self.out.rows().min(row + BAND)).step_by(3) {
                                self.tile::<S, 3, 3>(simd, terms, (row, corner.1));
                            }
                        }
                        2 if band == 5 => self.tile::<S, 5, 2>(simd, terms, corner),
                        2 => self.tile::<S, BAND, 2>(simd, terms, corner),
                        // Short runs of a thin tile overlap, so that its two sums need not wait.
                        _ if self.out.rows() - row <= 2 => {
                            for terms in terms.chunks(TERMS / 4) {
                                self.tile::<S, 2, 1>(simd, terms, corner);
                            }
                        }
                        _ => self.tile::<S, BAND, 1>(simd, terms, corner),
                    }
                    done += width;
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use ndarray::Axis;

    use super::*;
    use crate::linalg::testing::{assert_close, scattered};

    #[test]
    fn every_instruction_set_matches_the_plain_product() {
        let terms: Vec<[u32; 2]> = (0..300).map(|t| [t % 50, t * 7 % 50]).collect();
        let rows = |side: usize| terms.iter().map(|term| term[side] as usize).collect::<Vec<_>>();
        for (_, arch) in crate::kernels::available() {
            for (p, q) in [(1, 1), (5, 9), (20, 20), (7, 33), (41, 70)] {
                let (left, right) = (scattered(50, p, 1), scattered(50, q, 2));
                let (mut out, tables) =
                    (Padded::zeros(p, q), [&Rough::new(&left), &Rough::new(&right)]);
                arch.dispatch(Sum { out: &mut out, tables, terms: &terms });
                let exact =
                    left.select(Axis(0), &rows(0)).t().dot(&right.select(Axis(0), &rows(1)));
                assert_close(&out.view(), &exact, 1e-4);
            }
        }
    }
}
