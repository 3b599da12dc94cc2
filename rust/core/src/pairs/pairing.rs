//! Pairing whitened directions, and the finishing that every route shares: exactness, order, signs.

use ndarray::{Array1, Array2, ArrayRef2, ArrayView1, Axis};

use super::joint::{Columns, Sample, reciprocal};
use super::whitening::Whitening;
use super::{Confounds, Options, Pairs, Side, rules};
use crate::linalg::{Shape, Svd, select_rows, shaped_product, svd, symmetric_eigen};
use crate::rows::all_finite;
use crate::{Result, require};

/// Pairs of unit vectors in the whitened coordinates of each side, one per row.
pub(super) struct Directions {
    pub correlations: Array1<f64>,
    /// 1 − r², kept apart because near r = 1 it can be known better than r.
    pub residuals: Array1<f64>,
    pub x: Array2<f64>,
    pub y: Array2<f64>,
}

impl Directions {
    /// The leading `count` pairs of the whitened cross-covariance.
    pub fn new(cross: &ArrayRef2<f64>, count: usize, reversible: bool) -> Result<Self> {
        let Svd { left, values, right } =
            if reversible { shared_directions(cross, count)? } else { svd(cross, count)? };
        let residuals = values.mapv(|r| (1.0 - r) * (1.0 + r));
        Ok(Self { correlations: values, residuals, x: left, y: right })
    }
}

fn shared_directions(cross: &ArrayRef2<f64>, count: usize) -> Result<Svd> {
    let eigen = symmetric_eigen(&((cross.to_owned() + cross.t()) * 0.5))?;
    let mut order: Vec<usize> = (0..eigen.values.len()).collect();
    order.sort_by(|&i, &j| eigen.values[j].abs().total_cmp(&eigen.values[i].abs()));
    order.truncate(count);
    let left = select_rows(&eigen.vectors, &order);
    Ok(Svd { right: left.clone(), values: eigen.values.select(Axis(0), &order), left })
}

/// How many pairs a fit has.
pub(super) fn pair_count(sample: &Sample, ranks: [usize; 2], options: &Options) -> Result<usize> {
    rules::check_rows(sample, ranks, options)?;
    let by_rows = sample.free_rows().map_or(usize::MAX, |rows| rows.saturating_sub(1) as usize);
    Ok(ranks[0].min(ranks[1]).min(by_rows).min(options.k.unwrap_or(usize::MAX)))
}

impl Side {
    /// A side whose map still applies to standardised variables, as [`finish`] takes it.
    pub(super) fn along(directions: &Array2<f64>, whitening: &Whitening, columns: Columns) -> Self {
        let apply = |matrix: &Array2<f64>, shape| {
            shaped_product((directions.view(), Shape::Full), (matrix.view(), shape))
        };
        let map = apply(&whitening.map, whitening.shape);
        let loadings = apply(&whitening.mixing, whitening.shape.transposed());
        Self { map, loadings, mean: columns.mean, spread: columns.spread, rank: whitening.rank() }
    }

    fn reorder(&mut self, order: &[usize]) {
        self.map = select_rows(&self.map, order);
        self.loadings = select_rows(&self.loadings, order);
    }

    /// Applies each pair's sign, and returns the map to the user's units.
    fn orient(&mut self, signs: &[f64]) -> Result<()> {
        let inverse: Vec<f64> = self.spread.iter().copied().map(reciprocal).collect();
        let (map, loadings) = (self.map.as_slice_mut(), self.loadings.as_slice_mut());
        let (map, loadings) = map.zip(loadings).expect("products are row-major");
        let rows =
            map.chunks_exact_mut(inverse.len()).zip(loadings.chunks_exact_mut(inverse.len()));
        for ((map, loadings), sign) in rows.zip(signs) {
            map.iter_mut().zip(&inverse).for_each(|(weight, inverse)| *weight *= sign * inverse);
            loadings.iter_mut().for_each(|loading| *loading = (*loading * sign).clamp(-1.0, 1.0));
        }
        require!(
            all_finite(map) && self.spread.iter().all(|spread| spread.is_finite()),
            "a column is so near the limits of float64 that its map overflows; rescale it"
        );
        Ok(())
    }
}

impl Pairs {
    pub(super) fn with_confounds(self, confounds: Option<Confounds>) -> Result<Self> {
        require!(
            confounds.iter().flat_map(|found| &found.coefficients).all(|value| value.is_finite()),
            "confounds are so much smaller than x or y that their coefficients overflow float64; \
             rescale them"
        );
        Ok(Self { confounds, ..self })
    }
}

/// Makes [`Pairs`] of the first `count`. `exact_below` is given a pair's standardised map rows, and
/// returns the value of 1 − r² that rounding alone could explain.
pub(super) fn finish(
    Directions { mut correlations, mut residuals, .. }: Directions,
    [mut x, mut y]: [Side; 2],
    (sample, count): (Sample, usize),
    exact_below: impl Fn(ArrayView1<f64>, ArrayView1<f64>) -> f64,
) -> Result<Pairs> {
    for (i, (r, residual)) in correlations.iter_mut().zip(&mut residuals).enumerate() {
        if *residual <= rules::LOOSEST_EXACT_RESIDUAL
            && *residual <= exact_below(x.map.row(i), y.map.row(i))
        {
            (*r, *residual) = (r.signum(), 0.0);
        }
    }
    let rank = |i: usize| (-correlations[i].abs(), residuals[i]);
    if count < correlations.len() || !(0..count).is_sorted_by_key(rank) {
        let mut order: Vec<usize> = (0..correlations.len()).collect();
        order.sort_by(|&i, &j| {
            rank(i).0.total_cmp(&rank(j).0).then(rank(i).1.total_cmp(&rank(j).1))
        });
        order.truncate(count);
        (correlations, residuals) =
            (correlations.select(Axis(0), &order), residuals.select(Axis(0), &order));
        x.reorder(&order);
        y.reorder(&order);
    }
    let sign = |row: ArrayView1<f64>| {
        rules::sign_of_largest(row.to_slice().unwrap_or_default().iter().copied())
    };
    let signs: Vec<f64> = x.loadings.outer_iter().map(sign).collect();
    x.orient(&signs)?;
    y.orient(&signs)?;
    residuals.zip_mut_with(&correlations, |value, r| *value = rules::bits(r * r, *value));
    Ok(Pairs { correlations, information: residuals, x, y, sample, confounds: None })
}
