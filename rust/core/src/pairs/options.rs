//! What a user may ask of the solver.

use crate::{Result, require};

/// How many leading principal components of a side to keep.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cut {
    Count(usize),
    /// The fewest that hold this share of the variance.
    Share(f64),
}

impl Cut {
    /// How many of these descending variances to keep.
    pub(super) fn count(self, variances: &[f64]) -> usize {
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

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Options {
    /// Keep only the leading pairs.
    pub k: Option<usize>,
    /// A floor on each side's standardised eigenvalues, relative to the largest.
    pub epsilon: Option<f64>,
    /// For x and for y: the weight of the diagonal in `(1 − s) C + s diag(C)`.
    pub shrinkage: [f64; 2],
    /// For x and for y: first cut the side to its leading principal components.
    pub pca: [Option<Cut>; 2],
    /// One shared map and signed correlations (TICA).
    pub reversible: bool,
}

/// The options that bear on whitening one side.
#[derive(Clone, Copy, Default)]
pub(super) struct SideOptions {
    pub epsilon: Option<f64>,
    pub shrinkage: f64,
    pub pca: Option<Cut>,
}

impl Options {
    pub(super) fn side(&self, side: usize) -> SideOptions {
        SideOptions { epsilon: self.epsilon, shrinkage: self.shrinkage[side], pca: self.pca[side] }
    }

    pub fn is_shrunk(&self) -> bool {
        self.shrinkage != [0.0; 2]
    }

    /// Checks the options against the widths of x and y.
    pub fn check(&self, p: usize, q: usize) -> Result<()> {
        if let Some(k) = self.k {
            let most = p.min(q);
            require!(
                (1..=most).contains(&k),
                "k is {k}, but {p} and {q} columns make at most {most} pairs; give 1 to {most}, \
                 or leave k out for all of them"
            );
        }
        if let Some(epsilon) = self.epsilon {
            require!(
                (0.0..1.0).contains(&epsilon),
                "epsilon is {epsilon}; it is a share of the largest eigenvalue, so give a number \
                 in [0, 1), or leave it out to drop only rounding noise"
            );
        }
        for shrinkage in self.shrinkage {
            require!(
                (0.0..1.0).contains(&shrinkage),
                "shrinkage is {shrinkage}; give a number in [0, 1)"
            );
        }
        for cut in self.pca.into_iter().flatten() {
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
                self.shrinkage[0] == self.shrinkage[1] && self.pca[0] == self.pca[1],
                "reversible=True shares one map, so give one value of shrinkage and of pca, not one per side"
            );
        }
        Ok(())
    }
}
