//! How much data stands behind a covariance.

use crate::{Result, require};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Sample {
    /// The rows as their weights count them, if known. The covariance divides by one less.
    pub n_samples: Option<f64>,
    /// Rows of positive weight, if known.
    pub rows: Option<u64>,
    /// Incomplete rows left out.
    pub dropped: u64,
    pub confound_rank: usize,
    pub relative_weights: bool,
}

impl Sample {
    /// Refuses rows too few or too light to have a covariance. `weights` are the sum of the weights
    /// and of their squares; relative ones count as (Σw)² / Σw² rows.
    pub fn new(rows: u64, weights: [f64; 2], dropped: u64, relative: bool) -> Result<Self> {
        let [weight, squared_weight] = weights;
        require!(
            rows > 1,
            else TooFewRows,
            "too few usable rows: {rows}{}; a covariance needs at least 2 whose weight is above zero",
            if dropped > 0 { format!(" after dropping {dropped} incomplete") } else { String::new() }
        );
        let count = if relative { weight / squared_weight * weight } else { weight };
        // Weights normalised to 1 may sum to a little more, even in float32.
        let enough = count > 1.0 + 1e-5 && count.is_finite();
        require!(
            enough || !relative,
            else TooFewRows,
            "one row has nearly all of the weight, and a covariance needs more than one; give more \
             rows, or more even weights"
        );
        require!(
            enough,
            else TooFewRows,
            "the weights total {weight}, but as counts of rows their total must be finite and above \
             1; rescale them, or pass weight_kind=\"relative\""
        );
        let (n_samples, rows) = (Some(count), Some(rows));
        Ok(Self { n_samples, rows, dropped, confound_rank: 0, relative_weights: relative })
    }

    /// What a user said of a covariance.
    pub fn of_count(n_samples: Option<f64>) -> Self {
        Self { n_samples, rows: n_samples.map(|n| n.ceil() as u64), ..Self::default() }
    }

    /// What turns an average of centred products into a covariance.
    pub fn bessel_correction(&self) -> f64 {
        self.n_samples.map_or(1.0, |n| n / (n - 1.0))
    }

    /// Whether the weights total less than the rows, and so cannot be counts of them.
    pub fn has_fractional_weights(&self) -> bool {
        self.rows.zip(self.n_samples).is_some_and(|(rows, total)| rows as f64 >= total + 1.0)
    }

    /// The rows that the confounds have not used up.
    pub fn free_rows(&self) -> Option<u64> {
        self.rows.map(|rows| rows.saturating_sub(self.confound_rank as u64))
    }

    /// As [`Self::free_rows`], but under relative weights no more than the effective number. Rows
    /// of next to no weight add to the rank, and yet leave correlations forced to 1.
    pub fn counted_rows(&self) -> Option<u64> {
        // The margin keeps equal weights from counting for one row more through rounding.
        let effective = self.effective_rows().filter(|_| self.relative_weights);
        effective.map(|rows| (rows - 1e-6).ceil() as u64).or(self.free_rows())
    }

    /// As [`Self::free_rows`], but no more than the weights count for.
    pub fn effective_rows(&self) -> Option<f64> {
        let (rows, count) = self.rows.zip(self.n_samples)?;
        Some(count.min(rows as f64) - self.confound_rank as f64)
    }
}
