//! One tiny problem, in the first lane of a batch that is kept between calls. At this size the
//! main solver spends most of its time allocating, so seven idle lanes are the lesser waste.

use std::any::Any;
use std::cell::Cell;

use ndarray::Axis;
use pulp::{Simd, WithSimd};

use super::batch::{Batch, Origin, fills_lanes, suits_lanes};
use super::lanes::Lanes;
use super::{Covariances, Members};
use crate::moments::Moments;
use crate::pairs::{Answer, Covariance, Options, Sample};
use crate::simd;

thread_local! {
    static KEPT: Cell<Option<(Shape, Box<dyn Any>)>> = const { Cell::new(None) };
}

type Shape = ([usize; 2], Origin, Options);

/// The answer for a given covariance, or `None` if the main solver must give it.
pub fn try_covariance<A: Answer>(given: &Covariance, options: &Options) -> Option<A> {
    let (width, split) = (given.matrix.nrows(), given.split);
    if !given.matrix.is_square() || given.mean.is_some_and(|mean| mean.len() != width) {
        return None;
    }
    let stack = Covariances {
        matrices: given.matrix.insert_axis(Axis(0)),
        split,
        means: given.mean.map(|mean| mean.insert_axis(Axis(0))),
        n_samples: given.n_samples.as_ref().map(|n| ndarray::aview1(std::slice::from_ref(n))),
        precision: given.precision,
    };
    let shape = (stack.widths(), Origin::Given(given.precision), *options);
    attempt(shape, Input::Given(&stack), Sample::of_count(given.n_samples))
}

/// The answer for some moments, or `None` if the main solver must give it.
pub fn try_moments<A: Answer>(
    moments: &Moments,
    split: usize,
    origin: Origin,
    options: &Options,
) -> Option<A> {
    let sample = Sample::counted(moments.rows, moments.weight, moments.dropped).ok()?;
    attempt(
        ([split, moments.width().checked_sub(split)?], origin, *options),
        Input::Summed(moments),
        sample,
    )
}

fn attempt<A: Answer>(shape: Shape, input: Input, sample: Sample) -> Option<A> {
    let ([p, q], _, options) = shape;
    let suits = p.min(q) > 0
        && fills_lanes(1, p + q)
        && suits_lanes(p + q, &options)
        && options.check(p, q).is_ok();
    let mut answer = None;
    if suits {
        simd::arch().dispatch(Single { shape, input, sample, answer: &mut answer });
    }
    answer
}

enum Input<'a, 'view> {
    Given(&'a Covariances<'view>),
    Summed(&'a Moments),
}

struct Single<'a, 'view, A> {
    shape: Shape,
    input: Input<'a, 'view>,
    sample: Sample,
    answer: &'a mut Option<A>,
}

impl<A: Answer> WithSimd for Single<'_, '_, A> {
    type Output = ();

    fn with_simd<S: Simd>(self, simd: S) {
        let (widths, origin, options) = self.shape;
        let kept = KEPT.take().filter(|(shape, _)| *shape == self.shape);
        let kept = kept.and_then(|(_, batch)| batch.downcast::<Batch<S>>().ok());
        let mut batch =
            kept.unwrap_or_else(|| Box::new(Batch::new(simd, widths, origin, &options)));
        batch.mean.fill(Lanes::splat(simd, 0.0));
        match self.input {
            Input::Given(stack) => drop(stack.load(0..1, &mut batch)),
            Input::Summed(moments) => batch.load(0, moments),
        }
        let answer = A::from_bits(|| Some(batch.solve_bits()[0]));
        let answer = answer.unwrap_or_else(|| {
            batch.solve_pairs();
            A::from_pairs(batch.pairs(0, self.sample))
        });
        *self.answer = batch.is_sound(0).then_some(answer);
        KEPT.set(Some((self.shape, batch)));
    }
}
