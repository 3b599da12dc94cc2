//! Eight tiles of windows at once, one per lane, for steps so short that a merge per step would
//! cost more than the solver.
//!
//! Rows are summed about the mean of their tile's core. That lies inside every window of the tile,
//! so a row outside a window leaves no trace in it.

use std::ops::Range;

use pulp::Simd;

use super::slide::Windows;
use crate::kernels::Padded;
use crate::kernels::lanes::{LANES, Lanes, Matrix, Number, compiled, unrolled};
use crate::moments::{FARTHEST_SQUARED_OFFSET, Moments};
use crate::rows::Rows;
use crate::solve::lanes::Batch;
use crate::stream::range::SMALLEST_VARIANCE;

/// The lanes in a tile's sums that fit a second-level cache comfortably.
const CACHED_LANES: usize = 7000;

/// Sums are the packed lower triangle of `Σ a aᵗ` with `a = (1, row − origin)`: a count, then each
/// column's sum followed by its products.
pub struct Tiles<S> {
    size: usize,
    origin: Vec<Lanes<S>>,
    /// For each window of the tile, the sums of its rows up to the end of the core.
    suffixes: Matrix<S>,
    /// The sums of the current window's rows after the core.
    prefix: Vec<Lanes<S>>,
    /// The `a` of each row before the core, and later of each row after it.
    edge: Matrix<S>,
    /// The same rows as they were read, one lane after another.
    scratch: Padded,
    /// The sum of each column in the current window.
    sums: Vec<Lanes<S>>,
}

fn packed_len(width: usize) -> usize {
    (width + 1) * (width + 2) / 2
}

/// The windows in a tile, if tiles pay. The core is then at least half of each window.
pub fn tile_size(width: usize, windows: &Windows) -> Option<usize> {
    let cached = CACHED_LANES / (packed_len(width) + windows.step.saturating_mul(width + 1));
    let size = cached.clamp(8, 128).min(windows.length / windows.step / 2 + 1);
    (size > 2 && windows.step <= 32).then_some(size)
}

impl<S: Simd> Tiles<S> {
    pub fn new(simd: S, width: usize, size: usize, step: usize) -> Self {
        let (zero, edge) = (Lanes::splat(simd, 0.0), (size - 1) * step);
        Self {
            size,
            origin: vec![zero; width],
            suffixes: Matrix::zeros(simd, size, packed_len(width)),
            prefix: vec![zero; packed_len(width)],
            edge: Matrix::zeros(simd, edge, width + 1),
            scratch: Padded::zeros(LANES * edge, width),
            sums: vec![zero; width],
        }
    }

    pub fn set_core(&mut self, lane: usize, core: &Moments) {
        let (width, count, mean) = (core.width(), core.weight, core.mean());
        // What rounding the mean to one float64 left over.
        let rest = |j: usize| core.origin[j] - mean[j] + core.offset[j];
        let mut sums = self.suffixes.row_mut(self.size - 1).iter_mut();
        let mut put = |sum: f64| sums.next().map(|entry| entry.values[lane] = sum);
        put(count);
        for (i, products) in core.products.chunks_exact(width).enumerate() {
            self.origin[i].values[lane] = mean[i];
            put(count * rest(i));
            for (j, product) in products[..=i].iter().enumerate() {
                put(count * (product + rest(i) * rest(j)));
            }
        }
    }

    /// Prepares the first window of each tile, after [`Self::set_core`] for each. The tiles are
    /// consecutive, and `firsts` has their first windows.
    pub fn begin(&mut self, rows: &Rows, windows: &Windows, firsts: Range<usize>) {
        let firsts = firsts.step_by(self.size);
        self.load_edge(rows, firsts.clone().map(|first| windows.rows(first).start));
        compiled(
            self.edge.simd,
            #[inline(always)]
            || {
                for window in (0..self.size - 1).rev() {
                    let [sums, later] = self.suffixes.two_rows(window, window + 1);
                    add_row(sums, Some(later), self.edge.row(window * windows.step));
                    for row in window * windows.step + 1..(window + 1) * windows.step {
                        add_row(sums, None, self.edge.row(row));
                    }
                }
                self.prefix.fill(Lanes::splat(self.edge.simd, 0.0));
            },
        );
        self.load_edge(rows, firsts.map(|first| windows.rows(first).end));
    }

    /// Lanes past the end of the rows keep what they held; they belong to no window.
    fn load_edge(&mut self, rows: &Rows, starts: impl Iterator<Item = usize>) {
        for (lane, start) in starts.enumerate() {
            let range = start..rows.len().min(start + self.edge.rows);
            if !range.is_empty() {
                rows.copy_to(range, 0..rows.width(), &mut self.scratch, lane * self.edge.rows);
            }
        }
        let (simd, stride, width) = (self.edge.simd, self.scratch.stride(), self.origin.len());
        let size = self.edge.rows * stride;
        compiled(
            simd,
            #[inline(always)]
            || {
                let (zero, infinity) = (Lanes::splat(simd, 0.0), Lanes::splat(simd, f64::INFINITY));
                let lanes: [&[f64]; LANES] =
                    std::array::from_fn(|lane| &self.scratch.as_slice()[lane * size..][..size]);
                for (i, row) in self.edge.entries.chunks_exact_mut(width + 1).enumerate() {
                    let mut complete = zero.all(1.0);
                    for ((entry, &origin), at) in
                        row[1..].iter_mut().zip(&self.origin).zip(i * stride..size)
                    {
                        let mut value = zero;
                        for (value, lane) in value.values.iter_mut().zip(lanes) {
                            *value = lane[at];
                        }
                        complete = value.if_below(infinity, complete, zero);
                        *entry = value - origin;
                    }
                    row[0] = complete;
                    if (zero.all(1.0) - complete).any() {
                        for entry in row {
                            *entry = zero.if_below(complete, *entry, zero);
                        }
                    }
                }
            },
        );
    }

    /// Moves on to this window of each tile, from the one before.
    pub fn advance(&mut self, window: usize, step: usize) {
        compiled(
            self.edge.simd,
            #[inline(always)]
            || {
                for row in window.saturating_sub(1) * step..window * step {
                    add_row(&mut self.prefix, None, self.edge.row(row));
                }
            },
        );
    }

    /// Puts the current window of each tile in the batch. Says for each lane whether that is
    /// accurate; if not, which takes a core that is mostly missing, its rows must be summed alone.
    pub fn fill(&mut self, window: usize, batch: &mut Batch<S>) -> [bool; LANES] {
        let accurate = compiled(
            self.edge.simd,
            #[inline(always)]
            || {
                unrolled!(
                    width = self.origin.len(),
                    [2, 3, 4, 5, 6, 7, 8, 9, 10],
                    self.fill_lanes(width, window, batch)
                )
            },
        );
        accurate.values.map(|flag| flag == 1.0)
    }

    #[inline(always)]
    fn fill_lanes(&mut self, width: usize, window: usize, batch: &mut Batch<S>) -> Lanes<S> {
        let len = packed_len(width);
        let (suffix, prefix) = (&self.suffixes.row(window)[..len], &self.prefix[..len]);
        let (sums, origin, mean) =
            (&mut self.sums[..width], &self.origin[..width], &mut batch.mean[..width]);
        let covariance = &mut batch.covariance.entries[..width * width];
        let count = suffix[0] + prefix[0];
        let (zero, share, unbiased) =
            (count.all(0.0), count.reciprocal(), (count - 1.0).reciprocal());
        let (mut accurate, mut least) = (count.all(1.0).below(count), count.all(1.0));
        for i in 0..width {
            let at = packed_len(i);
            sums[i] = suffix[at] + prefix[at];
            let offset = sums[i] * share;
            mean[i] = origin[i] + offset;
            for j in 0..i + 1 {
                let products = suffix[at + 1 + j] + prefix[at + 1 + j];
                covariance[i * width + j] = products.minus_product(offset, sums[j]) * unbiased;
            }
            let variance = covariance[i * width + i];
            accurate =
                (variance * FARTHEST_SQUARED_OFFSET).if_below(offset * offset, zero, accurate);
            accurate = variance.if_below(zero.all(f64::INFINITY), accurate, zero);
            least = least.min(zero.if_below(variance, variance, least));
        }
        batch.rows = count;
        least.if_below(zero.all(SMALLEST_VARIANCE), zero, accurate)
    }
}

/// Sets `sums` to those of one row more than `before`, or than themselves.
#[inline(always)]
fn add_row<S: Simd>(sums: &mut [Lanes<S>], before: Option<&[Lanes<S>]>, row: &[Lanes<S>]) {
    unrolled!(len = row.len(), [3, 4, 5, 6, 7, 8, 9, 10, 11], {
        let (sums, row) = (&mut sums[..packed_len(len - 1)], &row[..len]);
        let before = before.map(|before| &before[..sums.len()]);
        for (i, &value) in row.iter().enumerate() {
            for (j, &other) in row[..i + 1].iter().enumerate() {
                let at = i * (i + 1) / 2 + j;
                sums[at] = before.unwrap_or(sums)[at].plus_product(value, other);
            }
        }
    })
}
