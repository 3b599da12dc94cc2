//! How alike each two of many views are, with each view whitened once.

use ndarray::Array2;

use super::fit::solver_flops;
use super::pairs::spectrum;
use super::views::{check_rows, check_views};
use crate::moments::Sample;
use crate::runtime::threads;
use crate::whiten::{Choice, Input, KernelSums, Options, WhitenedViews};
use crate::{Error, Result};

/// Symmetric, with a row for each view. An entry is NaN where the rows cannot support it.
#[derive(Clone, Debug)]
pub struct Pairwise {
    pub bits: Array2<f64>,
    /// Of the canonical correlations; after `pca` this is SVCCA.
    pub mean_correlation: Array2<f64>,
    /// Debiased linear centred kernel alignment, if the rows are in memory.
    pub cka: Option<Array2<f64>>,
    pub ranks: Vec<usize>,
    pub sample: Sample,
}

pub fn pairwise(input: &mut Input, options: &Options) -> Result<Pairwise> {
    check_views(input.layout, options)?;
    Choice::first(input, options, false).follow(input, options, |choice, input| {
        let (whitened, rows) = (choice.whiten(input, options)?, input.rows_in_memory());
        let (views, sample) = (&whitened.views, whitened.sample);
        let pairs = (0..views.len()).flat_map(|j| (0..j).map(move |i| [i, j]));
        let supported = |&pair: &[usize; 2]| check_rows(&sample, views, pair).is_ok();
        let pairs: Vec<[usize; 2]> = pairs.filter(supported).collect();
        // Kernel alignment needs no more rows than columns, so with it there is still an answer.
        if pairs.is_empty() && rows.is_none() {
            check_rows(&sample, views, [0, 1])?;
        }
        let flops =
            |pair: [usize; 2]| solver_flops(pair.map(|i| views[i].dimension()).iter().sum());
        let compare = |place: usize| {
            let (pair, two) = (pairs[place], whitened.pair(pairs[place]));
            let options = Options { views: pair.map(|i| options.view(i)).into(), ..*options };
            if two.need_rows() {
                return spectrum(two, &options, choice, rows);
            }
            threads::abandonable(flops(pair), move || spectrum(two, &options, choice, None))
        };
        // Large problems go one at a time, each on all threads, to stay interruptible.
        let all: Vec<f64> = pairs.iter().map(|&pair| flops(pair)).collect();
        let shared = if all.iter().all(|&flops| flops < 2e10) { all.iter().sum() } else { 0.0 };
        let spectra = threads::map(pairs.len(), shared, compare)?;

        let [mut bits, mut mean_correlation] = with_diagonals(&whitened);
        for (&[i, j], [correlations, information]) in pairs.iter().zip(spectra) {
            for place in [[i, j], [j, i]] {
                bits[place] = information.iter().fold(0.0, |sum, bits| sum + bits);
                mean_correlation[place] = correlations.mean().unwrap_or(f64::NAN);
            }
        }
        let cka = KernelSums::new(input, &whitened, options)?.map(|sums| alignment(&sums, &sample));
        let ranks = views.iter().map(|view| view.rank).collect();
        Ok::<_, Error>(Pairwise { bits, mean_correlation, cka, ranks, sample })
    })
}

/// The bits and the mean correlations, known only for each view with itself.
fn with_diagonals(whitened: &WhitenedViews) -> [Array2<f64>; 2] {
    let count = whitened.views.len();
    [[0.0, f64::INFINITY], [f64::NAN, 1.0]].map(|own| {
        let entry = |(i, j): (usize, usize)| {
            if i == j { own[usize::from(whitened.views[i].rank > 0)] } else { f64::NAN }
        };
        Array2::from_shape_fn((count, count), entry)
    })
}

/// By the unbiased estimator of HSIC (Song et al., 2012), which for centred rows has three terms.
/// The last allows for the rows that the confounds have used up.
fn alignment(KernelSums { all, diagonal, traces }: &KernelSums, sample: &Sample) -> Array2<f64> {
    let n = sample.n_samples.unwrap_or(0.0);
    let free = n - 1.0 - sample.confound_rank as f64;
    let hsic = |i: usize, j: usize| {
        let chance = traces[i] * traces[j] * (1.0 / (n - 2.0) - 1.0 / free);
        all[[i, j]] - n / (n - 2.0) * diagonal[[i, j]] + chance
    };
    // One row far from all the others has a kernel, but nothing off its diagonal.
    let is_defined = |i: usize| free > 2.0 && hsic(i, i) > 1e-12 * all[[i, i]];
    Array2::from_shape_fn(all.dim(), |(i, j)| match is_defined(i) && is_defined(j) {
        true if i == j => 1.0,
        true => (hsic(i, j) / (hsic(i, i) * hsic(j, j)).sqrt()).clamp(-1.0, 1.0),
        false => f64::NAN,
    })
}
