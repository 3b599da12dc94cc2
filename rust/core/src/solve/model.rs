//! What a solver gives.

use ndarray::{Array1, Array2};

use crate::moments::Sample;
use crate::whiten::{Choice, Confounds};

/// Principal pairs, most informative first.
#[derive(Clone, Debug)]
pub struct Pairs {
    pub correlations: Array1<f64>,
    /// Bits per pair; infinite for an exact pair.
    pub information: Array1<f64>,
    /// x, and then y.
    pub views: Vec<View>,
    pub sample: Sample,
    pub confounds: Option<Confounds>,
    /// The route that gave them.
    pub choice: Choice,
}

/// What a model knows about one view.
#[derive(Clone, Debug)]
pub struct View {
    /// One row per pair: the scores are `map · (row − mean)`.
    pub map: Array2<f64>,
    /// One row per pair: the correlation of its scores with each variable.
    pub loadings: Array2<f64>,
    /// The same with the other view's scores. They follow from `loadings`, and are left out, unless
    /// directions may have been cut off.
    pub cross_loadings: Option<Array2<f64>>,
    pub mean: Array1<f64>,
    /// Standard deviations; 0 for a constant column.
    pub std: Array1<f64>,
    /// The number of directions kept.
    pub rank: usize,
    /// The directions dropped only because they may be rounding error from an earlier step.
    pub doubted: usize,
}

impl Pairs {
    /// The bits that all the pairs hold together.
    pub fn mutual_information(&self) -> f64 {
        self.information.sum()
    }
}

/// The mutual information, for callers that need no maps.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Bits(pub f64);

/// What a caller wants of the solver: [`Pairs`], or only their [`Bits`].
pub trait Answer: Sized + Send + 'static {
    fn from_pairs(pairs: Pairs) -> Self;

    /// The answer, if the total bits alone make it.
    fn from_bits(_bits: impl FnOnce() -> Option<f64>) -> Option<Self> {
        None
    }
}

impl Answer for Pairs {
    fn from_pairs(pairs: Pairs) -> Self {
        pairs
    }
}

impl Answer for Bits {
    fn from_pairs(pairs: Pairs) -> Self {
        Self(pairs.mutual_information())
    }

    fn from_bits(bits: impl FnOnce() -> Option<f64>) -> Option<Self> {
        bits().map(Self)
    }
}
