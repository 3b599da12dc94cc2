//! The correlation of each column of one matrix with the same column of another.

use ndarray::{Array1, ArrayView2};

use crate::kernels::vectorised;
use crate::linalg::unit_scale;
use crate::{Result, require};

/// 0 where either column is constant. The matrices must be finite.
pub fn column_correlations(u: ArrayView2<f64>, v: ArrayView2<f64>) -> Result<Array1<f64>> {
    let (rows, width) = u.dim();
    let (u, v) = (u.as_standard_layout(), v.as_standard_layout());
    let [u_entries, v_entries] = [&u, &v].map(|side| side.as_slice().expect("made row-major"));
    require!(
        u.dim() == v.dim(),
        "x has {rows} rows but y has {}; rows are samples and must pair up",
        v.nrows()
    );
    if rows * width == 0 {
        return Ok(Array1::zeros(width));
    }
    // Short rows are taken several at a time, so that the loops fill whole vectors.
    let period = width * 64_usize.div_ceil(width).min(rows);
    let (mut uu, mut vv, mut uv) = (vec![0.0; period], vec![0.0; period], vec![0.0; period]);
    vectorised(
        #[inline(always)]
        || {
            let (of_u, of_v) =
                (Centring::new(u_entries, width, period), Centring::new(v_entries, width, period));
            for (u, v) in u_entries.chunks(period).zip(v_entries.chunks(period)) {
                let sums = uu.iter_mut().zip(&mut vv).zip(&mut uv);
                for ((u, v), ((uu, vv), uv)) in of_u.apply(u).zip(of_v.apply(v)).zip(sums) {
                    (*uu, *vv, *uv) = (*uu + u * u, *vv + v * v, *uv + u * v);
                }
            }
        },
    );
    let [uu, vv, uv] = [uu, vv, uv].map(|sums| per_column(&sums, width, |a, b| a + b));
    let correlation = |j: usize| match (uu[j] * vv[j]).sqrt() {
        0.0 => 0.0,
        size => (uv[j] / size).clamp(-1.0, 1.0),
    };
    Ok(Array1::from_shape_fn(width, correlation))
}

/// Combines the entries that belong to each column, and repeats the results to the same length.
fn per_column(entries: &[f64], width: usize, combine: impl Fn(f64, f64) -> f64) -> Vec<f64> {
    let column = |j: usize| entries[j..].iter().step_by(width).copied().fold(0.0, &combine);
    (0..width).map(column).collect::<Vec<_>>().repeat(entries.len() / width)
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
    fn new(entries: &[f64], width: usize, period: usize) -> Self {
        let (mut largest, mut sums) = (vec![0.0; period], vec![0.0; period]);
        for rows in entries.chunks(period) {
            for (largest, value) in largest.iter_mut().zip(rows) {
                *largest = if value.abs() > *largest { value.abs() } else { *largest };
            }
        }
        let scale: Vec<f64> =
            per_column(&largest, width, f64::max).into_iter().map(unit_scale).collect();
        let origin = entries[..width]
            .iter()
            .cycle()
            .zip(&scale)
            .map(|(value, scale)| value * scale)
            .collect();
        let mut centring = Self { scale, origin, offset: vec![0.0; period] };
        for rows in entries.chunks(period) {
            sums.iter_mut().zip(centring.apply(rows)).for_each(|(sum, value)| *sum += value);
        }
        let share = width as f64 / entries.len() as f64;
        centring.offset = per_column(&sums, width, |sum, part| sum + share * part);
        centring
    }

    #[inline(always)]
    fn apply(&self, rows: &[f64]) -> impl Iterator<Item = f64> {
        let terms = rows.iter().zip(&self.scale).zip(&self.origin).zip(&self.offset);
        terms.map(|(((value, scale), origin), offset)| value * scale - origin - offset)
    }
}
