//! The solver stopped halfway: both sides whitened, but not yet paired.
//!
//! Resampling pairs the same whitened sides many times over, with the rows rearranged ([`Scores`]) or
//! with another shrinkage ([`Axes`]).

use std::ops::Range;

use ndarray::{Array1, Array2, ArrayRef2, Axis, concatenate, s};

use super::adjusted::Adjusted;
use super::joint::{Joint, Sample, reciprocal};
use super::options::SideOptions;
use super::pairing::pair_count;
use super::whitening::{Rounding, Whitening};
use super::wide::{Reader, Whitened};
use super::{Options, rules};
use crate::linalg::{gram, product, svd, symmetric_eigen};
use crate::moments::Moments;
use crate::rows::Rows;
use crate::{Result, memory, threads};

/// Whitened at this shrinkage, a side's axes are those of every shrinkage above 0.
const REFERENCE_SHRINKAGE: f64 = 0.5;

/// Whitened variables as columns over the rows that count, such that `xᵗ y` is diagonal and holds
/// the correlations. The wider side's extra columns come last.
pub struct Scores {
    pub x: Array2<f64>,
    pub y: Array2<f64>,
    /// Orthonormal columns that span what was regressed out of both sides.
    pub removed: Array2<f64>,
    /// If not, each side's columns are orthonormal.
    pub shrunk: bool,
}

impl Scores {
    pub fn new(rows: &Rows, options: &Options) -> Result<Self> {
        let (reader, sides) = whiten_rows(rows, options)?;
        let [(x_rank, x), (y_rank, y)] = [0, 1].map(|i| sides[i].vectors(options.shrinkage[i]));
        rules::check_rows(&reader.sample, [x_rank, y_rank], options)?;
        let removed = match &reader.confounds {
            Some((_, basis)) => basis.vectors.t().as_standard_layout().into_owned(),
            None => Array2::zeros((x.ncols(), 0)),
        };
        let shrunk = options.is_shrunk();
        let flops = 10.0 * x.len().max(y.len()) as f64 * x.nrows().max(y.nrows()) as f64;
        threads::abandonable(flops, move || {
            let paired = svd(&product(&x, &y.t()), usize::MAX)?;
            let x = product(&x.t(), &completed(paired.left)?.t());
            let y = product(&y.t(), &completed(paired.right)?.t());
            Ok(Self { x, y, removed, shrunk })
        })
    }
}

/// Orthonormal rows, followed by as many more as make a basis.
fn completed(rows: Array2<f64>) -> Result<Array2<f64>> {
    if rows.is_square() {
        return Ok(rows);
    }
    let mut basis = symmetric_eigen(&gram(&rows.t()))?.vectors;
    basis.slice_mut(s![..rows.nrows(), ..]).assign(&rows);
    Ok(basis)
}

fn whiten_rows<'a>(rows: &'a Rows<'a>, options: &Options) -> Result<(Reader<'a>, [Whitened; 2])> {
    let (p, q) = (rows.widths()[0], rows.widths()[1]);
    options.check(p, q)?;
    memory::check_square(p.max(q).min(rows.len()), 10)?;
    memory::check_room(6.0 * rows.len() as f64 * rows.width() as f64, "a copy of the rows")?;
    let mut reader = Reader::new(rows)?;
    reader.remove_confounds(p + q)?;
    let whiten = |range, side| Whitened::new(&reader, range, &options.side(side));
    // Short work on each side goes side by side; long work spreads itself, and can be interrupted.
    let flops = 20.0 * (rows.len() * p.max(q)) as f64 * p.max(q).min(rows.len()) as f64;
    let flops = if flops < 1e9 { flops } else { 0.0 };
    let (x, y) = threads::join(flops, || whiten(0..p, 0), || whiten(p..p + q, 1));
    let sides = [x?, y?];
    Ok((reader, sides))
}

/// Whitened sides from which the pairs at any shrinkage follow by rescaling, so long as each side
/// stays shrunk, or not, as it was in the options given.
pub struct Axes {
    /// For x and y, one row per axis, in the user's units.
    pub maps: [Array2<f64>; 2],
    /// One row per confound, one column per variable of x and then of y.
    pub coefficients: Array2<f64>,
    /// The covariance of the axes of x with those of y.
    cross: Array2<f64>,
    /// The variance of each axis, without the ridge.
    variances: [Array1<f64>; 2],
    ranks: [usize; 2],
    sample: Sample,
    reference: Options,
}

/// Pairs as combinations of [`Axes`], one per row.
pub struct AxisPairs {
    /// Of the fitted rows' latent numbers, not of the shrunk covariance.
    pub correlations: Array1<f64>,
    pub x: Array2<f64>,
    pub y: Array2<f64>,
}

impl Axes {
    fn reference(options: &Options) -> Options {
        let shrinkage = options.shrinkage.map(|s| if s > 0.0 { REFERENCE_SHRINKAGE } else { 0.0 });
        Options { shrinkage, ..*options }
    }

    /// Whether these axes serve for that shrinkage.
    pub fn serve(&self, shrinkage: [f64; 2]) -> bool {
        Self::reference(&Options { shrinkage, ..self.reference }) == self.reference
    }

    pub fn from_rows(rows: &Rows, options: &Options) -> Result<Self> {
        let reference = Self::reference(options);
        let (reader, [x, y]) = whiten_rows(rows, &reference)?;
        let describe = |side: Whitened, shrinkage: f64| -> Result<_> {
            let (rank, vectors) = side.vectors(shrinkage);
            let (side, coefficients) = side.side(&reader, &Array2::eye(vectors.nrows()))?;
            let map = side.map * side.spread.mapv(reciprocal);
            Ok((map, vectors / (1.0 - shrinkage).sqrt(), rank, coefficients))
        };
        let (x_map, x, x_rank, on_x) = describe(x, reference.shrinkage[0])?;
        let (y_map, y, y_rank, on_y) = describe(y, reference.shrinkage[1])?;
        let blocks: Vec<_> = on_x.iter().chain(&on_y).map(|block| block.view()).collect();
        let no_confounds = |_| Array2::zeros((0, rows.width()));
        Ok(Self {
            maps: [x_map, y_map],
            coefficients: concatenate(Axis(1), &blocks).unwrap_or_else(no_confounds),
            cross: product(&x, &y.t()),
            variances: [&x, &y].map(|vectors| row_products(vectors, vectors)),
            ranks: [x_rank, y_rank],
            sample: reader.sample,
            reference,
        })
    }

    /// From the moments of some of `rows`. `None` if only the rows themselves can resolve the axes.
    pub fn from_moments(moments: &Moments, rows: &Rows, options: &Options) -> Result<Option<Self>> {
        let (p, q, reference) = (rows.widths()[0], rows.widths()[1], Self::reference(options));
        if !moments.is_finite() || !(0..rows.width()).all(|column| moments.is_in_range(column)) {
            return Ok(None);
        }
        let precision = rows.precision();
        let joint = Joint::from_moments(moments, p, |j| precision[j])?;
        let Some(Adjusted { joint, confounds, .. }) = Adjusted::new(joint, p + q) else {
            return Ok(None);
        };
        let coefficients = confounds.map_or_else(|| Array2::zeros((0, p + q)), |c| c.coefficients);
        let side = |range, i| resolved_whitening(&joint, range, &reference.side(i));
        let (Some(x), Some(y)) = (side(0..p, 0)?, side(p..p + q, 1)?) else { return Ok(None) };
        let block =
            |rows: Range<usize>, columns: Range<usize>| joint.correlation.slice(s![rows, columns]);
        let describe = |side: &Whitening, range: Range<usize>| {
            let image = product(&side.map, &block(range.clone(), range.clone()));
            let inverse = joint.columns.spread.slice(s![range]).mapv(reciprocal);
            (&side.map * &inverse, row_products(&image, &side.map))
        };
        let ((x_map, x_variances), (y_map, y_variances)) =
            (describe(&x, 0..p), describe(&y, p..p + q));
        Ok(Some(Self {
            maps: [x_map, y_map],
            coefficients,
            cross: product(&product(&x.map, &block(0..p, p..p + q)), &y.map.t()),
            variances: [x_variances, y_variances],
            ranks: [x.rank(), y.rank()],
            sample: joint.sample,
            reference,
        }))
    }

    /// The pairs that a fit with this shrinkage would find. It fails where that fit would.
    pub fn pairs(&self, shrinkage: [f64; 2]) -> Result<AxisPairs> {
        let count = pair_count(&self.sample, self.ranks, &Options { shrinkage, ..self.reference })?;
        let [x_scale, y_scale] = [0, 1].map(|side| {
            let share = shrinkage[side];
            self.variances[side].mapv(|own| {
                // At the reference, an axis's own variance and its ridge add up to 1.
                let ridge = (1.0 - (1.0 - REFERENCE_SHRINKAGE) * own) / REFERENCE_SHRINKAGE;
                ((1.0 - share) * own.max(0.0) + share * ridge).powf(-0.5)
            })
        });
        let found = svd(&(&self.cross * &y_scale * x_scale.view().insert_axis(Axis(1))), count)?;
        let (x, y) = (found.left * x_scale, found.right * y_scale);
        let variances = x.pow2().dot(&self.variances[0]) * y.pow2().dot(&self.variances[1]);
        let scales = variances.mapv(|both| if both > 1e-24 { both.powf(-0.5) } else { 0.0 });
        Ok(AxisPairs { correlations: (found.values * scales).clamp(0.0, 1.0), x, y })
    }
}

/// The dot product of each row of one matrix with the same row of another.
pub fn row_products(a: &ArrayRef2<f64>, b: &ArrayRef2<f64>) -> Array1<f64> {
    a.outer_iter().zip(b.outer_iter()).map(|(a, b)| a.dot(&b)).collect()
}

fn resolved_whitening(
    joint: &Joint,
    range: Range<usize>,
    options: &SideOptions,
) -> Result<Option<Whitening>> {
    let correlation = joint.correlation.slice(s![range.clone(), range.clone()]);
    let (rounding, columns) = (Rounding::new(f64::EPSILON, range.len()), joint.columns.part(range));
    let quick = (options.shrinkage == 0.0)
        .then(|| Whitening::by_cholesky(correlation, &columns, options, rounding));
    let whitening = match quick.flatten() {
        Some(whitening) => whitening,
        None => Whitening::by_eigen(correlation, &columns, options, rounding)?,
    };
    // Without a ridge, a direction may also be nothing but the rounding error of the values given.
    let noise = columns.amplified_noise(whitening.amplification);
    let clear = options.shrinkage > 0.0 || noise <= rules::CLEAR_OF_NOISE;
    let resolved = !whitening.met_floor && whitening.amplification < rules::HELD_OUT_AMPLIFICATION;
    Ok((resolved && clear).then_some(whitening))
}
