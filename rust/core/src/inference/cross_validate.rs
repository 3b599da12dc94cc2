//! Held-out correlations, for a whole grid of shrinkages at the cost of one whitening per fold.

use ndarray::{Array1, Array2, Zip, s};

use super::axes::Axes;
use super::held_out::{Encoder, LatentCovariance, correlation};
use super::{Progress, Resampled};
use crate::linalg::{product, row_products};
use crate::runtime::{chunks, threads};
use crate::whiten::{Options, Route};
use crate::{Error, Result, invalid, require};

/// What one shrinkage gave: a row for each fold, and a column for each pair that every fold has.
pub struct Trial {
    pub held_out: Array2<f64>,
    pub training: Array2<f64>,
}

/// Each block is a fold. Wide data has only its rows, and a tall table may have only its sums.
///
/// A shrinkage for which the rows are too few has no trial. If none has, that is the error.
pub fn cross_validate(
    folds: &Resampled,
    options: &Options,
    grid: &[[f64; 2]],
    progress: &Progress,
) -> Result<Vec<Option<Trial>>> {
    let (layout, count) = (folds.layout(), folds.blocks);
    grid.iter().try_for_each(|&shrinkage| options.with_shrinkage(&shrinkage).check(layout))?;
    require!(count > 1, "give every row one of two or more folds");
    progress.plan(count * grid.len());
    let len = folds.rows.as_ref().map(|labelled| labelled.rows.len());
    let rank = layout.view_widths().max().unwrap_or(0).min(len.unwrap_or(usize::MAX)) as f64;
    let flops = 20.0 * rank.powi(3) + 1e5;
    let prepare = |fold: usize| {
        let mut whitened: Vec<(Axes, LatentCovariance)> = Vec::new();
        for &shrinkage in grid {
            if !whitened.iter().any(|(axes, _)| axes.serve(shrinkage)) {
                whitened.push(whiten(folds, fold, &options.with_shrinkage(&shrinkage))?);
            }
        }
        Ok(whitened)
    };
    // Large folds go one at a time, each on all threads, to spare memory and to stay interruptible.
    let small = rank <= 128.0 && len.unwrap_or(0) * layout.width() < 1 << 22;
    let mut outcomes = Vec::with_capacity(count * grid.len());
    for some in chunks(0..count, if small { 16 } else { 1 }) {
        let flops = flops * some.len() as f64;
        let whitened = threads::map(some.len(), 2.0 * flops, |fold| prepare(some.start + fold))?;
        outcomes.extend(threads::map(
            some.len() * grid.len(),
            flops * grid.len() as f64,
            |task| {
                progress.check_interrupt()?;
                let (own, shrinkage) = (&whitened[task / grid.len()], grid[task % grid.len()]);
                let serving = own.iter().find(|(axes, _)| axes.serve(shrinkage));
                let (axes, held_out) =
                    serving.ok_or_else(|| invalid!("shrinkage must be a number"))?;
                progress.advance(1);
                Ok(correlations(axes, held_out, shrinkage))
            },
        )?);
    }
    let trials: Vec<_> =
        (0..grid.len()).map(|index| trial(outcomes[index..].iter().step_by(grid.len()))).collect();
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

/// The axes of the rows outside a fold, and their covariance on the rows inside it.
fn whiten(folds: &Resampled, fold: usize, options: &Options) -> Result<(Axes, LatentCovariance)> {
    let times = Array2::from_shape_fn((2, folds.blocks), |(inside, block)| {
        f64::from((block == fold) == (inside == 1))
    });
    let moments = folds.moments(&times);
    let route = if moments[0].is_some() { Route::Eigenvalues } else { Route::Wide };
    let (axes, from_moments) = folds.with_input(times.row(0), moments[0].as_ref(), |input| {
        let axes = Axes::new(input, options, route)?;
        let suffice = axes.are_from_one_pass() && input.known_moments().is_some();
        Ok((axes, suffice))
    })?;
    let own =
        moments[1].as_ref().filter(|own| folds.rows.is_none() || from_moments && own.is_finite());
    let held_out = match own {
        Some(own) => encoder(&axes).on_moments(own),
        None => folds.with_rows(times.row(1), |rows| encoder(&axes).on_rows(rows, |_| ()))?,
    };
    Ok((axes, held_out))
}

fn encoder(axes: &Axes) -> Encoder<'_> {
    let maps = [axes.maps[0].view(), axes.maps[1].view()];
    Encoder { maps, coefficients: axes.coefficients.view() }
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
