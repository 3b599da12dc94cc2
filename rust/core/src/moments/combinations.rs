//! The products of a few combinations of columns, formed row by row so that tiny ones keep digits.

use ndarray::{Array1, Array2, Axis, concatenate, s};

use crate::Result;
use crate::kernels::{Lookahead, Padded, add_product, set_product};
use crate::rows::{Block, Rows, Shift};
use crate::runtime::chunks;
use crate::runtime::threads;

const BLOCKS_PER_TASK: usize = 32;

/// For the first `len` rows, with z the centred columns from `first` on and t = `combinations` z:
/// the weighted sums of t zᵗ and of t tᵗ, side by side.
pub fn combination_products(
    rows: &Rows,
    len: usize,
    first: usize,
    centre: &Array1<f64>,
    combinations: &Array2<f64>,
) -> Result<Array2<f64>> {
    let ((count, width), all) = (combinations.dim(), rows.width());
    let mut centres = vec![0.0; all];
    centres[first..first + width].copy_from_slice(&centre.to_vec());
    let transposed = Padded::from_view(combinations.t());
    let capacity = Block::capacity_for(all).min(len.max(1));
    let tasks: Vec<_> = chunks(0..len, capacity * BLOCKS_PER_TASK).collect();
    let sum = |task: usize| {
        let (mut block, mut shift) = (Block::new(capacity, all), Shift::new(centres.clone()));
        let (mut image, mut with_columns, mut own) = (
            Padded::zeros(capacity, count),
            Padded::zeros(count, all),
            Padded::zeros(count, count),
        );
        for range in chunks(tasks[task].clone(), capacity) {
            if rows.is_filtered() {
                rows.load(range, &mut block)?;
                block.shift_and_weigh(&mut shift);
            } else {
                rows.load_every_row(range, &mut block, Some(&mut shift));
            }
            let Block { values, len, lookahead, .. } = &mut block;
            let side = values.view().slice_move(s![..*len, first..first + width]);
            set_product(&mut image, side, &transposed, lookahead);
            let left = image.view().slice_move(s![..*len, ..]).reversed_axes();
            add_product(
                &mut with_columns,
                left,
                values,
                |_| first + width,
                &mut Lookahead::default(),
            );
            add_product(&mut own, left, &image, |_| count, &mut Lookahead::default());
        }
        Ok(concatenate![
            Axis(1),
            with_columns.view().slice(s![.., first..first + width]),
            own.view()
        ])
    };
    let flops = (len * all) as f64 * (4 * count + 16) as f64;
    let total = threads::reduce(tasks.len(), flops, sum, |total, next| *total += &next)?;
    Ok(total.unwrap_or_else(|| Array2::zeros((count, width + count))))
}
