//! Resamples that move the rows of one side: permutations and circular shifts.

use std::ops::Range;

use ndarray::{Array2, Array3, ArrayView2, s};
use pulp::Simd;

use super::Progress;
use super::rough::{LARGEST, Rough, Sum, tile_count};
use super::shuffle::Shuffles;
use super::statistics::{Resamples, Steps, null_distribution};
use crate::kernels::lanes::Matrix;
use crate::kernels::vectors::dot;
use crate::kernels::{Lookahead, Padded, add_product, vectorised};
use crate::linalg::transposed;
use crate::runtime::{chunks, memory};
use crate::{Result, require};

/// Rows gathered at a time, so that they are multiplied while still in cache.
const BLOCK_ROWS: usize = 64;
/// With fewer rows than this, single precision saves too little.
const FEWEST_ROUGH_ROWS: usize = 128;

/// The statistics of each resample, in which the rows of `narrow` move. See [`Steps`] for the columns.
pub fn permuted_null<'a>(
    narrow: ArrayView2<'a, f64>,
    wide: ArrayView2<'a, f64>,
    shuffles: &Shuffles,
    steps: &Steps,
    progress: &Progress,
) -> Result<Array3<f64>> {
    let (left, right, rows) = (wide, narrow, narrow.nrows());
    require!(left.nrows() == rows && shuffles.cover(rows), "the shuffles must cover the rows");
    memory::check_room((left.len() + right.len() + 8 * rows) as f64, "the test")?;
    let entries = left.ncols() * right.ncols();
    let is_narrow = entries + 4 * right.ncols() <= 22;
    let columns = is_narrow.then(|| [transposed(&left), transposed(&right)]);
    let suits = !is_narrow
        && rows >= FEWEST_ROUGH_ROWS.max(entries / 2)
        && rows * entries <= 64 * LARGEST
        && rows * (left.ncols() + 8) <= LARGEST;
    let rough = suits.then(|| [Rough::new(&left), Rough::new(&right)]);
    let (left, right) = (left.view(), right.view());
    let moved = Moved { left, right, rough, columns, shuffles, progress };
    null_distribution(&moved, shuffles.count(), steps, progress)
}

/// The two tables to multiply. `right` is the narrower.
struct Moved<'a, 'orders> {
    left: ArrayView2<'a, f64>,
    right: ArrayView2<'a, f64>,
    /// Both in single precision, if the bits that chance gives are few enough for it.
    rough: Option<[Rough; 2]>,
    /// Both transposed, if they are too narrow to fill vectors along their rows.
    columns: Option<[Array2<f64>; 2]>,
    shuffles: &'a Shuffles<'orders>,
    progress: &'a Progress,
}

impl Resamples for Moved<'_, '_> {
    fn shape(&self) -> (usize, usize) {
        (self.right.ncols(), self.left.ncols())
    }

    fn flops(&self) -> f64 {
        2.0 * self.left.len() as f64 * (self.right.ncols() + 8) as f64
    }

    fn write<S: Simd>(
        &self,
        which: Range<usize>,
        exact: bool,
        out: &mut Matrix<S>,
    ) -> Result<bool> {
        let rough = self.rough.as_ref().filter(|_| !exact);
        let mut order = vec![0; self.left.nrows()];
        for (lane, resample) in which.enumerate() {
            self.shuffles.draw(resample, &mut order);
            let cross = match rough {
                Some(tables) => self.multiply_roughly(tables, &order),
                None => self.multiply(&order)?,
            };
            for j in 0..cross.rows() {
                for (i, &entry) in cross.row(j).iter().enumerate() {
                    out[(i, j)].values[lane] = entry;
                }
            }
            self.progress.check_interrupt()?;
        }
        Ok(rough.is_none())
    }
}

impl Moved<'_, '_> {
    /// `Mᵗ` for one order of the rows.
    fn multiply(&self, order: &[usize]) -> Result<Padded> {
        if let Some(columns) = &self.columns {
            return Ok(multiply_by_columns(columns, order));
        }
        let width = self.right.ncols();
        let mut block = Padded::zeros(BLOCK_ROWS, width);
        let mut cross = Padded::zeros(self.left.ncols(), width);
        let blocks_per_poll = 1 + (1 << 17) / cross.as_slice().len();
        for (done, range) in chunks(0..self.left.nrows(), BLOCK_ROWS).enumerate() {
            for (mut to, row) in block.view_mut().outer_iter_mut().zip(range.clone()) {
                to.assign(&self.right.row(order[row]));
            }
            let left = self.left.slice(s![range, ..]);
            add_product(&mut cross, left.t(), &block, |_| width, &mut Lookahead::default());
            if (done + 1) % blocks_per_poll == 0 {
                self.progress.check_interrupt()?;
            }
        }
        Ok(cross)
    }

    /// The same in single precision.
    fn multiply_roughly(&self, [left, right]: &[Rough; 2], order: &[usize]) -> Padded {
        let terms = (0..).zip(order).map(|(row, &source)| [row, source as u32]);
        let sum = |(rows, columns), tables, terms: Vec<_>| {
            let mut out = Padded::zeros(rows, columns);
            Sum { out: &mut out, tables, terms: &terms }.add();
            out
        };
        let (many, few) = (self.left.ncols(), self.right.ncols());
        if tile_count(many, few) <= tile_count(few, many) {
            return sum((many, few), [left, right], terms.collect());
        }
        let swapped = terms.map(|[i, j]| [j, i]).collect();
        Padded::from_view(sum((few, many), [right, left], swapped).view().t())
    }
}

/// [`Moved::multiply`] with lanes along the rows.
fn multiply_by_columns([left, right]: &[Array2<f64>; 2], order: &[usize]) -> Padded {
    const RUN: usize = 512;
    let (mut cross, mut moved, len) =
        (Padded::zeros(left.nrows(), right.nrows()), [0.0; RUN], left.ncols());
    let [left, right] = [left, right]
        .map(|side| side.as_slice().expect("the transposes are row-major").chunks_exact(len));
    vectorised(
        #[inline(always)]
        || {
            for (j, column) in right.enumerate() {
                for rows in chunks(0..len, RUN) {
                    moved
                        .iter_mut()
                        .zip(&order[rows.clone()])
                        .for_each(|(to, &row)| *to = column[row]);
                    for (i, other) in left.clone().enumerate() {
                        cross.row_mut(i)[j] += dot(&other[rows.clone()], &moved);
                    }
                }
            }
        },
    );
    cross
}
