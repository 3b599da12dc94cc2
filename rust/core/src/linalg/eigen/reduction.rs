//! Householder's reduction of a symmetric matrix to tridiagonal form, and the way back.
//!
//! It goes from the last row up, so that what is left always starts on a cache line, and reads that
//! once per step: the pass that applies one reflection also multiplies by the next.

use ndarray::{Array2, ArrayRef2, Axis, s};
use pulp::{Simd, WithSimd};

use super::tridiagonal::Tridiagonal;
use crate::Result;
use crate::kernels::vectors::{add_multiple, dot};
use crate::kernels::{LINE, Padded, arch, vectorised};
use crate::linalg::{Shape, gram, invert_lower, multiply_into, product};
use crate::runtime::chunks;
use crate::runtime::threads;

/// A pass is shared among threads in pieces of at least this many entries.
const PIECE_ENTRIES: usize = 24_000;
const MOST_PIECES: usize = 16;

/// Row i holds, before the diagonal, a vector u for the reflection `I − u uᵗ`.
pub(super) struct Reflections(Padded);

/// The matrix must have entries of about unit size.
pub(super) fn reduce(symmetric: &ArrayRef2<f64>) -> Result<(Tridiagonal, Reflections)> {
    let size = symmetric.nrows();
    let mut matrix = Padded::from_view(symmetric.view());
    let stride = matrix.stride();
    let (mut diagonal, mut beside) = (vec![0.0; size], vec![0.0; size]);
    let (mut vectors, mut images) = (Padded::zeros(3, size), Padded::zeros(MOST_PIECES, size));
    let (mut v, rest) = vectors.as_mut_slice().split_at_mut(stride);
    let (w, rest) = rest.split_at_mut(stride);
    let mut u = &mut rest[..stride];
    for last in (0..size).rev() {
        let (rows, row) = matrix.as_mut_slice().split_at_mut(last * stride);
        let row = &mut row[..=last];
        vectorised(
            #[inline(always)]
            || {
                add_multiple(row, -v[last], w);
                add_multiple(row, -w[last], v);
                diagonal[last] = row[last];
                if last > 0 {
                    beside[last - 1] = make_reflection(&mut row[..last]);
                }
            },
        );
        u[..last].copy_from_slice(&row[..last]);
        u[last..size.min(last + 2)].fill(0.0);
        (v[last], w[last]) = (0.0, 0.0);
        let pieces = pass(rows, last, [v, w, u], &mut images)?;
        vectorised(
            #[inline(always)]
            || {
                let w = &mut w[..last];
                w.copy_from_slice(&images.row(0)[..last]);
                (1..pieces).for_each(|piece| add_multiple(w, 1.0, images.row(piece)));
                add_multiple(w, -0.5 * dot(w, u), u);
            },
        );
        std::mem::swap(&mut u, &mut v);
    }
    Ok((Tridiagonal { diagonal, beside }, Reflections(matrix)))
}

/// Replaces `row` by the u that reflects it onto its last axis, and returns where it lands.
#[inline(always)]
fn make_reflection(row: &mut [f64]) -> f64 {
    let Some((last, rest)) = row.split_last_mut() else { return 0.0 };
    let others = dot(rest, rest);
    if others < 1e-200 {
        rest.fill(0.0);
        return std::mem::take(last);
    }
    let length = (others + *last * *last).sqrt().copysign(*last);
    *last += length;
    let scale = 1.0 / (*last * length).sqrt();
    row.iter_mut().for_each(|entry| *entry *= scale);
    -length
}

/// Runs [`Pass`] on `count` rows. The image is the sum of as many rows of `images` as it returns.
fn pass(
    rows: &mut [f64],
    count: usize,
    vectors: [&[f64]; 3],
    images: &mut Padded,
) -> Result<usize> {
    let stride = images.stride();
    let pieces = (count * count / 2 / PIECE_ENTRIES).min(MOST_PIECES) / 2 * 2;
    if pieces == 0 {
        arch().dispatch(Pass {
            rows,
            first: 0,
            vectors,
            image: &mut images.as_mut_slice()[..stride],
        });
        return Ok(1);
    }
    let (mut rest, mut first) = (rows, 0);
    let images = images.as_mut_slice().chunks_exact_mut(stride);
    let passes = (1..=pieces).zip(images).map(|(piece, image)| {
        let end = count as f64 * (piece as f64 / pieces as f64).sqrt();
        let end = (end as usize).next_multiple_of(LINE).min(count);
        let rows =
            rest.split_off_mut(..(end - first) * stride).expect("the pieces lie within the rows");
        Pass { rows, first: std::mem::replace(&mut first, end), vectors, image }
    });
    threads::distribute(passes, f64::INFINITY, |_| 1, |pass| arch().dispatch(pass));
    threads::check_interrupt()?;
    Ok(pieces)
}

/// Subtracts `v wᵗ + w vᵗ` from some rows of the matrix, and finds their share of its product with u.
///
/// The lower triangle is kept, with the whole of each square of [`LINE`] on the diagonal. All three
/// vectors are zero past the last row.
struct Pass<'a> {
    rows: &'a mut [f64],
    first: usize,
    vectors: [&'a [f64]; 3],
    image: &'a mut [f64],
}

impl WithSimd for Pass<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let Self { rows, first, vectors, image } = self;
        let stride = image.len();
        image.fill(0.0);
        let (pairs, odd) = rows.split_at_mut(rows.len() / (2 * stride) * 2 * stride);
        for (pair, row) in pairs.chunks_exact_mut(2 * stride).zip((first..).step_by(2)) {
            update::<S, 2>(simd, pair.split_at_mut(stride).into(), row, vectors, image);
        }
        if !odd.is_empty() {
            update::<S, 1>(simd, [odd], first + pairs.len() / stride, vectors, image);
        }
    }
}

#[inline(always)]
fn update<S: Simd, const ROWS: usize>(
    simd: S,
    rows: [&mut [f64]; ROWS],
    first: usize,
    vectors: [&[f64]; 3],
    image: &mut [f64],
) {
    let (before, end) = (first / LINE * LINE, first / LINE * LINE + LINE);
    let mut own = [[simd.splat_f64s(0.0); 3]; ROWS];
    for i in 0..ROWS {
        (0..3).for_each(|which| own[i][which] = simd.splat_f64s(vectors[which][first + i]));
    }
    let rows = rows.map(|row| S::as_mut_simd_f64s(&mut row[..end]).0);
    let [v, w, u] = vectors.map(|vector| S::as_simd_f64s(&vector[..end]).0);
    let mirrored = S::as_mut_simd_f64s(&mut image[..before]).0;
    let mut sums = [simd.splat_f64s(0.0); ROWS];
    for j in 0..end / S::F64_LANES {
        let mut entries = [simd.splat_f64s(0.0); ROWS];
        for i in 0..ROWS {
            entries[i] = simd.negate_mul_add_e_f64s(own[i][0], w[j], rows[i][j]);
            entries[i] = simd.negate_mul_add_e_f64s(own[i][1], v[j], entries[i]);
            sums[i] = simd.mul_add_e_f64s(entries[i], u[j], sums[i]);
        }
        (0..ROWS).for_each(|i| rows[i][j] = entries[i]);
        if let Some(mirrored) = mirrored.get_mut(j) {
            for i in 0..ROWS {
                *mirrored = simd.mul_add_e_f64s(entries[i], own[i][2], *mirrored);
            }
        }
    }
    for i in 0..ROWS {
        image[first + i] += simd.reduce_sum_f64s(sums[i]);
    }
}

impl Reflections {
    /// Turns eigenvectors of the tridiagonal matrix, one per row, into those of the original.
    pub fn carry_back(mut self, vectors: &mut Array2<f64>) -> Result<()> {
        let size = self.0.rows();
        (0..size).for_each(|i| self.0.row_mut(i)[i..].fill(0.0));
        // The product of a block U of reflections is I − Uᵗ T U, with T⁻¹ the upper half of U Uᵗ.
        let group = |rows: std::ops::Range<usize>| {
            let block = self.0.view().slice_move(s![rows.clone(), ..rows.end]);
            let mut overlaps = gram(&block);
            overlaps.diag_mut().fill(1.0);
            (block, invert_lower(&overlaps).reversed_axes())
        };
        let blocks: Vec<_> =
            chunks(0..size, (vectors.nrows() / 8).clamp(16, 96).next_multiple_of(12)).collect();
        let flops = 2.0 * vectors.len() as f64 * size as f64;
        let groups = threads::map(blocks.len(), flops, |i| Ok(group(blocks[i].clone())))?;
        let height = vectors.nrows().div_ceil(4).clamp(64, 256);
        threads::for_each(vectors.axis_chunks_iter_mut(Axis(0), height), flops, |mut band| {
            for (block, mixing) in &groups {
                let part = band.slice_mut(s![.., ..block.ncols()]);
                let along = product(&product(&part, &block.t()), mixing);
                let (along, block) = ((along.view(), Shape::Full), (block.view(), Shape::Full));
                multiply_into((part, Shape::Full), Some(-1.0), along, block);
            }
            Ok(())
        })
    }
}
