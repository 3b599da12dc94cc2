//! Wilks's test of "is there anything from pair i on?", by Rao's F approximation.

use std::f64::consts::LN_2;

use crate::tails::f_tail;
use crate::{Result, require};

/// One line of the table.
pub struct Wilks {
    pub lambda: f64,
    pub f: f64,
    pub degrees_of_freedom: (f64, f64),
    /// Never below the line before: a pair is tested only if those before it were found.
    pub p_value: f64,
}

/// `information` is the bits of every pair, and `freedom` the rows less the mean and the confounds.
pub fn wilks(information: &[f64], rank: (usize, usize), freedom: f64) -> Result<Vec<Wilks>> {
    let (p, q) = (rank.0 as f64, rank.1 as f64);
    let mut highest = f64::MIN_POSITIVE;
    let line = |pair: usize| {
        let log_lambda = -2.0 * LN_2 * information[pair..].iter().sum::<f64>();
        let (a, b) = (p - pair as f64, q - pair as f64);
        let std = a * a + b * b - 5.0;
        let root = if std > 0.0 { (((a * b).powi(2) - 4.0) / std).sqrt() } else { 1.0 };
        let (above, below) = (a * b, root * (freedom - (p + q + 1.0) / 2.0) - a * b / 2.0 + 1.0);
        require!(below > 0.0, "there are too few rows for Wilks's test; use fewer columns");
        let f = (-log_lambda / root).exp_m1() * below / above;
        highest = highest.max(f_tail(f, above, below));
        Ok(Wilks {
            lambda: log_lambda.exp(),
            f,
            degrees_of_freedom: (above, below),
            p_value: highest,
        })
    };
    (0..information.len()).map(line).collect()
}
