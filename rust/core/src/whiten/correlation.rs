//! From a covariance's entries to a full correlation matrix, checking any that a user gave.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use ndarray::{Array1, Array2, ArrayView2, ArrayViewMut2, s};

use crate::kernels::{transpose_into, vectorised};
use crate::linalg::mirror_lower;
use crate::runtime::threads;
use crate::{Error, Result};

/// The correlation matrix, from the lower triangle of a row-major covariance.
pub(super) fn standardised(entries: &[f64], inverse_std: &Array1<f64>) -> Array2<f64> {
    let width = inverse_std.len();
    let copy = |first: usize, band: &mut [f64]| {
        for (row, i) in band.chunks_exact_mut(width).zip(first..) {
            row[..i].copy_from_slice(&entries[i * width..][..i]);
        }
        true
    };
    standardised_by_bands(inverse_std, copy).expect("copying cannot fail")
}

/// The correlation matrix, if `fill(first_row, rows)` can put a covariance below the diagonal of
/// every band of rows.
fn standardised_by_bands(
    inverse_std: &Array1<f64>,
    fill: impl Fn(usize, &mut [f64]) -> bool + Sync,
) -> Option<Array2<f64>> {
    const BAND: usize = 16;
    let (width, inverse) = (inverse_std.len(), inverse_std.as_slice()?);
    let (mut matrix, failed) = (Array2::zeros((width, width)), AtomicBool::new(false));
    let bands = matrix.as_slice_mut()?.chunks_mut(BAND * width.max(1)).enumerate();
    threads::distribute(
        bands,
        4.0 * (width * width) as f64,
        |(index, _)| index + 1,
        |(index, band)| {
            if !fill(index * BAND, band) {
                failed.store(true, Relaxed);
            }
            vectorised(
                #[inline(always)]
                || {
                    for (row, i) in band.chunks_exact_mut(width).zip(index * BAND..) {
                        let own = inverse[i];
                        row[..i]
                            .iter_mut()
                            .zip(inverse)
                            .for_each(|(entry, other)| *entry = *entry * own * other);
                        row[i] = 1.0;
                    }
                },
            );
        },
    );
    mirror_lower(&mut matrix);
    (!failed.into_inner()).then_some(matrix)
}

#[inline(always)]
fn is_plausible(below: f64, above: f64, size: f64, tolerance: f64) -> bool {
    ((below - above).abs() <= tolerance * size) & (below.abs() - size <= tolerance * size)
}

/// The correlation matrix of `(matrix + matrixᵗ) / 2`, with each entry checked.
pub(super) fn symmetrised(
    matrix: ArrayView2<f64>,
    std: &[f64],
    inverse_std: &Array1<f64>,
    tolerance: f64,
) -> Result<Array2<f64>> {
    let (width, given) = (matrix.nrows(), matrix.as_standard_layout());
    let entries = given.as_slice().expect("made row-major");
    let average = |first: usize, band: &mut [f64]| {
        let end = first + band.len() / width;
        if let Ok(rows) = ArrayViewMut2::from_shape((end - first, width), band) {
            transpose_into(rows.slice_move(s![.., ..end]), given.slice(s![..end, first..end]));
        }
        vectorised(
            #[inline(always)]
            || {
                let mut faults = 0_u64;
                for (row, i) in band.chunks_exact_mut(width).zip(first..) {
                    let (own, lower) = (std[i], &entries[i * width..][..=i]);
                    for ((above, &below), other) in row.iter_mut().zip(lower).zip(std) {
                        faults |= u64::from(!is_plausible(below, *above, own * other, tolerance));
                        *above = below + 0.5 * (*above - below);
                    }
                }
                faults == 0
            },
        )
    };
    standardised_by_bands(inverse_std, average).ok_or_else(|| {
        let mut places = (0..width).flat_map(|i| (0..=i).map(move |j| (i, j)));
        let faulty = |&(i, j): &(usize, usize)| {
            !is_plausible(matrix[[i, j]], matrix[[j, i]], std[i] * std[j], tolerance)
        };
        let (i, j) = places.find(faulty).expect("the same test failed above");
        explain_entry(matrix, i, j, tolerance * std[i] * std[j])
    })
}

fn explain_entry(matrix: ArrayView2<f64>, i: usize, j: usize, tolerance: f64) -> Error {
    let refusal = |flaw, remedy| Error::NotCovariance { flaw, remedy };
    for (row, column) in [(j, j), (i, i), (j, i), (i, j)] {
        let value = matrix[[row, column]];
        if !value.is_finite() {
            return refusal(
                format!("has {value} at row {row}, column {column}"),
                "compute the covariance from complete, finite rows",
            );
        }
        if row == column && value < 0.0 {
            return refusal(
                format!(
                    "has the negative variance {value:e} at row {row}, column {row}, so it is not \
                     positive semidefinite"
                ),
                "centre the rows before multiplying them, as np.cov does",
            );
        }
    }
    let (below, above) = (matrix[[i, j]], matrix[[j, i]]);
    if (below - above).abs() > tolerance {
        return refusal(
            format!(
                "is not symmetric: row {i}, column {j} holds {below:e} but row {j}, column {i} holds \
                 {above:e}"
            ),
            "give the joint covariance [[Cx, B], [B.T, Cy]]",
        );
    }
    refusal(
        format!("is not positive semidefinite: row {i}, column {j} implies a correlation above 1"),
        "compute all its entries from the same rows",
    )
}
