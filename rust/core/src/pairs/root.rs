//! The careful route: work on a square root of the covariance, so that errors grow with the
//! condition number of the data and not with its square.

use ndarray::{Array1, Array2, ArrayRef2, Axis, s};

use super::joint::{Columns, Joint, Sample, reciprocal};
use super::options::SideOptions;
use super::pairing::{Directions, finish, pair_count};
use super::whitening::Whitening;
use super::{Confounds, Cut, Options, Pairs, Side, rules};
use crate::linalg::{
    Shape, Svd, gram, into_cholesky, invert_lower, multiply_into, product, select_rows,
    shaped_product, solve_lower, squared_norm, svd,
};
use crate::{Result, invalid, threads};

/// Pairs above this correlation get 1 − r² from their residual, not by subtraction.
const NEAR_EXACT: f64 = 0.9;

/// Standardised variables as unit vectors whose dot products are their correlations.
#[derive(Clone)]
pub(super) struct Root {
    /// One row per variable; zeros for a constant one.
    pub vectors: Array2<f64>,
    pub columns: Columns,
    /// If the root is that of rounded moments: their machine epsilon, and its eigenvalue floor.
    moment_precision: f64,
    floor: f64,
}

/// A whitened side: how to make it, and the vectors made, scaled for any shrinkage.
pub(super) struct Basis {
    pub whitening: Whitening,
    pub vectors: Array2<f64>,
}

impl Root {
    pub fn new(vectors: Array2<f64>, columns: Columns) -> Self {
        Self { vectors, columns, moment_precision: 0.0, floor: 0.0 }
    }

    /// From a factor of the correlation matrix, in which a constant column is a direction too.
    pub fn from_factor(factor: Array2<f64>, columns: Columns) -> Self {
        let varying = columns.spread.mapv(|spread| f64::from(spread > 0.0));
        Self::new(factor * varying.insert_axis(Axis(1)), columns)
    }

    /// From moments alone, whose own limits then apply as well.
    pub fn from_joint(Joint { correlation, columns, .. }: Joint) -> Result<Self> {
        let factor = lifted_cholesky(&correlation, 0.0)?;
        let lift = factor[[0, 0]].powi(2) - 1.0;
        let usual = rules::eigenvalue_floor(f64::EPSILON, correlation.nrows());
        let floor = usual.max(2.0 * lift);
        Ok(Self {
            moment_precision: f64::EPSILON * floor / usual,
            floor,
            ..Self::from_factor(factor, columns)
        })
    }

    pub fn part(&self, range: std::ops::Range<usize>) -> Self {
        let vectors = self.vectors.slice(s![range.clone(), ..]).to_owned();
        Self { vectors, columns: self.columns.part(range), ..*self }
    }

    pub fn whiten(&self, options: &SideOptions) -> Result<Basis> {
        let varying = self.columns.spread.mapv(|spread| f64::from(spread > 0.0));
        let kept_share = (1.0 - options.shrinkage).sqrt();
        if options.shrinkage > 0.0 && options.pca.is_none() {
            let whitening = self.shrunk_whitening(options, &varying)?;
            let vectors = product(&whitening.map, &self.vectors) * kept_share;
            return Ok(Basis { whitening, vectors });
        }
        let mut basis = self.whole_basis().map_or_else(|| self.basis_above_noise(), Ok)?;
        let above =
            |squares: &[f64], floor: f64| squares.partition_point(|&v| v > floor * squares[0]);
        let floor =
            options.epsilon.filter(|_| options.pca.is_none()).unwrap_or(0.0).max(self.floor);
        if floor > 0.0 {
            basis = self.cut(basis, &varying, |squares| above(squares, floor))?;
        }
        let rank = basis.whitening.rank();
        if let Some(pca) =
            options.pca.filter(|&pca| !matches!(pca, Cut::Count(count) if count >= rank))
        {
            let count =
                |squares: &[f64]| pca.count(squares).min(above(squares, rules::RESOLVED_COMPONENT));
            basis = self.cut(basis, &self.columns.relative_spread(), count)?;
        }
        basis.vectors *= kept_share;
        Ok(basis)
    }

    /// Keeps the leading principal components in these units, as many as `count` says.
    fn cut(
        &self,
        basis: Basis,
        units: &Array1<f64>,
        count: impl Fn(&[f64]) -> usize,
    ) -> Result<Basis> {
        let whitening = leading(&basis.whitening.mixing.t(), units, count)?;
        if whitening.rank() < basis.whitening.rank() {
            Ok(self.orthonormalised(whitening)?.0)
        } else {
            Ok(basis)
        }
    }

    /// The short cut: Cholesky factors, repeated, if they show that no direction is near the noise.
    fn whole_basis(&self) -> Option<Basis> {
        let (width, noise) = (self.vectors.nrows(), &self.columns.noise);
        if width > self.vectors.ncols() || noise.iter().any(|&noise| noise == 0.0) {
            return None;
        }
        let lift = 4.0 * width as f64 * f64::EPSILON;
        let map = invert_lower(&lifted_cholesky(&gram(&self.vectors), lift).ok()?);
        let mixing = Array2::zeros((0, 0));
        let rough =
            Whitening { map, mixing, shape: Shape::Lower, amplification: 1.0, met_floor: false };
        let (mut basis, settled) = self.orthonormalised(rough).ok()?;
        basis.whitening.amplification = squared_norm(&basis.whitening.map);
        let whitened_noise = squared_norm(&(&basis.whitening.map * noise));
        let clear = whitened_noise * rules::noise_margin(width).powi(2) < rules::CLEAR_OF_NOISE;
        (settled && clear).then_some(basis)
    }

    fn basis_above_noise(&self) -> Result<Basis> {
        // In units of each column's rounding error, noise has the same size in every direction.
        let above_noise = |squares: &[f64]| rules::count_above_noise(squares, self.vectors.nrows());
        let whitening = leading(&self.vectors, &self.columns.noise.mapv(reciprocal), above_noise)?;
        Ok(self.orthonormalised(whitening)?.0)
    }

    fn shrunk_whitening(&self, options: &SideOptions, varying: &Array1<f64>) -> Result<Whitening> {
        let (kept, shrinkage) = (self.columns.varying(), options.shrinkage);
        let found = svd(&select_rows(&self.vectors, &kept), kept.len())?;
        let variances: Vec<f64> =
            found.values.iter().map(|v| (1.0 - shrinkage) * v * v + shrinkage).collect();
        let rank =
            variances.partition_point(|&v| v > options.epsilon.unwrap_or(0.0) * variances[0]);
        let mut vectors = Array2::zeros((variances.len(), varying.len()));
        for (column, &place) in found.left.columns().into_iter().zip(&kept) {
            vectors.column_mut(place).assign(&column);
        }
        Ok(Whitening::spectral(&variances[..rank], &vectors, varying))
    }

    /// Corrects a nearly right whitening until its vectors are orthonormal to rounding, and says
    /// whether they became so.
    fn orthonormalised(&self, mut whitening: Whitening) -> Result<(Basis, bool)> {
        let (map, mut settled) = ((whitening.map.view(), whitening.shape), false);
        let mut vectors = shaped_product(map, (self.vectors.view(), Shape::Full));
        for _ in 0..3 {
            let overlaps = gram(&vectors);
            settled = squared_norm(&(&overlaps - &Array2::<f64>::eye(overlaps.nrows()))) < 0.25;
            let lower = into_cholesky(overlaps).ok_or_else(unresolvable)?;
            solve_lower(&lower, vectors.view_mut());
            solve_lower(&lower, whitening.map.view_mut());
            if settled {
                break;
            }
        }
        (whitening.mixing, whitening.shape) = (product(&vectors, &self.vectors.t()), Shape::Full);
        Ok((Basis { whitening, vectors }, settled))
    }

    /// Regresses the confounds out and standardises what is left. Returns the coefficients.
    pub fn remove(&mut self, (confounds, basis): (&Columns, &Basis)) -> Array2<f64> {
        let mut along = Array2::zeros((self.vectors.nrows(), basis.vectors.nrows()));
        // Twice, since what is left may be far smaller than what was removed.
        for _ in 0..2 {
            let overlap = product(&self.vectors, &basis.vectors.t());
            let out = (self.vectors.view_mut(), Shape::Full);
            multiply_into(
                out,
                Some(-1.0),
                (overlap.view(), Shape::Full),
                (basis.vectors.view(), Shape::Full),
            );
            along += &overlap;
        }
        let standard = product(&along, &basis.whitening.map);
        let coefficients = &standard.t()
            * &self.columns.spread
            * confounds.spread.mapv(reciprocal).insert_axis(Axis(1));
        for (j, mut vector) in self.vectors.outer_iter_mut().enumerate() {
            let length = vector.dot(&vector).sqrt();
            self.columns.keep_residual(j, length, standard.row(j), confounds);
            vector *= if self.columns.spread[j] > 0.0 { 1.0 / length } else { 0.0 };
        }
        coefficients
    }

    /// The pairs of the first `p` variables and the next `q`, with the rest as confounds.
    pub fn pairs(self, [p, q]: [usize; 2], mut sample: Sample, options: &Options) -> Result<Pairs> {
        let (mut joint, mut confounds) = (self.part(0..p + q), None);
        if self.vectors.nrows() > p + q {
            let nuisance = self.part(p + q..self.vectors.nrows());
            let basis = nuisance.whiten(&SideOptions::default())?;
            sample.confound_rank = basis.whitening.rank();
            let coefficients = joint.remove((&nuisance.columns, &basis));
            confounds = Some(Confounds { mean: nuisance.columns.mean, coefficients });
        }
        let (x, y) = (joint.part(0..p), joint.part(p..p + q));
        drop((self, joint));
        let (x_basis, y_basis) = if options.reversible {
            let x_basis = x.whiten(&options.side(0))?;
            let whitening = x_basis.whitening.clone();
            let vectors = product(&whitening.map, &y.vectors) * (1.0 - options.shrinkage[1]).sqrt();
            (x_basis, Basis { whitening, vectors })
        } else {
            let flops = 20.0 * (p.min(q) as f64).powi(3);
            let (x, y) =
                threads::join(flops, || x.whiten(&options.side(0)), || y.whiten(&options.side(1)));
            (x?, y?)
        };
        let count =
            pair_count(&sample, [x_basis.whitening.rank(), y_basis.whitening.rank()], options)?;
        let cross = product(&x_basis.vectors, &y_basis.vectors.t());
        // All of them, since pairs that rounding has put in the wrong order may yet change places.
        let mut directions = Directions::new(&cross, usize::MAX, options.reversible)?;
        if !options.is_shrunk() {
            for sign in [1.0, -1.0] {
                resolve_near_exact(&mut directions, sign, &x_basis.vectors, &y_basis.vectors)?;
            }
        }
        let sides = [
            Side::along(&directions.x, &x_basis.whitening, x.columns.clone()),
            Side::along(&directions.y, &y_basis.whitening, y.columns.clone()),
        ];
        let arithmetic = 32.0 * ((p + q) as f64).sqrt() * f64::EPSILON;
        let pairs = finish(directions, sides, (sample, count), |f, g| {
            let amplification = f.dot(&f) + g.dot(&g);
            let lost = rules::exact_residual(x.moment_precision, p + q, amplification);
            let (f, g) = (&f * &x.columns.noise, &g * &y.columns.noise);
            let noise = rules::noise_margin(p + q) * (f.dot(&f) + g.dot(&g)).sqrt();
            lost.max(if options.is_shrunk() { arithmetic } else { (noise + arithmetic).powi(2) })
        })?;
        pairs.with_confounds(confounds)
    }
}

/// Whitens along the leading singular directions of `vectors`, with each variable scaled by `units`.
fn leading(
    vectors: &ArrayRef2<f64>,
    units: &Array1<f64>,
    count: impl Fn(&[f64]) -> usize,
) -> Result<Whitening> {
    let Svd { left, values, .. } =
        svd(&(&vectors.view() * &units.view().insert_axis(Axis(1))), usize::MAX)?;
    let squares: Vec<f64> = values.iter().map(|value| value * value).collect();
    Ok(Whitening::spectral(&squares[..count(&squares)], &left, units))
}

/// Finds 1 − |r| as half the squared distance between a pair's two vectors, for the pairs near
/// `sign`, and separates those that the cross-covariance could not tell apart.
fn resolve_near_exact(
    pairs: &mut Directions,
    sign: f64,
    x: &Array2<f64>,
    y: &Array2<f64>,
) -> Result<()> {
    let near: Vec<usize> = (0..pairs.correlations.len())
        .filter(|&i| sign * pairs.correlations[i] > NEAR_EXACT)
        .collect();
    if near.is_empty() {
        return Ok(());
    }
    let (u, v) = (select_rows(&pairs.x, &near), select_rows(&pairs.y, &near));
    let gaps = svd(&(product(&u, x) - product(&v, y) * sign), near.len())?;
    let (u, v) = (product(&gaps.left, &u), product(&gaps.left, &v));
    for (found, &pair) in near.iter().rev().enumerate() {
        let deficit = 0.5 * gaps.values[found].powi(2);
        pairs.correlations[pair] = sign * (1.0 - deficit);
        pairs.residuals[pair] = deficit * (2.0 - deficit);
        pairs.x.row_mut(pair).assign(&u.row(found));
        pairs.y.row_mut(pair).assign(&v.row(found));
    }
    Ok(())
}

/// The Cholesky factor of a positive semidefinite matrix, with its diagonal raised by the least
/// share, from `first_lift` up, that rounding makes necessary.
pub(super) fn lifted_cholesky(matrix: &Array2<f64>, first_lift: f64) -> Result<Array2<f64>> {
    let lifts =
        std::iter::successors(Some(first_lift), |lift| Some((lift * 8.0).max(4.0 * f64::EPSILON)));
    let factor = |lift: f64| {
        let mut lifted = matrix.clone();
        lifted.diag_mut().mapv_inplace(|v| (v * (1.0 + lift)).max(1e-200));
        into_cholesky(lifted)
    };
    lifts.take(20).find_map(factor).ok_or_else(unresolvable)
}

fn unresolvable() -> crate::Error {
    invalid!("the columns are too nearly dependent to resolve; set epsilon or shrinkage")
}
