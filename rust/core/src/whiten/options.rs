//! What a user may ask of the solver.

use crate::rows::Layout;
use crate::{Result, require};

/// How the views are whitened, from the quickest way to the most careful.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Route {
    /// Cholesky factors of a tiny problem, in one SIMD lane. The solver takes this one by itself.
    Lanes,
    /// Cholesky factors of the moments, where they show that no direction is in question.
    Cholesky,
    /// Eigenvectors of the moments, for `pca`, `epsilon` and singular covariances.
    Eigenvalues,
    /// A square root of the covariance, from a second pass over the rows if they are at hand.
    SquareRoot,
    /// Whole columns as vectors over the rows, and a Gram matrix for a view wider than that.
    Wide,
}

/// How many leading principal components of a view to keep.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cut {
    Count(usize),
    /// The fewest that hold this share of the variance.
    Share(f64),
}

impl Cut {
    pub(super) fn keeps_all(self, rank: usize) -> bool {
        matches!(self, Self::Count(count) if count >= rank) || self == Self::Share(1.0)
    }

    /// How many of these descending variances to keep.
    fn count(self, variances: &[f64]) -> usize {
        match self {
            Self::Count(count) => count.min(variances.len()),
            Self::Share(1.0) => variances.len(),
            Self::Share(share) => {
                let mut lacking = share * variances.iter().sum::<f64>();
                variances.iter().take_while(|&v| (lacking > 0.0, lacking -= v).0).count()
            }
        }
    }
}

/// What may differ from one view to another.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct ViewOptions {
    /// The weight of the diagonal in `(1 − s) C + s diag(C)`.
    pub shrinkage: f64,
    /// First cut the view to its leading principal components.
    pub pca: Option<Cut>,
}

impl ViewOptions {
    /// The shrinkage that changes the whitening. Principal components are uncorrelated, so after
    /// `pca` it only scales the correlations.
    pub fn ridge(&self) -> f64 {
        if self.pca.is_some() { 0.0 } else { self.shrinkage }
    }

    /// How many of these descending variances are asked for, rounding apart.
    pub(super) fn count(&self, variances: &[f64], epsilon: Option<f64>) -> usize {
        match (self.pca, epsilon) {
            (Some(cut), _) => cut.count(variances),
            (None, Some(epsilon)) => variances.partition_point(|&v| v > epsilon * variances[0]),
            (None, None) => variances.len(),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Options {
    /// Keep only the leading pairs.
    pub k: Option<usize>,
    /// A floor on each view's standardised eigenvalues, relative to the largest. At 0, directions
    /// that are only in doubt as rounding error are kept.
    pub epsilon: Option<f64>,
    /// One for each view; empty for the defaults.
    pub views: Vec<ViewOptions>,
    /// One shared map and signed correlations (TICA).
    pub reversible: bool,
    /// The pairs are wanted only to predict the second view, so forced exact ones do no harm.
    pub regression: bool,
    /// The weights' scale means nothing; otherwise they count rows.
    pub relative_weights: bool,
    /// The route to try first, for tests and for callers that need what only one route gives.
    pub route: Option<Route>,
}

impl Options {
    pub fn view(&self, view: usize) -> ViewOptions {
        self.views.get(view).copied().unwrap_or_default()
    }

    /// The same with this shrinkage for each view.
    pub fn with_shrinkage(&self, shrinkage: &[f64]) -> Self {
        let view = |(i, &shrinkage)| ViewOptions { shrinkage, ..self.view(i) };
        Self { views: shrinkage.iter().enumerate().map(view).collect(), ..*self }
    }

    pub fn is_shrunk(&self) -> bool {
        self.views.iter().any(|view| view.shrinkage != 0.0)
    }

    pub fn has_pca(&self) -> bool {
        self.views.iter().any(|view| view.pca.is_some())
    }

    /// Whether real directions of this view may be cut off.
    pub fn cuts(&self, view: usize) -> bool {
        self.view(view).pca.is_some() || self.epsilon.is_some_and(|epsilon| epsilon > 0.0)
    }

    pub fn check(&self, layout: &Layout) -> Result<()> {
        let count = layout.view_count();
        require!(
            [0, count].contains(&self.views.len()),
            "there are {count} views but options for {}; give one value, or one per view",
            self.views.len()
        );
        let (p, q) = (layout.view(0).len(), layout.view(count - 1).len());
        if let Some(k) = self.k {
            let most = layout.view_widths().min().unwrap_or(0);
            require!(
                count == 2 || (1..=most).contains(&k),
                "k is {k}, but the narrowest view's columns make at most {most} components; give \
                 1 to {most}, or leave k out for all of them"
            );
            require!(
                (1..=most).contains(&k),
                "k is {k}, but {p} and {q} columns make at most {most} pairs; give 1 to {most}, \
                 or leave k out"
            );
        }
        if let Some(epsilon) = self.epsilon {
            require!(
                (0.0..1.0).contains(&epsilon),
                "epsilon is {epsilon}; it is a share of the largest eigenvalue, so give a number \
                 in [0, 1), or leave it out to drop only rounding noise"
            );
        }
        for &ViewOptions { shrinkage, .. } in &self.views {
            require!(
                (0.0..1.0).contains(&shrinkage),
                "shrinkage is {shrinkage}; give a number in [0, 1)"
            );
        }
        for cut in self.views.iter().filter_map(|view| view.pca) {
            let (valid, given) = match cut {
                Cut::Count(count) => (count > 0, count as f64),
                Cut::Share(share) => (share > 0.0 && share <= 1.0, share),
            };
            require!(
                valid,
                "pca is {given}; give a whole number of components, at least 1, or a share of the \
                 variance in (0, 1]"
            );
        }
        if self.reversible {
            require!(
                p == q,
                "reversible=True shares one map, but x has {p} columns and y has {q}; give both the same variables"
            );
            require!(
                self.view(0) == self.view(1),
                "reversible=True shares one map, so give one value of shrinkage and of pca, not one per side"
            );
            require!(
                layout.confounds().is_none(),
                "a reversible fit takes no confounds; regress them out first"
            );
        }
        Ok(())
    }
}
