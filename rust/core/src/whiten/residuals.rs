//! A further pass over the rows, once their means and the confounds' coefficients are known.

use ndarray::{Array, Array1, ArrayView2, Axis, Dimension, ShapeBuilder};

use super::confounds::Confounds;
use crate::Result;
use crate::linalg::subtract_product;
use crate::moments::Sample;
use crate::rows::{Block, Rows, Shift};
use crate::runtime::{chunks, memory, threads};

const BLOCK_ENTRIES: usize = 1 << 16;
const BLOCKS_PER_TASK: usize = 8;

/// The views' columns side by side: centred, free of the confounds, and multiplied by `scale`.
pub struct Residuals<'a> {
    pub rows: &'a Rows<'a>,
    pub mean: Array1<f64>,
    pub scale: Array1<f64>,
    pub confounds: Option<&'a Confounds>,
    pub sample: Sample,
}

impl Residuals<'_> {
    /// A sum over blocks of rows, and the factor that turns a sum of their products into a covariance.
    ///
    /// `add` takes about `flops` for each row. It is shown the rows times the roots of their weights,
    /// and those weights, if there are any.
    pub fn sum<D: Dimension>(
        &self,
        shape: impl ShapeBuilder<Dim = D> + Clone + Sync,
        flops: f64,
        add: impl Fn(&mut Array<f64, D>, ArrayView2<f64>, &[f64]) + Sync,
    ) -> Result<(Array<f64, D>, f64)> {
        let (rows, width) = (self.rows, self.rows.width());
        let capacity = (BLOCK_ENTRIES / width).clamp(32, 512).min(rows.len());
        memory::check_room(4.0 * (capacity * width) as f64, "a block of rows this wide")?;
        let confound_means = self.confounds.iter().flat_map(|confounds| &confounds.mean);
        let centre: Vec<f64> = self.mean.iter().chain(confound_means).copied().collect();
        let tasks: Vec<_> = chunks(0..rows.len(), capacity * BLOCKS_PER_TASK).collect();
        let sum = |task: usize| {
            let (mut block, mut shift) = (Block::new(capacity, width), Shift::new(centre.clone()));
            let (mut total, mut weight) = (Array::zeros(shape.clone()), 0.0);
            for range in chunks(tasks[task].clone(), capacity) {
                if rows.is_filtered() {
                    rows.load(range, &mut block)?;
                    block.shift_and_weigh(&mut shift);
                } else {
                    rows.load_every_row(range, &mut block, Some(&mut shift));
                }
                let weights = block.weights.clone();
                weight += (block.len - weights.len()) as f64 + weights.iter().sum::<f64>();
                let (mut views, given) = block.view_mut().split_at(Axis(1), self.mean.len());
                if let Some(confounds) = self.confounds {
                    subtract_product(&mut views, &given, &confounds.coefficients);
                }
                views *= &self.scale;
                add(&mut total, views.view(), &weights);
                threads::check_interrupt()?;
            }
            Ok((total, weight))
        };
        let flops = rows.len() as f64 * (flops + 20.0 * width as f64);
        let found = threads::reduce(tasks.len(), flops, sum, |(total, weight), (more, added)| {
            *total += &more;
            *weight += added;
        })?;
        let (total, weight) = found.expect("there are rows");
        Ok((total, self.sample.bessel_correction() / weight))
    }
}
