//! Inference: is a pair real, how sure are its numbers, and does it hold on new rows?
//!
//! Resample number `i` depends only on the seed and on `i`, and results are merged in a fixed order,
//! so a seed gives the same answer on any number of threads.

mod autoregression;
mod axes;
mod bootstrap;
mod cross_validate;
mod flip;
mod gaussianize;
mod held_out;
mod permute;
mod resampled;
mod rough;
mod shuffle;
mod statistics;

pub use autoregression::{Autoregression, autoregression};
pub use axes::{Scores, score_maps};
pub use bootstrap::{Draws, Plan, Solver, bootstrap};
pub use cross_validate::{Trial, cross_validate};
pub use flip::flipped_null;
pub use gaussianize::gaussianize_rows;
pub(crate) use held_out::correlation;
pub use held_out::{Kind, Refit};
pub use permute::permuted_null;
use rand::{Rng, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;
pub use resampled::{Labelled, Resampled, Summed};
pub use shuffle::{Class, Shuffles};
pub use statistics::Steps;

use crate::runtime::Progress;

/// The random numbers of one resample.
fn generator(seed: u64, resample: usize) -> Xoshiro256PlusPlus {
    // An odd multiplier, so that neighbouring seeds share no resamples.
    Xoshiro256PlusPlus::seed_from_u64(seed ^ (resample as u64).wrapping_mul(0xD134_2543_DE82_EF95))
}

/// A number below `bound`, uniform to one part in 2⁶⁴ / `bound`. `rand` is exact, at twice the cost.
#[inline(always)]
fn below(random: &mut Xoshiro256PlusPlus, bound: usize) -> usize {
    ((u128::from(random.next_u64()) * bound as u128) >> 64) as usize
}
