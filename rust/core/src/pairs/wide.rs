//! The route for more columns than rows: an n × n Gram matrix stands in for a side's covariance,
//! and the columns are read a block at a time.

use std::ops::Range;

use ndarray::{Array1, Array2, Axis, concatenate, s};

use super::joint::{Columns, Sample, reciprocal};
use super::options::SideOptions;
use super::pairing::{Directions, finish, pair_count};
use super::root::{Basis, Root};
use super::whitening::Rounding;
use super::{Confounds, Options, Pairs, Side, rules};
use crate::linalg::{Shape, mirror_lower, multiply_into, product, symmetric_eigen, unit_scale};
use crate::rows::{Rows, chunks};
use crate::simd::{Padded, vectorised};
use crate::{Result, memory, threads};

const BLOCK_COLUMNS: usize = 256;
const BLOCKS_PER_TASK: usize = 8;

/// Reads columns whole, as unit vectors over the rows that count.
pub(super) struct Reader<'a> {
    rows: &'a Rows<'a>,
    precision: Array1<f64>,
    /// Runs of consecutive rows that count.
    runs: Vec<Range<usize>>,
    weights: Vec<f64>,
    pub sample: Sample,
    pub confounds: Option<(Columns, Basis)>,
}

impl<'a> Reader<'a> {
    pub fn new(rows: &'a Rows<'a>) -> Result<Self> {
        let (mut runs, mut weights, mut dropped) = (Vec::<Range<usize>>::new(), Vec::new(), 0);
        rows.usable(|block, kept| {
            dropped += block.dropped as u64;
            for (place, &row) in kept.iter().enumerate() {
                weights.push(block.weights.get(place).copied().unwrap_or(1.0));
                match runs.last_mut() {
                    Some(run) if run.end == row => run.end += 1,
                    _ => runs.push(row..row + 1),
                }
            }
        })?;
        let sample = Sample::counted(weights.len() as u64, weights.iter().sum(), dropped)?;
        Ok(Self { rows, precision: rows.precision(), runs, weights, sample, confounds: None })
    }

    /// From now on, regresses out any columns from `first` on.
    pub fn remove_confounds(&mut self, first: usize) -> Result<()> {
        if first < self.rows.width() {
            let (root, _) = self.read(first..self.rows.width());
            let basis = root.whiten(&SideOptions::default())?;
            self.sample.confound_rank = basis.whitening.rank();
            self.confounds = Some((root.columns, basis));
        }
        Ok(())
    }

    fn len(&self) -> usize {
        self.weights.len()
    }

    /// These columns, standardised and free of the confounds, and the coefficients removed.
    fn read(&self, columns: Range<usize>) -> (Root, Option<Array2<f64>>) {
        let mut block = Padded::zeros(self.len(), columns.len());
        let mut filled = 0;
        for run in &self.runs {
            self.rows.copy_to(run.clone(), columns.clone(), &mut block, filled);
            filled += run.len();
        }
        let precision = self.precision.slice(s![columns]).to_vec();
        let mut root = vectorised(
            #[inline(always)]
            || standardise(&mut block, &self.weights, &precision),
        );
        let coefficients =
            self.confounds.as_ref().map(|(columns, basis)| root.remove((columns, basis)));
        (root, coefficients)
    }
}

#[inline(always)]
fn standardise(block: &mut Padded, weights: &[f64], precision: &[f64]) -> Root {
    let (n, width, total) = (block.rows(), block.columns(), weights.iter().sum::<f64>());
    let mut scale = vec![0.0; width];
    for row in 0..n {
        scale
            .iter_mut()
            .zip(block.row(row))
            .for_each(|(s, v)| *s = if v.abs() > *s { v.abs() } else { *s });
    }
    scale.iter_mut().for_each(|scale| *scale = unit_scale(*scale));
    // Centring twice makes a large mean cost no digits.
    let (mut mean, mut rest, mut squares) = (vec![0.0; width], vec![0.0; width], vec![0.0; width]);
    for (row, share) in weights.iter().map(|weight| weight / total).enumerate() {
        for ((value, scale), mean) in block.row_mut(row).iter_mut().zip(&scale).zip(&mut mean) {
            *value *= scale;
            *mean += share * *value;
        }
    }
    for (row, share) in weights.iter().map(|weight| weight / total).enumerate() {
        for ((value, mean), rest) in block.row_mut(row).iter_mut().zip(&mean).zip(&mut rest) {
            *value -= mean;
            *rest += share * *value;
        }
    }
    for (row, root) in weights.iter().map(|weight| (weight / (total - 1.0)).sqrt()).enumerate() {
        for ((value, rest), square) in block.row_mut(row).iter_mut().zip(&rest).zip(&mut squares) {
            *value = (*value - rest) * root;
            *square += *value * *value;
        }
    }
    let mean = (0..width).map(|j| (mean[j] + rest[j]) / scale[j]).collect();
    let spread = (0..width).map(|j| squares[j].sqrt() / scale[j]).collect();
    let columns = Columns::new(mean, spread, |j| precision[j]);
    let inverse: Vec<f64> = (0..width).map(|j| reciprocal(columns.spread[j] * scale[j])).collect();
    let mut entries = Vec::with_capacity(n * width);
    for row in 0..n {
        entries.extend(block.row(row).iter().zip(&inverse).map(|(value, inverse)| value * inverse));
    }
    let vectors = Array2::from_shape_vec((n, width), entries).expect("one entry per place");
    Root { vectors: vectors.reversed_axes(), columns }
}

/// A side with more columns than rows, known by the eigenvectors of its Gram matrix.
pub(super) struct Dual {
    range: Range<usize>,
    /// One row per direction, one entry per row of data.
    vectors: Array2<f64>,
    variances: Array1<f64>,
    /// What makes up the ridge; 0 after `pca`, where shrinkage only scales the correlations.
    shrinkage: f64,
    /// For `pca`: the spread that counts as 1.
    unit: Option<f64>,
    rank: usize,
}

impl Dual {
    fn new(reader: &Reader, range: Range<usize>, options: &SideOptions) -> Result<Self> {
        let (n, tasks) = (
            reader.len(),
            chunks(range.clone(), BLOCK_COLUMNS * BLOCKS_PER_TASK).collect::<Vec<_>>(),
        );
        let flops = (n * (n + 100)) as f64 * range.len() as f64;
        let largest_spread = |task: usize| {
            Ok(reader
                .read(tasks[task].clone())
                .0
                .columns
                .spread
                .fold(f64::MIN_POSITIVE, |a, &b| b.max(a)))
        };
        let unit = match options.pca {
            Some(_) => threads::reduce(tasks.len(), flops, largest_spread, |a, b| *a = a.max(b))?,
            None => None,
        };
        let sum = |task: usize| {
            let (mut gram, mut varying, mut noise) = (Array2::zeros((n, n)), 0, 0.0_f64);
            for columns in chunks(tasks[task].clone(), BLOCK_COLUMNS) {
                let (root, _) = reader.read(columns);
                varying += root.columns.varying().len();
                let units = units(&root.columns, unit);
                noise += (&root.columns.noise * &units).fold(0.0, |sum, noise| sum + noise * noise);
                let vectors = if unit.is_some() {
                    root.vectors * units.insert_axis(Axis(1))
                } else {
                    root.vectors
                };
                let out = (gram.view_mut(), Shape::Lower);
                multiply_into(
                    out,
                    Some(1.0),
                    (vectors.t(), Shape::Full),
                    (vectors.view(), Shape::Full),
                );
                threads::check_interrupt()?;
            }
            Ok((gram, varying, noise))
        };
        let merge = |a: &mut (Array2<f64>, usize, f64), b: (Array2<f64>, usize, f64)| {
            a.0 += &b.0;
            (a.1, a.2) = (a.1 + b.1, a.2 + b.2);
        };
        let (mut gram, varying, noise) =
            threads::reduce(tasks.len(), flops, sum, merge)?.unwrap_or_default();
        mirror_lower(&mut gram);
        let eigen =
            threads::abandonable(10.0 * (n as f64).powi(3), move || symmetric_eigen(&gram))?;
        let shrinkage = if unit.is_some() { 0.0 } else { options.shrinkage };
        let values = eigen.values.to_vec();
        let only_cut = SideOptions { epsilon: None, ..*options };
        let (mut kept, _) = Rounding::new(f64::EPSILON, n).count(&values, &only_cut);
        // All the columns' rounding errors together have this variance, in whatever directions.
        kept = kept.min(values.partition_point(|&value| shrinkage > 0.0 || value > noise));
        let shrunk = |value: f64| (1.0 - shrinkage) * value + shrinkage;
        let floor = options.epsilon.filter(|_| unit.is_none()).unwrap_or(0.0) * shrunk(values[0]);
        kept = kept.min(values.partition_point(|&value| shrunk(value) > floor));
        Ok(Self {
            range,
            vectors: eigen.vectors.slice_move(s![..kept, ..]),
            variances: eigen.values.slice_move(s![..kept]),
            shrinkage,
            unit,
            rank: if shrinkage > floor { varying } else { kept },
        })
    }

    /// The share of each direction's shrunk variance that is its own, as a standard deviation.
    fn own_spread(&self) -> Array1<f64> {
        self.variances.mapv(|v| (v / ((1.0 - self.shrinkage) * v + self.shrinkage)).sqrt())
    }

    /// Reads the columns again to carry whitened directions back to them.
    fn side(&self, reader: &Reader, directions: &Array2<f64>) -> Result<(Side, Vec<Array2<f64>>)> {
        let (own, k) = (self.own_spread(), directions.nrows());
        let latent = product(&(directions * &own), &self.vectors);
        let weights = product(&(directions * &own / &self.variances), &self.vectors);
        let both = concatenate![Axis(0), weights, latent];
        let blocks: Vec<_> = chunks(self.range.clone(), BLOCK_COLUMNS).collect();
        let flops = (reader.len() * (4 * k + 100)) as f64 * self.range.len() as f64;
        let parts = threads::map(blocks.len(), flops, |block| {
            let (root, coefficients) = reader.read(blocks[block].clone());
            let found = product(&both, &root.vectors.t());
            let map = &found.slice(s![..k, ..]) * &units(&root.columns, self.unit).mapv(|u| u * u);
            let loadings =
                &found.slice(s![k.., ..]) * (1.0 - self.shrinkage) + &map * self.shrinkage;
            Ok((Side::standardised(map, loadings, root.columns, self.rank), coefficients))
        })?;
        let width = self.range.len();
        let zeros = || (Array2::zeros((k, width)), Array1::zeros(width));
        let ((map, mean), (loadings, spread)) = (zeros(), zeros());
        let mut side = Side { map, loadings, mean, spread, rank: self.rank };
        for ((part, _), place) in parts.iter().zip(chunks(0..width, BLOCK_COLUMNS)) {
            side.map.slice_mut(s![.., place.clone()]).assign(&part.map);
            side.loadings.slice_mut(s![.., place.clone()]).assign(&part.loadings);
            side.mean.slice_mut(s![place.clone()]).assign(&part.mean);
            side.spread.slice_mut(s![place]).assign(&part.spread);
        }
        Ok((side, parts.into_iter().filter_map(|(_, coefficients)| coefficients).collect()))
    }
}

/// Each column's size in the Gram matrix: 1, or for principal components its spread.
fn units(columns: &Columns, unit: Option<f64>) -> Array1<f64> {
    columns.spread.mapv(|spread| unit.map_or(1.0, |unit| spread / unit))
}

pub(super) enum Whitened {
    Dual(Box<Dual>),
    Narrow(Box<(Columns, Basis, Option<Array2<f64>>)>),
}

impl Whitened {
    pub fn new(reader: &Reader, range: Range<usize>, options: &SideOptions) -> Result<Self> {
        if range.len() > reader.len() {
            return Dual::new(reader, range, options).map(Box::new).map(Self::Dual);
        }
        let flops = 20.0 * (range.len() * range.len()) as f64 * reader.len() as f64;
        let ((root, coefficients), options) = (reader.read(range), *options);
        threads::abandonable(flops, move || {
            let basis = root.whiten(&options)?;
            Ok(Self::Narrow(Box::new((root.columns, basis, coefficients))))
        })
    }

    /// The rank, and the whitened variables as vectors over the rows, scaled for shrinkage.
    pub fn vectors(&self, shrinkage: f64) -> (usize, Array2<f64>) {
        match self {
            Self::Narrow(narrow) => (narrow.1.whitening.rank(), narrow.1.vectors.clone()),
            Self::Dual(dual) => {
                let scale = dual.own_spread() * (1.0 - shrinkage).sqrt();
                (dual.rank, &dual.vectors * &scale.insert_axis(Axis(1)))
            }
        }
    }

    pub fn side(
        self,
        reader: &Reader,
        directions: &Array2<f64>,
    ) -> Result<(Side, Vec<Array2<f64>>)> {
        match self {
            Self::Dual(dual) => dual.side(reader, directions),
            Self::Narrow(narrow) => {
                let (columns, basis, coefficients) = *narrow;
                Ok((
                    Side::along(directions, &basis.whitening, columns),
                    Vec::from_iter(coefficients),
                ))
            }
        }
    }
}

pub(super) fn fit(rows: &Rows, [p, q]: [usize; 2], options: &Options) -> Result<Pairs> {
    let mut reader = Reader::new(rows)?;
    let (n, width) = (reader.len(), rows.width());
    memory::check_square(n, 10)?;
    memory::check_room(
        (6 * options.k.unwrap_or(n).min(n) + 4 * (width - p - q)) as f64 * width as f64,
        "the maps",
    )?;
    reader.remove_confounds(p + q)?;
    let x = Whitened::new(&reader, 0..p, &options.side(0))?;
    let y = Whitened::new(&reader, p..p + q, &options.side(1))?;
    let ((x_rank, x_vectors), (y_rank, y_vectors)) =
        (x.vectors(options.shrinkage[0]), y.vectors(options.shrinkage[1]));
    let (sample, options) = (reader.sample, *options);
    let count = pair_count(&sample, [x_rank, y_rank], &options)?;
    if !options.is_shrunk() && options.pca == [None; 2] {
        // Wide but of low rank. A Gram matrix would square its condition number, so use the rows.
        memory::check_room(6.0 * n as f64 * width as f64, "a fit of wide data without shrinkage")?;
        reader.confounds = None;
        let (root, _) = reader.read(0..width);
        return threads::abandonable(20.0 * (n * n) as f64 * width as f64, move || {
            root.pairs([p, q], sample, &options)
        });
    }
    let directions = threads::abandonable(15.0 * (n as f64).powi(3), move || {
        Directions::new(&product(&x_vectors, &y_vectors.t()), count, false)
    })?;
    let ((x, mut coefficients), (y, y_coefficients)) =
        (x.side(&reader, &directions.x)?, y.side(&reader, &directions.y)?);
    let count = directions.correlations.len();
    let pairs = finish(directions, [x, y], (sample, count), |f, g| {
        rules::exact_residual(f64::EPSILON, n, f.dot(&f) + g.dot(&g))
    })?;
    coefficients.extend(y_coefficients);
    let blocks: Vec<_> = coefficients.iter().map(|block| block.view()).collect();
    let confounds = reader.confounds.zip(concatenate(Axis(1), &blocks).ok());
    let confounds = confounds
        .map(|((columns, _), coefficients)| Confounds { mean: columns.mean, coefficients });
    Ok(Pairs { confounds, ..pairs })
}
