//! The route from moments: whiten each block of the correlation matrix, then pair.

use ndarray::{Array2, s};

use super::joint::{Columns, Joint};
use super::pairing::{Directions, finish, pair_count};
use super::whitening::{Rounding, Whitening};
use super::{Options, Pairs, Side, information, rules};
use crate::linalg::{Shape, shaped_product};
use crate::{Result, threads};

/// A joint covariance with both sides whitened.
pub(super) struct Whitened {
    joint: Joint,
    options: Options,
    columns: [Columns; 2],
    sides: [Whitening; 2],
    cross: Array2<f64>,
    count: usize,
    /// Pairs with 1 − r² at or below this must be resolved from the rows. `None` without rows.
    unresolved_below: Option<f64>,
}

impl Whitened {
    /// With `rows_at_hand`, gives `None` where a second pass would be more accurate than promised.
    pub fn new(mut joint: Joint, options: Options, rows_at_hand: bool) -> Result<Option<Self>> {
        let (split, width) = (joint.split, joint.width());
        let ranges = [0..split, split..width];
        let columns = ranges.clone().map(|range| joint.columns.part(range));
        let rounding = Rounding::new(joint.precision, width);
        let whiten = |side: usize| -> Result<Option<Whitening>> {
            let block = joint.correlation.slice(s![ranges[side].clone(), ranges[side].clone()]);
            let (columns, options) = (&columns[side], options.side(side));
            let quick = Whitening::by_cholesky(block, columns, &options, rounding);
            let only_rows_can_tell =
                rows_at_hand && options.epsilon.is_none() && options.pca.is_none();
            if quick.is_some() || only_rows_can_tell {
                return Ok(quick);
            }
            Whitening::by_eigen(block, columns, &options, rounding).map(Some)
        };
        let (x, y) = if options.reversible {
            whiten(0).map(|x| (Ok(x.clone()), Ok(x)))?
        } else {
            threads::join(side_flops(split, width), || whiten(0), || whiten(1))
        };
        let (Some(x), Some(y)) = (x?, y?) else { return Ok(None) };
        let mut unresolved_below = None;
        if rows_at_hand {
            let amplification = x.amplification + y.amplification;
            let noise = joint.columns.noise.fold(0.0, |largest, &noise| noise.max(largest));
            let amplified_noise = (rules::noise_margin(width) * noise).powi(2) * amplification;
            let near_noise = !options.shrinkage.iter().all(|&s| s > 0.0) && amplified_noise > 0.25;
            if x.met_floor
                || y.met_floor
                || amplification > rules::ONE_PASS_AMPLIFICATION
                || near_noise
            {
                return Ok(None);
            }
            let maybe_exact = amplified_noise.min(rules::LOOSEST_EXACT_RESIDUAL);
            unresolved_below = Some(rules::resolved_residual(amplification).max(maybe_exact));
        }
        // Two Cholesky factors and every r below 1 prove the matrix valid. Otherwise, check.
        if x.shape != Shape::Lower || y.shape != Shape::Lower || options.is_shrunk() {
            joint.check_definite()?;
        }
        let count = pair_count(&joint.sample, [x.rank(), y.rank()], &options)?;
        let block = joint.correlation.slice(s![..split, split..]);
        let half = shaped_product((x.map.view(), x.shape), (block, Shape::Full));
        let mut cross =
            shaped_product((half.view(), Shape::Full), (y.map.t(), y.shape.transposed()));
        if options.is_shrunk() {
            cross *= ((1.0 - options.shrinkage[0]) * (1.0 - options.shrinkage[1])).sqrt();
        }
        Ok(Some(Self { joint, options, columns, sides: [x, y], cross, count, unresolved_below }))
    }

    /// The total bits without a decomposition, if all pairs count and none is near exact.
    pub fn quick_bits(&self) -> Option<f64> {
        let [x, y] = &self.sides;
        let all_pairs = self.options.k.is_none_or(|k| k >= x.rank().min(y.rank()));
        let amplification = x.amplification + y.amplification;
        let exact = rules::exact_residual(self.joint.precision, self.joint.width(), amplification);
        let floor = self.unresolved_below.unwrap_or(0.0).max(exact);
        all_pairs.then(|| information::total_bits(&self.cross, floor)).flatten()
    }

    /// `None` if a pair is so near exact that only the rows can resolve it.
    pub fn pairs(mut self) -> Result<Option<Pairs>> {
        let directions = Directions::new(&self.cross, self.count, self.options.reversible)?;
        let least = directions.residuals.first().copied().unwrap_or(1.0);
        if self.unresolved_below.is_some_and(|floor| least <= floor) {
            return Ok(None);
        }
        if least <= 0.0 {
            self.joint.check_definite()?;
        }
        let ([x, y], [x_columns, y_columns]) = (&self.sides, self.columns);
        let (precision, width) = (self.joint.precision, self.joint.width());
        let (x, y) = threads::join(
            side_flops(self.joint.split, width) * self.count as f64 / width as f64,
            || Side::along(&directions.x, x, x_columns),
            || Side::along(&directions.y, y, y_columns),
        );
        let pairs = finish(directions, [x, y], (self.joint.sample, self.count), |f, g| {
            rules::exact_residual(precision, width, f.dot(&f) + g.dot(&g))
        });
        pairs.map(Some)
    }
}

/// The work that running the two sides at once would save.
fn side_flops(split: usize, width: usize) -> f64 {
    4.0 * (split.min(width - split) as f64).powi(3)
        * if split.abs_diff(width - split) * 3 > width { 0.0 } else { 1.0 }
}
