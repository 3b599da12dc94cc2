//! The shrunk covariance: leading principal components, and one variance for all the rest.

use ndarray::{Array2, ArrayRef2, Axis, s};

use crate::Result;
use crate::linalg::{Eigen, gram, leading_eigen, product};
use crate::runtime::{memory, threads};

/// Smaller eigenvalues count as this share of the largest. `I − axes · axesᵗ` is as small as this in
/// some directions, where it must still hold a few digits.
const LEAST_SHARE: f64 = 1e-12;
/// With many columns, each row costs its gaps times the square of the number of components.
const MOST_WIDE_COMPONENTS: usize = 100;

/// The axes of a [`Filler`](super::Filler) for these centred rows, and the variances of the leading
/// components that it could have had, then the rest's mean. `rows` and `columns` are the numbers of those that are free to vary.
pub(super) fn shrunk_axes(
    values: &ArrayRef2<f64>,
    [rows, columns]: [usize; 2],
) -> Result<(Array2<f64>, Vec<f64>)> {
    let (rank, length) = (rows.min(columns), rows.max(columns));
    // Unless rows are plenty, the least eigenvalues are chance, and a row would predict itself.
    let most = match rows >= 2 * columns {
        true => rank.saturating_sub(1),
        false => (rank / 3).min(MOST_WIDE_COMPONENTS),
    };
    if most == 0 {
        return Ok((Array2::zeros((values.ncols(), 0)), Vec::new()));
    }
    let is_wide = values.ncols() > values.nrows();
    memory::check_square(values.nrows().min(values.ncols()), 5)?;
    let squares = if is_wide { gram(values) } else { gram(&values.t()) };
    let (total, flops) = (squares.diag().sum(), 10.0 * (squares.nrows() as f64).powi(3));
    let Eigen { values: variances, vectors } =
        threads::abandonable(flops, move || leading_eigen(&squares, most))?;

    let least = LEAST_SHARE * variances[0];
    let variances = variances.slice(s![..most]).mapv(|variance| variance.max(least));
    // Akaike's criterion, with rows and columns exchanged if there are more of the latter.
    let (mut rest, mut logs, mut best) = (total, 0.0, (f64::INFINITY, 0, total));
    for k in 0..=most {
        let floor = (rest / (rank - k) as f64).max(least);
        let parameters = (k * (2 * rank + 1 - k) / 2) as f64;
        let score = length as f64 * (logs + (rank - k) as f64 * floor.ln()) + 2.0 * parameters;
        if score < best.0 {
            best = (score, k, floor);
        }
        if let Some(variance) = variances.get(k) {
            (rest, logs) = (rest - variance, logs + variance.ln());
        }
    }
    let (_, k, floor) = best;
    let (kept, vectors) = (variances.slice(s![..k]), vectors.slice(s![..k, ..]));
    let gains = kept.mapv(|variance| (1.0 - floor / variance).max(0.0).sqrt());
    let axes = match is_wide {
        true => product(&values.t(), &(&vectors * (gains / kept.sqrt()).insert_axis(Axis(1))).t()),
        false => (&vectors.t() * gains).as_standard_layout().into_owned(),
    };
    Ok((axes, variances.into_iter().chain([(rest / (rank - most) as f64).max(least)]).collect()))
}
