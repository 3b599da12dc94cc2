//! The route from moments: whiten each block of the correlation matrix, then pair.

use ndarray::{Array2, ArrayView2, s};

use super::joint::{Columns, Joint};
use super::options::SideOptions;
use super::pairing::{Directions, finish, pair_count};
use super::whitening::{Rounding, Whitening};
use super::{Answer, Confounds, Options, Pairs, Side, information, redundancy, rules};
use crate::linalg::{Shape, shaped_product};
use crate::rows::Rows;
use crate::{Result, threads};

/// A joint covariance with both sides whitened.
pub(super) struct Whitened {
    joint: Joint,
    options: Options,
    columns: [Columns; 2],
    sides: [Whitening; 2],
    /// Combinations of each side's columns that were left out on suspicion of being constant.
    suspects: [Option<Array2<f64>>; 2],
    count: usize,
    /// Pairs with 1 − r² at or below this must be resolved from the rows. `None` without rows.
    unresolved_below: Option<f64>,
}

/// What can still be asked of the rows behind some moments.
#[derive(Clone, Copy)]
pub(super) struct Recourse {
    /// By how much the moments' rounding errors have already been magnified.
    pub magnification: f64,
    /// Whether [`Whitened::confirm`] will be called.
    pub can_confirm: bool,
}

impl Whitened {
    /// With `recourse` to the rows, gives `None` where the moments miss the promised accuracy.
    pub fn new(
        mut joint: Joint,
        options: Options,
        recourse: Option<Recourse>,
    ) -> Result<Option<Self>> {
        let (split, width) = (joint.split, joint.width());
        let ranges = [0..split, split..width];
        let columns = ranges.clone().map(|range| joint.columns.part(range));
        let rounding = Rounding::new(joint.precision, width);
        let whiten = |side: usize| {
            let block = joint.correlation.slice(s![ranges[side].clone(), ranges[side].clone()]);
            whiten_side(block, &columns[side], &options.side(side), rounding, recourse)
        };
        let (x, y) = if options.reversible {
            whiten(0).map(|x| (Ok(x.clone()), Ok(x)))?
        } else {
            threads::join(side_flops(split, width), || whiten(0), || whiten(1))
        };
        let (Some((x, x_suspects)), Some((y, y_suspects))) = (x?, y?) else { return Ok(None) };
        let mut unresolved_below = None;
        if let Some(Recourse { magnification, .. }) = recourse {
            let noise = joint.columns.amplified_noise(x.amplification + y.amplification);
            let near_noise = options.shrinkage.contains(&0.0) && noise > rules::CLEAR_OF_NOISE;
            let amplification = (x.amplification + y.amplification) * magnification;
            let inaccurate = amplification > rules::ONE_PASS_AMPLIFICATION;
            if x.met_floor || y.met_floor || inaccurate || near_noise {
                return Ok(None);
            }
            let maybe_exact = noise.min(rules::LOOSEST_EXACT_RESIDUAL);
            unresolved_below = Some(rules::resolved_residual(amplification).max(maybe_exact));
        }
        // Two Cholesky factors and every r below 1 prove the matrix valid. Otherwise, check.
        if x.shape != Shape::Lower || y.shape != Shape::Lower || options.is_shrunk() {
            joint.check_definite()?;
        }
        let count = pair_count(&joint.sample, [x.rank(), y.rank()], &options)?;
        let (sides, suspects) = ([x, y], [x_suspects, y_suspects]);
        Ok(Some(Self { joint, options, columns, sides, suspects, count, unresolved_below }))
    }

    /// Whether the rows bear out every combination that was left out.
    pub fn confirm(&self, rows: &Rows) -> Result<bool> {
        let n_samples = self.joint.sample.n_samples.unwrap_or_default();
        for (side, suspects) in self.suspects.iter().enumerate() {
            let (first, columns) = (side * self.joint.split, &self.columns[side]);
            if let Some(suspects) = suspects
                && !redundancy::confirm(
                    rows,
                    first,
                    columns,
                    (&self.sides[side], suspects),
                    n_samples,
                )?
            {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// `None` if a pair is so near exact that only the rows can resolve it.
    pub fn answer<A: Answer>(self, confounds: Option<Confounds>) -> Result<Option<A>> {
        let ([x, y], split) = (&self.sides, self.joint.split);
        let block = self.joint.correlation.slice(s![..split, split..]);
        let half = shaped_product((x.map.view(), x.shape), (block, Shape::Full));
        let mut cross =
            shaped_product((half.view(), Shape::Full), (y.map.t(), y.shape.transposed()));
        drop(half);
        if self.options.is_shrunk() {
            cross *= self
                .options
                .shrinkage
                .map(|shrinkage| 1.0 - shrinkage)
                .iter()
                .product::<f64>()
                .sqrt();
        }
        match A::from_bits(|| self.quick_bits(&cross)) {
            Some(answer) => Ok(Some(answer)),
            None => {
                let pairs = self.pairs(&cross)?.map(|pairs| pairs.with_confounds(confounds));
                Ok(pairs.transpose()?.map(A::from_pairs))
            }
        }
    }

    /// The total bits without a decomposition, if all pairs count and none is near exact.
    fn quick_bits(&self, cross: &Array2<f64>) -> Option<f64> {
        let [x, y] = &self.sides;
        let all_pairs = self.options.k.is_none_or(|k| k >= x.rank().min(y.rank()));
        let amplification = x.amplification + y.amplification;
        let exact = rules::exact_residual(self.joint.precision, self.joint.width(), amplification);
        let floor = self.unresolved_below.unwrap_or(0.0).max(exact);
        all_pairs.then(|| information::total_bits(cross, floor)).flatten()
    }

    fn pairs(mut self, cross: &Array2<f64>) -> Result<Option<Pairs>> {
        let directions = Directions::new(cross, self.count, self.options.reversible)?;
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

/// The cheapest whitening that serves, with any combinations that it leaves out on suspicion.
fn whiten_side(
    block: ArrayView2<f64>,
    columns: &Columns,
    options: &SideOptions,
    rounding: Rounding,
    recourse: Option<Recourse>,
) -> Result<Option<(Whitening, Option<Array2<f64>>)>> {
    let quick = Whitening::by_cholesky(block, columns, options, rounding);
    let Some(recourse) = recourse.filter(|_| options.epsilon.is_none() && options.pca.is_none())
    else {
        let whitening =
            quick.map_or_else(|| Whitening::by_eigen(block, columns, options, rounding), Ok)?;
        return Ok(Some((whitening, None)));
    };
    Ok(match quick.filter(|quick| quick.amplification <= rules::ONE_PASS_AMPLIFICATION) {
        Some(whitening) => Some((whitening, None)),
        None if recourse.can_confirm && options.shrinkage == 0.0 => {
            redundancy::whiten(block, columns)
                .map(|(whitening, suspects)| (whitening, Some(suspects)))
        }
        None => None,
    })
}

/// The work that running the two sides at once would save. Unequal ones do better in turn.
fn side_flops(split: usize, width: usize) -> f64 {
    let (narrow, wide) = (split.min(width - split), split.max(width - split));
    if wide > 2 * narrow { 0.0 } else { 4.0 * (narrow as f64).powi(3) }
}
