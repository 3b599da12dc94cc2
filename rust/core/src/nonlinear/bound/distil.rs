//! Cutting each side to a few numbers that may hold what it shares, in several ways.
//!
//! Any function of a side has no more information than the side, so no way can overstate the bits.

use ndarray::{Array1, Array2, ArrayView2, Axis, concatenate, s};

use super::distilled::{Distilled, Roles};
use crate::Result;
use crate::inference::gaussianize_rows;
use crate::linalg::{cholesky_skipping, gram, product, reciprocal, solve_lower};
use crate::moments::{Moments, column_correlations};
use crate::nonlinear::bases::{Landmarks, features_by_column, spline_basis};
use crate::nonlinear::expansion::{Expansion, Side, Solution, correlations};
use crate::rows::{Rows, Table};
use crate::solve::{Pairs, fit};
use crate::whiten::Options;

/// A mixture can take this many columns of a side as they are.
const FEW_COLUMNS: usize = 5;
const MOST_LINEAR_PAIRS: usize = 64;
const MOST_NONLINEAR_PAIRS: usize = 4;
/// With this many training rows for each column, pairs do little better on them than on others.
const ROWS_PER_COLUMN: usize = 20;
/// What is tried with fewer.
const SHRINKAGES: [f64; 3] = [0.02, 0.3, 0.8];
/// In standard errors. A false pair costs one Gaussian little, but a mixture two coordinates.
const LIKELY: f64 = 2.0;
const CERTAIN: f64 = 4.5;
/// For each side.
const MOST_FEATURES: usize = 256;
const SPLINES_PER_COLUMN: usize = 8;
/// Additive pairs are not sought among more splines than this.
const MOST_SPLINES: usize = 1024;
/// For each side, if both have few columns.
const MOST_FINE_SPLINES: usize = 128;
const ROWS_PER_FINE_SPLINE: usize = 12;
/// Over the training rows, the shrinkage of nonlinear pairs.
const SMOOTHING_ROWS: f64 = 0.5;
const FINE_SMOOTHING_ROWS: f64 = 0.01;
/// A column is kept if it matters at least this share as much as the first.
const LEAST_IMPORTANCE: f64 = 0.05;
/// A shared scale makes tails long, and normal scores shorten them again. Lengths are taken of
/// `sinh(STRETCH · score)`, which keeps 99% of a Student distribution's bits and not 80% to 95%.
const STRETCH: f64 = 0.8;

/// The normal scores, and what all folds share.
pub struct Distiller<'a> {
    /// A row for each column.
    scores: [ArrayView2<'a, f64>; 2],
    rows: Rows<'a>,
    /// The scores with longer tails, and the squared length of each row in them.
    stretched: [Array2<f64>; 2],
    squared_lengths: [Array1<f64>; 2],
    /// With the moments of each fold.
    splines: Option<(Expansion, Vec<Moments>)>,
    /// A kernel's bumps for many columns, and closely spaced splines for few.
    fine: Option<(Expansion, Vec<Moments>)>,
}

impl<'a> Distiller<'a> {
    /// `folds` holds the rows that may be fitted, which are in random order.
    pub fn new(scores: [ArrayView2<'a, f64>; 2], folds: &[Vec<usize>]) -> Result<Self> {
        let tables = ["x", "y"].into_iter().zip(scores);
        let rows =
            Rows::new(tables.map(|(name, own)| Table::new(name, own.reversed_axes())).collect())?;
        let training = folds.iter().map(Vec::len).sum::<usize>() * (folds.len() - 2) / folds.len();
        let per_fold = 4096_usize.div_ceil(folds.len());
        let in_turn = (0..per_fold).flat_map(|i| folds.iter().filter_map(move |fold| fold.get(i)));
        let sample: Vec<usize> = in_turn.copied().collect();
        let expanded = |side: &dyn Fn(ArrayView2<f64>) -> Side| -> Result<_> {
            let sides = scores.map(|own| side(own.select(Axis(1), &sample).t()));
            let expansion = Expansion { sides, lagged: false, reversible: false };
            let moments = folds.iter().map(|fold| expansion.moments(&rows, None, fold));
            let moments = moments.collect::<Result<Vec<_>>>()?;
            Ok((expansion, moments))
        };
        let (widest, width) = (scores[0].nrows().max(scores[1].nrows()), rows.width());
        let splines = (widest > 2 && 4 * width <= MOST_SPLINES.min(training)).then(|| {
            expanded(&|own| {
                Side::new(spline_basis(own, MOST_FEATURES.min(SPLINES_PER_COLUMN * own.ncols())))
            })
        });
        let features = if widest > FEW_COLUMNS {
            MOST_FEATURES.min(training / ROWS_PER_COLUMN)
        } else {
            MOST_FINE_SPLINES.min(training / ROWS_PER_FINE_SPLINE)
        };
        let fine = (features > FEW_COLUMNS).then(|| {
            expanded(&|own| {
                if widest <= FEW_COLUMNS {
                    return Side::new(spline_basis(own, features));
                }
                let landmarks = Landmarks::new(own, features);
                Side::new(landmarks.basis(landmarks.bandwidths()[1]))
            })
        });
        let (splines, fine) = (splines.transpose()?, fine.transpose()?);
        let stretched = scores.map(|own| own.mapv(|score| (STRETCH * score).sinh()));
        let squared_lengths = stretched.each_ref().map(|own| squared_lengths(own.clone()));
        Ok(Self { scores, rows, stretched, squared_lengths, splines, fine })
    }

    /// The ways that are worth trying for one fold.
    pub fn ways(&self, roles: &Roles) -> Result<Vec<Distilled>> {
        let widest = self.scores[0].nrows().max(self.scores[1].nrows());
        let few_rows = ROWS_PER_COLUMN * self.rows.width() > roles.training.len().max(80);
        let (maps, held_out) = self.linear_pairs(roles, few_rows)?;
        let [likely, certain] = [LIKELY, CERTAIN].map(|z| holding(&held_out, z, roles).0);
        let leading =
            |count: usize| maps.each_ref().map(|map| map.slice(s![..count, ..]).to_owned());
        let mut ways = Vec::new();
        if likely > 0 {
            let sides = [0, 1].map(|side| self.combined(side, &leading(likely)[side]));
            ways.push(Distilled::new(sides).linear().overfitted(few_rows));
        }
        if widest > FEW_COLUMNS.min(certain + 1) {
            ways.push(self.with_rests(&leading(certain))?.overfitted(few_rows && certain > 0));
        }
        if widest <= FEW_COLUMNS {
            ways.push(Distilled::new(self.scores.map(|own| own.to_owned())));
        }
        ways.extend(self.leading_columns(roles)?);
        ways.extend(self.fine_pairs(roles)?);
        Ok(ways)
    }

    /// The maps of the linear pairs, and their correlations on the validation rows.
    fn linear_pairs(&self, roles: &Roles, shrunk: bool) -> Result<([Array2<f64>; 2], Array1<f64>)> {
        let [x, y] = self.scores.map(|own| own.select(Axis(1), &roles.training));
        let training = Rows::new(vec![Table::new("x", x.t()), Table::new("y", y.t())])?;
        let validation = self.scores.map(|own| own.select(Axis(1), &roles.validation));
        let k = x.nrows().min(y.nrows()).min(MOST_LINEAR_PAIRS).min(roles.validation.len() / 4);
        let none = self.scores.map(|own| Array2::zeros((0, own.nrows())));
        let (mut best, mut most) = ((none, Array1::zeros(0)), 0.0);
        let shrinkages = if shrunk { &SHRINKAGES[..] } else { &[0.0] };
        for &shrinkage in shrinkages.iter().filter(|_| k > 0) {
            let options = Options { k: Some(k), ..Options::default() };
            let pairs: Pairs = fit(&training, &options.with_shrinkage(&[shrinkage; 2]))?;
            let maps = [0, 1].map(|side| pairs.views[side].map.clone());
            let [u, v] = [0, 1].map(|side| product(&maps[side], &validation[side]));
            let held_out = column_correlations(u.t(), v.t())?;
            if let (_, gain) = holding(&held_out, LIKELY, roles)
                && gain > most
            {
                (best, most) = ((maps, held_out), gain);
            }
        }
        Ok(best)
    }

    /// The few columns that additive pairs rest on. A mixture then finds how they interact.
    fn leading_columns(&self, roles: &Roles) -> Result<Option<Distilled>> {
        let Some((expansion, moments)) = &self.splines else { return Ok(None) };
        let (solution, count) = nonlinear_pairs(expansion, moments, roles, SMOOTHING_ROWS)?;
        let covariance = moments[roles.validation_fold].clone().into_products(1.0);
        let leading = [0, 1].map(|side| {
            let (coefficients, first) =
                (&solution.sides[side].coefficients, expansion.columns(side).start);
            let importance = |own: std::ops::Range<usize>| {
                let place = first + own.start..first + own.end;
                let weights = coefficients.slice(s![..count, own]);
                let variances = (weights.dot(&covariance.slice(s![place.clone(), place]))
                    * weights)
                    .sum_axis(Axis(1));
                variances.dot(&solution.correlations.slice(s![..count]).pow2())
            };
            let columns =
                features_by_column(&expansion.sides[side].map).into_iter().map(importance);
            let mut ranked: Vec<(usize, f64)> = columns.enumerate().collect();
            ranked.sort_by(|a, b| b.1.total_cmp(&a.1));
            let matter =
                ranked.iter().take_while(|(_, own)| *own >= LEAST_IMPORTANCE * ranked[0].1);
            matter.take(FEW_COLUMNS).map(|&(column, _)| column).collect::<Vec<_>>()
        });
        let are_all = |side: usize| leading[side].len() + 1 >= self.scores[side].nrows();
        let few = self.scores.iter().all(|own| own.nrows() <= FEW_COLUMNS);
        if count == 0 || (few && are_all(0) && are_all(1)) {
            return Ok(None);
        }
        let picking = |side: usize| {
            let shape = (leading[side].len(), self.scores[side].nrows());
            Array2::from_shape_fn(shape, |(i, j)| f64::from(leading[side][i] == j))
        };
        self.with_rests(&[0, 1].map(picking)).map(Some)
    }

    /// The normal scores of the nonlinear pairs that hold: for dependence that many columns share,
    /// or that has more turns than a mixture can follow.
    fn fine_pairs(&self, roles: &Roles) -> Result<Option<Distilled>> {
        let Some((expansion, moments)) = &self.fine else { return Ok(None) };
        let widths = self.scores.map(|own| own.nrows());
        let few = widths.iter().all(|&width| width <= FEW_COLUMNS);
        let smoothing = if few { FINE_SMOOTHING_ROWS } else { SMOOTHING_ROWS };
        let (solution, count) = nonlinear_pairs(expansion, moments, roles, smoothing)?;
        // Few columns are tried as they are anyway.
        let count = if few { count.min(widths[0]).min(widths[1]) } else { count };
        let of = |side: usize| -> Result<_> {
            if !few && widths[side] <= count {
                return Ok(self.scores[side].to_owned());
            }
            let rows = Rows::new(vec![Table::new("x", self.scores[side].t())])?;
            let own = &solution.sides[side];
            let (coefficients, offset) =
                (own.coefficients.slice(s![..count, ..]), own.offset.slice(s![..count]));
            let mut scores =
                expansion.sides[side].map.apply(&rows, coefficients, offset)?.reversed_axes();
            gaussianize_rows(&mut scores)?;
            Ok(scores)
        };
        (count > 0).then(|| Ok(Distilled::new([of(0)?, of(1)?]))).transpose()
    }

    /// Combinations of a side's columns, each with unit variance.
    fn combined(&self, side: usize, map: &Array2<f64>) -> Array2<f64> {
        let scores = product(map, &self.scores[side]);
        &scores * &scores.std_axis(Axis(1), 0.0).mapv(reciprocal).insert_axis(Axis(1))
    }

    /// Some combinations of each side's columns, and the length of what they leave, which shows a
    /// scale that the sides share.
    fn with_rests(&self, maps: &[Array2<f64>; 2]) -> Result<Distilled> {
        let of = |side: usize| -> Result<_> {
            if maps[side].nrows() + 1 >= self.scores[side].nrows() {
                return Ok(self.scores[side].to_owned());
            }
            let kept = squared_lengths(product(&maps[side], &self.stretched[side]));
            let mut rest = (&self.squared_lengths[side] - kept).insert_axis(Axis(0));
            gaussianize_rows(&mut rest)?;
            Ok(concatenate![Axis(0), self.combined(side, &maps[side]), rest])
        };
        Ok(Distilled::new([of(0)?, of(1)?]))
    }
}

/// The pairs of the training rows' features, and how many of them hold on the validation rows.
fn nonlinear_pairs(
    expansion: &Expansion,
    moments: &[Moments],
    roles: &Roles,
    smoothing_rows: f64,
) -> Result<(Solution, usize)> {
    let training = expansion.training(roles.training_folds.iter().map(|&fold| &moments[fold]));
    let shrinkage = smoothing_rows / roles.training.len() as f64;
    let solution = training.solve([shrinkage; 2], MOST_NONLINEAR_PAIRS)?;
    let coefficients = solution.sides.each_ref().map(|side| side.coefficients.view());
    let held_out = correlations(&expansion.scatter(coefficients, &moments[roles.validation_fold]));
    Ok((solution, holding(&held_out, LIKELY, roles).0))
}

/// How many leading pairs gain the most nats on the validation rows, beyond what a correlation of
/// `z` standard errors would, and that gain.
fn holding(correlations: &Array1<f64>, z: f64, roles: &Roles) -> (usize, f64) {
    let (noise, mut gain, mut best) = (0.5 * z * z / roles.validation.len() as f64, 0.0, (0, 0.0));
    for (i, r) in correlations.iter().enumerate() {
        gain -= 0.5 * (1e-12 - r.max(0.0).powi(2)).ln_1p() + noise;
        best = if gain > best.1 { (i + 1, gain) } else { best };
    }
    best
}

/// Of each column of `table`: Mahalanobis's where the rows are enough for that, or else Euclid's.
fn squared_lengths(mut table: Array2<f64>) -> Array1<f64> {
    let (width, len) = table.dim();
    if width > 0 && 10 * width <= len {
        table -= &(table.sum_axis(Axis(1)) / len as f64).insert_axis(Axis(1));
        let (lower, _) = cholesky_skipping(&(gram(&table) / len as f64), 1e-6);
        solve_lower(&lower, table.view_mut());
    }
    table.fold_axis(Axis(0), 0.0, |sum, value| sum + value * value)
}
