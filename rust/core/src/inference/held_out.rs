//! Fitted maps applied to rows that the fit did not see.

use ndarray::{Array1, Array2, ArrayRef2, ArrayView2, Axis, s};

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

/// Running sums of some quantities and of their squares.
pub(super) struct Tally {
    pub count: usize,
    sums: Array1<f64>,
    squares: Array1<f64>,
}

impl Tally {
    pub fn new(quantities: usize) -> Self {
        Self { count: 0, sums: Array1::zeros(quantities), squares: Array1::zeros(quantities) }
    }

    pub fn add(&mut self, values: &Array1<f64>) {
        self.count += 1;
        self.sums += values;
        self.squares.zip_mut_with(values, |square, value| *square += value * value);
    }

    pub fn merge(&mut self, other: &Self) {
        self.count += other.count;
        self.sums += &other.sums;
        self.squares += &other.squares;
    }

    /// A row of means, and a row of mean squared deviations.
    pub fn moments(&self) -> Array2<f64> {
        let (means, squares) = (&self.sums / self.count as f64, &self.squares / self.count as f64);
        let variances = (squares - means.pow2()).clamp(0.0, f64::INFINITY);
        ndarray::stack![Axis(0), means, variances]
    }
}

/// Rows that a fit did not see, or only their moments.
pub(super) enum Unseen<'a> {
    Rows(&'a Rows<'a>),
    Moments(&'a Moments),
}

/// A fit of any solver, and what its correlations are of.
#[derive(Clone)]
pub struct Refit {
    pub pairs: Pairs,
    pub kind: Kind,
}

#[derive(Clone)]
pub enum Kind {
    Pairs,
    /// The scores' own correlations, whatever the shrinkage of the search.
    Sparse,
    /// Many views' correlations, weighted by their shares of each component.
    Views(Array2<f64>),
    SharedMap,
}

impl Refit {
    /// Each pair's correlation in the shrunk covariance of rows that it was not fitted on.
    pub(super) fn correlations(&self, unseen: Unseen, options: &Options) -> Result<Array1<f64>> {
        let (views, count) = (self.pairs.views.len(), self.pairs.correlations.len());
        let joint = self.shrunk_covariance(unseen, options)?;
        let of_pair = |pair: usize| {
            let own = joint.slice(s![pair..;count, pair..;count]);
            let others = own.indexed_iter().filter(|((i, j), _)| j < i);
            let r = |(i, j): (usize, usize)| correlation(own[[i, j]], own[[i, i]], own[[j, j]]);
            let scale = 2.0 / (views - 1) as f64;
            match &self.kind {
                Kind::Pairs | Kind::Sparse => r((1, 0)),
                Kind::Views(shares) => {
                    let weight = |(i, j)| (shares[[pair, i]] * shares[[pair, j]]).sqrt();
                    scale * others.map(|(at, _)| r(at) * weight(at)).sum::<f64>()
                }
                Kind::SharedMap => {
                    let (between, within) = (others.map(|(_, c)| c).sum::<f64>(), own.diag().sum());
                    correlation(scale * between, within, within)
                }
            }
        };
        Ok(Array1::from_shape_fn(count, of_pair))
    }

    /// The lower triangle of that of every view's latent numbers, one view after another.
    fn shrunk_covariance(&self, unseen: Unseen, options: &Options) -> Result<Array2<f64>> {
        let (Pairs { views, confounds, .. }, none) = (&self.pairs, Array2::zeros((0, 0)));
        let coefficients = confounds.as_ref().map_or(&none, |found| &found.coefficients).view();
        let std: Array1<f64> = views.iter().flat_map(|view| view.std.iter().copied()).collect();
        let (count, p) = views[0].map.dim();
        let mut others = Array2::zeros(((views.len() - 1) * count, std.len() - p));
        let mut first = 0;
        for (i, view) in views[1..].iter().enumerate() {
            let end = first + view.std.len();
            others.slice_mut(s![i * count..(i + 1) * count, first..end]).assign(&view.map);
            first = end;
        }
        let encoder = Encoder { maps: [views[0].map.view(), others.view()], coefficients };

        // The ridge follows these rows' own variances, which are taken relative to the fitted ones.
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
                (found, columns.moments().row(1).to_owned())
            }
        };
        let mut joint = Array2::zeros((views.len() * count, views.len() * count));
        joint.slice_mut(s![..count, ..count]).assign(&found.x);
        joint.slice_mut(s![count.., ..count]).assign(&found.cross.t());
        joint.slice_mut(s![count.., count..]).assign(&found.y);
        let mut first = 0;
        for (i, view) in views.iter().enumerate() {
            let variances = variances.slice(s![first..first + view.std.len()]);
            first += view.std.len();
            let shrinkage = options.view(i).shrinkage;
            if shrinkage > 0.0 && !matches!(self.kind, Kind::Sparse) {
                let mut own = joint.diag_mut().slice_move(s![i * count..(i + 1) * count]);
                let ridge = match options.view(i).pca {
                    Some(_) => own.to_owned(),
                    None => (&view.map * &view.std).pow2().dot(&variances),
                };
                own.scaled_add(shrinkage / (1.0 - shrinkage), &ridge);
            }
        }
        Ok(joint)
    }
}
