//! Where a stack's answers go: arrays of the caller's, with the members along the first axis.

use std::ops::Range;

use ndarray::{ArrayRef, Dimension};
use pulp::Simd;

use super::batch::{Batch, bits, bits_suit_lanes, suits_lanes};
use super::lanes::{Lanes, separate};
use crate::pairs::{Answer, Bits, Options, Pairs, Sample};

/// Space for the answers of consecutive members.
pub trait Results: Sized + Send {
    type Answer: Answer;

    /// Whether problems of this width and with these options should be solved in lanes.
    const SUIT_LANES: fn(usize, &Options) -> bool;

    /// Splits off the space of the first `count` members.
    fn take(&mut self, count: usize) -> Self;

    /// Solves a batch, whose first lanes hold the members at `places`.
    fn solve_batch<S: Simd>(
        &mut self,
        places: Range<usize>,
        batch: &mut Batch<S>,
        samples: &[Sample],
    );

    fn put(&mut self, place: usize, answer: Self::Answer);
}

/// The total bits of each member.
impl Results for &mut [f64] {
    type Answer = Bits;
    const SUIT_LANES: fn(usize, &Options) -> bool = bits_suit_lanes;

    fn take(&mut self, count: usize) -> Self {
        self.split_off_mut(..count).unwrap_or_default()
    }

    fn solve_batch<S: Simd>(&mut self, places: Range<usize>, batch: &mut Batch<S>, _: &[Sample]) {
        self[places.clone()].copy_from_slice(&batch.solve_bits()[..places.len()]);
    }

    fn put(&mut self, place: usize, Bits(bits): Bits) {
        self[place] = bits;
    }
}

/// One member of [`Pairs`] for a whole stack, row-major. If empty it is not wanted.
#[derive(Default)]
pub struct Field<'a> {
    entries: &'a mut [f64],
    /// The entries for each member.
    size: usize,
}

impl<'a> Field<'a> {
    pub fn new(entries: &'a mut [f64], members: usize) -> Self {
        Self { size: entries.len() / members.max(1), entries }
    }

    fn take(&mut self, count: usize) -> Self {
        Self { entries: self.entries.take(count * self.size), size: self.size }
    }

    fn at(&mut self, places: &Range<usize>) -> &mut [f64] {
        &mut self.entries[places.start * self.size..places.end * self.size]
    }

    fn put_lanes<S>(&mut self, places: &Range<usize>, lanes: &[Lanes<S>]) {
        separate(&lanes[..self.size], self.at(places));
    }

    /// Pads with zeros.
    fn put<D: Dimension>(&mut self, place: usize, values: &ArrayRef<f64, D>) {
        let values = values.as_standard_layout();
        let (values, space) = (values.as_slice().unwrap_or_default(), self.at(&(place..place + 1)));
        let (filled, rest) = space.split_at_mut(values.len().min(space.len()));
        filled.copy_from_slice(&values[..filled.len()]);
        rest.fill(0.0);
    }
}

/// The pairs of every member, padded with zeros. Fields in twos are for x and for y.
pub struct StackedPairs<'a> {
    pub correlations: Field<'a>,
    pub information: Field<'a>,
    pub maps: [Field<'a>; 2],
    pub loadings: [Field<'a>; 2],
    pub means: [Field<'a>; 2],
    pub spreads: [Field<'a>; 2],
    /// The ranks of x and y and, where there is room, the total weight, the rows dropped and the
    /// rank of the confounds.
    pub counts: Field<'a>,
    pub confound_mean: Field<'a>,
    pub confound_coefficients: Field<'a>,
}

impl StackedPairs<'_> {
    fn put_counts(&mut self, place: usize, [x_rank, y_rank]: [usize; 2], sample: &Sample) {
        let counts = [
            x_rank as f64,
            y_rank as f64,
            sample.n_samples.unwrap_or(0.0),
            sample.dropped as f64,
            sample.confound_rank as f64,
        ];
        self.counts.at(&(place..place + 1)).iter_mut().zip(counts).for_each(|(to, c)| *to = c);
    }
}

impl Results for StackedPairs<'_> {
    type Answer = Pairs;
    const SUIT_LANES: fn(usize, &Options) -> bool = suits_lanes;

    fn take(&mut self, count: usize) -> Self {
        Self {
            correlations: self.correlations.take(count),
            information: self.information.take(count),
            maps: self.maps.each_mut().map(|field| field.take(count)),
            loadings: self.loadings.each_mut().map(|field| field.take(count)),
            means: self.means.each_mut().map(|field| field.take(count)),
            spreads: self.spreads.each_mut().map(|field| field.take(count)),
            counts: self.counts.take(count),
            confound_mean: self.confound_mean.take(count),
            confound_coefficients: self.confound_coefficients.take(count),
        }
    }

    fn solve_batch<S: Simd>(
        &mut self,
        places: Range<usize>,
        batch: &mut Batch<S>,
        samples: &[Sample],
    ) {
        batch.solve_pairs();
        self.correlations.put_lanes(&places, batch.correlations());
        let pairs = self.information.at(&places).iter_mut().zip(self.correlations.at(&places));
        pairs.for_each(|(information, correlation)| *information = bits(*correlation));
        let widths = batch.sides.each_ref().map(|side| side.map.columns);
        for (index, side) in batch.sides.iter().enumerate() {
            self.maps[index].put_lanes(&places, &side.map.entries);
            self.loadings[index].put_lanes(&places, &side.loadings.entries);
            self.means[index].put_lanes(&places, &batch.mean[index * widths[0]..]);
            self.spreads[index].put_lanes(&places, &batch.spread[index * widths[0]..]);
        }
        places.zip(samples).for_each(|(place, sample)| self.put_counts(place, widths, sample));
    }

    fn put(&mut self, place: usize, pairs: Pairs) {
        self.correlations.put(place, &pairs.correlations);
        self.information.put(place, &pairs.information);
        for (index, side) in [&pairs.x, &pairs.y].into_iter().enumerate() {
            self.maps[index].put(place, &side.map);
            self.loadings[index].put(place, &side.loadings);
            self.means[index].put(place, &side.mean);
            self.spreads[index].put(place, &side.spread);
        }
        self.put_counts(place, [pairs.x.rank, pairs.y.rank], &pairs.sample);
        if let Some(confounds) = &pairs.confounds {
            self.confound_mean.put(place, &confounds.mean);
            self.confound_coefficients.put(place, &confounds.coefficients);
        }
    }
}
