//! Fitted maps applied to rows that the fit did not see.

use ndarray::{Array1, Array2, ArrayRef2, ArrayView2, Axis, s};

use crate::linalg::{Shape, gram, multiply_into, product};
use crate::moments::Moments;
use crate::rows::{Block, Rows, chunks};
use crate::{Result, memory};

/// What takes a row of x, y and the confounds to the latent numbers of each side.
pub(super) struct Encoder<'a> {
    pub maps: [ArrayView2<'a, f64>; 2],
    /// One row per confound, one column per variable of x and then of y.
    pub coefficients: ArrayView2<'a, f64>,
}

/// The covariance of latent numbers, in blocks.
pub(super) struct LatentCovariance {
    pub x: Array2<f64>,
    pub cross: Array2<f64>,
    pub y: Array2<f64>,
}

impl Encoder<'_> {
    pub fn on_moments(&self, moments: &Moments) -> LatentCovariance {
        let covariance = moments.covariance();
        // Once for its rows and once for its columns.
        let both_ways = self.encode(self.encode(covariance).reversed_axes());
        self.blocks(&both_ways)
    }

    /// Never forms the rows' own covariance, which may be too large or too ill-conditioned.
    pub fn on_rows(&self, rows: &Rows) -> Result<LatentCovariance> {
        let outputs = self.maps[0].nrows() + self.maps[1].nrows();
        memory::check_room(2.0 * rows.len() as f64 * outputs as f64, "the held-out rows")?;
        let capacity = rows.len().clamp(1, 256);
        let mut block = Block::new(capacity, rows.width());
        let (mut latent, mut weights) = (Array2::zeros((rows.len(), outputs)), Vec::new());
        let mut origin = None;
        for range in chunks(0..rows.len(), capacity) {
            rows.load(range, &mut block)?;
            if block.len > 0 {
                let origin = origin.get_or_insert_with(|| block.view().row(0).to_owned());
                let place = s![weights.len()..weights.len() + block.len, ..];
                latent.slice_mut(place).assign(&self.encode(&block.view() - &*origin));
                weights.extend((0..block.len).map(|i| block.weights.get(i).unwrap_or(&1.0)));
            }
        }
        let (mut latent, weights) =
            (latent.slice_move(s![..weights.len(), ..]), Array1::<f64>::from(weights));
        let total = weights.sum();
        latent -= &product(&(&weights / total).insert_axis(Axis(0)), &latent);
        latent *= &(weights / total).sqrt().insert_axis(Axis(1));
        Ok(self.blocks(&gram(&latent.t())))
    }

    fn encode(&self, mut rows: Array2<f64>) -> Array2<f64> {
        let [(a, p), (b, q)] = self.maps.map(|map| map.dim());
        let full = |view| (view, Shape::Full);
        let (mut sides, confounds) = rows.view_mut().split_at(Axis(1), p + q);
        if !confounds.is_empty() {
            let out = (sides.view_mut(), Shape::Full);
            multiply_into(out, Some(-1.0), full(confounds.view()), full(self.coefficients.view()));
        }
        let mut latent = Array2::zeros((sides.nrows(), a + b));
        for (map, from, to) in [(&self.maps[0], 0..p, 0..a), (&self.maps[1], p..p + q, a..a + b)] {
            let out = (latent.slice_mut(s![.., to]), Shape::Full);
            multiply_into(
                out,
                None,
                (sides.slice(s![.., from]), Shape::Full),
                (map.t(), Shape::Full),
            );
        }
        latent
    }

    fn blocks(&self, joint: &ArrayRef2<f64>) -> LatentCovariance {
        let split = self.maps[0].nrows();
        LatentCovariance {
            x: joint.slice(s![..split, ..split]).to_owned(),
            cross: joint.slice(s![..split, split..]).to_owned(),
            y: joint.slice(s![split.., split..]).to_owned(),
        }
    }
}

/// A correlation, or 0 if a variance is nothing but rounding error. Latent numbers had a variance of
/// about 1 where they were fitted.
pub(super) fn correlation(covariance: f64, x_variance: f64, y_variance: f64) -> f64 {
    let correlation = covariance / (x_variance.sqrt() * y_variance.sqrt());
    let defined = x_variance.min(y_variance) > 1e-14 && correlation.is_finite();
    if defined { correlation.clamp(-1.0, 1.0) } else { 0.0 }
}
