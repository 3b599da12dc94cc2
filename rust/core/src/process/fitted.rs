//! The process that a series' pairs at lag 1 describe.

use ndarray::{Array1, Array2, ArrayView1, ArrayView2, Axis};

use super::{Names, check_states, lyapunov};
use crate::linalg::{gram, product, solve_square};
use crate::{Result, require};

/// What is needed of those pairs. Members in twos are for the earlier rows and for the later.
pub struct OneStep<'a> {
    pub correlations: ArrayView1<'a, f64>,
    pub information: ArrayView1<'a, f64>,
    pub x_map: ArrayView2<'a, f64>,
    /// Each pair's covariance with each of the later columns, in the shrunk covariance.
    pub y_mixing: ArrayView2<'a, f64>,
    pub means: [ArrayView1<'a, f64>; 2],
    pub stds: [ArrayView1<'a, f64>; 2],
}

impl OneStep<'_> {
    /// The least-squares transition, the covariance of what it leaves and the stationary
    /// covariance; and the mean.
    pub fn process(&self) -> Result<([Array2<f64>; 3], Array1<f64>)> {
        check_states(self.x_map.ncols())?;
        let in_range = |&std: &f64| std == 0.0 || (1e-153..=1e153).contains(&std);
        require!(
            self.stds.iter().flatten().all(in_range),
            "z has a column whose variance is beyond float64's range; rescale it"
        );
        let mixing = self.y_mixing.t();
        let transition = product(&(&mixing * &self.correlations), &self.x_map);
        // The bits give 1 − r² without the cancellation of subtracting r² from 1.
        let noise = gram(&(&mixing * self.information.mapv(|bits| (-bits).exp2())));
        let names = Names { transition: "the fit to z", noise: "noise" };
        let covariance = lyapunov(transition.view(), noise.view(), f64::EPSILON, names)?;
        let mean = self.mean(transition.view());
        Ok(([transition, noise, covariance], mean))
    }

    /// The fixed point of the fitted line, found in standardised units. The process must be stable.
    fn mean(&self, transition: ArrayView2<f64>) -> Array1<f64> {
        let units = self.stds[0].mapv(|std| if std > 0.0 { std } else { 1.0 });
        let mut pull = &transition * &units / -&units.view().insert_axis(Axis(1));
        pull.diag_mut().mapv_inplace(|entry| entry + 1.0);
        solve_square(&pull, (&self.means[1] - &self.means[0]) / &units) * units + self.means[0]
    }
}
