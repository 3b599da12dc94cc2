//! The solver stopped halfway: both sides whitened, but not yet paired.
//!
//! Resampling pairs the same whitened sides many times over, with the rows rearranged ([`Scores`]) or
//! with another shrinkage ([`Axes`]).

use ndarray::{Array1, Array2, Axis, s};

use super::Summed;
use crate::Result;
use crate::linalg::{Svd, gram, product, row_products, svd, symmetric_eigen, transposed};
use crate::rows::Rows;
use crate::runtime::threads;
use crate::solve::pair_count;
use crate::whiten::{Choice, Input, Options, Route, WhitenedViews};

fn whiten(input: &mut Input, options: &Options, route: Option<Route>) -> Result<WhitenedViews> {
    options.check(input.layout)?;
    let options = Options { route, ..options.clone() };
    Choice::first(input, &options, false)
        .follow(input, &options, |choice, input| choice.whiten(input, &options))
}

/// Whitened at this shrinkage, a side's axes are those of every shrinkage above 0.
const REFERENCE_SHRINKAGE: f64 = 0.5;

/// Whitened variables as columns, such that `xᵗ y` is diagonal and holds the correlations. The wider
/// side's extra columns come last. Without shrinkage, each side's columns are orthonormal.
pub struct Scores {
    pub x: Array2<f64>,
    pub y: Array2<f64>,
    /// Orthonormal columns that span the confounds, which were regressed out of both sides.
    pub removed: Array2<f64>,
}

impl Scores {
    /// Over the rows that count, each times the root of its weight; if reversible, they are followed
    /// by their time reversals.
    pub fn new(rows: &Rows, options: &Options) -> Result<Self> {
        let whitened = whiten(&mut Input::from_source(rows), options, Some(Route::Wide))?;
        let [x, y] = paired(&whitened, options, |view| {
            Ok(whitened.views[view].vectors.clone().expect("the wide route has them"))
        })?;
        let removed = whitened.confound_vectors.unwrap_or_else(|| Array2::zeros((0, x.nrows())));
        Ok(Self { x, y, removed: transposed(&removed) })
    }
}

/// The same as combinations of each view's own columns, once those are centred and free of the
/// confounds, and scaled to a variance of 1 where [`Scores`] have a length of 1.
pub fn score_maps(summed: &Summed, options: &Options) -> Result<[Array2<f64>; 2]> {
    let whitened = whiten(&mut summed.input(&summed.total()), options, None)?;
    paired(&whitened, options, |view| {
        let view = &whitened.views[view];
        Ok(view.combine(&Array2::eye(view.dimension()), None)?.map * view.columns.inverse_std())
    })
}

/// Turns both views to face each other. `describe` gives a row for each direction of a view, and the
/// result has a column for each.
fn paired(
    whitened: &WhitenedViews,
    options: &Options,
    describe: impl Fn(usize) -> Result<Array2<f64>>,
) -> Result<[Array2<f64>; 2]> {
    pair_count(whitened, options)?;
    let kept = |view: usize| (1.0 - options.view(view).shrinkage).sqrt();
    let (x, y, cross) = (describe(0)? * kept(0), describe(1)? * kept(1), whitened.cross(0, 1));
    let flops = 10.0 * x.len().max(y.len()) as f64 * x.nrows().max(y.nrows()) as f64;
    threads::abandonable(flops, move || {
        let Svd { left, right, .. } = svd(&cross, usize::MAX)?;
        Ok([product(&x.t(), &completed(left)?.t()), product(&y.t(), &completed(right)?.t())])
    })
}

/// Orthonormal rows, followed by as many more as make a basis.
fn completed(rows: Array2<f64>) -> Result<Array2<f64>> {
    if rows.is_square() {
        return Ok(rows);
    }
    let mut basis = symmetric_eigen(&gram(&rows.t()))?.vectors;
    basis.slice_mut(s![..rows.nrows(), ..]).assign(&rows);
    Ok(basis)
}

/// Whitened sides from which the pairs at any shrinkage follow by rescaling, so long as each side
/// stays shrunk, or not, as it was in the options given.
pub struct Axes {
    /// For x and y, one row per axis, in the user's units.
    pub maps: [Array2<f64>; 2],
    /// One row per confound, one column per variable of x and then of y.
    pub coefficients: Array2<f64>,
    /// The covariance of the axes of x with those of y.
    cross: Array2<f64>,
    /// The variance of each axis, without the ridge.
    variances: [Array1<f64>; 2],
    whitened: WhitenedViews,
    reference: Options,
}

/// Pairs as combinations of [`Axes`], one per row.
pub struct AxisPairs {
    /// Of the fitted rows' latent numbers, not of the shrunk covariance.
    pub correlations: Array1<f64>,
    pub x: Array2<f64>,
    pub y: Array2<f64>,
}

impl Axes {
    fn reference(options: &Options) -> Options {
        let reference =
            |view| if options.view(view).shrinkage > 0.0 { REFERENCE_SHRINKAGE } else { 0.0 };
        options.with_shrinkage(&[0, 1].map(reference))
    }

    /// Whether these axes serve for that shrinkage.
    pub fn serve(&self, shrinkage: [f64; 2]) -> bool {
        Self::reference(&self.reference.with_shrinkage(&shrinkage)) == self.reference
    }

    /// `route` must be one that gives principal axes, which a Cholesky factor does not.
    pub fn new(input: &mut Input, options: &Options, route: Route) -> Result<Self> {
        let reference = Self::reference(options);
        let whitened = whiten(input, &reference, Some(route))?;
        let describe = |view: usize| -> Result<_> {
            let view = &whitened.views[view];
            let found = view.combine(&Array2::eye(view.dimension()), input.rows_in_memory())?;
            Ok((
                row_products(&found.map, &found.covariances),
                found.map * view.columns.inverse_std(),
            ))
        };
        let x = describe(0)?;
        let (y_variances, y_map) = if options.reversible { x.clone() } else { describe(1)? };
        let (x_variances, x_map) = x;
        let none = || Array2::zeros((0, input.layout.width()));
        Ok(Self {
            maps: [x_map, y_map],
            coefficients: whitened.confounds.as_ref().map_or_else(none, |c| c.coefficients.clone()),
            cross: whitened.cross(0, 1),
            variances: [x_variances, y_variances],
            whitened,
            reference,
        })
    }

    pub fn are_from_one_pass(&self) -> bool {
        self.whitened.one_pass_condition.is_some()
    }

    /// The pairs that a fit with this shrinkage would find. It fails where that fit would.
    pub fn pairs(&self, shrinkage: [f64; 2]) -> Result<AxisPairs> {
        let count = pair_count(&self.whitened, &self.reference.with_shrinkage(&shrinkage))?;
        let [x_scale, y_scale] = [0, 1].map(|side| {
            let share = shrinkage[side];
            self.variances[side].mapv(|own| {
                // At the reference, an axis's own variance and its ridge add up to 1.
                let ridge = (1.0 - (1.0 - REFERENCE_SHRINKAGE) * own) / REFERENCE_SHRINKAGE;
                ((1.0 - share) * own.max(0.0) + share * ridge).powf(-0.5)
            })
        });
        let found = svd(&(&self.cross * &y_scale * x_scale.view().insert_axis(Axis(1))), count)?;
        // One shared map leaves the sign to the correlation.
        let signs = match self.reference.reversible {
            true => row_products(&found.left, &found.right).signum(),
            false => Array1::ones(found.values.len()),
        };
        let x = found.left * x_scale;
        let y = if self.reference.reversible { x.clone() } else { found.right * y_scale };
        let variances = x.pow2().dot(&self.variances[0]) * y.pow2().dot(&self.variances[1]);
        let scales = variances.mapv(|both| if both > 1e-24 { both.powf(-0.5) } else { 0.0 });
        Ok(AxisPairs { correlations: (found.values * scales).clamp(0.0, 1.0) * signs, x, y })
    }
}
