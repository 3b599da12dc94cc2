//! Whitening a side that has more columns than rows, through its n × n Gram matrix.

use std::ops::Range;

use ndarray::{Array1, Array2, Axis, concatenate, s};

use super::Reader;
use crate::linalg::{Shape, mirror_lower, multiply_into, product, symmetric_eigen};
use crate::pairs::Side;
use crate::pairs::joint::Columns;
use crate::pairs::options::SideOptions;
use crate::pairs::whitening::Rounding;
use crate::rows::chunks;
use crate::{Result, threads};

const BLOCK_COLUMNS: usize = 256;
const BLOCKS_PER_TASK: usize = 4;

/// A side known by the eigenvectors of its Gram matrix.
pub struct Dual {
    range: Range<usize>,
    /// One row per direction, one entry per row of data.
    pub vectors: Array2<f64>,
    pub rank: usize,
    variances: Array1<f64>,
    /// What makes up the ridge; 0 after `pca`, where shrinkage only scales the correlations.
    shrinkage: f64,
    /// For `pca`: the spread that counts as 1.
    unit: Option<f64>,
    read: Reading,
}

/// What was learned of each block of columns while summing the Gram matrix.
#[derive(Default)]
struct Reading {
    blocks: Vec<Columns>,
    coefficients: Vec<Array2<f64>>,
}

/// Each column's size in the Gram matrix: 1, or for principal components its spread.
fn units(columns: &Columns, unit: Option<f64>) -> Array1<f64> {
    columns.spread.mapv(|spread| unit.map_or(1.0, |unit| spread / unit))
}

fn largest_spread(reader: &Reader, range: Range<usize>) -> Result<f64> {
    let blocks: Vec<_> = chunks(range.clone(), BLOCK_COLUMNS).collect();
    let flops = 100.0 * reader.len() as f64 * range.len() as f64;
    let spreads = threads::map(blocks.len(), flops, |i| {
        Ok(reader.read(blocks[i].clone())?.0.columns.spread)
    })?;
    Ok(spreads.iter().flatten().copied().fold(f64::MIN_POSITIVE, f64::max))
}

fn gram(reader: &Reader, range: Range<usize>, unit: Option<f64>) -> Result<(Array2<f64>, Reading)> {
    let n = reader.len();
    let flops = (n * (n + 100)) as f64 * range.len() as f64;
    let tasks: Vec<_> = chunks(range, BLOCK_COLUMNS * BLOCKS_PER_TASK).collect();
    let sum = |task: usize| {
        let (mut gram, mut read) = (Array2::zeros((n, n)), Reading::default());
        for columns in chunks(tasks[task].clone(), BLOCK_COLUMNS) {
            let (mut root, coefficients) = reader.read(columns)?;
            if unit.is_some() {
                root.vectors *= &units(&root.columns, unit).insert_axis(Axis(1));
            }
            let (left, right) =
                ((root.vectors.t(), Shape::Full), (root.vectors.view(), Shape::Full));
            multiply_into((gram.view_mut(), Shape::Lower), Some(1.0), left, right);
            read.blocks.push(root.columns);
            read.coefficients.extend(coefficients);
            threads::check_interrupt()?;
        }
        Ok((gram, read))
    };
    let merge = |(gram, read): &mut (Array2<f64>, Reading),
                 (more, later): (Array2<f64>, Reading)| {
        *gram += &more;
        read.blocks.extend(later.blocks);
        read.coefficients.extend(later.coefficients);
    };
    let (mut gram, read) = threads::reduce(tasks.len(), flops, sum, merge)?.unwrap_or_default();
    mirror_lower(&mut gram);
    Ok((gram, read))
}

impl Dual {
    pub(super) fn new(reader: &Reader, range: Range<usize>, options: &SideOptions) -> Result<Self> {
        let n = reader.len();
        let unit = options.pca.map(|_| largest_spread(reader, range.clone())).transpose()?;
        let (gram, read) = gram(reader, range.clone(), unit)?;
        let eigen =
            threads::abandonable(10.0 * (n as f64).powi(3), move || symmetric_eigen(&gram))?;
        let (shrinkage, epsilon) = match unit {
            Some(_) => (0.0, 0.0),
            None => (options.shrinkage, options.epsilon.unwrap_or(0.0)),
        };
        let values = eigen.values.to_vec();
        let only_cut = SideOptions { epsilon: None, ..*options };
        let (resolved, _) = Rounding::new(f64::EPSILON, n).count(&values, &only_cut);
        // All the columns' rounding errors together have this variance, in whatever directions.
        let noise: f64 =
            read.blocks.iter().map(|block| (&block.noise * &units(block, unit)).pow2().sum()).sum();
        let shrunk = |value: f64| (1.0 - shrinkage) * value + shrinkage;
        let floor = epsilon * shrunk(values[0]);
        let counts = |&value: &f64| (shrinkage > 0.0 || value > noise) && shrunk(value) > floor;
        let kept = values[..resolved].partition_point(counts);
        let varying = read.blocks.iter().map(|block| block.varying().len()).sum();
        Ok(Self {
            range,
            vectors: eigen.vectors.slice_move(s![..kept, ..]),
            rank: if shrinkage > floor { varying } else { kept },
            variances: eigen.values.slice_move(s![..kept]),
            shrinkage,
            unit,
            read,
        })
    }

    /// The share of each direction's shrunk variance that is its own, as a standard deviation.
    pub fn own_spread(&self) -> Array1<f64> {
        self.variances.mapv(|v| (v / ((1.0 - self.shrinkage) * v + self.shrinkage)).sqrt())
    }

    /// Reads the columns again to carry whitened directions back to them.
    /// Also gives the confounds' coefficients, a block at a time.
    pub fn side(
        self,
        reader: &Reader,
        directions: &Array2<f64>,
    ) -> Result<(Side, Vec<Array2<f64>>)> {
        let (own, k, width) = (self.own_spread(), directions.nrows(), self.range.len());
        let latent = directions * &own;
        let (mixtures, vectors) =
            (concatenate![Axis(0), &latent / &self.variances, latent], self.vectors);
        let flops = 2.0 * mixtures.len() as f64 * vectors.ncols() as f64;
        let both = threads::abandonable(flops, move || Ok(product(&mixtures, &vectors)))?;
        let (mut map, mut loadings) = (Array2::zeros((k, width)), Array2::zeros((k, width)));
        let outputs = map
            .axis_chunks_iter_mut(Axis(1), BLOCK_COLUMNS)
            .zip(loadings.axis_chunks_iter_mut(Axis(1), BLOCK_COLUMNS));
        let inputs = chunks(self.range.clone(), BLOCK_COLUMNS).zip(&self.read.blocks);
        let flops = (reader.len() * (4 * k + 40)) as f64 * width as f64;
        threads::for_each(
            inputs.zip(outputs),
            flops,
            |((range, columns), (mut map, mut loadings))| {
                let found = reader.project(&both, range, columns);
                map.assign(&(&found.slice(s![..k, ..]) * &units(columns, self.unit).pow2()));
                loadings.scaled_add(1.0 - self.shrinkage, &found.slice(s![k.., ..]));
                loadings.scaled_add(self.shrinkage, &map);
                Ok(())
            },
        )?;
        let mean = self.read.blocks.iter().flat_map(|block| &block.mean).copied().collect();
        let spread = self.read.blocks.iter().flat_map(|block| &block.spread).copied().collect();
        Ok((Side { map, loadings, mean, spread, rank: self.rank }, self.read.coefficients))
    }
}
