//! The regression of the present on the whitened past, split by source and by target.

use std::ops::Range;

use ndarray::{Array1, Array2, ArrayView2, Axis, concatenate, s};

use super::Sets;
use crate::linalg::{
    Svd, gram, into_cholesky, invert_lower, product, select_rows, squared_norm, svd,
};
use crate::rows::Rows;
use crate::runtime::error::Obstacle;
use crate::runtime::{memory, threads};
use crate::whiten::{Choice, Columns, Input, Options, WhitenedView, WhitenedViews, rules};
use crate::{Error, Result, invalid, require};

/// Larger slopes than this excuse no more rounding error. Those of a filtered series amplify it until
/// it is most of the residual, and yet other columns can still help to predict that series.
const LARGEST_SLOPES: f64 = 4.0;

/// Maps apply to standardised columns, and give combinations of unit variance.
pub struct Regression {
    pub past: Columns,
    pub present: Columns,
    pub whitening: Array2<f64>,
    /// Orthonormal rows in the whitened past, and those that belong to each source alone.
    pub source_axes: Array2<f64>,
    pub sources: Vec<Range<usize>>,
    /// Combinations of the present, and those of each target, whose residuals are white.
    pub target_axes: Array2<f64>,
    pub targets: Vec<Range<usize>>,
    /// Their coefficients on the whitened past, and on the source axes.
    pub fitted: Array2<f64>,
    pub gains: Array2<f64>,
    /// The same for combinations that have no residual, in units of their rounding error.
    pub exact_gains: Array2<f64>,
    pub exact_targets: Vec<Range<usize>>,
    pub autocorrelations: Array1<f64>,
    pub rows: u64,
    pub means: usize,
    pub freedom: f64,
}

impl Regression {
    pub fn new(rows: &Rows, sets: &Sets) -> Result<Self> {
        let widths: Vec<usize> = rows.layout().view_widths().collect();
        require!(
            widths.len() == 2
                && sets.lags.saturating_mul(widths[1]) <= widths[0]
                && !sets.members.is_empty()
                && sets.members.iter().flatten().all(|&column| column < widths[1]),
            "transfer entropy needs a past and a present, and sets of their columns"
        );
        memory::check_square(rows.width(), 10)?;
        let (mut input, options) = (Input::from_source(rows), Options::default());
        Choice::first(&input, &options, false).follow(&mut input, &options, |choice, input| {
            let (whitened, sets) = (choice.whiten(input, &options)?, sets.clone());
            let flops = 4.0 * (rows.width() as f64).powi(3);
            threads::abandonable(flops, move || Self::of_whitened(&whitened, &sets))
        })
    }

    fn of_whitened(whitened: &WhitenedViews, sets: &Sets) -> Result<Self> {
        let [past, present] = [0, 1].map(|view| &whitened.views[view]);
        let rows = whitened.sample.rows.unwrap_or(0);
        let spent = past.rank + sets.means;
        let needed = spent + sets.members.iter().map(Vec::len).max().unwrap_or(1);
        require!(
            rows >= needed as u64,
            else TooFewRows,
            "only {rows} rows are complete, and {needed} are needed"
        );
        let whitening =
            past.explicit_map().ok_or(invalid!("the past has more columns than rows"))?;
        let mixing = present.combine(&Array2::eye(present.dimension()), None)?.covariances;
        let cross = whitened.cross(1, 0);
        let residuals = product(&mixing.t(), &residual_root(whitened, &cross)?);
        let fitted = product(&mixing.t(), &cross);
        let slopes = past.combine(&fitted, None)?;
        let (mut sources, mut noisy, mut exact) = (Vec::new(), Vec::new(), Vec::new());
        for members in &sets.members {
            threads::check_interrupt()?;
            let lags = (0..sets.lags).map(|lag| lag * present.columns.std.len());
            let columns = lags.flat_map(|first| members.iter().map(move |column| first + column));
            sources.push(own_axes(past, whitening, &varying(&past.columns, columns))?);
            let columns = varying(&present.columns, members.iter().copied());
            let [with_noise, without] = target_axes(whitened, &residuals, &slopes.map, &columns)?;
            noisy.push(with_noise);
            exact.push(without);
        }
        let [(source_axes, sources), (target_axes, targets), (exact_axes, exact_targets)] =
            [sources, noisy, exact].map(stacked);
        let by_source = product(&fitted, &source_axes.t());
        Ok(Self {
            past: past.columns.clone(),
            present: present.columns.clone(),
            whitening: whitening.to_owned(),
            fitted: product(&target_axes, &fitted),
            gains: product(&target_axes, &by_source),
            exact_gains: product(&exact_axes, &by_source),
            autocorrelations: slopes.covariances.diag().to_owned(),
            freedom: (rows - spent as u64) as f64,
            means: sets.means,
            source_axes,
            sources,
            target_axes,
            targets,
            exact_targets,
            rows,
        })
    }

    /// Without the source, the target's residuals would have covariance `I + gain · gainᵗ`.
    pub fn gain(&self, source: usize, target: usize) -> ArrayView2<'_, f64> {
        self.gains.slice(s![self.targets[target].clone(), self.sources[source].clone()])
    }
}

fn varying(columns: &Columns, chosen: impl Iterator<Item = usize>) -> Vec<usize> {
    chosen.filter(|&column| columns.std[column] > 0.0).collect()
}

/// One matrix of all these rows, and where each part lies in it.
fn stacked(parts: Vec<Array2<f64>>) -> (Array2<f64>, Vec<Range<usize>>) {
    let ranges = parts.iter().scan(0, |end, part| {
        *end += part.nrows();
        Some(*end - part.nrows()..*end)
    });
    let views: Vec<_> = parts.iter().map(|part| part.view()).collect();
    (concatenate(Axis(0), &views).expect("there are sets, of one width"), ranges.collect())
}

/// Rows whose dot products are the covariances of what the past leaves of the whitened present.
fn residual_root(whitened: &WhitenedViews, cross: &Array2<f64>) -> Result<Array2<f64>> {
    if let [Some(past), Some(present)] = [0, 1].map(|view| &whitened.views[view].vectors) {
        return Ok(present - product(cross, past));
    }
    let floor = rules::resolved_residual(whitened.one_pass_condition.unwrap_or(1.0));
    into_cholesky(Array2::eye(cross.nrows()) - gram(cross))
        .filter(|lower| squared_norm(&invert_lower(lower)) * floor < 1.0)
        .ok_or(Error::Unresolved(Obstacle::NearlyExactPair))
}

/// Orthonormal rows that span the part of the whitened past that only these columns hold.
fn own_axes(
    past: &WhitenedView,
    whitening: ArrayView2<f64>,
    columns: &[usize],
) -> Result<Array2<f64>> {
    let mut axes = select_rows(&whitening.t(), columns);
    let all_varying = past.columns.std.iter().filter(|&&std| std > 0.0).count();
    if past.rank < all_varying && !columns.is_empty() {
        // Each axis should covary with its own column alone. Where columns are dependent, only some
        // combinations of the axes do: the other columns hold the rest too.
        let mut strays = past.combine(&axes, None)?.covariances;
        columns.iter().enumerate().for_each(|(axis, &column)| strays[[axis, column]] -= 1.0);
        let rounding =
            past.columns.possible_rounding.fold(0.0, |most: f64, &error| most.max(error));
        let tolerance = (4.0 * rounding * squared_norm(&axes).sqrt()).min(0.01);
        let Svd { left, values, .. } = svd(&strays, usize::MAX)?;
        let shared = values.iter().filter(|&&value| value > tolerance).count();
        axes = product(&left.slice(s![shared.., ..]), &axes);
    }
    Ok(if axes.is_empty() { axes } else { svd(&axes, usize::MAX)?.right })
}

/// Combinations of these columns of the present: those that have residuals, and those that have none.
fn target_axes(
    whitened: &WhitenedViews,
    residuals: &Array2<f64>,
    slopes: &Array2<f64>,
    columns: &[usize],
) -> Result<[Array2<f64>; 2]> {
    if columns.is_empty() {
        return Ok([(); 2].map(|()| Array2::zeros((0, residuals.nrows()))));
    }
    let Svd { left, values: mut sizes, .. } = svd(&select_rows(residuals, columns), usize::MAX)?;
    let slopes = product(&left, &select_rows(slopes, columns));
    let mut axes = Array2::zeros((sizes.len(), residuals.nrows()));
    columns
        .iter()
        .zip(left.columns())
        .for_each(|(&place, weights)| axes.column_mut(place).assign(&weights));
    let (noisy, exact): (Vec<usize>, Vec<usize>) = (0..sizes.len()).partition(|&axis| {
        let slopes = slopes.row(axis);
        let slopes = &slopes * (LARGEST_SLOPES / slopes.dot(&slopes).sqrt()).min(1.0);
        let maps = [slopes.view(), axes.row(axis)];
        let weights = maps.iter().map(|map| map.dot(map)).sum();
        let errors = maps
            .iter()
            .zip(&whitened.views)
            .map(|(map, view)| (map * &view.columns.rounding).pow2().sum());
        let floor = whitened.resolution.exact_residual(weights, errors.sum()).sqrt();
        sizes[axis] = sizes[axis].max(floor);
        sizes[axis] > floor
    });
    axes /= &sizes.insert_axis(Axis(1));
    // Of all whitenings the symmetric one mixes the columns least, each with its own volatility.
    let with_noise = if noisy.len() == columns.len() {
        product(&left.t(), &axes)
    } else {
        select_rows(&axes, &noisy)
    };
    Ok([with_noise, select_rows(&axes, &exact)])
}
