//! The one thing that every route makes, and every solver takes.

use std::ops::Range;
use std::sync::Arc;

use ndarray::{Array2, ArrayView2, s};

use super::columns::Columns;
use super::confounds::Confounds;
use super::joint::Joint;
use super::options::ViewOptions;
use super::rules::Resolution;
use super::whitening::{Combinations, Whitening};
use super::wide::Dual;
use crate::Result;
use crate::linalg::{Shape, product, shaped_product};
use crate::moments::Sample;
use crate::rows::Rows;

/// Each view as uncorrelated directions of unit variance, free of the confounds. With shrinkage that
/// holds of the shrunk covariance.
pub struct WhitenedViews {
    pub views: Vec<WhitenedView>,
    pub sample: Sample,
    pub confounds: Option<Confounds>,
    pub resolution: Resolution,
    /// If the rows can be read again: the condition estimate of the one pass that was made.
    pub one_pass_condition: Option<f64>,
    /// On the wide route: orthonormal vectors over the rows that span the confounds.
    pub confound_vectors: Option<Array2<f64>>,
    /// On the routes from moments, whose views have no vectors.
    pub(super) joint: Option<Arc<Joint>>,
}

#[derive(Clone)]
pub struct WhitenedView {
    pub columns: Columns,
    pub options: ViewOptions,
    /// The directions kept. With a ridge, some may be ones in which no row varies.
    pub rank: usize,
    /// The directions dropped only because they may be rounding error from an earlier step.
    pub doubted: usize,
    /// The directions as vectors in a space common to all views, whose dot products are their
    /// covariances before shrinkage.
    pub vectors: Option<Array2<f64>>,
    /// The variables in that space, if the directions may not span them and the map is explicit.
    pub(super) variables: Option<Array2<f64>>,
    pub(super) range: Range<usize>,
    pub(super) map: Map,
}

#[derive(Clone)]
pub(super) enum Map {
    Explicit(Whitening),
    /// Too large to hold: it is applied by reading the columns again.
    Dual(Arc<Dual>),
}

impl WhitenedViews {
    /// Whether [`WhitenedView::combine`] needs the rows.
    pub fn need_rows(&self) -> bool {
        self.views.iter().any(|view| matches!(view.map, Map::Dual(_)))
    }

    /// Two of the views, as if there were no others.
    pub fn pair(&self, views: [usize; 2]) -> Self {
        let views = views.map(|view| self.views[view].clone()).into();
        Self { views, confounds: None, confound_vectors: None, joint: self.joint.clone(), ..*self }
    }

    /// The covariance of one view's directions with another's, before shrinkage.
    pub fn cross(&self, first: usize, second: usize) -> Array2<f64> {
        let (a, b) = (&self.views[first], &self.views[second]);
        if let (Some(a), Some(b)) = (&a.vectors, &b.vectors) {
            return product(a, &b.t());
        }
        let (Some(joint), Map::Explicit(left), Map::Explicit(right)) =
            (&self.joint, &a.map, &b.map)
        else {
            unreachable!("views without vectors come from moments")
        };
        let block = joint.correlation.slice(s![a.range.clone(), b.range.clone()]);
        let half = shaped_product((left.map.view(), left.shape), (block, Shape::Full));
        shaped_product((half.view(), Shape::Full), (right.map.t(), right.shape.transposed()))
    }

    /// The same in the shrunk covariance.
    pub fn shrunk_cross(&self, first: usize, second: usize) -> Array2<f64> {
        let kept = |view: usize| 1.0 - self.views[view].options.shrinkage;
        match (kept(first) * kept(second)).sqrt() {
            1.0 => self.cross(first, second),
            scale => self.cross(first, second) * scale,
        }
    }

    /// The covariances of the variables of a `view` that [`Options::cuts`](super::Options::cuts) with
    /// combinations of the `other`'s directions, whose weights on its variables are `map`.
    pub fn cross_covariances(
        &self,
        [view, other]: [usize; 2],
        (directions, map): (&Array2<f64>, &Array2<f64>),
        rows: Option<&Rows>,
    ) -> Result<Array2<f64>> {
        let (view, other) = (&self.views[view], &self.views[other]);
        if let Some(joint) = &self.joint {
            let block = joint.correlation.slice(s![other.range.clone(), view.range.clone()]);
            return Ok(product(map, &block));
        }
        let scores = product(directions, other.vectors.as_ref().expect("from a root"));
        match &view.map {
            Map::Dual(dual) => {
                dual.covariances(scores, &view.columns, rows.expect("see need_rows"))
            }
            _ => Ok(product(&scores, &view.variables.as_ref().expect("kept for a cut").t())),
        }
    }

    /// Refuses a given matrix that is no covariance. Whitening each view does not show that.
    pub fn check_definite(&self) -> Result<()> {
        self.joint.as_ref().map_or(Ok(()), |joint| joint.check_definite())
    }
}

impl WhitenedView {
    pub(super) fn explicit(
        range: Range<usize>,
        columns: Columns,
        options: ViewOptions,
        whitening: Whitening,
        vectors: Option<Array2<f64>>,
    ) -> Self {
        Self {
            rank: whitening.rank(),
            doubted: 0,
            variables: None,
            map: Map::Explicit(whitening),
            columns,
            options,
            vectors,
            range,
        }
    }

    pub(super) fn dual(dual: Dual, columns: Columns, options: ViewOptions) -> Self {
        let (range, rank, vectors) = (dual.range.clone(), dual.rank, Some(dual.vectors()));
        let map = Map::Dual(Arc::new(dual));
        Self { map, columns, options, rank, doubted: 0, vectors, variables: None, range }
    }

    /// One row per direction, on the standardised variables; `None` on the wide route.
    pub fn explicit_map(&self) -> Option<ArrayView2<'_, f64>> {
        if let Map::Explicit(whitening) = &self.map { Some(whitening.map.view()) } else { None }
    }

    /// The number of directions that can be combined.
    pub fn dimension(&self) -> usize {
        self.vectors.as_ref().map_or(self.rank, Array2::nrows)
    }

    /// Whether no combination owes all its variance to the ridge.
    pub fn always_varies(&self) -> bool {
        self.options.ridge() == 0.0 || matches!(self.map, Map::Dual(_))
    }

    /// A bound on the sum of the squared weights of any combination of unit variance.
    pub fn condition(&self) -> f64 {
        match &self.map {
            Map::Explicit(whitening) => whitening.condition,
            Map::Dual(dual) => dual.condition(),
        }
    }

    /// Carries combinations of the directions, one per row, back to the variables.
    pub fn combine(&self, directions: &Array2<f64>, rows: Option<&Rows>) -> Result<Combinations> {
        let whitening = match &self.map {
            Map::Explicit(whitening) => whitening,
            Map::Dual(dual) => {
                return dual.combine(directions, &self.columns, rows.expect("see need_rows"));
            }
        };
        let apply = |matrix: &Array2<f64>, shape| {
            shaped_product((directions.view(), Shape::Full), (matrix.view(), shape))
        };
        let map = apply(&whitening.map, whitening.shape);
        let mut covariances = apply(&whitening.mixing, whitening.shape.transposed());
        if whitening.ridge > 0.0 {
            let ridge = whitening.ridge;
            covariances.zip_mut_with(&map, |c, weight| *c = (*c - ridge * weight) / (1.0 - ridge));
        }
        Ok(Combinations { map, covariances })
    }
}
