//! The bits that given linear maps keep: the yardstick for PPA's rivals.

use ndarray::{Array2, ArrayRef1, ArrayRef2, ArrayView2, Axis, s};

use crate::kernels::transpose_into;
use crate::linalg::{
    Shape, cholesky, gram, into_cholesky, invert_lower, product, select_rows, shaped_product,
    squared_norm, svd, symmetric_product, transposed, unit_scale,
};
use crate::rows::check_finite;
use crate::runtime::{memory, threads};
use crate::whiten::rules::{self, Resolution};
use crate::whiten::{Covariance, Joint};
use crate::{Result, invalid, require};

/// The bits between `maps[0] · x` and `maps[1] · y`.
pub fn retained_information(given: &Covariance, maps: [ArrayView2<f64>; 2]) -> Result<f64> {
    let joint = checked(given, &maps)?;
    let [x, y] = standardised(&joint, maps)?;
    threads::abandonable(cost(&joint), move || {
        let bits = nested_bits(&joint, &[row_space(&x)?, row_space(&y)?])?;
        Ok(bits.last().copied().unwrap_or(0.0))
    })
}

/// For each map, used on both sides, the bits that its first 1, 2, … rows keep.
pub fn retained_frontiers(given: &Covariance, maps: &[ArrayView2<f64>]) -> Result<Vec<Vec<f64>>> {
    let joint = checked(given, maps)?;
    let maps =
        maps.iter().map(|&map| standardised(&joint, [map; 2])).collect::<Result<Vec<_>>>()?;
    threads::abandonable(cost(&joint), move || {
        maps.iter().map(|maps| nested_bits(&joint, maps)).collect()
    })
}

fn cost(joint: &Joint) -> f64 {
    10.0 * (joint.width() as f64).powi(3)
}

fn checked(given: &Covariance, maps: &[ArrayView2<f64>]) -> Result<Joint> {
    let joint = Joint::from_covariance(given)?;
    joint.check_definite()?;
    memory::check_square(maps.iter().fold(joint.width(), |most, map| most.max(map.nrows())), 8)?;
    Ok(joint)
}

/// The maps as rows of length 1 (or 0) on the standardised variables.
fn standardised(joint: &Joint, [x, y]: [ArrayView2<f64>; 2]) -> Result<[Array2<f64>; 2]> {
    let (x_std, y_std) = joint.columns.std.view().split_at(Axis(0), x.ncols().min(joint.width()));
    Ok([unit_rows(x, &x_std, "x_map")?, unit_rows(y, &y_std, "y_map")?])
}

fn unit_rows(map: ArrayView2<f64>, std: &ArrayRef1<f64>, name: &str) -> Result<Array2<f64>> {
    require!(map.ncols() == std.len(), "{name} must have {} columns", std.len());
    check_finite(map, name)?;
    let near_one =
        |row: &ArrayRef1<f64>| unit_scale(row.fold(0.0, |top, entry| entry.abs().max(top)));
    let mut rows = map.as_standard_layout().into_owned();
    for mut row in rows.outer_iter_mut() {
        row *= near_one(&row);
        row *= &std.view();
        row *= near_one(&row);
        row /= row.dot(&row).sqrt().max(f64::MIN_POSITIVE);
    }
    Ok(rows)
}

/// Orthonormal rows with the same span, so that nearly parallel rows cost no digits.
fn row_space(rows: &Array2<f64>) -> Result<Array2<f64>> {
    if rows.is_empty() {
        return Ok(rows.clone());
    }
    let clearly_independent = |map: &Array2<f64>| squared_norm(map) < rules::ONE_PASS_CONDITION;
    if let Some(map) =
        into_cholesky(gram(rows)).map(|lower| invert_lower(&lower)).filter(clearly_independent)
    {
        return Ok(product(&map, rows));
    }
    let found = svd(rows, usize::MAX)?;
    let floor = 2.0
        * Resolution::of_moments(f64::EPSILON, rows.ncols()).eigenvalue_floor(1.0)
        * found.values[0];
    let rank = found.values.iter().take_while(|&&value| value > floor).count();
    Ok(found.right.slice_move(s![..rank, ..]))
}

/// With the two sides' numbers interleaved, one Cholesky factor holds every leading determinant.
fn nested_bits(joint: &Joint, [x_map, y_map]: &[Array2<f64>; 2]) -> Result<Vec<f64>> {
    let (x_block, y_block, resolution) = (..x_map.ncols(), x_map.ncols().., joint.resolution());
    let x = Kept::new(x_map, joint.correlation.slice(s![x_block, x_block]), resolution)?;
    let y = Kept::new(
        y_map,
        joint.correlation.slice(s![y_block.clone(), y_block.clone()]),
        resolution,
    )?;
    let cross =
        product(&product(&x.map, &joint.correlation.slice(s![x_block, y_block])), &y.map.t());
    // Each latent number as (its row in the map, its side, its place among those kept).
    let mut order: Vec<(usize, usize, usize)> = [&x, &y]
        .into_iter()
        .enumerate()
        .flat_map(|(side, kept)| kept.rows.iter().enumerate().map(move |(i, &row)| (row, side, i)))
        .collect();
    order.sort_unstable();
    let places: Vec<usize> = order.iter().map(|&(_, side, i)| side * x.rows.len() + i).collect();
    let interleaved = |count: usize, [x, y]: [&Array2<f64>; 2], cross: &Array2<f64>| {
        let (split, mut both) = (x.nrows(), Array2::zeros((places.len(), places.len())));
        both.slice_mut(s![..split, ..split]).assign(x);
        both.slice_mut(s![split.., split..]).assign(y);
        both.slice_mut(s![..split, split..]).assign(cross);
        transpose_into(both.slice_mut(s![split.., ..split]), cross.view());
        part(&both, &places[..count])
    };
    // From the first number that the earlier ones determine, the information is infinite.
    let floor = resolution.exact_residual(1.0, 0.0);
    let (free, _) = independent(&interleaved(order.len(), [&x.gram, &y.gram], &cross), floor)?;
    let finite = free.iter().enumerate().take_while(|&(place, &row)| place == row).count();
    let half = shaped_product((x.whitening.view(), Shape::Lower), (cross.view(), Shape::Full));
    let whitened = shaped_product((half.view(), Shape::Full), (y.whitening.t(), Shape::Upper));
    let [x_white, y_white] = [&x, &y].map(|kept| Array2::eye(kept.rows.len()));
    let lower = into_cholesky(interleaved(finite, [&x_white, &y_white], &whitened))
        .ok_or_else(unresolved)?;
    let mut bits = vec![0.0; x_map.nrows().max(y_map.nrows())];
    for (place, &(row, ..)) in order.iter().enumerate() {
        bits[row] += if place < finite {
            let earlier = lower.slice(s![place, ..place]);
            rules::bits(earlier.dot(&earlier), lower[[place, place]].powi(2))
        } else {
            f64::INFINITY
        };
    }
    (1..bits.len()).for_each(|k| bits[k] += bits[k - 1]);
    Ok(bits)
}

/// The rows of one side's map whose numbers add something to the earlier ones.
struct Kept {
    rows: Vec<usize>,
    map: Array2<f64>,
    /// The covariance of their numbers, and the inverse of its Cholesky factor.
    gram: Array2<f64>,
    whitening: Array2<f64>,
}

impl Kept {
    fn new(
        map: &Array2<f64>,
        correlation: ArrayView2<f64>,
        resolution: Resolution,
    ) -> Result<Self> {
        let half = product(map, &correlation);
        let gram = symmetric_product((half.view(), Shape::Full), (map.t(), Shape::Full));
        let (rows, whitening) =
            independent(&gram, resolution.eigenvalue_floor(squared_norm(&correlation).sqrt()))?;
        Ok(Self { map: select_rows(map, &rows), gram: part(&gram, &rows), rows, whitening })
    }
}

/// The variables that earlier ones do not determine to within `floor`, and their whitening.
fn independent(gram: &Array2<f64>, floor: f64) -> Result<(Vec<usize>, Array2<f64>)> {
    let lengths = |rows: &Array2<f64>| rows.pow2().sum_axis(Axis(1));
    let mut kept: Vec<usize> = (0..gram.nrows()).collect();
    loop {
        let gram = part(gram, &kept);
        if let Some(whitening) = cholesky(&gram).map(|lower| invert_lower(&lower))
            && lengths(&whitening).iter().all(|length| length * floor < 1.0)
        {
            return Ok((kept, whitening));
        }
        // With jitter, the matrix has a factor, and a determined variable's whitening row has a squared
        // length of about 1 / jitter. Each pass drops those, or at least the longest.
        let jittered =
            |jitter: f64| Some((jitter, cholesky(&(Array2::eye(kept.len()) * jitter + &gram))?));
        let mut jitters = (0..16).map(|tries| floor * 8_f64.powi(tries));
        let (jitter, lower) = jitters.find_map(jittered).ok_or_else(unresolved)?;
        let lengths = lengths(&invert_lower(&lower));
        let limit = lengths.fold(0.0, |longest, length| length.max(longest)).min(0.4 / jitter);
        kept = kept
            .iter()
            .zip(lengths)
            .filter(|&(_, length)| length < limit)
            .map(|(&i, _)| i)
            .collect();
    }
}

/// These rows and columns of a symmetric matrix.
fn part(matrix: &ArrayRef2<f64>, kept: &[usize]) -> Array2<f64> {
    if kept.iter().copied().eq(0..matrix.nrows()) {
        return matrix.to_owned();
    }
    select_rows(&transposed(&select_rows(matrix, kept)), kept)
}

fn unresolved() -> crate::Error {
    invalid!("matrix is too near singular along these maps; remove redundant columns or map rows")
}
