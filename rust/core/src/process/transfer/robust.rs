//! P-values that hold when volatility changes.
//!
//! Let `r` be a row of the source's own axes, and `u` the target's whitened residuals *without* the
//! source. The statistic is `‖Σ r uᵗ‖²` (Pillai's trace), as in the classical test. Its null
//! distribution is the one under random signs for the rows' terms, whatever their sizes: a wild
//! bootstrap, of which the first three cumulants are found from `V = Σ u² r rᵗ` and not by drawing.
//! Where the residuals are not white, it is widened by what their [`Spectra`] say.
//!
//! Weighting the sum by `V⁻¹`, as the usual robust tests do, had 57% power where this has 81%, in 30 rows.

use std::ops::{AddAssign, Range};

use ndarray::{Array1, Array2, ArrayView1, ArrayView2, Axis, Zip, concatenate, s};

use super::regression::Regression;
use super::spectra::{BLOCK_ROWS, Spectra};
use crate::kernels::vectorised;
use crate::kernels::vectors::dot;
use crate::linalg::{
    Shape, Svd, multiply_into, product, reciprocal, squared_norm, subtract_product, svd,
    transposed, unit_scale,
};
use crate::rows::{Block, Rows};
use crate::runtime::{chunks, memory, threads};
use crate::tails::chi_squared_tail;
use crate::{Result, require};

const MOST_RUNS: usize = 16;
/// Products of two source axes that are made at a time.
const PRODUCTS: usize = 128;
/// The null mean is at least this share of what constant volatility would give. Rare events that
/// happen never to coincide would otherwise seem to show that they cannot.
const LEAST_MEAN: f64 = 0.8;

/// The columns of [`Sums::by_axis`].
const MEAN: usize = 0;
const INFLATED_MEAN: usize = 1;
const BY_LEVERAGE: usize = 2;
const FOURTHS: usize = 3;

pub fn p_values(fit: &Regression, rows: &Rows, lags: usize) -> Result<Array2<f64>> {
    require!(
        fit.past.std.iter().chain(&fit.present.std).all(|std| std.is_finite()),
        "z has a column whose standard deviation is beyond float64's range; rescale it"
    );
    let count = fit.sources.len();
    let numbers = fit
        .sources
        .iter()
        .map(|axes| (triangle(axes.len()) + 32) * fit.gains.nrows())
        .sum::<usize>();
    let runs = rows.len().div_ceil(BLOCK_ROWS).clamp(1, MOST_RUNS);
    memory::check_room((numbers * runs.min(threads::thread_count() + 4)) as f64, "the p-values")?;
    let tests: Vec<Test> =
        (0..count).map(|source| Test::new(fit, source)).collect::<Result<_>>()?;
    let flops = 2.0 * rows.len() as f64 * (numbers + 2 * fit.whitening.len()) as f64;
    let sum = |run: usize| {
        sum_run(fit, &tests, rows, rows.len() * run / runs..rows.len() * (run + 1) / runs)
    };
    let merge = |(sums, spectra): &mut (Vec<Sums>, Spectra), next: (Vec<Sums>, Spectra)| {
        sums.iter_mut().zip(next.0).for_each(|(total, next)| *total += next);
        *spectra += next.1;
    };
    let (sums, spectra) = threads::reduce(runs, flops, sum, merge)?.expect("there is a run");
    let (inflations, unevenness) = (spectra.inflations(fit), spectra.unevenness(lags));
    let mut p_values = Array2::ones((count, count));
    threads::for_each(
        p_values.outer_iter_mut().enumerate(),
        100.0 * numbers as f64,
        |(source, mut row)| {
            for target in (0..count)
                .filter(|&target| target != source && !fit.gain(source, target).is_empty())
            {
                let widening = [inflations[[source, target]], unevenness[target]];
                row[target] = tests[source].p_value(fit, &sums[source], target, widening);
            }
            Ok(())
        },
    )?;
    Ok(p_values)
}

fn triangle(size: usize) -> usize {
    size * (size + 1) / 2
}

/// The places on and below a diagonal.
fn lower_places(size: usize) -> impl Iterator<Item = (usize, usize)> {
    (0..size).flat_map(|a| (0..=a).map(move |b| (a, b)))
}

/// Arrays of rows are transposed here, and scaled so that squares sum to 1 over all the rows.
fn sum_run(
    fit: &Regression,
    tests: &[Test],
    rows: &Rows,
    run: Range<usize>,
) -> Result<(Vec<Sums>, Spectra)> {
    let mut sums: Vec<Sums> = tests.iter().map(|test| Sums::zeros(fit, test.axes.len())).collect();
    let (mut block, mut spectra) = (Block::new(BLOCK_ROWS, rows.width()), Spectra::new(fit));
    let [means, stds] = [[&fit.past.mean, &fit.present.mean], [&fit.past.std, &fit.present.std]]
        .map(|[past, present]| concatenate![Axis(0), *past, *present]);
    // Powers of two come first, or very large or small columns would overflow.
    let scales = stds.mapv(unit_scale);
    let (centre, factors) =
        (means * &scales, (stds * &scales * (fit.rows as f64 - 1.0).sqrt()).mapv(reciprocal));
    for range in chunks(run, BLOCK_ROWS) {
        rows.load(range, &mut block)?;
        let standardised = (&block.view() * &scales - &centre) * &factors;
        let (past, present) = standardised.view().split_at(Axis(1), fit.whitening.ncols());
        let white = product(&fit.whitening, &past.t());
        let leverages = white.pow2().sum_axis(Axis(0)) + fit.means as f64 / fit.rows as f64;
        let mut residuals = product(&fit.target_axes, &present.t());
        subtract_product(&mut residuals, &fit.fitted, &white);
        let sources = product(&fit.source_axes, &white);
        spectra.add(fit, &sources, &residuals);
        for (test, sums) in tests.iter().zip(&mut sums).filter(|(test, _)| !test.axes.is_empty()) {
            threads::check_interrupt()?;
            let source = sources.slice(s![test.axes.clone(), ..]);
            sums.add(fit, source, test.residuals(fit, source, &residuals), leverages.view());
        }
    }
    Ok((sums, spectra))
}

/// The tests of one source.
struct Test {
    source: usize,
    axes: Range<usize>,
    /// For each target, `(I + gain · gainᵗ)^(−½)`.
    whitenings: Vec<Array2<f64>>,
}

impl Test {
    fn new(fit: &Regression, source: usize) -> Result<Self> {
        let whitening = |target: usize| {
            let gain = fit.gain(source, target);
            if gain.nrows() < 2 || gain.is_empty() {
                return Ok(Array2::eye(gain.nrows()) / (1.0 + squared_norm(&gain)).sqrt());
            }
            let Svd { left, values, .. } = svd(&gain, usize::MAX)?;
            let lost = values.mapv(|value| 1.0 - value.hypot(1.0).recip());
            Ok(Array2::eye(gain.nrows()) - product(&(&left.t() * &lost), &left))
        };
        let whitenings = (0..fit.targets.len()).map(whitening).collect::<Result<_>>()?;
        Ok(Self { source, axes: fit.sources[source].clone(), whitenings })
    }

    /// The whitened residuals without the source, from those with it.
    fn residuals(
        &self,
        fit: &Regression,
        source: ArrayView2<f64>,
        with: &Array2<f64>,
    ) -> Array2<f64> {
        let mut without = product(&fit.gains.slice(s![.., self.axes.clone()]), &source) + with;
        for (axes, whitening) in fit.targets.iter().zip(&self.whitenings) {
            let mut own = without.slice_mut(s![axes.clone(), ..]);
            match axes.len() {
                1 => own *= whitening[[0, 0]],
                _ => product(whitening, &own).assign_to(own),
            }
        }
        without
    }

    fn p_value(
        &self,
        fit: &Regression,
        sums: &Sums,
        target: usize,
        [inflation, unevenness]: [f64; 2],
    ) -> f64 {
        let (size, axes) = (self.axes.len(), fit.targets[target].clone());
        let statistic =
            squared_norm(&product(&self.whitenings[target], &fit.gain(self.source, target)))
                / inflation;
        let by_axis = sums.by_axis.slice(s![axes.clone(), ..]);
        let [raw_mean, inflated_mean, by_leverage, fourths] =
            [MEAN, INFLATED_MEAN, BY_LEVERAGE, FOURTHS].map(|sum| by_axis.column(sum).sum());
        // Each residual has taken in some of the others' noise, which evens out their sizes. This
        // undoes that to first order, and matters when the lags are a tenth as many as the rows.
        let mean = (inflated_mean - by_leverage / sums.leverage * sums.spill).max(0.0);
        let steady = (size * axes.len()) as f64 / (fit.freedom + size as f64);
        let lift = (LEAST_MEAN * steady - mean).max(0.0);
        let (scale, mean) = (mean / raw_mean.max(f64::MIN_POSITIVE), mean + lift);
        let (mut squares, mut cubes, mut matrix) = (0.0, 0.0, Array2::zeros((size, size)));
        for axis in axes.clone() {
            for ((a, b), sum) in lower_places(size).zip(sums.products.column(axis)) {
                (matrix[[a, b]], matrix[[b, a]]) = (scale * sum, scale * sum);
            }
            matrix.diag_mut().mapv_inplace(|entry| entry + lift / (size * axes.len()) as f64);
            squares += squared_norm(&matrix);
            cubes += (product(&matrix, &matrix) * &matrix).sum();
        }
        // A row's term times itself has no sign to flip, and so no variance.
        let variance = 2.0 * (squares - scale * scale * fourths).max(1e-12 * squares);
        // Target axes that correlate in the rows that count most act as fewer (Brown's method).
        let together = squared_norm(&sums.by_target[target]) - sums.target_fourths[target];
        let apart = by_axis.column(MEAN).pow2().sum() - fourths;
        let overlap = unevenness
            * if axes.len() > 1 { (together / apart).max(1.0).min(axes.len() as f64) } else { 1.0 };
        let freedom = squares * (squares / cubes).powi(2) / overlap;
        let excess = (statistic - mean) * (2.0 * freedom / (variance * overlap)).sqrt();
        chi_squared_tail(freedom + excess, freedom)
    }
}

/// One source's sums over the rows. With `h` a row's leverage without the source, `w = u / √(1 − h)`.
struct Sums {
    /// `w² r_a r_b`, with a row for each place of the lower triangle and a column for each target axis.
    products: Array2<f64>,
    /// For each target axis: `w² ‖r‖²`, that over `1 − h`, `w² h` and `w⁴ ‖r‖⁴`.
    by_axis: Array2<f64>,
    /// For each target of several axes, `‖r‖² w wᵗ` and `‖w‖⁴ ‖r‖⁴`.
    by_target: Vec<Array2<f64>>,
    target_fourths: Array1<f64>,
    /// `h`, and `‖r‖² h / (1 − h)`.
    leverage: f64,
    spill: f64,
}

impl Sums {
    fn zeros(fit: &Regression, size: usize) -> Self {
        let axes = fit.gains.nrows();
        Self {
            products: Array2::zeros((triangle(size), axes)),
            by_axis: Array2::zeros((axes, 4)),
            by_target: fit.targets.iter().map(|axes| Array2::zeros([axes.len(); 2])).collect(),
            target_fourths: Array1::zeros(fit.targets.len()),
            leverage: 0.0,
            spill: 0.0,
        }
    }

    fn add(
        &mut self,
        fit: &Regression,
        source: ArrayView2<f64>,
        mut residuals: Array2<f64>,
        with_source: ArrayView1<f64>,
    ) {
        let lengths = source.pow2().sum_axis(Axis(0));
        let leverages = &with_source - &lengths;
        let inflation = leverages.mapv(|h| 1.0 / (1.0 - h).max(1e-8));
        let inflated = &lengths * &inflation;
        self.leverage += leverages.sum();
        self.spill += inflated.dot(&leverages);
        for (target, axes) in fit.targets.iter().enumerate().filter(|(_, axes)| axes.len() > 1) {
            let weighted = &residuals.slice(s![axes.clone(), ..]) * &inflated.sqrt();
            self.by_target[target] += &product(&weighted, &weighted.t());
            self.target_fourths[target] += weighted.pow2().sum_axis(Axis(0)).pow2().sum();
        }
        let [lengths, leverages, inflation, inflated] =
            [lengths, leverages, inflation, inflated].map(|v| v.to_vec());
        let mut terms = lengths.clone();
        vectorised(
            #[inline(always)]
            || {
                for (row, mut sums) in residuals.outer_iter_mut().zip(self.by_axis.outer_iter_mut())
                {
                    let squares = row.into_slice().expect("a row of a product");
                    squares
                        .iter_mut()
                        .zip(&inflation)
                        .for_each(|(u, inflation)| *u = u.powi(2) * inflation);
                    for ((term, square), length) in terms.iter_mut().zip(&*squares).zip(&lengths) {
                        *term = square * length;
                    }
                    sums[MEAN] += dot(squares, &lengths);
                    sums[INFLATED_MEAN] += dot(squares, &inflated);
                    sums[BY_LEVERAGE] += dot(squares, &leverages);
                    sums[FOURTHS] += dot(&terms, &terms);
                }
            },
        );
        let (squares, mut places) = (transposed(&residuals), lower_places(source.nrows()));
        for sums in self.products.axis_chunks_iter_mut(Axis(0), PRODUCTS) {
            let mut rows = Array2::zeros((sums.nrows(), source.ncols()));
            for (row, (a, b)) in rows.outer_iter_mut().zip(places.by_ref()) {
                Zip::from(row)
                    .and(source.row(a))
                    .and(source.row(b))
                    .for_each(|out, a, b| *out = a * b);
            }
            let [rows, squares] = [&rows, &squares].map(|matrix| (matrix.view(), Shape::Full));
            multiply_into((sums, Shape::Full), Some(1.0), rows, squares);
        }
    }
}

impl AddAssign for Sums {
    fn add_assign(&mut self, other: Self) {
        self.products += &other.products;
        self.by_axis += &other.by_axis;
        self.by_target.iter_mut().zip(&other.by_target).for_each(|(sum, other)| *sum += other);
        self.target_fourths += &other.target_fourths;
        self.leverage += other.leverage;
        self.spill += other.spill;
    }
}
