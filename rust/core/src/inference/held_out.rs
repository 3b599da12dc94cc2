//! Fitted maps applied to rows that the fit did not see.

use ndarray::{Array1, Array2, ArrayRef2, ArrayView2, Axis, concatenate, s};

use super::intervals::Tally;
use crate::Result;
use crate::linalg::{Shape, gram, multiply_into, product};
use crate::moments::Moments;
use crate::rows::{Block, Rows};
use crate::runtime::chunks;
use crate::runtime::memory;
use crate::solve::Pairs;
use crate::whiten::Options;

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
        let encode = |rows| self.latent(&self.adjusted(rows));
        // Once for the covariance's rows and once for its columns.
        self.blocks(&encode(encode(moments.clone().into_covariance()).reversed_axes()))
    }

    /// Never forms the rows' own covariance, which may be too large or too ill-conditioned.
    /// `visit` is shown each block of x and y, free of the confounds and shifted by a constant.
    pub fn on_rows(
        &self,
        rows: &Rows,
        mut visit: impl FnMut(ArrayView2<f64>),
    ) -> Result<LatentCovariance> {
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
                let sides = self.adjusted(&block.view() - &*origin);
                latent.slice_mut(place).assign(&self.latent(&sides));
                visit(sides.view());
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

    /// The columns of x and y, less what the confounds predict.
    fn adjusted(&self, mut rows: Array2<f64>) -> Array2<f64> {
        let width = self.maps[0].ncols() + self.maps[1].ncols();
        let full = |view| (view, Shape::Full);
        let (mut sides, confounds) = rows.view_mut().split_at(Axis(1), width);
        if !confounds.is_empty() {
            let out = (sides.view_mut(), Shape::Full);
            multiply_into(out, Some(-1.0), full(confounds.view()), full(self.coefficients.view()));
        }
        rows.slice_move(s![.., ..width])
    }

    fn latent(&self, sides: &ArrayRef2<f64>) -> Array2<f64> {
        let [(a, p), (b, q)] = self.maps.map(|map| map.dim());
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
pub(crate) fn correlation(covariance: f64, x_variance: f64, y_variance: f64) -> f64 {
    let correlation = covariance / (x_variance.sqrt() * y_variance.sqrt());
    let defined = x_variance.min(y_variance) > 1e-14 && correlation.is_finite();
    if defined { correlation.clamp(-1.0, 1.0) } else { 0.0 }
}

/// Rows that a fit did not see, or only their moments.
pub(super) enum Unseen<'a> {
    Rows(&'a Rows<'a>),
    Moments(&'a Moments),
}

/// Each pair's correlation in the shrunk covariance of rows that it was not fitted on.
pub(super) fn shrunk_correlations(
    unseen: Unseen,
    pairs: &Pairs,
    options: &Options,
) -> Result<Array1<f64>> {
    let none = Array2::zeros((0, 0));
    let coefficients = pairs.confounds.as_ref().map_or(&none, |found| &found.coefficients).view();
    let encoder =
        Encoder { maps: [pairs.views[0].map.view(), pairs.views[1].map.view()], coefficients };

    // The ridge follows these rows' own variances, which are taken relative to the fitted ones.
    let std = concatenate![Axis(0), pairs.views[0].std, pairs.views[1].std];
    let inverse = std.mapv(|std| if std > 0.0 { 1.0 / std } else { 0.0 });
    let (found, variances) = match unseen {
        Unseen::Moments(moments) => {
            let adjusted = encoder
                .adjusted(encoder.adjusted(moments.clone().into_covariance()).reversed_axes());
            (encoder.on_moments(moments), &adjusted.diag() * &inverse * &inverse)
        }
        Unseen::Rows(rows) => {
            let mut columns = Tally::new(std.len());
            let found = encoder.on_rows(rows, |sides| {
                sides.outer_iter().for_each(|row| columns.add(&(&row * &inverse)));
            })?;
            // Per row, and not per degree of freedom, as the latent covariance is.
            let share = 1.0 - 1.0 / columns.count as f64;
            let variance = |column| share * columns.mean_and_variance(column).1;
            (found, (0..std.len()).map(variance).collect())
        }
    };
    let sides = [(0, &pairs.views[0], &found.x), (1, &pairs.views[1], &found.y)];
    let [x, y] = sides.map(|(i, side, covariance)| {
        let first = i * pairs.views[0].std.len();
        let ridge = match options.view(i).pca {
            _ if options.view(i).shrinkage == 0.0 => return covariance.diag().to_owned(),
            Some(_) => covariance.diag().to_owned(),
            None => (&side.map * &side.std)
                .pow2()
                .dot(&variances.slice(s![first..first + side.std.len()])),
        };
        ridge * (options.view(i).shrinkage / (1.0 - options.view(i).shrinkage)) + covariance.diag()
    });
    Ok(Array1::from_shape_fn(x.len(), |i| correlation(found.cross[[i, i]], x[i], y[i])))
}
