//! Inference: is a pair real, how sure are its numbers, and does it hold on new rows?
//!
//! Resample number `i` depends only on the seed and on `i`, and results are merged in a fixed order,
//! so a seed gives the same answer on any number of threads.

mod axes;
mod bootstrap;
mod cross_validate;
mod gaussianize;
mod held_out;
mod intervals;
mod refit;
mod rough;
mod serial;
mod shuffle;
mod step_down;
mod wilks;

pub use bootstrap::{Plan, bootstrap};
pub use cross_validate::{Trial, cross_validate};
pub use gaussianize::gaussianize_rows;
pub(crate) use held_out::correlation;
pub use intervals::Intervals;
use rand::{Rng, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;
pub use serial::Autocorrelation;
pub use shuffle::{Class, Movement, Shuffles};
pub use step_down::{StepDown, step_down};
pub use wilks::{Wilks, wilks};

use crate::Result;
use crate::rows::Rows;
use crate::runtime::Progress;
pub use axes::Scores;

/// The indices of the rows that count, once every value has been checked.
pub fn usable_rows(rows: &Rows) -> Result<Vec<usize>> {
    crate::runtime::memory::check_room(2.0 * rows.len() as f64, "the list of usable rows")?;
    let mut usable = Vec::with_capacity(rows.len());
    rows.usable(|_, kept| usable.extend_from_slice(kept))?;
    Ok(usable)
}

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
