//! What a stream knows at one moment.

use ndarray::{Array1, Array2};

use super::range::check_resolved;
use super::seen::Seen;
use super::settings::{Settings, WeightKind};
use crate::moments::{Moments, Sample};
use crate::rows::Layout;
use crate::whiten::{Input, Options};
use crate::{Result, require};

/// A total of relative weights below this no longer has a square.
const FADED_WEIGHT: f64 = 1e-145;

/// It owns its moments, so the stream can go on while they are solved.
pub struct Snapshot {
    moments: Moments,
    precision: Vec<f64>,
    layout: Layout,
    fading: bool,
    /// Of the user's weights, if there were any.
    pub weight_kind: Option<WeightKind>,
}

impl Snapshot {
    pub(super) fn new(moments: Moments, seen: &Seen, settings: &Settings) -> Self {
        let copies = settings.copies.iter();
        Self {
            moments,
            precision: copies
                .flat_map(|(columns, _)| &seen.precision[columns.clone()])
                .copied()
                .collect(),
            layout: settings.layout.clone(),
            fading: settings.halflife().is_some(),
            weight_kind: seen.weight_kind(settings.weight_kind),
        }
    }

    fn is_relative(&self) -> bool {
        self.fading || self.weight_kind == Some(WeightKind::Relative)
    }

    fn has_faded(&self) -> bool {
        self.is_relative() && self.moments.weight <= FADED_WEIGHT
    }

    /// The total weight, or for relative weights and under a half-life the effective number of rows.
    pub fn n_samples(&self) -> f64 {
        let Moments { weight, squared_weight, .. } = self.moments;
        match self.is_relative() {
            true if self.has_faded() => 0.0,
            true => weight / squared_weight * weight,
            false => weight,
        }
    }

    /// Whether there are rows enough for pairs, whatever the ranks.
    pub fn is_ready(&self) -> bool {
        let rows = self.sample().ok().and_then(|sample| sample.counted_rows());
        rows.is_some_and(|rows| rows > self.moments.width() as u64)
    }

    pub fn mean(&self) -> Result<Array1<f64>> {
        require!(
            self.moments.weight > 0.0 && !(self.fading && self.has_faded()),
            "the stream has no usable rows, so it has no mean; call update, and check ready"
        );
        Ok(self.moments.mean())
    }

    pub fn matrix(self) -> Result<Array2<f64>> {
        let factor = self.checked_sample()?.bessel_correction();
        Ok(self.moments.into_products(factor))
    }

    /// What `solver` makes of these moments, given the options with the stream's kind of weights.
    pub fn solve<T>(
        &self,
        options: &Options,
        solver: impl FnOnce(&mut Input, &Options) -> Result<T>,
    ) -> Result<T> {
        self.checked_sample()?;
        let options = Options { relative_weights: self.is_relative(), ..options.clone() };
        solver(&mut Input::from_moments(&self.moments, &self.precision, &self.layout), &options)
    }

    fn sample(&self) -> Result<Sample> {
        let (sample, count) = (self.moments.sample(self.is_relative()), self.n_samples());
        require!(
            !self.fading || (sample.is_ok() && !self.has_faded()),
            else TooFewRows,
            "too few usable rows: with the half-life, they count for {count:.3}, and a covariance \
             needs more than 1; add rows, lengthen the half-life or rescale tiny weights"
        );
        require!(
            self.moments.rows < 2 || !self.has_faded(),
            "the weights total {:e}, and a stream cannot hold the squares of such small ones; \
             multiply them all by one number",
            self.moments.weight
        );
        sample
    }

    fn checked_sample(&self) -> Result<Sample> {
        let sample = self.sample()?;
        check_resolved(&self.moments).map(|()| sample)
    }
}
