//! How well each order of autoregression fits, all from one Cholesky factor.

use ndarray::{Array2, s};

use crate::linalg::{cholesky_skipping, gram, symmetric_eigen};
use crate::moments::Source;
use crate::runtime::threads;
use crate::whiten::{Input, Options};
use crate::{Result, require};

/// One pass over the rows resolves no smaller share of a variance. A column that earlier ones leave
/// less of is no regressor, and a combination predicted this well counts as exact at every order.
const LEAST_SHARE: f64 = 1e-11;

/// The fits of orders 1, 2, … to the same rows.
pub struct Orders {
    pub rows: u64,
    /// For each order, the independent columns among its lags.
    pub ranks: Vec<usize>,
    /// For each order, the log determinant of the residuals' covariance, up to a constant.
    pub log_determinants: Vec<f64>,
    /// The independent combinations of the present that the highest order leaves uncertain.
    pub targets: usize,
}

/// The first view is the past, latest row first, and the second is the present.
pub fn compare_orders(source: &dyn Source) -> Result<Orders> {
    let widths: Vec<usize> = source.layout().view_widths().collect();
    require!(widths.len() == 2, "an autoregression has two views, its past and its present");
    let (width, states) = (widths[0], widths[1]);
    let joint = Input::from_source(source).joint(&Options::default())?;
    threads::abandonable((joint.width() as f64).powi(3), move || {
        let mut matrix = joint.correlation.clone();
        matrix.diag_mut().zip_mut_with(&joint.columns.std, |one, &std| *one = f64::from(std > 0.0));
        let (lower, skipped) = cholesky_skipping(&matrix, LEAST_SHARE);
        let mut residual: Array2<f64> = matrix.slice(s![width.., width..]).to_owned();
        let rows = joint.sample.rows.unwrap_or(0);
        let mut orders =
            Orders { rows, ranks: Vec::new(), log_determinants: Vec::new(), targets: 0 };
        for end in (states..=width).step_by(states) {
            residual -= &gram(&lower.slice(s![width.., end - states..end]));
            let variances = symmetric_eigen(&residual)?.values;
            orders.ranks.push(end - skipped.partition_point(|&column| column < end));
            orders.log_determinants.push(variances.iter().map(|v| v.max(LEAST_SHARE).ln()).sum());
            orders.targets = variances.iter().filter(|&&variance| variance > LEAST_SHARE).count();
        }
        Ok(orders)
    })
}
