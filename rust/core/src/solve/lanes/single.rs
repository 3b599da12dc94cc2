//! One tiny problem, in the first lane of a batch that is kept between calls. At this size the
//! main solver spends most of its time allocating, so seven idle lanes are the lesser waste.

use std::any::Any;
use std::cell::Cell;

use pulp::{Simd, WithSimd};

use super::{Batch, Origin, fills_lanes, suits_lanes};
use crate::moments::Sample;
use crate::rows::Layout;
use crate::runtime::error::Obstacle;
use crate::runtime::shortcut::Shortcut;
use crate::solve::Answer;
use crate::whiten::{Choice, Input, Options};
use crate::{Error, Result, kernels};

thread_local! {
    static KEPT: Cell<Option<Box<dyn Any>>> = const { Cell::new(None) };
}

pub fn suits(layout: &Layout, options: &Options) -> bool {
    Shortcut::SingleLane.is_on() && fills_lanes(1, layout.width()) && suits_lanes(layout, options)
}

pub fn solve<A: Answer>(input: &mut Input, options: &Options, choice: Choice) -> Result<A> {
    input.sum(options)?;
    let mut answer = None;
    if suits_lanes(input.layout, options) {
        kernels::arch().dispatch(Single { input, options, choice, answer: &mut answer });
    }
    answer.ok_or(Error::Unresolved(Obstacle::UnsoundLane))
}

struct Single<'a, 'input, A> {
    input: &'a Input<'input>,
    options: &'a Options,
    choice: Choice,
    answer: &'a mut Option<A>,
}

impl<A: Answer> WithSimd for Single<'_, '_, A> {
    type Output = ();

    fn with_simd<S: Simd>(self, simd: S) {
        let Self { input, options, choice, answer } = self;
        let origin = match input.given {
            Some(given) => Origin::Given(given.precision),
            None if input.has_rows() => Origin::Rows,
            None => Origin::Moments,
        };
        let kept = KEPT.take().and_then(|batch| batch.downcast::<Batch<S>>().ok());
        let kept = kept.filter(|batch| batch.serves(input.layout, origin, options));
        let mut batch =
            kept.unwrap_or_else(|| Box::new(Batch::new(simd, input.layout, origin, options)));
        let sample = match (input.given, input.known_moments()) {
            (Some(given), _) => {
                batch.load_matrices(given.matrix.insert_axis(ndarray::Axis(0)));
                batch.load_given(0, given.mean, given.n_samples);
                Sample::of_count(given.n_samples)
            }
            (None, Some((moments, precision))) => batch.load(0, moments, precision),
            (None, None) => return,
        };
        let found = A::from_bits(|| Some(batch.solve_bits()[0])).unwrap_or_else(|| {
            batch.solve_pairs();
            A::from_pairs(batch.pairs(0, sample, choice))
        });
        *answer = batch.is_sound(0).then_some(found);
        KEPT.set(Some(batch));
    }
}
