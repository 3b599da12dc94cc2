//! How far residuals that are not white widen a test's null distribution.
//!
//! No order whitens a filtered series, or one with long memory. Two unrelated series then covary by
//! more than random signs allow, wherever their spectra peak together (Bartlett's formula). Without
//! this, unrelated stretches of band-passed EEG gave 30% false alarms at the 5% level.

use std::ops::{AddAssign, Range};
use std::sync::Arc;

use ndarray::{Array1, Array2, ArrayView1, Axis};
use realfft::{RealFftPlanner, RealToComplex};

use super::regression::Regression;
use crate::linalg::{product, reciprocal};

/// The most rows in a block. Autocorrelation at longer lags is not seen.
pub const BLOCK_ROWS: usize = 256;
/// Each block is padded with zeros, so that its ends do not meet.
const LENGTH: usize = 2 * BLOCK_ROWS;
/// White residuals show an inflation of about 1 plus this over the rows.
const CHANCE: f64 = 4.0;
const SIZES: &str = "the buffers were made for this transform";

/// Periodograms at all `LENGTH` frequencies, summed over blocks of rows and over the axes of a set.
pub struct Spectra {
    transform: Arc<dyn RealToComplex<f64>>,
    sources: Array2<f64>,
    residuals: Array2<f64>,
}

impl Spectra {
    pub fn new(fit: &Regression) -> Self {
        let zeros = || Array2::zeros((fit.sources.len(), LENGTH));
        let transform = RealFftPlanner::new().plan_fft_forward(LENGTH);
        Self { transform, sources: zeros(), residuals: zeros() }
    }

    /// Takes a block with a row for each axis, and a column for each time.
    pub fn add(&mut self, fit: &Regression, sources: &Array2<f64>, residuals: &Array2<f64>) {
        let transform = &self.transform;
        let (mut padded, mut spectrum) = (transform.make_input_vec(), transform.make_output_vec());
        let mut scratch = transform.make_scratch_vec();
        let mut add = |sums: &mut Array2<f64>, block: &Array2<f64>, sets: &[Range<usize>]| {
            for (sum, axes) in sums.outer_iter_mut().zip(sets) {
                let sum = sum.into_slice().expect("made row-major");
                for axis in axes.clone() {
                    padded.fill(0.0);
                    block.row(axis).assign_to(&mut padded[..block.ncols()]);
                    transform
                        .process_with_scratch(&mut padded, &mut spectrum, &mut scratch)
                        .expect(SIZES);
                    sum.iter_mut().zip(&spectrum).for_each(|(sum, entry)| *sum += entry.norm_sqr());
                }
                (1..BLOCK_ROWS).for_each(|frequency| sum[LENGTH - frequency] = sum[frequency]);
            }
        };
        add(&mut self.sources, sources, &fit.sources);
        add(&mut self.residuals, residuals, &fit.targets);
    }

    /// For each source and target, the factor on the statistic's mean.
    pub fn inflations(&self, fit: &Regression) -> Array2<f64> {
        product(&shares(&self.sources), &shares(&self.residuals).t())
            .mapv(|overlap| (LENGTH as f64 * overlap - CHANCE / fit.rows as f64).max(1.0))
    }

    /// For each target, the factor on the statistic's variance beyond that. Neighbouring lags of a
    /// source err together as far as the residuals are autocorrelated, and so act as fewer.
    pub fn unevenness(&self, lags: usize) -> Array1<f64> {
        let (mut spectrum, mut padded) =
            (self.transform.make_output_vec(), self.transform.make_input_vec());
        shares(&self.residuals).map_axis(Axis(1), |shares: ArrayView1<f64>| {
            // The transform of a symmetric spectrum is its inverse: the autocorrelations.
            shares.assign_to(&mut padded[..]);
            self.transform.process(&mut padded, &mut spectrum).expect(SIZES);
            let squares = spectrum.iter().enumerate().take(lags).skip(1);
            let weighted = squares.map(|(lag, r)| (lags - lag) as f64 * r.re * r.re);
            1.0 + 2.0 * weighted.sum::<f64>() / lags as f64
        })
    }
}

/// Each spectrum over its sum; zero for a set with no axes.
fn shares(spectra: &Array2<f64>) -> Array2<f64> {
    spectra * &spectra.sum_axis(Axis(1)).mapv(reciprocal).insert_axis(Axis(1))
}

impl AddAssign for Spectra {
    fn add_assign(&mut self, other: Self) {
        self.sources += &other.sources;
        self.residuals += &other.residuals;
    }
}
