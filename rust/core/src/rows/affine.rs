//! Applying a fitted map to rows: encoding, prediction and the signal estimate are all this.

use std::mem::MaybeUninit;
use std::ops::Range;

use ndarray::{Array2, ArrayView1, ArrayView2, Axis, Slice};

use super::{Block, Missing, Rows, Shift, Split, all_finite};
use crate::kernels::vectors::add_multiple;
use crate::kernels::{Lookahead, Padded, add_product, project, set_product, vectorised};
use crate::linalg::{Entries, Shape, multiply_into, product};
use crate::runtime::chunks;
use crate::runtime::shortcut::Shortcut;
use crate::runtime::{memory, threads};
use crate::{Result, invalid, require};

/// From this many outputs on, a library product's packing pays for itself.
const LIBRARY_OUTPUTS: usize = 96;
const LIBRARY_BLOCK_ROWS: usize = 256;
const SPARSE_BLOCK_ROWS: usize = 4096;
const FEW_OUTPUTS: usize = 8;
/// With more outputs, centring each row again for every few costs more than copying it.
const IN_PLACE_OUTPUTS: usize = 24;
const TASK_FLOPS: usize = 2_000_000;

/// `row ↦ matrix · (row − centre) + offset`. Centring comes first, so a large mean costs no digits.
pub struct Affine<'a> {
    pub centre: ArrayView1<'a, f64>,
    pub matrix: ArrayView2<'a, f64>,
    pub offset: ArrayView1<'a, f64>,
}

impl Affine<'_> {
    /// The image of each row. Infinity is refused, and so is NaN unless dropped: it then gives NaN.
    pub fn apply(&self, rows: &Rows) -> Result<Array2<f64>> {
        let (outputs, width) = self.matrix.dim();
        require!(
            (rows.width(), self.centre.len(), self.offset.len()) == (width, width, outputs),
            "the rows have {} columns but the map takes {width}; give the columns that were fitted",
            rows.width()
        );
        if outputs == 0 {
            return rows.usable(|_, _| ()).map(|()| Array2::zeros((rows.len(), 0)));
        }
        memory::check_room(rows.len() as f64 * outputs as f64, "the result")?;
        memory::check_room(2.0 * self.matrix.len() as f64, "a copy of the map")?;
        // With few outputs, lanes along the rows are the only way to fill a vector, and they pay
        // when the columns need little or no transposing.
        let by_columns = Shortcut::EncodeByColumns.is_on()
            && !rows.is_sparse()
            && outputs < FEW_OUTPUTS
            && (width < FEW_OUTPUTS || rows.is_column_major());
        let capacity = match () {
            _ if rows.is_sparse() => SPARSE_BLOCK_ROWS,
            _ if by_columns => (16_384 / width).clamp(64, 512),
            _ if outputs >= LIBRARY_OUTPUTS => LIBRARY_BLOCK_ROWS,
            _ => Block::capacity_for(width),
        };
        let capacity = capacity.min(rows.len().max(1));
        let task_rows = capacity * (TASK_FLOPS / (capacity * width * (outputs + 8))).max(1);
        let transposed = (!by_columns).then(|| Padded::from_view(self.matrix.t()));
        let plain = rows
            .as_plain()
            .filter(|_| Shortcut::EncodeInPlace.is_on() && outputs <= IN_PLACE_OUTPUTS);
        // Each task clears its own part, in cache. Clearing it all first takes a fifth longer.
        let mut result = Array2::uninit((rows.len(), outputs));
        let out = result.as_slice_mut().expect("a fresh array");
        let tasks = chunks(0..rows.len(), task_rows).zip(out.chunks_mut(task_rows * outputs));
        let flops = rows.len() as f64 * (width * (2 * outputs + 16) + 16 * outputs) as f64;
        threads::for_each(threads::apart(tasks), flops, |(range, out)| {
            let out = cleared(out);
            let blocks = chunks(range.clone(), capacity).zip(out.chunks_mut(capacity * outputs));
            let finite = match (&transposed, plain) {
                (Some(transposed), _) if rows.is_sparse() => {
                    let unfiltered = &rows.clone().with_missing(Missing::Refuse);
                    blocks.fold(true, |finite, (range, out)| {
                        finite
                            & Split::new(unfiltered, range)
                                .is_ok_and(|split| self.by_entries(&split, transposed, out))
                    })
                }
                (Some(transposed), Some(plain)) => self.in_place(plain, transposed, blocks),
                (Some(transposed), None) => self.by_rows(rows, transposed, capacity, blocks),
                (None, _) => self.by_columns(rows, capacity, blocks),
            };
            if finite || is_explained_by_gaps(rows, range, out) {
                return Ok(());
            }
            rows.usable(|_, _| ())?;
            Err(invalid!("the result overflows float64; give rows in the units that were fitted"))
        })?;
        // SAFETY: the tasks cover the array, and every one has run.
        Ok(unsafe { result.assume_init() })
    }

    /// Fills each block's part of the result, and says whether all of it is finite.
    fn by_rows<'out>(
        &self,
        rows: &Rows,
        transposed: &Padded,
        capacity: usize,
        blocks: impl Iterator<Item = (Range<usize>, &'out mut [f64])>,
    ) -> bool {
        let (outputs, width) = self.matrix.dim();
        let (mut block, mut image) =
            (Block::new(capacity, width), Padded::zeros(capacity, outputs));
        let (mut shift, offset) = (Shift::new(self.centre.to_vec()), self.offset.to_vec());
        blocks.fold(true, |finite, (range, out)| {
            rows.load_every_row(range, &mut block, Some(&mut shift));
            let used = Slice::from(..block.len);
            let centred = block.values.view().slice_axis_move(Axis(0), used);
            if outputs >= LIBRARY_OUTPUTS {
                let image = (image.view_mut().slice_axis_move(Axis(0), used), Shape::Full);
                let (left, right) = ((centred, Shape::Full), (transposed.view(), Shape::Full));
                multiply_into(image, None, left, right);
            } else {
                set_product(&mut image, centred, transposed, &mut block.lookahead);
            }
            write_shifted(&image, &offset, out);
            finite & all_finite(out)
        })
    }

    /// As [`Self::by_rows`], without a copy.
    fn in_place<'out>(
        &self,
        rows: ArrayView2<f64>,
        transposed: &Padded,
        blocks: impl Iterator<Item = (Range<usize>, &'out mut [f64])>,
    ) -> bool {
        let (centre, offset) =
            (self.centre.to_vec(), Padded::from_view(self.offset.insert_axis(Axis(0))));
        blocks.fold(true, |finite, (range, out)| {
            project(
                out,
                rows.slice_axis(Axis(0), Slice::from(range)),
                &centre,
                transposed,
                &offset,
            );
            finite & all_finite(out)
        })
    }

    /// As [`Self::by_rows`], for one block of sparse rows.
    fn by_entries(&self, split: &Split, transposed: &Padded, mut out: &mut [f64]) -> bool {
        let (columns, outputs) = (&split.dense_columns, self.offset.len());
        let (centre, map) =
            (self.centre.select(Axis(0), columns), transposed.view().select(Axis(0), columns));
        let (mut absent, mut entries) = (self.centre.to_owned(), Entries::default());
        columns.iter().for_each(|&column| absent[column] = 0.0);
        let start = &self.offset - &self.matrix.dot(&absent);
        split.parts(0).fold(true, |finite, part| {
            let mut image = match columns.is_empty() {
                true => Array2::zeros((part.len(), outputs)),
                false => product(&(&split.dense(part.clone()).view() - &centre), &map),
            };
            image += &start;
            split.sparse(part.clone(), &mut entries);
            let out =
                out.split_off_mut(..part.len() * outputs).expect("the parts make up the block");
            out.iter_mut().zip(&image).for_each(|(out, value)| *out = *value);
            for (out, list) in out.chunks_exact_mut(outputs).zip(entries.lists()) {
                list.iter()
                    .for_each(|(column, value)| add_multiple(out, value, transposed.row(column)));
            }
            finite & all_finite(out)
        })
    }

    /// As [`Self::by_rows`], working on transposed blocks.
    fn by_columns<'out>(
        &self,
        rows: &Rows,
        capacity: usize,
        blocks: impl Iterator<Item = (Range<usize>, &'out mut [f64])>,
    ) -> bool {
        let ((outputs, width), centre) = (self.matrix.dim(), self.centre.to_vec());
        let (mut columns, mut image) =
            (Padded::zeros(width, capacity), Padded::zeros(outputs, capacity));
        blocks.fold(true, |finite, (range, out)| {
            let len = range.len();
            rows.copy_transposed(range, &centre, &mut columns);
            self.offset.iter().enumerate().for_each(|(i, &offset)| image.row_mut(i).fill(offset));
            add_product(&mut image, self.matrix, &columns, |_| len, &mut Lookahead::default());
            if outputs == 1 {
                out.copy_from_slice(&image.row(0)[..len]);
            } else {
                for i in 0..outputs {
                    out.chunks_exact_mut(outputs)
                        .zip(image.row(i))
                        .for_each(|(row, &value)| row[i] = value);
                }
            }
            finite & all_finite(out)
        })
    }
}

/// Whether every image that is not finite is that of a row which may be dropped.
fn is_explained_by_gaps(rows: &Rows, range: Range<usize>, images: &[f64]) -> bool {
    let (outputs, mut values) = (images.len() / range.len(), Padded::zeros(1, rows.width()));
    range.zip(images.chunks_exact(outputs)).all(|(row, image)| {
        image.iter().all(|value| value.is_finite()) || {
            rows.copy_to(row..row + 1, 0..rows.width(), &mut values, 0);
            !all_finite(values.row(0)) && rows.excuse(row, values.row(0)).is_ok()
        }
    })
}

fn cleared(memory: &mut [MaybeUninit<f64>]) -> &mut [f64] {
    memory.fill(MaybeUninit::new(0.0));
    // SAFETY: every entry has just been written, and the two types have one layout.
    unsafe { &mut *(std::ptr::from_mut(memory) as *mut [f64]) }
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
