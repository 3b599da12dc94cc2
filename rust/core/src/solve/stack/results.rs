//! Where a stack's answers go: arrays of the caller's, with the members along the first axis.

use std::ops::Range;

use pulp::Simd;

use crate::kernels::lanes::separate;
use crate::moments::Sample;
use crate::rows::Layout;
use crate::solve::fields::{Field, Quantity};
use crate::solve::lanes::{Batch, bits_suit_lanes, suits_lanes};
use crate::solve::{Answer, Bits, Pairs};
use crate::whiten::{Options, rules};

/// Space for the answers of consecutive members.
pub trait Results: Sized + Send {
    type Answer: Answer;

    /// Whether problems of this layout and with these options should be solved in lanes.
    const SUIT_LANES: fn(&Layout, &Options) -> bool;

    /// Splits off the space of the first `count` members.
    fn take(&mut self, count: usize) -> Self;

    /// Solves a batch, whose first lanes hold the members at `places`.
    fn solve_batch<S: Simd>(
        &mut self,
        places: Range<usize>,
        batch: &mut Batch<S>,
        samples: &[Sample],
    );

    fn put(&mut self, place: usize, answer: Self::Answer, options: &Options);
}

/// The total bits of each member.
impl Results for &mut [f64] {
    type Answer = Bits;
    const SUIT_LANES: fn(&Layout, &Options) -> bool = bits_suit_lanes;

    fn take(&mut self, count: usize) -> Self {
        self.split_off_mut(..count).expect("there is space for every member")
    }

    fn solve_batch<S: Simd>(&mut self, places: Range<usize>, batch: &mut Batch<S>, _: &[Sample]) {
        self[places.clone()].copy_from_slice(&batch.solve_bits()[..places.len()]);
    }

    fn put(&mut self, place: usize, Bits(bits): Bits, _: &Options) {
        self[place] = bits;
    }
}

/// One field of every member, row-major, and padded with zeros where a member has fewer pairs.
pub struct Stacked<'a> {
    pub field: &'static Field,
    pub entries: &'a mut [f64],
    /// The entries for each member.
    pub size: usize,
}

/// Any of the fields that are not shared.
impl Results for Vec<Stacked<'_>> {
    type Answer = Pairs;
    const SUIT_LANES: fn(&Layout, &Options) -> bool = suits_lanes;

    fn take(&mut self, count: usize) -> Self {
        self.iter_mut()
            .map(|all| Stacked { entries: all.entries.take(count * all.size), ..*all })
            .collect()
    }

    fn solve_batch<S: Simd>(
        &mut self,
        places: Range<usize>,
        batch: &mut Batch<S>,
        samples: &[Sample],
    ) {
        batch.solve_pairs();
        for Stacked { field, entries, size } in self {
            let out = &mut entries[places.start * *size..places.end * *size];
            if let Some(lanes) = batch.lanes_of(field.quantity) {
                separate(&lanes[..*size], out);
            }
            let counts = out.iter_mut().zip(samples);
            match field.quantity {
                Quantity::Information => out.iter_mut().for_each(|r| *r = rules::bits_of(*r)),
                Quantity::Rank => {
                    out.as_chunks_mut().0.fill(batch.widths().map(|width| width as f64))
                }
                Quantity::Doubted | Quantity::CrossLoadings(_) => out.fill(0.0),
                Quantity::Samples => {
                    counts.for_each(|(n, sample)| *n = sample.n_samples.unwrap_or(0.0))
                }
                Quantity::RowsDropped => counts.for_each(|(n, sample)| *n = sample.dropped as f64),
                Quantity::FractionalWeights => {
                    counts.for_each(|(flag, sample)| *flag = sample.has_fractional_weights().into())
                }
                _ => {}
            }
        }
    }

    fn put(&mut self, place: usize, mut pairs: Pairs, options: &Options) {
        for Stacked { field, entries, size } in self {
            let values = field.take(&mut pairs, options).entries();
            let (filled, rest) = entries[place * *size..][..*size].split_at_mut(values.len());
            filled.copy_from_slice(&values);
            rest.fill(0.0);
        }
    }
}
