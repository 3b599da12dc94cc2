//! A few combinations of each centred row, read where it lies. With so few, copying the rows into
//! the cache first would take as long as the arithmetic.

use ndarray::{ArrayView2, Axis};
use pulp::{Simd, WithSimd};

use super::lookahead::prefetch;
use super::{LINE, Padded};

/// How far ahead rows are requested.
const LEAD_BYTES: usize = 4096;

/// Sets each row of `out` to `(row − centre) · right + offset`.
///
/// # Panics
/// If the shapes do not agree, or if the entries of a row are not contiguous.
pub fn project(
    out: &mut [f64],
    rows: ArrayView2<f64>,
    centre: &[f64],
    right: &Padded,
    offset: &Padded,
) {
    super::arch().dispatch(Project { out, rows, centre, right, offset });
}

struct Project<'a, 'view> {
    out: &'a mut [f64],
    rows: ArrayView2<'view, f64>,
    centre: &'a [f64],
    right: &'a Padded,
    offset: &'a Padded,
}

impl WithSimd for Project<'_, '_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let ((len, width), outputs) = (self.rows.dim(), self.right.columns());
        assert!(
            [self.centre.len(), self.right.rows()] == [width; 2]
                && self.rows.stride_of(Axis(1)) == 1
        );
        assert!(self.out.len() == len * outputs && self.offset.columns() == outputs);
        // Eight sums at once hide their latency.
        if outputs <= S::F64_LANES {
            self.tiles::<S, 8, 1>(simd)
        } else {
            self.tiles::<S, 4, 2>(simd)
        }
    }
}

impl Project<'_, '_> {
    #[inline(always)]
    fn tiles<S: Simd, const ROWS: usize, const VECTORS: usize>(self, simd: S) {
        let Self { out, rows, centre, right, offset } = self;
        let (outputs, down, span) =
            (right.columns(), rows.stride_of(Axis(0)), VECTORS * S::F64_LANES);
        let lead = LEAD_BYTES.div_ceil(8 * centre.len()).max(ROWS) as isize * down;
        // As whole vectors, or the compiler subtracts one number and then has to spread it.
        let mut centres = Vec::with_capacity(centre.len());
        for &centre in centre {
            centres.push(simd.splat_f64s(centre));
        }
        for (first, out) in (0..).step_by(ROWS).zip(out.chunks_mut(ROWS * outputs)) {
            // Past the last row, repeat it; those sums are not stored.
            let mut starts = [rows.as_ptr(); ROWS];
            for (i, start) in starts.iter_mut().enumerate() {
                *start = start.wrapping_offset((first + i).min(rows.nrows() - 1) as isize * down);
            }
            let (mut ahead, mut requested) = (starts[0].wrapping_offset(lead), 0);
            for column in (0..outputs).step_by(span) {
                // The last tile may stand back over the one before, so as to end within the padding.
                let column = column.min(right.stride() - span);
                let load = |matrix: &Padded, row: usize| {
                    let place =
                        matrix.as_slice().as_ptr().wrapping_add(row * matrix.stride() + column);
                    // SAFETY: the row is one of the matrix's, and the tile ends within its stride.
                    unsafe { place.cast::<[S::f64s; VECTORS]>().read_unaligned() }
                };
                let mut sums = [load(offset, 0); ROWS];
                for (line, centres) in centres.chunks(LINE).enumerate() {
                    // In the order of memory: in any other, the rows arrive at half the rate.
                    for _ in 0..ROWS {
                        prefetch(ahead.wrapping_add(requested).addr());
                        requested += LINE;
                        if requested >= centre.len() {
                            (ahead, requested) = (ahead.wrapping_offset(down), 0);
                        }
                    }
                    for (step, &centre) in (line * LINE..).zip(centres) {
                        let across = load(right, step);
                        for i in 0..ROWS {
                            // SAFETY: the row has as many contiguous entries as `centre`.
                            let entry = simd.splat_f64s(unsafe { *starts[i].add(step) });
                            let entry = simd.sub_f64s(entry, centre);
                            for j in 0..VECTORS {
                                sums[i][j] = simd.mul_add_e_f64s(entry, across[j], sums[i][j]);
                            }
                        }
                    }
                }
                store::<S, ROWS, VECTORS>(out, (outputs, column), sums);
            }
        }
    }
}

#[inline(always)]
fn store<S: Simd, const ROWS: usize, const VECTORS: usize>(
    out: &mut [f64],
    (outputs, column): (usize, usize),
    sums: [[S::f64s; VECTORS]; ROWS],
) {
    for (row, sums) in out.chunks_exact_mut(outputs).zip(&sums) {
        let (row, sums) = (&mut row[column..], bytemuck::cast_slice::<_, f64>(sums));
        match row.get_mut(..sums.len()) {
            Some(whole) => whole.copy_from_slice(sums),
            None => sums.iter().zip(row).for_each(|(sum, out)| *out = *sum),
        }
    }
}

#[cfg(test)]
mod tests {
    use ndarray::{Array2, s};

    use super::*;
    use crate::linalg::testing::{assert_close, scattered};

    #[test]
    fn every_instruction_set_matches_the_plain_product() {
        for (_, arch) in crate::kernels::available() {
            for (len, width, outputs) in
                (1..=25).flat_map(|k| [(1, 9, k), (11, 16, k), (40, 21, k)])
            {
                let (table, centre) = (scattered(2 * len, width + 1, 1), scattered(1, width, 2));
                let (right, offset) = (scattered(width, outputs, 3), scattered(1, outputs, 4));
                let (rows, mut out) = (table.slice(s![..;-2, 1..]), Array2::zeros((len, outputs)));
                arch.dispatch(Project {
                    out: out.as_slice_mut().unwrap(),
                    rows,
                    centre: centre.as_slice().unwrap(),
                    right: &Padded::from_view(right.view()),
                    offset: &Padded::from_view(offset.view()),
                });
                assert_close(&out, &((&rows - &centre).dot(&right) + &offset), 1e-13);
            }
        }
    }
}
