//! Transfer entropy (Granger causality) between every two sets of a series' columns.
//!
//! The present is regressed on all lags once. In the whitened past, a source's columns of the
//! whitening span just what no other source holds, so leaving it out loses the part of the fit that
//! lies there. That is the formula `bᵗ (P_jj)⁻¹ b`, with `P` the inverse Gram matrix.

mod regression;
mod robust;
mod spectra;

use std::f64::consts::LN_2;

use ndarray::{Array1, Array2, ArrayView2, s};
use regression::Regression;

use crate::Result;
use crate::linalg::{squared_norm, svd};
use crate::rows::Rows;
use crate::runtime::threads;

/// What is tested. The rows' first view is the past, latest row first, and the second the present.
#[derive(Clone)]
pub struct Sets {
    /// The columns of the series in each set.
    pub members: Vec<Vec<usize>>,
    /// A source is this many of its latest rows. Any earlier ones stay in every fit.
    pub lags: usize,
    /// The means that the rows have been measured from: 1, unless they were removed beforehand.
    pub means: usize,
}

/// Matrices are indexed by source and then by target.
pub struct Transfer {
    pub bits: Array2<f64>,
    pub p_values: Option<Array2<f64>>,
    /// For each set, the dimensions of its past that no other set's past holds.
    pub source_ranks: Vec<usize>,
    /// For each set, the dimensions of its present that the past does not determine.
    pub target_ranks: Vec<usize>,
    /// Of each column with its own last row; 0 for a constant one.
    pub autocorrelations: Array1<f64>,
    /// Whether each column varies.
    pub varies: Vec<bool>,
    pub rows: u64,
    /// The residuals' degrees of freedom.
    pub freedom: f64,
}

/// The bits take one pass over the rows, or two where accuracy needs it. A `test` takes another.
pub fn transfer_entropy(rows: &Rows, sets: &Sets, test: bool) -> Result<Transfer> {
    let fit = Regression::new(rows, sets)?;
    let mut bits = Array2::zeros([sets.members.len(); 2]);
    let flops = 20.0 * fit.gains.len() as f64;
    threads::for_each(bits.outer_iter_mut().enumerate(), flops, |(source, mut bits)| {
        let columns = fit.sources[source].clone();
        for (target, bits) in bits.iter_mut().enumerate().filter(|&(target, _)| target != source) {
            let exact =
                fit.exact_gains.slice(s![fit.exact_targets[target].clone(), columns.clone()]);
            *bits = match exact.outer_iter().any(|gain| gain.dot(&gain) > 4.0) {
                true => f64::INFINITY,
                false => bits_of(fit.gain(source, target))?,
            };
        }
        Ok(())
    })?;
    let p_values =
        test.then(|| robust::p_values(&fit, rows, sets.lags)).transpose()?.map(|mut p_values| {
            p_values.zip_mut_with(&bits, |p, bits| *p = if bits.is_infinite() { 0.0 } else { *p });
            p_values
        });
    let [source_ranks, target_ranks] =
        [&fit.sources, &fit.targets].map(|ranges| ranges.iter().map(|range| range.len()).collect());
    Ok(Transfer {
        bits,
        p_values,
        source_ranks,
        target_ranks,
        varies: fit.present.std.iter().map(|&std| std > 0.0).collect(),
        autocorrelations: fit.autocorrelations,
        rows: fit.rows,
        freedom: fit.freedom,
    })
}

/// ½ log₂ det(I + gain · gainᵗ).
fn bits_of(gain: ArrayView2<f64>) -> Result<f64> {
    let nats = match gain.nrows().min(gain.ncols()) {
        0 => 0.0,
        1 => squared_norm(&gain).ln_1p(),
        _ => svd(&gain, usize::MAX)?.values.iter().map(|value| (value * value).ln_1p()).sum(),
    };
    Ok(0.5 / LN_2 * nats)
}
