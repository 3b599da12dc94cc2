//! Forward substitution on a block of rows, with one row in each lane.

use pulp::{Simd, WithSimd};

use super::Padded;

/// Variables solved for together: with two vectors of rows, enough sums to hide their latency.
const BAND: usize = 4;

/// Replaces each of the first `rows` rows of `block` by `lower⁻¹ (row − centre)`.
/// `lower` is square and row-major.
pub fn substitute(block: &mut Padded, rows: usize, centre: &[f64], lower: &[f64]) {
    super::arch().dispatch(Substitute { block, rows, centre, lower });
}

struct Substitute<'a> {
    block: &'a mut Padded,
    rows: usize,
    centre: &'a [f64],
    lower: &'a [f64],
}

impl WithSimd for Substitute<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let Self { block, rows, centre, lower } = self;
        let (width, stride, lanes) = (centre.len(), block.stride(), 2 * S::F64_LANES);
        let reciprocals: Vec<f64> = (0..width).map(|i| 1.0 / lower[i * (width + 1)]).collect();
        let mut variables = vec![[simd.splat_f64s(0.0); 2]; width.next_multiple_of(BAND)];
        for group in block.as_mut_slice()[..rows * stride].chunks_mut(lanes * stride) {
            let gathered: &mut [f64] = bytemuck::cast_slice_mut(&mut variables);
            for (lane, row) in group.chunks_exact(stride).enumerate() {
                for (band, values) in
                    gathered.chunks_exact_mut(BAND * lanes).zip(row.as_chunks::<BAND>().0)
                {
                    (0..BAND).for_each(|i| band[i * lanes + lane % lanes] = values[i]);
                }
            }
            for first in (0..width).step_by(BAND) {
                // Past the last variable, repeat it; those results land in the padding.
                let index: [usize; BAND] = std::array::from_fn(|i| (first + i).min(width - 1));
                let (known, band) = variables.split_at_mut(first);
                let factors = index.map(|i| &lower[i * width..][..width]);
                let leading = factors.map(|row| &row[..known.len()]);
                let mut sums = [[simd.splat_f64s(0.0); 2]; BAND];
                for i in 0..BAND {
                    for half in 0..2 {
                        sums[i][half] =
                            simd.sub_f64s(band[i][half], simd.splat_f64s(centre[index[i]]));
                    }
                }
                for (j, known) in known.iter().enumerate() {
                    for i in 0..BAND {
                        sums[i] = less_multiple(simd, sums[i], leading[i][j], *known);
                    }
                }
                for i in 0..BAND {
                    let reciprocal = simd.splat_f64s(reciprocals[index[i]]);
                    band[i] = [
                        simd.mul_f64s(sums[i][0], reciprocal),
                        simd.mul_f64s(sums[i][1], reciprocal),
                    ];
                    for later in i + 1..BAND {
                        sums[later] =
                            less_multiple(simd, sums[later], factors[later][index[i]], band[i]);
                    }
                }
            }
            let solved: &[f64] = bytemuck::cast_slice(&variables);
            for (lane, row) in group.chunks_exact_mut(stride).enumerate() {
                for (band, values) in
                    solved.chunks_exact(BAND * lanes).zip(row.as_chunks_mut::<BAND>().0)
                {
                    *values = std::array::from_fn(|i| band[i * lanes + lane % lanes]);
                }
                // The padding is checked for NaN along with the values, so it must not grow.
                row[width..width.next_multiple_of(BAND)].fill(0.0);
            }
        }
    }
}

#[inline(always)]
fn less_multiple<S: Simd>(
    simd: S,
    sums: [S::f64s; 2],
    factor: f64,
    values: [S::f64s; 2],
) -> [S::f64s; 2] {
    let factor = simd.splat_f64s(factor);
    [
        simd.negate_mul_add_e_f64s(factor, values[0], sums[0]),
        simd.negate_mul_add_e_f64s(factor, values[1], sums[1]),
    ]
}

#[cfg(test)]
mod tests {
    use ndarray::Array2;

    use super::*;
    use crate::linalg::testing::{assert_close, scattered};

    #[test]
    fn every_instruction_set_undoes_a_triangular_map() {
        for (_, arch) in crate::kernels::available() {
            for (rows, width) in [(1, 1), (5, 3), (19, 8), (40, 13)] {
                let mut lower = scattered(width, width, 1) + Array2::<f64>::eye(width) * 3.0;
                lower.indexed_iter_mut().filter(|((i, j), _)| j > i).for_each(|(_, v)| *v = 0.0);
                let (white, centre) = (scattered(rows, width, 2), scattered(1, width, 3));
                let mut block = Padded::from_view((white.dot(&lower.t()) + &centre).view());
                let (centre, lower) = (centre.as_slice().unwrap(), lower.as_slice().unwrap());
                arch.dispatch(Substitute { block: &mut block, rows, centre, lower });
                assert_close(&block.view(), &white, 1e-14);
            }
        }
    }
}
