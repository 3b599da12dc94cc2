//! Summing a view's Gram matrix over blocks of its columns.

use std::ops::Range;

use ndarray::Array2;

use super::reader::{BLOCK_COLUMNS, Reader};
use super::scaling::Scaling;
use super::sparse::{SparseColumns, centre};
use crate::Result;
use crate::linalg::{Shape, mirror_lower, multiply_into};
use crate::rows::Rows;
use crate::runtime::{chunks, threads};
use crate::whiten::columns::Columns;

const BLOCKS_PER_TASK: usize = 8;
const SPARSE_TASKS: usize = 4;

pub(super) struct Gram {
    pub matrix: Array2<f64>,
    /// What was learned of each block of columns on the way.
    pub blocks: Vec<Columns>,
    pub coefficients: Vec<Array2<f64>>,
}

impl Gram {
    pub fn sum(
        reader: &Reader,
        rows: &Rows,
        range: Range<usize>,
        scaling: &Scaling,
    ) -> Result<Self> {
        let n = reader.len();
        let flops = (n * (n + 100)) as f64 * range.len() as f64;
        let sparse = scaling.preconditioner.is_none()
            && reader.stored(rows, range.start..range.start + 1).is_some();
        // Sparse blocks are so quick that they must be long, or sweeping the matrix would cost more.
        let [block, task] = match sparse {
            true => [sparse_block(rows, n), range.len().div_ceil(SPARSE_TASKS)],
            false => [BLOCK_COLUMNS, BLOCK_COLUMNS * BLOCKS_PER_TASK],
        };
        let tasks: Vec<_> = chunks(range, task).collect();
        let sum = |task: usize| {
            let mut gram = Self {
                matrix: Array2::zeros((n, n)),
                blocks: Vec::new(),
                coefficients: Vec::new(),
            };
            for columns in chunks(tasks[task].clone(), block) {
                threads::check_interrupt()?;
                if sparse && let Some(found) = SparseColumns::read(reader, rows, columns.clone())? {
                    found.add_to(&mut gram.matrix, scaling);
                    gram.blocks.push(found.columns);
                    continue;
                }
                let (mut root, coefficients) = reader.read(rows, columns)?;
                scaling.apply(&mut root.vectors, &root.columns);
                let (left, right) =
                    ((root.vectors.t(), Shape::Full), (root.vectors.view(), Shape::Full));
                multiply_into((gram.matrix.view_mut(), Shape::Lower), Some(1.0), left, right);
                gram.blocks.push(root.columns);
                gram.coefficients.extend(coefficients);
            }
            Ok(gram)
        };
        let merge = |gram: &mut Self, later: Self| {
            gram.matrix += &later.matrix;
            gram.blocks.extend(later.blocks);
            gram.coefficients.extend(later.coefficients);
        };
        let mut gram =
            threads::reduce(tasks.len(), flops, sum, merge)?.expect("a view has columns");
        mirror_lower(&mut gram.matrix);
        if sparse {
            centre(&mut gram.matrix, reader);
        }
        Ok(gram)
    }
}

/// The columns that hold about an eighth as many entries as their Gram matrix.
fn sparse_block(rows: &Rows, n: usize) -> usize {
    let per_column = rows.stored_count(0..rows.len()).div_ceil(rows.width()).max(1);
    ((n * n / 8).max(1 << 17) / per_column).min((1 << 30) / n).max(BLOCK_COLUMNS)
}

/// The Gram matrix of these columns in their own units, relative to the largest.
pub fn unscaled_gram(reader: &Reader, rows: &Rows, range: Range<usize>) -> Result<Array2<f64>> {
    let unit = Some(largest_std(reader, rows, range.clone())?);
    Ok(Gram::sum(reader, rows, range, &Scaling { unit, preconditioner: None })?.matrix)
}

pub(super) fn largest_std(reader: &Reader, rows: &Rows, range: Range<usize>) -> Result<f64> {
    let blocks: Vec<_> = chunks(range.clone(), BLOCK_COLUMNS).collect();
    let flops = 100.0 * reader.len() as f64 * range.len() as f64;
    let stds = threads::map(blocks.len(), flops, |i| {
        Ok(match SparseColumns::read(reader, rows, blocks[i].clone())? {
            Some(sparse) => sparse.columns.std,
            None => reader.read(rows, blocks[i].clone())?.0.columns.std,
        })
    })?;
    Ok(stds.iter().flatten().copied().fold(f64::MIN_POSITIVE, f64::max))
}
