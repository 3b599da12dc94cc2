//! Large products: the threads pack a slab of both operands, and then share out blocks of the result.

use std::cell::Cell;
use std::ops::Range;

use ndarray::{ArrayView2, ArrayViewMut2, Axis, s};

use super::Shape;
use crate::kernels::packed::{Block, Left, Strips, pack, tile_shape};
use crate::kernels::{LINE, Padded};
use crate::runtime::{chunks, threads};

/// The most steps at once: a panel of the left operand then fills half a first-level cache.
const SLAB: usize = 320;
/// Whole tiles on every instruction set.
const UNIT: usize = 24;
/// The columns of a block, whose strips stay in a second-level cache.
const BLOCK_COLUMNS: usize = 6 * UNIT;
/// The most rows or columns that are packed at once.
const PACKED: usize = 128 * UNIT;

/// The most numbers of packing space that a thread keeps for its next product.
const MOST_KEPT: usize = 1 << 20;

thread_local! {
    /// Clearing fresh space, and faulting it in, would take a tenth of the time.
    static SPARE: Cell<Option<Padded>> = const { Cell::new(None) };
}

/// As [`super::multiply_into`], for a result whose rows are contiguous.
pub(super) fn multiply(
    (mut out, out_shape): (ArrayViewMut2<f64>, Shape),
    factor: Option<f64>,
    (a, a_shape): (ArrayView2<f64>, Shape),
    (b, b_shape): (ArrayView2<f64>, Shape),
) {
    let ((rows, depth), columns, [height, width]) = (a.dim(), b.ncols(), tile_shape());
    let slab = depth.div_ceil(depth.div_ceil(SLAB));
    // A table times itself is packed once.
    let same = a.t().raw_dim() == b.raw_dim()
        && a.as_ptr() == b.as_ptr()
        && a.t().strides() == b.strides();
    let shared = same && width.is_multiple_of(height) && rows <= PACKED;
    let in_place = !shared && a.strides()[1] == 1;
    let [left_size, right_size] = [if shared || in_place { 0 } else { rows }, columns]
        .map(|count| slab * count.min(PACKED).next_multiple_of(UNIT));
    let kept = SPARE.take().filter(|spare| spare.as_slice().len() >= left_size + right_size);
    let mut space = kept.unwrap_or_else(|| Padded::zeros((left_size + right_size) / LINE, LINE));
    let (left, right) = space.as_mut_slice().split_at_mut(left_size);
    for (rows, columns) in chunks(0..rows, PACKED)
        .flat_map(|rows| chunks(0..columns, PACKED).map(move |columns| (rows.clone(), columns)))
    {
        for steps in chunks(0..depth, slab) {
            let needed = |i: Range<usize>, j: Range<usize>| {
                let i = rows.start + i.start..rows.start + i.end;
                let j = out_shape.clip(&i, columns.start + j.start..columns.start + j.end);
                let k = b_shape.transposed().clip(&j, a_shape.clip(&i, steps.clone()));
                [
                    j.start - columns.start..j.end - columns.start,
                    k.start - steps.start..k.end - steps.start,
                ]
            };
            let flops = 2.0 * (rows.len() * columns.len()) as f64 * steps.len() as f64;
            let operands = [
                (
                    &mut *left,
                    a.slice(s![rows.clone(), steps.clone()]).reversed_axes(),
                    height,
                    a_shape.transposed().clip(&steps, rows.clone()),
                    rows.start,
                ),
                (
                    &mut *right,
                    b.slice(s![steps.clone(), columns.clone()]),
                    width,
                    b_shape.clip(&steps, columns.clone()),
                    columns.start,
                ),
            ];
            let mut parts = Vec::new();
            for (buffer, source, width, filled, first) in
                operands.into_iter().skip(usize::from(shared || in_place))
            {
                let places = buffer.chunks_mut(4 * UNIT * steps.len());
                let own = places
                    .zip(source.into_axis_chunks_iter(Axis(1), 4 * UNIT))
                    .zip((first..).step_by(4 * UNIT));
                let own =
                    own.filter(|(_, start)| *start < filled.end && start + 4 * UNIT > filled.start);
                parts.extend(own.map(|((out, source), _)| (out, source, width)));
            }
            threads::distribute(
                parts,
                flops,
                |(_, source, _)| source.len(),
                |(out, source, width)| pack(out, source, width),
            );

            let right = Strips { entries: right, depth: steps.len(), width };
            let left = match () {
                _ if shared => Left::Packed(right),
                _ if in_place => Left::InPlace(a.slice(s![rows.clone(), steps.clone()])),
                _ => Left::Packed(Strips { entries: left, width: height, ..right }),
            };
            let factor = if steps.start == 0 { factor } else { factor.or(Some(1.0)) };
            let band = rows.len().div_ceil(8).next_multiple_of(UNIT).min(10 * UNIT);
            let (mut out, mut blocks) =
                (out.slice_mut(s![rows.clone(), columns.clone()]), Vec::new());
            for (j, strip) in out.axis_chunks_iter_mut(Axis(1), BLOCK_COLUMNS).enumerate() {
                for (i, out) in strip.into_axis_chunks_iter_mut(Axis(0), band).enumerate() {
                    let corner = [i * band, j * BLOCK_COLUMNS];
                    let [wanted, steps] = needed(
                        corner[0]..corner[0] + out.nrows(),
                        corner[1]..corner[1] + out.ncols(),
                    );
                    let size = out.nrows() * wanted.len() * steps.len();
                    blocks
                        .push((size, Block { out, corner, factor, left, right, needed: &needed }));
                }
            }
            threads::distribute(blocks, flops, |(size, _)| *size, |(_, block)| block.multiply());
        }
    }
    SPARE.set((space.as_slice().len() <= MOST_KEPT).then_some(space));
}
