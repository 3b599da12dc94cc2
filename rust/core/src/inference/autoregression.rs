//! One scalar autoregression for all the columns of a table.

use ndarray::ArrayRef2;

use crate::kernels::vectorised;
use crate::linalg::{dot, row_products};
use crate::{Result, require};

pub struct Autoregression {
    /// A row's innovation is the sum of these times that row and the rows before it. The first is 1.
    pub filter: Vec<f64>,
    /// The innovations' share of the variance.
    pub share: f64,
}

/// By Burg's method, which unlike Yule and Walker's finds sharp peaks in short series. The rows form
/// unbroken stretches of these `lengths`. The order is chosen by the Bayesian information criterion.
pub fn autoregression(
    table: &ArrayRef2<f64>,
    lengths: &[usize],
    highest_order: usize,
) -> Result<Autoregression> {
    require!(lengths.iter().sum::<usize>() == table.nrows(), "the stretches must cover the rows");
    let (width, squares) = (table.ncols(), row_products(&table.t(), &table.t()));
    // Columns of unequal size count as fewer.
    let count = table.nrows() as f64 * squares.sum().powi(2) / squares.dot(&squares);
    let mut forward: Vec<f64> = table.as_standard_layout().into_owned().into_raw_vec_and_offset().0;
    let mut backward = forward.clone();
    let (mut filter, mut share) = (vec![1.0], 1.0);
    let mut best = (0.0, Autoregression { filter: filter.clone(), share });
    for order in 1..=highest_order {
        // Each forward error meets the backward error that is kept `order` rows before it.
        let (mut spans, mut start) = (Vec::new(), 0);
        for &length in lengths {
            spans.extend((length > order).then(|| (start * width, (length - order) * width)));
            start += length;
        }
        let (mut cross, mut total) = (0.0, 0.0);
        for &(start, len) in &spans {
            let (ahead, behind) =
                (&forward[start + order * width..][..len], &backward[start..][..len]);
            cross += dot(ahead, behind);
            total += dot(ahead, ahead) + dot(behind, behind);
        }
        if !(total > 0.0 && share > 1e-12) {
            break;
        }
        let reflection = -2.0 * cross / total;
        for &(start, len) in &spans {
            let ahead = &mut forward[start + order * width..][..len];
            vectorised(
                #[inline(always)]
                || {
                    for (a, b) in ahead.iter_mut().zip(&mut backward[start..]) {
                        (*a, *b) = (*a + reflection * *b, *b + reflection * *a);
                    }
                },
            );
        }
        filter.push(0.0);
        filter = (0..=order).map(|i| filter[i] + reflection * filter[order - i]).collect();
        share *= (1.0 - reflection * reflection).max(1e-15);
        let gain = -count * share.ln() - order as f64 * count.ln();
        if gain > best.0 {
            best = (gain, Autoregression { filter: filter.clone(), share });
        }
    }
    Ok(best.1)
}
