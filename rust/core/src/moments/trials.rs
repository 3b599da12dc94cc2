//! The mean over trials at each time.

use ndarray::{Array2, Axis};

use crate::kernels::{Padded, vectorised};
use crate::rows::Rows;
use crate::runtime::{memory, threads};
use crate::{Result, require};

/// A task's sums stay in a first-level cache.
const CELLS: usize = 1024;

/// For trials of `times` rows each: the mean of every cell's finite values, or 0 if it has none,
/// and their total weight.
pub fn trial_means(rows: &Rows, times: usize) -> Result<[Array2<f64>; 2]> {
    let width = rows.width();
    require!(rows.len().is_multiple_of(times), "the trials must all have {times} rows");
    memory::check_room(2.0 * times as f64 * width as f64, "the mean over trials")?;
    let [mut means, mut totals] = [(); 2].map(|_| Array2::zeros((times, width)));
    let step = CELLS.div_ceil(width.max(8));
    let tasks = means.axis_chunks_iter_mut(Axis(0), step);
    let tasks = tasks.zip(totals.axis_chunks_iter_mut(Axis(0), step)).enumerate();
    let flops = 40.0 * rows.len() as f64 * width as f64;
    threads::for_each(tasks, flops, |(task, (mut means, mut totals))| {
        let length = means.nrows();
        let [mut block, mut origin, mut sum, mut total] =
            [(); 4].map(|_| Padded::zeros(length, width));
        for top in (task * step..rows.len()).step_by(times) {
            rows.copy_to(top..top + length, 0..width, &mut block, 0);
            vectorised(
                #[inline(always)]
                || {
                    let [origin, sum, total] = [&mut origin, &mut sum, &mut total]
                        .map(|cells| cells.as_mut_slice().as_chunks_mut::<8>().0);
                    let (lines, per_row) =
                        (block.as_slice().as_chunks::<8>().0, block.stride() / 8);
                    for row in 0..length {
                        let weight = rows.weight(top + row);
                        for i in row * per_row..(row + 1) * per_row {
                            add(lines[i], weight, [&mut origin[i], &mut sum[i], &mut total[i]]);
                        }
                    }
                },
            );
        }
        let offsets = &sum.view() / &total.view().mapv(|t| if t > 0.0 { t } else { 1.0 });
        means.assign(&(offsets + origin.view()));
        totals.assign(&total.view());
        Ok(())
    })?;
    Ok([means, totals])
}

/// Summed from a cell's first value, one that all trials share comes out exactly as it is.
#[inline(always)]
fn add(values: [f64; 8], weight: f64, [origin, sum, total]: [&mut [f64; 8]; 3]) {
    use std::array::from_fn;
    let counts: [f64; 8] = from_fn(|j| if values[j].abs() < f64::INFINITY { weight } else { 0.0 });
    let values: [f64; 8] = from_fn(|j| if counts[j] > 0.0 { values[j] } else { origin[j] });
    let first: [f64; 8] = from_fn(|j| if total[j] > 0.0 { origin[j] } else { values[j] });
    *sum = from_fn(|j| sum[j] + weight * (values[j] - first[j]));
    *total = from_fn(|j| total[j] + counts[j]);
    *origin = first;
}
