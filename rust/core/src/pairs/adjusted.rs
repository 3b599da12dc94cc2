//! Regressing out confounds from moments alone.

use ndarray::{Array2, Axis, s};

use super::joint::{Joint, reciprocal};
use super::options::SideOptions;
use super::whitening::{Rounding, Whitening};
use super::{Confounds, rules};
use crate::linalg::{Shape, mirror_lower, multiply_into, product};

/// The covariance of x and y with the confounds regressed out.
pub(super) struct Adjusted {
    pub joint: Joint,
    pub confounds: Option<Confounds>,
    /// By how much the subtraction has magnified the rounding errors of the correlations.
    pub magnification: f64,
}

impl Adjusted {
    /// Treats the columns from `kept` on as confounds. `None` if they are nearly dependent, or if
    /// they explain nearly all of some column: only the rows can resolve those.
    pub fn new(mut joint: Joint, kept: usize) -> Option<Self> {
        let width = joint.width();
        if kept == width {
            return Some(Self { joint, confounds: None, magnification: 1.0 });
        }
        let nuisance = joint.columns.part(kept..width);
        let (block, rounding) =
            (joint.correlation.slice(s![kept.., kept..]), Rounding::new(f64::EPSILON, width));
        let white = Whitening::by_cholesky(block, &nuisance, &SideOptions::default(), rounding)?;
        if nuisance.amplified_noise(white.amplification) > rules::CLEAR_OF_NOISE
            || white.amplification > rules::ONE_PASS_AMPLIFICATION
        {
            return None;
        }
        let along = product(&white.map, &joint.correlation.slice(s![kept.., ..kept]));
        let mut left = joint.correlation.slice(s![..kept, ..kept]).to_owned();
        multiply_into(
            (left.view_mut(), Shape::Lower),
            Some(-1.0),
            (along.t(), Shape::Full),
            (along.view(), Shape::Full),
        );
        mirror_lower(&mut left);
        let standard: Array2<f64> = product(&white.map.t(), &along);
        let growth = (standard.pow2().sum_axis(Axis(0)) + 1.0) / left.diag();
        if !growth.iter().all(|growth| (0.0..rules::ONE_PASS_AMPLIFICATION).contains(growth)) {
            return None;
        }
        let mut columns = joint.columns.part(0..kept);
        let coefficients =
            &standard * &columns.spread * nuisance.spread.mapv(reciprocal).insert_axis(Axis(1));
        let shares = left.diag().sqrt();
        for (j, &share) in shares.iter().enumerate() {
            let varied = columns.spread[j] > 0.0;
            columns.keep_residual(j, share, standard.column(j), &nuisance);
            if varied && columns.spread[j] == 0.0 {
                return None;
            }
        }
        let inverse = shares.recip();
        for (mut row, own) in left.outer_iter_mut().zip(&inverse) {
            row.zip_mut_with(&inverse, |entry, other| *entry *= own * other);
        }
        (joint.correlation, joint.columns, joint.sample.confound_rank) =
            (left, columns, white.rank());
        let confounds = Some(Confounds { mean: nuisance.mean, coefficients });
        Some(Self {
            joint,
            confounds,
            magnification: growth.fold(1.0, |most, &growth| growth.max(most)),
        })
    }
}
