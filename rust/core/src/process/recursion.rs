//! Stepping an autoregression of any order, stable or not.

use ndarray::{Array1, Array2, Array3, ArrayView1, ArrayView2, ArrayView3, Axis};

use super::covariance_root;
use crate::kernels::{vectorised, vectors};
use crate::linalg::{Balanced, balance, product, solve_square};
use crate::rows::all_finite;
use crate::runtime::{chunks, memory, threads};
use crate::{Result, require};

/// The work between checks for Ctrl-C.
const STRETCH_FLOPS: usize = 1_000_000;

/// `z[t] − centre = offset + Σ coefficients[l − 1] · (z[t − l] − centre) + noise`. With a centre near
/// the rows, a large mean costs no digits.
pub struct Recursion {
    /// The lags' matrices side by side, the earliest first, as the rows of a path lie in memory.
    matrix: Array2<f64>,
    centre: Vec<f64>,
    offset: Array1<f64>,
}

impl Recursion {
    pub fn new(
        coefficients: ArrayView3<f64>,
        centre: ArrayView1<f64>,
        offset: ArrayView1<f64>,
    ) -> Result<Self> {
        let (order, states) = (coefficients.len_of(Axis(0)), centre.len());
        require!(
            !coefficients.is_empty()
                && coefficients.dim() == (order, states, states)
                && offset.len() == states,
            "the matrices of a process must all be square, with one row for each entry of its mean"
        );
        let entry = |(i, j): (usize, usize)| coefficients[[order - 1 - j / states, i, j % states]];
        let matrix = Array2::from_shape_fn((states, order * states), entry);
        Ok(Self { matrix, centre: centre.to_vec(), offset: offset.to_owned() })
    }

    /// The row that follows itself, which is the mean of a stable process.
    pub fn fixed_point(&self) -> Array1<f64> {
        let states = self.centre.len();
        let lags = self.matrix.axis_chunks_iter(Axis(1), states);
        let Balanced { matrix, units } =
            balance(&lags.fold(Array2::eye(states), |rest, lag| rest - lag));
        solve_square(&matrix, &self.offset / &units) * units + ndarray::aview1(&self.centre)
    }

    /// Completes paths of `steps` rows. The first rows of each are given, one for each lag, and the
    /// others hold their noise.
    pub fn complete(&self, paths: &mut [f64], steps: usize) -> Result<()> {
        let (states, width) = self.matrix.dim();
        if steps * states <= width {
            return Ok(());
        }
        let (length, cost) = (steps * states, 2 * width + 16);
        let flops = paths.len() as f64 * cost as f64;
        let groups = paths.chunks_mut(length * STRETCH_FLOPS.div_ceil(length * cost));
        threads::for_each(groups, flops, |group| {
            group.chunks_exact_mut(length).try_for_each(|path| {
                let given = path[..width].to_vec();
                self.shift(&mut path[..width], -1.0);
                for stretch in chunks(width / states..steps, STRETCH_FLOPS.div_ceil(states * cost))
                {
                    self.advance(&mut path[stretch.start * states - width..stretch.end * states]);
                    if stretch.end < steps {
                        threads::check_interrupt()?;
                    }
                }
                self.shift(&mut path[width..], 1.0);
                path[..width].copy_from_slice(&given);
                require!(
                    all_finite(path),
                    "the path grows beyond float64's range; ask for fewer steps"
                );
                Ok(())
            })
        })
    }

    fn shift(&self, rows: &mut [f64], sign: f64) {
        for row in rows.chunks_exact_mut(self.centre.len()) {
            vectors::add_multiple(row, sign, &self.centre);
        }
    }

    fn advance(&self, rows: &mut [f64]) {
        let (states, width) = self.matrix.dim();
        let matrix = self.matrix.as_slice().expect("made row-major");
        vectorised(
            #[inline(always)]
            || {
                for first in (0..rows.len() - width).step_by(states) {
                    let (past, later) = rows[first..].split_at_mut(width);
                    for ((value, weights), offset) in
                        later.iter_mut().zip(matrix.chunks_exact(width)).zip(&self.offset)
                    {
                        *value += offset + vectors::dot(weights, past);
                    }
                }
            },
        );
    }

    /// For each series, the expected values of the `steps` rows that follow its `recent` ones; and
    /// their standard deviations, which are the same for all.
    pub fn forecast(
        &self,
        recent: ArrayView3<f64>,
        noise: ArrayView2<f64>,
        steps: usize,
    ) -> Result<(Array3<f64>, Array2<f64>)> {
        let ((states, width), count) = (self.matrix.dim(), recent.len_of(Axis(0)));
        require!(
            recent.dim() == (count, width / states, states) && noise.dim() == (states, states),
            "a forecast needs one recent row for each lag, and noise for each state"
        );
        let purpose = format!("forecasting {steps} steps of {states} states");
        memory::check_room((count + 1) as f64 * states as f64 * steps as f64, &purpose)?;
        let centre = ndarray::aview1(&self.centre);
        // The first rows follow the series, and each other row the response to one independent kick.
        let mut next =
            ndarray::concatenate![Axis(0), Array2::zeros((count, states)), covariance_root(noise)?];
        let mut windows = Array2::zeros((next.nrows(), width));
        for (mut window, recent) in windows.outer_iter_mut().zip(recent.outer_iter()) {
            window.assign(&(&recent - &centre).flatten());
        }
        let (mut means, mut stds) =
            (Array3::zeros((count, steps, states)), Array2::zeros((steps, states)));
        let mut variances = Array1::<f64>::zeros(states);
        for step in 0..steps {
            if step % STRETCH_FLOPS.div_ceil(windows.len() * states + 1000) == 0 {
                threads::check_interrupt()?;
            }
            let expected = product(&windows, &self.matrix.t());
            next = if step == 0 { next + expected } else { expected };
            // Responses decay into subnormal numbers and stay there, which is very slow.
            next.mapv_inplace(|value| if value.is_subnormal() { 0.0 } else { value });
            let (mut series, responses) = next.view_mut().split_at(Axis(0), count);
            series += &self.offset;
            variances += &responses.pow2().sum_axis(Axis(0));
            means.index_axis_mut(Axis(1), step).assign(&(&series + &centre));
            stds.row_mut(step).assign(&variances.sqrt());
            require!(
                series.iter().chain(&variances).all(|value| value.is_finite()),
                "the forecast grows beyond float64's range after {step} steps; ask for no more than that"
            );
            for (window, row) in windows.outer_iter_mut().zip(next.outer_iter()) {
                let window = window.into_slice().expect("made row-major");
                window.copy_within(states.., 0);
                ndarray::aview_mut1(&mut window[width - states..]).assign(&row);
            }
        }
        Ok((means, stds))
    }
}
