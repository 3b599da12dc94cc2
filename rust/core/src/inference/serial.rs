//! Whether rows depend on their neighbours, and for how long.

use ndarray::{Array1, ArrayRef2, Axis};

use crate::linalg::{dot, gram, squared_norm};
use crate::runtime::threads;
use crate::{Result, require};

/// Every lag up to this is measured; beyond, lags grow by an eighth each.
const DENSE_LAGS: usize = 32;

/// The autocorrelation of a table, averaged over its columns.
pub struct Autocorrelation {
    lags: Vec<Lag>,
}

struct Lag {
    lag: usize,
    correlation: f64,
    /// In standard errors of independent rows.
    score: f64,
}

impl Autocorrelation {
    /// `table` is centred within runs of rows of these lengths, and free of the orthonormal columns of
    /// `removed`. That alone correlates the rows, by a known amount that is taken off here.
    pub fn of(table: &ArrayRef2<f64>, removed: &ArrayRef2<f64>, runs: &[usize]) -> Result<Self> {
        let rows = table.nrows();
        require!(
            [removed.nrows(), runs.iter().sum()] == [rows; 2],
            "the runs and the removed directions must cover the rows"
        );
        let (table, removed) = (table.as_standard_layout(), removed.as_standard_layout());
        let total = squared_norm(&table);
        let level = total / rows.saturating_sub(removed.ncols() + runs.len()).max(1) as f64;

        // The rows' dot products, less their expected values, have this spread off the diagonal.
        let lengths = |table: &ArrayRef2<f64>| -> Array1<f64> {
            table.axis_iter(Axis(0)).map(|row| row.dot(&row)).collect()
        };
        let own_share = |&run: &usize| std::iter::repeat_n(1.0 - 1.0 / run as f64, run);
        let centred: Array1<f64> = runs.iter().flat_map(own_share).collect();
        let diagonal = lengths(&table) - (centred - lengths(&removed)) * level;
        let off_diagonal =
            squared_norm(&gram(&table.t())) - level * total - diagonal.dot(&diagonal);
        if off_diagonal <= 1e-13 * level * total {
            return Ok(Self { lags: Vec::new() });
        }
        let variance = off_diagonal / (rows as f64 * (rows - 1) as f64);

        let next = |&lag: &usize| Some(if lag < DENSE_LAGS { lag + 1 } else { lag + lag / 8 });
        let lags: Vec<usize> =
            std::iter::successors(Some(1), next).take_while(|&lag| lag <= rows / 4).collect();
        let flops = 4.0 * table.len() as f64 * lags.len() as f64;
        let lags = threads::map(lags.len(), flops, |index| {
            let lag = lags[index];
            let centring: f64 =
                runs.iter().map(|&run| run.saturating_sub(lag) as f64 / run.max(1) as f64).sum();
            let sum = lagged_sum(&table, lag) + level * (centring + lagged_sum(&removed, lag));
            let score = sum / (variance * (rows - lag) as f64).sqrt();
            Ok(Lag { lag, correlation: sum / total, score })
        })?;
        Ok(Self { lags })
    }

    /// The evidence against independent rows, in standard deviations of a normal distribution: that
    /// of the first lag, or, with a handicap for looking so often, of the first 2, 4, 8… together.
    pub fn evidence(&self) -> f64 {
        let mut evidence = self.lags.first().map_or(0.0, |first| first.score.abs());
        let mut squares = 0.0;
        for (count, lag) in (1_usize..).zip(&self.lags) {
            squares += lag.score.powi(2);
            if count > 1 && count.is_power_of_two() {
                // Wilson and Hilferty's normal approximation to chi-squared.
                let variance = 2.0 / (9.0 * count as f64);
                let normal = ((squares / count as f64).cbrt() - 1.0 + variance) / variance.sqrt();
                evidence = evidence.max(normal - 0.8);
            }
        }
        evidence
    }

    /// The mean lag, weighted by the autocorrelation of *products* of rows, which is what moments
    /// average. Blocks of `L` rows miss about `reach / L` of a moment's variance.
    ///
    /// The sum stops where the autocorrelation has been lost in the noise for a few lags.
    pub fn reach(&self) -> f64 {
        let (mut weight, mut moment, mut previous) = (1.0, 0.0, 0);
        let mut noise = 1.0_f64;
        let mut quiet = 0;
        for lag in &self.lags {
            let width = (lag.lag - previous) as f64;
            let square = 2.0 * width * lag.correlation.powi(2);
            quiet = if lag.score.abs() < 1.5 * noise.sqrt() { quiet + 1 } else { 0 };
            if quiet > 3.max(previous / 2).min(8) {
                break;
            }
            (weight, moment) = (weight + square, moment + square * lag.lag as f64);
            (noise, previous) = (weight, lag.lag);
        }
        moment / weight
    }
}

/// The sum of the dot products of rows `lag` apart, in a row-major table.
fn lagged_sum(table: &ArrayRef2<f64>, lag: usize) -> f64 {
    let entries = table.as_slice().expect("the table is row-major");
    let offset = lag * table.ncols();
    dot(&entries[..entries.len() - offset], &entries[offset..])
}
