//! Moments kept per block of rows, from which any fold or resample follows without the rows.

use std::ops::Range;

use ndarray::{
    Array1, Array2, Array3, ArrayRef2, ArrayView1, ArrayView2, Axis, CowArray, Ix1, Ix2, Ix3, s,
};

use super::{Moments, Preconditioner, run_length, sum_run, summing_flops};
use crate::Result;
use crate::linalg::product;
use crate::rows::{Block, Rows, Table};
use crate::runtime::{chunks, memory, threads};

/// Shorter runs of rows are copied together before they are summed.
const SHORT_RUN: usize = 64;

/// The moments of each block, which is any set of ranges of the rows. It takes one pass.
pub fn block_moments(
    rows: &Rows,
    blocks: &[Vec<Range<usize>>],
    preconditioner: &Preconditioner,
) -> Result<Vec<Moments>> {
    let (width, longest) = (rows.width(), run_length(rows.width()));
    memory::check_square(width, 2 * blocks.len() + 6)?;
    let flops = summing_flops(rows.len(), width);
    let sum_block = |block: usize| {
        let runs = blocks[block].iter().flat_map(|range| chunks(range.clone(), longest));
        let (short, long): (Vec<_>, Vec<_>) = runs.partition(|run| run.len() < SHORT_RUN);
        let mut bundles: Vec<&[Range<usize>]> = long.chunks(1).collect();
        let mean_length = short.iter().map(Range::len).sum::<usize>() / short.len().max(1);
        bundles.extend(short.chunks(longest.min(1024) / mean_length.max(1)));
        let sum = |bundle: usize| match bundles[bundle] {
            [run] => sum_run(rows, run.clone(), preconditioner),
            runs => sum_together(rows, runs, preconditioner),
        };
        let flops = flops / blocks.len() as f64;
        let total = threads::reduce(bundles.len(), flops, sum, |total, next| total.merge(&next))?;
        Ok(total.unwrap_or_else(|| Moments::empty(width)))
    };
    // A few long blocks would leave threads idle, so each of them is shared out instead.
    let few_and_long = blocks.len() < 16 && rows.len() > 4 * longest * blocks.len();
    threads::map(blocks.len(), if few_and_long { 0.0 } else { flops }, sum_block)
}

fn sum_together(
    rows: &Rows,
    runs: &[Range<usize>],
    preconditioner: &Preconditioner,
) -> Result<Moments> {
    let (width, mut dropped) = (rows.width(), 0);
    let mut values = Vec::with_capacity(width * runs.iter().map(Range::len).sum::<usize>());
    let (mut block, mut weights) = (Block::new(SHORT_RUN, width), Vec::new());
    for run in runs {
        rows.load(run.clone(), &mut block)?;
        (0..block.len).for_each(|row| values.extend_from_slice(block.values.row(row)));
        weights.extend_from_slice(&block.weights);
        dropped += block.dropped as u64;
    }
    let len = values.len() / width;
    if len == 0 {
        return Ok(Moments { dropped, ..Moments::empty(width) });
    }
    let values = ArrayView2::from_shape((len, width), &values).expect("whole rows were copied");
    let weights = (!weights.is_empty()).then(|| ArrayView1::from(&weights));
    let together = Rows::new(vec![Table::new("the rows", values)])?.weighted(weights)?;
    Ok(Moments { dropped, ..sum_run(&together, 0..len, preconditioner)? })
}

/// Blocks' moments as sums about one centre, which makes any weighting of the blocks a product.
pub struct BlockSums<'a> {
    /// The median of the blocks' means, so that an outlier costs digits in its own block alone.
    pub centre: CowArray<'a, f64, Ix1>,
    /// For each block, the weighted sum of z zᵗ, where z is 1 and then the row less the centre.
    pub products: CowArray<'a, f64, Ix3>,
    /// For each block, its rows of positive weight and the sum of their squared weights.
    pub counts: CowArray<'a, f64, Ix2>,
}

impl BlockSums<'_> {
    pub fn new(blocks: &[Moments], width: usize) -> Result<Self> {
        memory::check_square(width, blocks.len() + 1)?;
        let median = |j: usize| {
            let filled = blocks.iter().filter(|block| block.weight > 0.0);
            let mut means: Vec<f64> = filled.map(|b| b.origin[j] + b.offset[j]).collect();
            means.sort_unstable_by(f64::total_cmp);
            means.get(means.len() / 2).copied().unwrap_or(0.0)
        };
        let centre = Array1::from_shape_fn(width, median);
        let mut products = Array3::zeros((blocks.len(), width + 1, width + 1));
        let flops = 100.0 * products.len() as f64;
        threads::for_each(products.outer_iter_mut().zip(blocks), flops, |(mut sums, block)| {
            let gaps = (0..width).map(|j| (block.origin[j] - centre[j]) + block.offset[j]);
            let gaps: Vec<f64> = std::iter::once(1.0).chain(gaps).collect();
            let sums = sums.as_slice_mut().expect("row-major");
            for i in (0..=width).filter(|_| block.weight > 0.0) {
                for j in 0..=i {
                    let own = if j == 0 { 0.0 } else { block.products[(i - 1) * width + j - 1] };
                    let sum = block.weight * (own + gaps[i] * gaps[j]);
                    (sums[i * (width + 1) + j], sums[j * (width + 1) + i]) = (sum, sum);
                }
            }
            Ok(())
        })?;
        let counts = blocks.iter().map(|block| [block.rows as f64, block.squared_weight]);
        let counts = Array2::from(counts.collect::<Vec<_>>());
        Ok(Self { centre: centre.into(), products: products.into(), counts: counts.into() })
    }

    pub fn blocks(&self) -> usize {
        self.counts.nrows()
    }

    /// For each row of `times`, the moments with each block counted that many times.
    pub fn merged(&self, times: &ArrayRef2<f64>) -> Vec<Moments> {
        let width = self.centre.len();
        let flat = self.products.to_shape((self.blocks(), (width + 1).pow(2))).expect("square");
        let totals = product(times, &flat);
        let merge = |(times, total): (ArrayView1<f64>, ArrayView1<f64>)| {
            let mut moments = Moments::empty(width);
            for (times, counts) in times.iter().zip(self.counts.outer_iter()) {
                moments.rows += if *times > 0.0 { counts[0] as u64 } else { 0 };
                moments.squared_weight += times * times * counts[1];
            }
            if moments.rows > 0 {
                let total = total.into_shape_with_order((width + 1, width + 1)).expect("square");
                self.fill(&mut moments, total);
            }
            moments
        };
        times.outer_iter().zip(totals.axis_iter(Axis(0))).map(merge).collect()
    }

    fn fill(&self, moments: &mut Moments, sums: ArrayView2<f64>) {
        let (width, weight) = (self.centre.len(), sums[[0, 0]]);
        let offset = &sums.slice(s![0, 1..]) / weight;
        // What the subtraction leaves of a column that is constant in these blocks is no variance.
        let share = |j: usize| {
            let constant = sums[[j + 1, j + 1]] / weight < (1.0 + 1e-13) * offset[j].powi(2);
            f64::from(!constant)
        };
        let (shares, inverse): (Vec<f64>, f64) = ((0..width).map(share).collect(), 1.0 / weight);
        (moments.weight, moments.origin) = (weight, self.centre.to_vec());
        moments.offset = offset.to_vec();
        for (i, row) in moments.products.chunks_exact_mut(width).enumerate() {
            let sums = &sums.row(i + 1).to_slice().expect("row-major")[1..];
            let others = sums.iter().zip(&moments.offset).zip(&shares);
            for (entry, ((sum, other), share)) in row[..=i].iter_mut().zip(others) {
                *entry = (sum * inverse - offset[i] * other) * share * shares[i];
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::linalg::testing::{assert_close, scattered};

    #[test]
    fn counted_blocks_give_the_covariance_of_repeated_rows() {
        let z = scattered(400, 5, 1) + 1e6;
        let rows = Rows::new(vec![Table::new("z", z.view())]).unwrap();
        let single = |first: usize| (first..200).step_by(2).map(|row| row..row + 1).collect();
        let blocks = [single(0), single(1), vec![200..390, 395..400], vec![390..393, 393..395]];
        let moments = block_moments(&rows, &blocks, &Preconditioner::default()).unwrap();
        let times = [2, 0, 1, 3];
        let merged =
            BlockSums::new(&moments, 5).unwrap().merged(&Array2::from(vec![times.map(f64::from)]));
        let repeated = blocks
            .iter()
            .zip(times)
            .flat_map(|(block, times)| (0..times).flat_map(|_| block.iter().cloned().flatten()));
        let picked = z.select(Axis(0), &repeated.collect::<Vec<_>>()) - 1e6;
        let centred = &picked - &picked.mean_axis(Axis(0)).unwrap();
        let expected = centred.t().dot(&centred) / (picked.nrows() - 1) as f64;
        assert_eq!(merged[0].rows, 300);
        assert_close(&merged[0].clone().into_covariance(), &expected, 1e-12);
    }
}
