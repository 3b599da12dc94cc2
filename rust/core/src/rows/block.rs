//! A few rows in cache, as float64.

use ndarray::{ArrayView2, ArrayViewMut2, Axis, Slice};

use super::Shift;
use crate::kernels::{Lookahead, Padded, vectorised};

/// Scratch space for some rows as float64.
pub struct Block {
    pub values: Padded,
    /// One per row held, or empty for unit weights.
    pub weights: Vec<f64>,
    /// Rows held.
    pub len: usize,
    /// Incomplete rows left out.
    pub dropped: usize,
    pub lookahead: Lookahead,
}

impl Block {
    pub fn new(capacity: usize, width: usize) -> Self {
        let values = Padded::zeros(capacity, width);
        Self { values, weights: Vec::new(), len: 0, dropped: 0, lookahead: Lookahead::default() }
    }

    /// Rows per block: few enough to stay in cache, and enough to pay for setting up a tile.
    pub fn capacity_for(width: usize) -> usize {
        (2048 / width.next_multiple_of(8).max(1)).max(96).next_multiple_of(8)
    }

    pub fn view(&self) -> ArrayView2<'_, f64> {
        self.values.view().slice_axis_move(Axis(0), Slice::from(..self.len))
    }

    pub fn view_mut(&mut self) -> ArrayViewMut2<'_, f64> {
        self.values.view_mut().slice_axis_move(Axis(0), Slice::from(..self.len))
    }

    /// Shifts each row, adds it to the sums, and scales it by the root of its weight.
    pub fn shift_and_weigh(&mut self, Shift { centre, sums }: &mut Shift) {
        let Self { values, weights, len, .. } = self;
        let stride = values.stride();
        let values = &mut values.as_mut_slice()[..*len * stride];
        let mut roots = [1.0; 32];
        vectorised(
            #[inline(always)]
            || {
                for (group, rows) in values.chunks_mut(roots.len() * stride).enumerate() {
                    let weights = weights.get(group * roots.len()..).unwrap_or_default();
                    roots.iter_mut().zip(weights).for_each(|(root, weight)| *root = weight.sqrt());
                    // A cache line of columns at a time, so that shifts and sums stay in registers.
                    for (strip, (centre, totals)) in
                        centre.chunks(8).zip(sums.chunks_mut(8)).enumerate()
                    {
                        let centre: [f64; 8] =
                            std::array::from_fn(|j| centre.get(j).copied().unwrap_or(0.0));
                        let mut sums = [0.0; 8];
                        for (row, root) in rows.chunks_exact_mut(stride).zip(&roots) {
                            let line = &mut row.as_chunks_mut::<8>().0[strip];
                            for j in 0..8 {
                                line[j] = (line[j] - centre[j]) * root;
                                sums[j] += line[j] * root;
                            }
                        }
                        totals.iter_mut().zip(sums).for_each(|(total, sum)| *total += sum);
                    }
                }
            },
        );
    }
}
