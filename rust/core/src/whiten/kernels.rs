//! Sums over the entries of the views' linear kernels, K = X Xᵗ for the centred rows X in their own
//! units. Kernel alignment is made of these.

use ndarray::{Array1, Array2, ArrayView2, Axis, s};

use super::columns::Columns;
use super::input::Input;
use super::options::Options;
use super::residuals::Residuals;
use super::views::{WhitenedView, WhitenedViews};
use super::wide::{Reader, unscaled_gram};
use crate::Result;
use crate::linalg::{Shape, gram, mirror_lower, multiply_into, row_products};
use crate::rows::Rows;
use crate::runtime::memory;

/// Each view has an arbitrary scale. A weight that counts rows counts their entries too.
pub struct KernelSums {
    /// For each two views, the sum of the products of all their entries.
    pub all: Array2<f64>,
    /// The same for the diagonals alone.
    pub diagonal: Array2<f64>,
    pub traces: Array1<f64>,
}

impl KernelSums {
    /// `None` unless the rows are in memory.
    pub fn new(
        input: &mut Input,
        whitened: &WhitenedViews,
        options: &Options,
    ) -> Result<Option<Self>> {
        let Some(rows) = input.rows_in_memory() else { return Ok(None) };
        if input.is_summed() {
            Self::from_covariances(rows, input, whitened, options).map(Some)
        } else {
            Self::from_kernels(rows, options).map(Some)
        }
    }

    fn from_kernels(rows: &Rows, options: &Options) -> Result<Self> {
        let (reader, layout) = (Reader::new(rows, options)?, rows.layout());
        let (count, len) = (layout.view_count(), reader.len());
        memory::check_square(len, count + 3)?;
        let (mut kernels, mut diagonals) = (Array2::zeros((0, len * len)), Array2::zeros((0, len)));
        kernels.reserve_rows(count).expect("there is room");
        for view in 0..count {
            let kernel = unscaled_gram(&reader, rows, layout.view(view))?;
            diagonals.push_row(kernel.diag()).expect("one entry per row");
            kernels.push_row(kernel.flatten().view()).expect("one entry per two rows");
        }
        let traces = diagonals.sum_axis(Axis(1));
        if let (Some(total), false) = (reader.sample.n_samples, options.relative_weights) {
            diagonals /= &(&ndarray::aview1(&reader.shares) * total).sqrt();
        }
        Ok(Self { all: gram(&kernels), diagonal: gram(&diagonals), traces })
    }

    /// Two kernels' entries have the same products as the cross-covariance has squares.
    fn from_covariances(
        rows: &Rows,
        input: &mut Input,
        whitened: &WhitenedViews,
        options: &Options,
    ) -> Result<Self> {
        let (views, count) = (&whitened.views, whitened.views.len());
        let columns = || views.iter().map(|view| &view.columns);
        let units: Array1<f64> = columns().flat_map(Columns::relative_std).collect();
        let residuals = Residuals {
            rows,
            mean: columns().flat_map(|own| own.mean.clone()).collect(),
            scale: Array1::from_iter(columns().flat_map(Columns::inverse_std)) * &units,
            confounds: whitened.confounds.as_ref(),
            sample: whitened.sample,
        };
        let width = units.len();
        let add_products = |sums: &mut Array2<f64>, rows: ArrayView2<f64>| {
            let (left, right) = ((rows.t(), Shape::Full), (rows.view(), Shape::Full));
            multiply_into((sums.view_mut(), Shape::Lower), Some(1.0), left, right);
        };
        let (mut diagonal, factor) =
            residuals.sum((count, count), 0.0, |sums, block, weights| {
                let mut squares = Array2::zeros((block.nrows(), count));
                for (mut column, view) in squares.columns_mut().into_iter().zip(views) {
                    let own = block.slice(s![.., view.range.clone()]);
                    column.assign(&row_products(&own, &own));
                }
                if !options.relative_weights && !weights.is_empty() {
                    squares /= &ndarray::aview1(weights).sqrt().insert_axis(Axis(1));
                }
                add_products(sums, squares.view());
            })?;
        mirror_lower(&mut diagonal);
        let (all, traces) = match (&whitened.joint, &whitened.confounds) {
            (None, Some(_)) => {
                let (shape, flops) = ((width, width), (width * width) as f64);
                let (mut sums, _) =
                    residuals.sum(shape, flops, |sums, block, _| add_products(sums, block))?;
                mirror_lower(&mut sums);
                block_sums(&(sums * factor), &Array1::ones(width), views)
            }
            (joint, _) => {
                let joint = joint.clone().map_or_else(|| input.joint(options), Ok)?;
                block_sums(&joint.correlation, &units.pow2(), views)
            }
        };
        Ok(Self { all, diagonal: diagonal * factor * factor, traces })
    }
}

/// Of a symmetric matrix whose variables are scaled by the roots of `weights`: the squared norm of
/// each two views' block, and the trace of each view's.
fn block_sums(
    matrix: &Array2<f64>,
    weights: &Array1<f64>,
    views: &[WhitenedView],
) -> (Array2<f64>, Array1<f64>) {
    let (mut norms, mut traces) =
        (Array2::zeros((views.len(), views.len())), Array1::zeros(views.len()));
    for (i, view) in views.iter().enumerate() {
        let mut squares = Array1::zeros(view.range.end);
        for row in view.range.clone() {
            let (entries, weight) = (matrix.slice(s![row, ..view.range.end]), weights[row]);
            squares.zip_mut_with(&entries, |sum, entry| *sum += weight * entry * entry);
            traces[i] += weight * entries[row];
        }
        for (j, other) in views[..=i].iter().enumerate() {
            let own = s![other.range.clone()];
            norms[[i, j]] = squares.slice(own).dot(&weights.slice(own));
        }
    }
    mirror_lower(&mut norms);
    (norms, traces)
}
