//! Held-out correlations, for a whole grid of shrinkages at the cost of one whitening per fold.

use ndarray::{Array1, Array2, ArrayView1, Zip, s};

use super::Progress;
use super::axes::Axes;
use super::held_out::{Encoder, LatentCovariance, correlation};
use crate::linalg::{product, row_products};
use crate::moments::{Moments, Preconditioner, run_length, sum_run};
use crate::rows::Rows;
use crate::runtime::chunks;
use crate::runtime::{memory, threads};
use crate::whiten::{Input, Options, Route};
use crate::{Error, Result, invalid, require};

/// What one shrinkage gave: a row for each fold, and a column for each pair that every fold has.
pub struct Trial {
    pub held_out: Array2<f64>,
    pub training: Array2<f64>,
}

/// `folds` gives each row's fold, counted from 0, and `weights` repeats those of `rows`.
///
/// A shrinkage for which the rows are too few has no trial. If none has, that is the error.
pub fn cross_validate(
    rows: &Rows,
    weights: Option<ArrayView1<f64>>,
    folds: &[usize],
    options: &Options,
    grid: &[[f64; 2]],
    progress: &Progress,
) -> Result<Vec<Option<Trial>>> {
    let (p, q) = (rows.layout().view(0).len(), rows.layout().view(1).len());
    grid.iter()
        .try_for_each(|&shrinkage| options.with_shrinkage(&shrinkage).check(rows.layout()))?;
    let count = folds.iter().max().map_or(0, |last| last + 1);
    require!(
        folds.len() == rows.len() && (2..=rows.len()).contains(&count),
        "give every row one of two or more folds"
    );
    let narrow = p.max(q) <= rows.len() - rows.len() / count;
    let moments = if narrow { fold_moments(rows, folds, count)? } else { Vec::new() };
    let study = Study { rows, weights, folds, moments, precision: rows.precision() };

    progress.plan(count * grid.len());
    let rank = p.max(q).min(rows.len()) as f64;
    let flops = (20.0 * rank.powi(3) + 1e5) * grid.len() as f64;
    let run = |fold: usize| -> Result<Vec<Result<[Array1<f64>; 2]>>> {
        let mut whitened: Vec<(Axes, LatentCovariance)> = Vec::new();
        for &shrinkage in grid {
            if !whitened.iter().any(|(axes, _)| axes.serve(shrinkage)) {
                whitened.push(study.whiten(fold, &options.with_shrinkage(&shrinkage))?);
            }
        }
        threads::map(grid.len(), flops, |index| {
            progress.check_interrupt()?;
            let serving = whitened.iter().find(|(axes, _)| axes.serve(grid[index]));
            let (axes, held_out) = serving.ok_or_else(|| invalid!("shrinkage must be a number"))?;
            let outcome = correlations(axes, held_out, grid[index]);
            progress.advance(1);
            Ok(outcome)
        })
    };
    // Large folds go one at a time, each on all threads, to spare memory and to stay interruptible.
    let small = rank <= 128.0 && rows.len() * rows.width() < 1 << 22;
    let by_fold = threads::map(count, if small { flops * count as f64 } else { 0.0 }, run)?;
    let trials: Vec<_> =
        (0..grid.len()).map(|index| trial(by_fold.iter().map(|fold| &fold[index]))).collect();
    let none_fitted = trials.iter().all(Result::is_err);
    let explain = |trial| match trial {
        Err(Error::TooFewRows(cause)) if none_fitted => {
            Err(Error::TooFewRows(format!("with a fold held out, {cause}")))
        }
        Err(Error::TooFewRows(_)) => Ok(None),
        trial => trial.map(Some),
    };
    trials.into_iter().map(explain).collect()
}

struct Study<'a, 'rows, 'weights> {
    rows: &'a Rows<'rows>,
    weights: Option<ArrayView1<'weights, f64>>,
    folds: &'a [usize],
    /// Of each fold's own rows; empty for wide data.
    moments: Vec<Moments>,
    precision: Vec<f64>,
}

impl Study<'_, '_, '_> {
    /// The axes of the rows outside a fold, and their covariance on the rows inside it.
    fn whiten(&self, fold: usize, options: &Options) -> Result<(Axes, LatentCovariance)> {
        let [outside, inside] = [false, true].map(|inside| {
            let weight = |row: usize| self.weights.map_or(1.0, |weights| weights[row]);
            let chosen = |row: usize| f64::from((self.folds[row] == fold) == inside);
            Array1::from_shape_fn(self.folds.len(), |row| chosen(row) * weight(row))
        });
        let training = self.rows.reweighted(outside.view());
        let mut rest = Moments::empty(if self.moments.is_empty() { 0 } else { self.rows.width() });
        for (_, other) in self.moments.iter().enumerate().filter(|&(other, _)| other != fold) {
            rest.merge(other);
        }
        let (mut input, route) = match self.moments.is_empty() {
            true => (Input::from_source(&training), Route::Wide),
            false => {
                (Input::from_summed_rows(&training, &rest, &self.precision), Route::Eigenvalues)
            }
        };
        let axes = Axes::new(&mut input, options, route)?;
        let suffice = axes.are_from_one_pass() && input.known_moments().is_some();
        if let Some(own) = self.moments.get(fold).filter(|own| suffice && own.is_finite()) {
            let held_out = encoder(&axes).on_moments(own);
            return Ok((axes, held_out));
        }
        let held_out = encoder(&axes).on_rows(&self.rows.reweighted(inside.view()), |_| ())?;
        Ok((axes, held_out))
    }
}

fn encoder(axes: &Axes) -> Encoder<'_> {
    let maps = [axes.maps[0].view(), axes.maps[1].view()];
    Encoder { maps, coefficients: axes.coefficients.view() }
}

/// One pass over the rows.
fn fold_moments(rows: &Rows, folds: &[usize], count: usize) -> Result<Vec<Moments>> {
    let (width, longest) = (rows.width(), run_length(rows.width()));
    memory::check_square(width, count + 12)?;
    let mut runs = vec![Vec::new(); count];
    let mut start = 0;
    for run in folds.chunk_by(usize::eq) {
        runs[run[0]].extend(chunks(start..start + run.len(), longest));
        start += run.len();
    }
    let flops = rows.len() as f64 * (width * (width + 32)) as f64 / count as f64;
    let sum_fold = |runs: &Vec<std::ops::Range<usize>>| {
        let sum = |run: usize| {
            let run = runs[run].clone();
            sum_run(rows, run, &Preconditioner::default())
        };
        let total = threads::reduce(runs.len(), flops, sum, |total, next| total.merge(&next))?;
        Ok(total.unwrap_or_else(|| Moments::empty(width)))
    };
    runs.iter().map(sum_fold).collect()
}

/// Each pair's correlation on the held-out rows and on the fitted ones.
fn correlations(
    axes: &Axes,
    held_out: &LatentCovariance,
    shrinkage: [f64; 2],
) -> Result<[Array1<f64>; 2]> {
    let pairs = axes.pairs(shrinkage)?;
    let form = |left, block, right| row_products(&product(left, block), right);
    let held_out = Zip::from(&form(&pairs.x, &held_out.cross, &pairs.y))
        .and(&form(&pairs.x, &held_out.x, &pairs.x))
        .and(&form(&pairs.y, &held_out.y, &pairs.y))
        .map_collect(|&cross, &x, &y| correlation(cross, x, y));
    Ok([held_out, pairs.correlations])
}

fn trial<'a>(folds: impl Iterator<Item = &'a Result<[Array1<f64>; 2]>>) -> Result<Trial> {
    let folds =
        folds.map(|fold| fold.as_ref().map_err(Error::clone)).collect::<Result<Vec<_>>>()?;
    let pairs = folds.iter().map(|[held_out, _]| held_out.len()).min().unwrap_or(0);
    let [held_out, training] = [0, 1].map(|kind| {
        let mut table = Array2::zeros((folds.len(), pairs));
        for (mut row, fold) in table.outer_iter_mut().zip(&folds) {
            row.assign(&fold[kind].slice(s![..pairs]));
        }
        table
    });
    Ok(Trial { held_out, training })
}
