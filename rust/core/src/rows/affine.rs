//! Applying a fitted map to rows: encoding, prediction and the signal estimate are all this.

use ndarray::{ArrayView1, ArrayView2, Axis, Slice};

use super::{Block, Rows, Shift, all_finite, chunks};
use crate::linalg::{Shape, multiply_into};
use crate::simd::{Padded, add_product, vectorised};
use crate::{Result, require, threads};

/// From this many outputs on, a library product's packing pays for itself.
const LIBRARY_OUTPUTS: usize = 96;
const LIBRARY_BLOCK_ROWS: usize = 256;
const BLOCKS_PER_TASK: usize = 32;

/// `row ↦ matrix · (row − centre) + offset`. Centring comes first, so a large mean costs no digits.
pub struct Affine<'a> {
    pub centre: ArrayView1<'a, f64>,
    pub matrix: ArrayView2<'a, f64>,
    pub offset: ArrayView1<'a, f64>,
}

impl Affine<'_> {
    /// Writes the image of each row to `out`, row after row. NaN and infinity are refused.
    pub fn apply(&self, rows: &Rows, out: &mut [f64]) -> Result<()> {
        let (outputs, width) = self.matrix.dim();
        require!(
            (rows.width(), self.centre.len(), self.offset.len()) == (width, width, outputs)
                && out.len() == rows.len() * outputs,
            "the rows have {} columns but the map takes {width}; give the columns that were fitted",
            rows.width()
        );
        if outputs == 0 {
            return rows.usable(|_, _| ());
        }
        let transposed = Padded::from_view(self.matrix.t());
        let (centre, offset) = (self.centre.to_vec(), self.offset.to_vec());
        let by_library = outputs >= LIBRARY_OUTPUTS;
        let capacity = if by_library { LIBRARY_BLOCK_ROWS } else { Block::capacity_for(width) };
        let capacity = capacity.min(rows.len().max(1));
        let task_rows = capacity * if by_library { 1 } else { BLOCKS_PER_TASK };
        let tasks = chunks(0..rows.len(), task_rows).zip(out.chunks_mut(task_rows * outputs));
        let flops = (rows.len() * width) as f64 * (2 * outputs + 16) as f64;
        threads::for_each(tasks, flops, |(range, out)| {
            let (mut block, mut image) =
                (Block::new(capacity, width), Padded::zeros(capacity, outputs));
            let mut shift = Shift::new(centre.clone());
            for (range, out) in chunks(range, capacity).zip(out.chunks_mut(capacity * outputs)) {
                rows.load_every_row(range, &mut block, Some(&mut shift));
                let used = Slice::from(..block.len);
                let centred = block.values.view().slice_axis_move(Axis(0), used);
                if by_library {
                    let image = (image.view_mut().slice_axis_move(Axis(0), used), Shape::Full);
                    multiply_into(
                        image,
                        None,
                        (centred, Shape::Full),
                        (transposed.view(), Shape::Full),
                    );
                } else {
                    image.clear();
                    add_product(
                        &mut image,
                        centred,
                        &transposed,
                        |_| outputs,
                        &mut block.lookahead,
                    );
                }
                write_shifted(&image, &offset, out);
                if !all_finite(out) {
                    rows.usable(|_, _| ())?;
                    return Err(crate::invalid!(
                        "the result overflows float64; give rows in the units that were fitted"
                    ));
                }
            }
            Ok(())
        })
    }
}

fn write_shifted(image: &Padded, offset: &[f64], out: &mut [f64]) {
    vectorised(
        #[inline(always)]
        || {
            let rows = image.as_slice().chunks_exact(image.stride());
            for (out, row) in out.chunks_exact_mut(offset.len()).zip(rows) {
                // Rows are short, so fixed groups beat a general loop's preamble.
                let (groups, rest) = out.as_chunks_mut::<4>();
                for ((out, row), offset) in
                    groups.iter_mut().zip(row.as_chunks::<4>().0).zip(offset.as_chunks::<4>().0)
                {
                    *out = [0, 1, 2, 3].map(|j| row[j] + offset[j]);
                }
                let done = offset.len() - rest.len();
                (0..3).zip(rest).for_each(|(j, out)| *out = row[done + j] + offset[done + j]);
            }
        },
    );
}
