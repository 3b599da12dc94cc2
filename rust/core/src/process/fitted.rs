//! The autoregression that the pairs of a series' past and present describe.

use ndarray::{Array1, Array2, ArrayView1, ArrayView2};

use super::check_states;
use crate::linalg::{gram, product};
use crate::{Result, require};

/// What is needed of those pairs. Members in twos are for the past, latest row first, and for the
/// present.
pub struct OneStep<'a> {
    pub correlations: ArrayView1<'a, f64>,
    pub information: ArrayView1<'a, f64>,
    pub x_map: ArrayView2<'a, f64>,
    /// Each pair's covariance with each present column, in the shrunk covariance.
    pub y_mixing: ArrayView2<'a, f64>,
    pub means: [ArrayView1<'a, f64>; 2],
    pub stds: [ArrayView1<'a, f64>; 2],
}

/// The least-squares fit, with every row measured from the present's mean.
pub struct Fitted {
    /// The matrices of the lags, side by side.
    pub coefficients: Array2<f64>,
    /// The intercept.
    pub offset: Array1<f64>,
    /// The covariance of the residuals.
    pub noise: Array2<f64>,
}

impl OneStep<'_> {
    pub fn fitted(&self) -> Result<Fitted> {
        check_states(self.x_map.ncols())?;
        let in_range = |&std: &f64| std == 0.0 || (1e-153..=1e153).contains(&std);
        require!(
            self.stds.iter().flatten().all(in_range),
            "z has a column whose variance is beyond float64's range; rescale it"
        );
        let (mixing, [past, present]) = (self.y_mixing.t(), self.means);
        let coefficients = product(&(&mixing * &self.correlations), &self.x_map);
        // The bits give 1 − r² without the cancellation of subtracting r² from 1.
        let noise = gram(&(&mixing * self.information.mapv(|bits| (-bits).exp2())));
        let gaps: Array1<f64> =
            present.iter().cycle().zip(past).map(|(now, then)| now - then).collect();
        Ok(Fitted { offset: coefficients.dot(&gaps), coefficients, noise })
    }
}
