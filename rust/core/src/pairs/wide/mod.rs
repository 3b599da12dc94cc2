//! The route for more columns than rows: an n × n Gram matrix stands in for a side's covariance,
//! and the columns are read a block at a time.

mod dual;
mod reader;

use std::ops::Range;

use dual::Dual;
use ndarray::{Array2, Axis, concatenate};
pub(super) use reader::Reader;

use super::joint::Columns;
use super::options::SideOptions;
use super::pairing::{Directions, finish, pair_count};
use super::root::Basis;
use super::{Confounds, Options, Pairs, Side, rules};
use crate::linalg::product;
use crate::rows::Rows;
use crate::{Result, memory, threads};

/// Up to this many columns, the memory that a covariance takes does not matter.
const SMALL_SQUARE: usize = 1024;

/// One side, whitened by whichever of its two Gram matrices is smaller.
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
        let ((root, coefficients), options) = (reader.read(range)?, *options);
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

/// Whether to take this route. With a ridge on both sides, a Cholesky factor of somewhat more
/// columns than rows is quicker than the Gram matrix's eigenvectors.
pub(super) fn suits(rows: usize, [p, q]: [usize; 2], options: &Options) -> bool {
    let ridged = options.shrinkage.iter().all(|&s| s >= 0.01) && options.pca == [None; 2];
    let nearly_square =
        ridged && options.epsilon.is_none() && p + q <= (2 * rows).min(SMALL_SQUARE);
    p.max(q) > rows && !options.reversible && !nearly_square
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
        let (root, _) = reader.read(0..width)?;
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
    pairs.with_confounds(confounds)
}
