//! What a stream has learned about its input, beside the moments.

use ndarray::ArrayView1;

use super::settings::WeightKind;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Weights {
    #[default]
    None,
    Whole,
    Fractional,
}

impl Weights {
    pub(super) fn of(weights: Option<ArrayView1<f64>>) -> Self {
        match weights {
            None => Self::None,
            Some(weights) if weights.iter().all(|weight| weight.fract() == 0.0) => Self::Whole,
            Some(_) => Self::Fractional,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Seen {
    /// Every row given, whether or not it counts now. A checkpoint may not tell.
    pub rows: Option<u64>,
    pub weights: Weights,
    /// For each column of an update, the coarsest machine epsilon that it has come in.
    pub precision: Vec<f64>,
}

impl Seen {
    #[inline]
    pub(super) fn count(&mut self, rows: usize) {
        self.rows = self.rows.map(|seen| seen.saturating_add(rows as u64));
    }

    pub(super) fn coarsen(&mut self, precision: impl IntoIterator<Item = f64>) {
        self.precision.iter_mut().zip(precision).for_each(|(own, given)| *own = given.max(*own));
    }

    pub(super) fn merge(&mut self, other: Self) {
        self.rows = self.rows.zip(other.rows).map(|(own, other)| own.saturating_add(other));
        self.weights = self.weights.max(other.weights);
        self.coarsen(other.precision);
    }

    /// The kind of the weights, if there have been any.
    pub(super) fn weight_kind(&self, stated: Option<WeightKind>) -> Option<WeightKind> {
        match self.weights {
            Weights::None => None,
            Weights::Whole => stated.or(Some(WeightKind::Counts)),
            Weights::Fractional => stated.or(Some(WeightKind::Relative)),
        }
    }
}
