//! The correlation of each column of one matrix with the same column of another.

use ndarray::{Array1, ArrayView2};

use crate::linalg::unit_scale;
use crate::simd::vectorised;
use crate::{Result, require};

/// 0 where either column is constant. The matrices must be row-major and finite.
pub fn column_correlations(u: ArrayView2<f64>, v: ArrayView2<f64>) -> Result<Array1<f64>> {
    let (rows, width) = u.dim();
    let (u_entries, v_entries) =
        (u.to_slice().unwrap_or_default(), v.to_slice().unwrap_or_default());
    require!(
        u.dim() == v.dim() && u_entries.len() + v_entries.len() == 2 * rows * width,
        "x has {rows} rows but y has {}; rows are samples and must pair up",
        v.nrows()
    );
    if rows * width == 0 {
        return Ok(Array1::zeros(width));
    }
    let (mut uu, mut vv, mut uv) = (vec![0.0; width], vec![0.0; width], vec![0.0; width]);
    vectorised(
        #[inline(always)]
        || {
            let (of_u, of_v) = (Centring::new(u_entries, width), Centring::new(v_entries, width));
            for (u, v) in u_entries.chunks_exact(width).zip(v_entries.chunks_exact(width)) {
                for j in 0..width {
                    let (u, v) = (of_u.apply(u[j], j), of_v.apply(v[j], j));
                    (uu[j], vv[j], uv[j]) = (uu[j] + u * u, vv[j] + v * v, uv[j] + u * v);
                }
            }
        },
    );
    let correlation = |j: usize| match (uu[j] * vv[j]).sqrt() {
        0.0 => 0.0,
        size => (uv[j] / size).clamp(-1.0, 1.0),
    };
    Ok(Array1::from_shape_fn(width, correlation))
}

/// Scales each column so that its squares are representable, and removes its mean.
struct Centring {
    scale: Vec<f64>,
    /// The first row, scaled: subtracting it first leaves a constant column exactly 0.
    origin: Vec<f64>,
    offset: Vec<f64>,
}

impl Centring {
    #[inline(always)]
    fn new(entries: &[f64], width: usize) -> Self {
        let mut largest = vec![0.0; width];
        for row in entries.chunks_exact(width) {
            largest
                .iter_mut()
                .zip(row)
                .for_each(|(l, v)| *l = if v.abs() > *l { v.abs() } else { *l });
        }
        let scale: Vec<f64> = largest.into_iter().map(unit_scale).collect();
        let origin = entries.iter().zip(&scale).map(|(value, scale)| value * scale).collect();
        let mut centring = Self { scale, origin, offset: vec![0.0; width] };
        let mut sums = vec![0.0; width];
        for row in entries.chunks_exact(width) {
            (0..width).for_each(|j| sums[j] += centring.apply(row[j], j));
        }
        centring.offset =
            sums.iter().map(|sum| sum * width as f64 / entries.len() as f64).collect();
        centring
    }

    #[inline(always)]
    fn apply(&self, value: f64, column: usize) -> f64 {
        value * self.scale[column] - self.origin[column] - self.offset[column]
    }
}
