//! Resamples that flip the signs of one side's blocks, and so need only each block's products.

use std::ops::Range;

use ndarray::{Array3, ArrayView2, ArrayView3};
use pulp::Simd;
use rand::Rng;

use super::statistics::{Resamples, Steps, null_distribution};
use super::{Progress, generator};
use crate::kernels::lanes::{LANES, Matrix};
use crate::kernels::{Lookahead, Padded, set_product};
use crate::runtime::chunks;
use crate::{Result, require};

/// Entries made at a time, which stay in the first-level cache.
const STRIP: usize = 256;

/// The statistics of each resample. `products` holds each block's share of `M`; see [`Steps`].
///
/// Flipping every sign changes nothing, so the last block keeps its own. If that leaves no more
/// patterns than are `wanted`, each is taken once.
pub fn flipped_null(
    products: ArrayView3<f64>,
    (wanted, seed): (usize, u64),
    steps: &Steps,
    progress: &Progress,
) -> Result<Array3<f64>> {
    let (blocks, narrow, wide) = products.dim();
    require!((1..=64).contains(&blocks), "give 1 to 64 blocks");
    let flat = products.to_shape((blocks, narrow * wide)).expect("as many entries");
    let others = (1_u64 << (blocks - 1)) - 1;
    let seed = (others > wanted as u64).then_some(seed);
    let flips = Flips { products: flat.view(), shape: (narrow, wide), others, seed };
    null_distribution(&flips, others.min(wanted as u64) as usize, steps, progress)
}

struct Flips<'a> {
    /// A row for each block.
    products: ArrayView2<'a, f64>,
    shape: (usize, usize),
    /// A bit for each block that may flip.
    others: u64,
    /// `None` to take the patterns in turn.
    seed: Option<u64>,
}

impl Resamples for Flips<'_> {
    fn shape(&self) -> (usize, usize) {
        self.shape
    }

    fn flops(&self) -> f64 {
        2.0 * self.products.len() as f64
    }

    fn write<S: Simd>(&self, which: Range<usize>, _: bool, out: &mut Matrix<S>) -> Result<bool> {
        let mut signs = Padded::zeros(self.products.nrows(), LANES);
        for (lane, resample) in which.enumerate() {
            let random = self.seed.filter(|_| resample > 0).map(|seed| generator(seed, resample));
            let pattern = self.others & random.map_or(resample as u64, |mut bits| bits.next_u64());
            for block in 0..signs.rows() {
                signs.row_mut(block)[lane] = if pattern >> block & 1 == 1 { -1.0 } else { 1.0 };
            }
        }
        let mut sums = Padded::zeros(STRIP, LANES);
        for strip in chunks(0..out.entries.len(), STRIP) {
            let products = self.products.slice(ndarray::s![.., strip.clone()]);
            set_product(&mut sums, products.t(), &signs, &mut Lookahead::default());
            for (row, entry) in out.entries[strip].iter_mut().enumerate() {
                entry.values.copy_from_slice(sums.row(row));
            }
        }
        Ok(true)
    }
}
