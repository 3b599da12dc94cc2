//! What a stream knows at one moment.

use ndarray::{Array1, Array2};

use super::range::check_resolved;
use super::settings::Settings;
use crate::moments::{Moments, Sample};
use crate::rows::Layout;
use crate::solve::{Answer, solve};
use crate::whiten::{Input, Options};
use crate::{Result, require};

/// Under a half-life, a total weight below this no longer has a square.
const FADED_WEIGHT: f64 = 1e-145;

/// It owns its moments, so the stream can go on while they are solved.
pub struct Snapshot {
    moments: Moments,
    precision: Vec<f64>,
    layout: Layout,
    fading: bool,
}

impl Snapshot {
    pub(super) fn new(mut moments: Moments, precision: &[f64], settings: &Settings) -> Self {
        if let Some(halflife) = settings.halflife() {
            // As frequency weights, these give `np.cov`'s divisor for `aweights`.
            let Moments { weight, squared_weight, rows, .. } = moments;
            moments.weight =
                if weight > FADED_WEIGHT { weight / squared_weight * weight } else { 0.0 };
            // Older rows weigh less than a rounding error, so they add no rank.
            moments.rows = rows.min((f64::MANTISSA_DIGITS as f64 * halflife).ceil() as u64);
        }
        // A lagged stream has the same columns on both sides.
        let precision = precision.repeat(moments.width() / precision.len());
        Self {
            moments,
            precision,
            layout: settings.layout(),
            fading: settings.halflife().is_some(),
        }
    }

    /// The total weight, or under a half-life the effective number of rows.
    pub fn n_samples(&self) -> f64 {
        self.moments.weight
    }

    /// Whether there are rows enough for pairs, whatever the ranks.
    pub fn is_ready(&self) -> bool {
        self.moments.rows > self.moments.width() as u64 && self.sample().is_ok()
    }

    pub fn mean(&self) -> Result<Array1<f64>> {
        require!(
            self.moments.weight > 0.0,
            "the stream has no usable rows, so it has no mean; call update, and check ready"
        );
        Ok(self.moments.mean())
    }

    pub fn matrix(self) -> Result<Array2<f64>> {
        self.check()?;
        Ok(self.moments.into_covariance())
    }

    pub fn solve<A: Answer>(&self, options: &Options) -> Result<A> {
        self.check()?;
        solve(&mut Input::from_moments(&self.moments, &self.precision, &self.layout), options)
    }

    fn sample(&self) -> Result<Sample> {
        self.moments.sample(false)
    }

    fn check(&self) -> Result<()> {
        let (sample, count) = (self.sample(), self.n_samples());
        require!(
            !self.fading || sample.is_ok(),
            "too few usable rows: with the half-life, they count for {count:.3}, and a covariance \
             needs more than 1; add rows, lengthen the half-life or rescale tiny weights"
        );
        sample?;
        check_resolved(&self.moments)
    }
}
