//! How far a power of the transition has died away, in terms that are free of units.

use ndarray::ArrayView2;

use crate::kernels::vectorised;

/// A power with a row this large is far from finished, whatever its other rows hold.
pub const UNFINISHED: f64 = 0.01;

/// Each state's standard deviation. A variance that rounding made negative counts as zero.
pub fn stds(covariance: ArrayView2<f64>) -> Vec<f64> {
    covariance.diag().iter().map(|variance| variance.max(0.0).sqrt()).collect()
}

/// The squared lengths of a power's rows, with each state measured in its own standard deviation.
#[derive(Clone, Copy)]
pub struct Decay {
    /// The largest: about the share of a variance that the next round adds.
    pub largest: f64,
    /// Their sum. Below 1 it proves that the process is stable.
    pub total: f64,
    states: f64,
}

impl Decay {
    /// `None` if the power or the covariance has overflowed. Rows must be contiguous. Measuring
    /// stops at the first row above `enough`, and `total` is then infinite.
    pub fn of(power: ArrayView2<f64>, covariance: ArrayView2<f64>, enough: f64) -> Option<Self> {
        let stds = stds(covariance);
        let mut decay = Self { largest: 0.0, total: 0.0, states: stds.len() as f64 };
        vectorised(
            #[inline(always)]
            || {
                for (row, &std) in power.outer_iter().zip(&stds) {
                    let row = row.to_slice()?;
                    let square = if std > 0.0 {
                        weighted_square(row, &stds, 1.0 / std)
                    } else {
                        square_of_silent(row, &stds)
                    };
                    decay.largest = decay.largest.max(square);
                    decay.total += square;
                    if square > enough {
                        decay.total += f64::INFINITY;
                        break;
                    }
                }
                Some(())
            },
        )?;
        let finite = !decay.total.is_nan() && covariance.diag().iter().all(|v| v.is_finite());
        finite.then_some(decay)
    }

    /// A bound on the share of any variance still missing after a round with this power.
    pub fn left_after_round(self) -> f64 {
        self.largest * self.total * self.states
    }
}

#[inline(always)]
fn weighted_square(row: &[f64], weights: &[f64], factor: f64) -> f64 {
    let square = |(entry, weight): (&f64, &f64)| (entry * weight * factor).powi(2);
    let ((row, row_rest), (weights, weights_rest)) =
        (row.as_chunks::<8>(), weights.as_chunks::<8>());
    let mut sums = [0.0; 8];
    for (row, weights) in row.iter().zip(weights) {
        for lane in 0..8 {
            sums[lane] += square((&row[lane], &weights[lane]));
        }
    }
    for (sum, pair) in sums.iter_mut().zip(row_rest.iter().zip(weights_rest)) {
        *sum += square(pair);
    }
    sums.iter().sum()
}

/// A state with no variance yet is unfinished if any is on its way. If none is, the state must still
/// forget its past, or an unstable mode that the noise never reaches would go unnoticed.
fn square_of_silent(row: &[f64], stds: &[f64]) -> f64 {
    let square = |(entry, &std): (&f64, &f64)| match entry * std {
        0.0 => entry * entry,
        arriving => arriving.abs() * f64::INFINITY,
    };
    row.iter().zip(stds).map(square).sum()
}
