//! Regressing confounds out of the views, from a correlation matrix or from a root.

use ndarray::{Array1, Array2, ArrayRef1, Axis, s};

use super::columns::Columns;
use super::joint::Joint;
use super::options::ViewOptions;
use super::rank::{Context, Draft, Witnesses};
use super::root::Root;
use super::rules;
use super::whitening::{Problem, Whitening};
use crate::linalg::{
    Shape, mirror_lower, multiply_into, product, reciprocal, row_products, subtract_product,
};
use crate::runtime::error::Obstacle;
use crate::{Error, Result, require};

/// The regression that was removed from every view.
#[derive(Clone, Debug)]
pub struct Confounds {
    pub mean: Array1<f64>,
    /// One row per confound, and one column per variable of each view in turn.
    pub coefficients: Array2<f64>,
}

/// The confounds, whitened.
pub(super) struct Regressors {
    columns: Columns,
    whitening: Whitening,
    /// In the space of the root that they came from; empty if they came from moments.
    pub vectors: Array2<f64>,
}

impl Regressors {
    /// `others` gives some of the views' vectors, to decide on any directions that are in doubt.
    pub fn from_root(
        root: Root,
        others: impl FnOnce() -> Result<Array2<f64>>,
        context: &Context,
    ) -> Result<Self> {
        let context = Context { epsilon: context.epsilon.filter(|&e| e == 0.0), ..*context };
        let draft = Draft::new(root, ViewOptions::default(), &context)?;
        let others = draft.has_doubts().then(others).transpose()?;
        let others =
            others.map(|undoubted| Witnesses { undoubted, echoes: None, rows_per_sample: 1.0 });
        let (Root { columns, .. }, basis, _) = draft.settle(others.as_ref(), &context)?;
        Ok(Self { columns, whitening: basis.whitening, vectors: basis.vectors })
    }

    pub fn rank(&self) -> usize {
        self.whitening.rank()
    }

    pub fn with_coefficients(&self, coefficients: Array2<f64>) -> Result<Confounds> {
        require!(
            coefficients.iter().all(|value| value.is_finite()),
            "confounds are so much smaller than x or y that their coefficients overflow float64; \
             rescale them"
        );
        Ok(Confounds { mean: self.columns.mean.clone(), coefficients })
    }

    /// Makes `columns` those of the residuals, which keep `shares` of their standard deviations.
    /// `standardised` has a row of coefficients for each; they are returned in the user's units.
    fn record(
        &self,
        columns: &mut Columns,
        standardised: &Array2<f64>,
        shares: &ArrayRef1<f64>,
    ) -> Array2<f64> {
        let per_unit = self.columns.inverse_std().insert_axis(Axis(1));
        let coefficients = &standardised.t() * &columns.std * per_unit;
        for (j, &share) in shares.iter().enumerate() {
            columns.keep_residual(j, share, standardised.row(j), &self.columns);
        }
        coefficients
    }

    /// Leaves `root` the standardised residuals, and returns the coefficients.
    pub fn remove_from(&self, root: &mut Root) -> Array2<f64> {
        let mut along = Array2::zeros((root.vectors.nrows(), self.rank()));
        // Twice, since what is left may be far smaller than what was removed.
        for _ in 0..2 {
            let overlap = product(&root.vectors, &self.vectors.t());
            subtract_product(&mut root.vectors, &overlap, &self.vectors);
            along += &overlap;
        }
        let shares = row_products(&root.vectors, &root.vectors).sqrt();
        let coefficients =
            self.record(&mut root.columns, &product(&along, &self.whitening.map), &shares);
        root.vectors *= &(shares.mapv(reciprocal) * root.columns.indicator()).insert_axis(Axis(1));
        coefficients
    }
}

/// The residuals of the first `kept` columns on the rest, and by how much the subtraction has
/// magnified the rounding errors of their correlations.
pub(super) fn partial_correlation(joint: &Joint, kept: usize) -> Result<(Joint, Confounds, f64)> {
    let unresolved = Error::Unresolved(Obstacle::StrongConfounds);
    let columns = joint.columns.part(kept..joint.width());
    let problem = Problem {
        correlation: joint.correlation.slice(s![kept.., kept..]),
        columns: &columns,
        options: ViewOptions::default(),
        epsilon: None,
        resolution: joint.resolution(),
        has_rows: true,
    };
    let whitening = problem.by_cholesky().ok().filter(|whitening| {
        whitening.condition <= rules::ONE_PASS_CONDITION && columns.are_clear(whitening.condition)
    });
    let whitening = whitening.ok_or(unresolved.clone())?;
    let along = product(&whitening.map, &joint.correlation.slice(s![kept.., ..kept]));
    let mut residual = joint.correlation.slice(s![..kept, ..kept]).to_owned();
    let (left, right) = ((along.t(), Shape::Full), (along.view(), Shape::Full));
    multiply_into((residual.view_mut(), Shape::Lower), Some(-1.0), left, right);
    mirror_lower(&mut residual);

    let standardised = product(&along.t(), &whitening.map);
    let growth = (row_products(&standardised, &standardised) + 1.0) / residual.diag();
    let regressors = Regressors { columns, whitening, vectors: Array2::zeros((0, 0)) };
    let (mut columns, shares) = (joint.columns.part(0..kept), residual.diag().sqrt());
    let varying = columns.varying_count();
    let coefficients = regressors.record(&mut columns, &standardised, &shares);
    let accurate = growth.iter().all(|growth| (0.0..rules::ONE_PASS_CONDITION).contains(growth));
    if !accurate || columns.varying_count() < varying {
        return Err(unresolved);
    }
    let inverse = shares.recip();
    for (mut row, own) in residual.outer_iter_mut().zip(&inverse) {
        row.zip_mut_with(&inverse, |entry, other| *entry *= own * other);
    }
    let mut partial = Joint::of_rows(residual, columns, joint.sample);
    partial.sample.confound_rank = regressors.rank();
    let growth = growth.fold(1.0, |most, &growth| growth.max(most));
    Ok((partial, regressors.with_coefficients(coefficients)?, growth))
}
