//! The quick way for ordinary short updates of a stream that forgets nothing.
//!
//! Rows are shifted by the stream's mean as they are read, and summed across updates, with no second
//! copy. That mean belongs to at least about as many rows as the run holds, so however far the new
//! rows lie from it, the distance is part of the total variance and costs no digits.

use ndarray::{Axis, Slice};

use crate::kernels::vectors::all_within;
use crate::kernels::{Lookahead, Padded, add_product, vectorised};
use crate::moments::Moments;
use crate::rows::{Block, Shift, Values, all_finite};
use crate::{Result, require};

/// Wider rows are better served by a library product.
pub const WIDEST: usize = 256;
/// The most rows in an update, and the least weight behind a shift.
pub const SHORT: usize = 128;
/// Long enough to make merging free, short enough to keep rounding small.
const LONGEST: usize = 4096;
/// Shifted values that sum to less than the first, or reach the second, need the careful way.
const ORDINARY: [f64; 2] = [1e-140, 1e150];

pub struct Run {
    shift: Shift,
    /// The sums of the shifted rows. `shift.sums` has those of one update.
    sums: Vec<f64>,
    products: Padded,
    /// The rows in `products`.
    multiplied: usize,
    /// Shifted rows that are not.
    block: Block,
}

impl Run {
    /// A run that follows these rows, if they give it a shift to rely on.
    pub fn after(past: &Moments) -> Option<Self> {
        Self::centre_of(past).map(Self::new)
    }

    /// As [`Self::after`], in this run's memory.
    pub fn restart(mut self, past: &Moments) -> Option<Self> {
        self.shift.centre = Self::centre_of(past)?;
        self.sums.fill(0.0);
        self.products.clear();
        (self.multiplied, self.block.len) = (0, 0);
        Some(self)
    }

    fn centre_of(past: &Moments) -> Option<Vec<f64>> {
        let reliable = past.weight >= SHORT as f64 && past.width() <= WIDEST;
        let centre = reliable.then(|| past.mean().to_vec())?;
        centre.iter().all(|mean| mean.abs() < ORDINARY[1]).then_some(centre)
    }

    fn new(centre: Vec<f64>) -> Self {
        let width = centre.len();
        Self {
            shift: Shift::new(centre),
            sums: vec![0.0; width],
            products: Padded::zeros(width, width),
            multiplied: 0,
            block: Block::new(Self::worth_multiplying(width) + SHORT, width),
        }
    }

    fn worth_multiplying(width: usize) -> usize {
        Block::capacity_for(width) * 3 / 4
    }

    #[inline]
    pub fn is_full(&self, past: &Moments) -> bool {
        let rows = self.multiplied + self.block.len;
        rows >= LONGEST || f64::from(rows as u32) >= past.weight
    }

    /// Adds `len` rows, at most [`SHORT`], if they are ordinary, and says whether they were.
    #[inline]
    pub fn try_add(&mut self, tables: &[Values], len: usize) -> bool {
        let Self { shift, sums, products, multiplied, block } = self;
        if block.len >= Self::worth_multiplying(sums.len()) {
            // Multiplying the last rows only now hides the wait for the new ones.
            tables.iter().for_each(|values| values.look_ahead(0..len, &mut block.lookahead));
            multiply(products, &block.values, block.len, &mut block.lookahead);
            block.lookahead.clear();
            *multiplied += std::mem::take(&mut block.len);
        }
        let mut column = 0;
        for values in tables {
            values.copy_to(0..len, &mut block.values, (block.len, column), Some(shift));
            column += values.dim().1;
        }
        let stride = block.values.stride();
        let added = &block.values.as_slice()[block.len * stride..][..len * stride];
        let ordinary = vectorised(
            #[inline(always)]
            || {
                let sizeable = |sum: f64| (sum == 0.0) | (sum.abs() > ORDINARY[0]);
                let ordinary = all_within(added, ORDINARY[1])
                    & shift.sums.iter().fold(true, |all, &sum| all & sizeable(sum));
                for (total, sum) in sums.iter_mut().zip(&mut shift.sums) {
                    *total += if ordinary { *sum } else { 0.0 };
                    *sum = 0.0;
                }
                ordinary
            },
        );
        block.len += if ordinary { len } else { 0 };
        ordinary
    }

    pub fn moments(&self) -> Moments {
        let (width, rows) = (self.sums.len(), self.multiplied + self.block.len);
        let mut moments = Moments::empty(width);
        if rows == 0 {
            return moments;
        }
        let mut products = self.products.clone();
        multiply(&mut products, &self.block.values, self.block.len, &mut Lookahead::default());
        (moments.rows, moments.weight, moments.squared_weight) =
            (rows as u64, rows as f64, rows as f64);
        moments.set_from_sums(&self.shift.centre, &self.sums, &products);
        moments
    }

    /// Format 1 saved a run: the rows multiplied, then the shift, the sums, the products and the other rows.
    pub fn restore(saved: &[f64], width: usize) -> Result<Self> {
        let len = (saved.len().saturating_sub(1) / width).saturating_sub(2 + width);
        require!(
            width <= WIDEST
                && saved.len() == 1 + (2 + width + len) * width
                && len <= Self::worth_multiplying(width) + SHORT
                && (0.0..=(LONGEST + SHORT) as f64).contains(&saved[0])
                && all_finite(saved),
            "the saved sums do not fit the stream"
        );
        let mut rows = saved[1..].chunks_exact(width);
        let mut next = || rows.next().expect("the length was checked");
        let mut run = Self::new(next().to_vec());
        run.sums.copy_from_slice(next());
        (0..width).for_each(|i| run.products.row_mut(i).copy_from_slice(next()));
        (0..len).for_each(|i| run.block.values.row_mut(i).copy_from_slice(next()));
        (run.multiplied, run.block.len) = (saved[0] as usize, len);
        Ok(run)
    }
}

fn multiply(products: &mut Padded, rows: &Padded, len: usize, lookahead: &mut Lookahead) {
    let used = rows.view().slice_axis_move(Axis(0), Slice::from(..len));
    add_product(products, used.t(), rows, |i| i + 1, lookahead);
}
