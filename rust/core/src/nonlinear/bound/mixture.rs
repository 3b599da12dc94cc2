//! Gaussian mixtures, fitted by expectation and maximisation.
//!
//! A component's log density is linear in the products of a point's coordinates, and so are the
//! sums that refit it. Both steps are therefore matrix products on a block of points.

use std::ops::Range;

use ndarray::{Array1, Array2, ArrayView1, ArrayView2, Axis, s};

use crate::Result;
use crate::kernels::{
    Lookahead, Padded, add_product, exponentiate, set_product, transpose_into, vectorised,
};
use crate::linalg::{cholesky_skipping, gram, invert_lower};
use crate::runtime::threads;

/// Points that are worked on at once.
pub const BLOCK: usize = 64;
/// Added to every variance. Coordinates have a variance near 1.
const LEAST_VARIANCE: f64 = 1e-8;
/// Each covariance is drawn towards the average one, as if by this many points per coordinate.
const PRIOR_POINTS: f64 = 0.5;
/// Early passes update the mixture after each batch of points, which converges several times sooner.
const BATCH: usize = 768;
/// How far a batch moves the running sums.
const STEP: f64 = 0.6;
/// The last passes take all the points at once, and so settle.
const WHOLE_PASSES: usize = 2;
/// The halves of a component lie this many standard deviations from its mean.
const SPLIT_OFFSET: f64 = 0.8;

#[derive(Clone)]
struct Component {
    weight: f64,
    mean: Array1<f64>,
    covariance: Array2<f64>,
}

#[derive(Clone)]
pub struct Mixture(Vec<Component>);

/// The products of two of 1 and the coordinates: the lower triangle, row by row.
pub fn term_count(dimension: usize) -> usize {
    (dimension + 1) * (dimension + 2) / 2
}

/// The place of the product of coordinates `i ≥ j`, where 0 stands for the constant 1.
pub fn term(i: usize, j: usize) -> usize {
    i * (i + 1) / 2 + j
}

impl Mixture {
    /// One Gaussian. Here and below, `points` has a row for each coordinate.
    pub fn single(points: ArrayView2<f64>) -> Result<Self> {
        let (mean, covariance) = (Array1::zeros(points.nrows()), Array2::eye(points.nrows()));
        Self(vec![Component { weight: 1.0, mean, covariance }]).improved(points, 1)
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// With twice the components. The one that spreads the most weight the furthest is split again
    /// and again, so that none are spent on a value that merely repeats.
    pub fn doubled(&self) -> Self {
        let with_axis = |component: Component| (longest_axis(&component.covariance), component);
        let mut parts: Vec<_> = self.0.iter().cloned().map(with_axis).collect();
        for _ in 0..self.len() {
            let spread = |i: &usize| parts[*i].1.weight * parts[*i].0.dot(&parts[*i].0).sqrt();
            let widest = (0..parts.len()).max_by(|i, j| spread(i).total_cmp(&spread(j)));
            let (axis, whole) = parts.swap_remove(widest.expect("a mixture has components"));
            let offset = axis * SPLIT_OFFSET;
            let covariance = whole.covariance - gram(&offset.view().insert_axis(Axis(1)));
            parts.extend([&whole.mean + &offset, &whole.mean - &offset].map(|mean| {
                with_axis(Component {
                    weight: whole.weight / 2.0,
                    mean,
                    covariance: covariance.clone(),
                })
            }));
        }
        Self(parts.into_iter().map(|(_, component)| component).collect())
    }

    /// With no standard deviation under `least_std(coordinate, the component's mean in it)`.
    pub fn widened(&self, least_std: impl Fn(usize, f64) -> f64) -> Self {
        let mut components = self.0.clone();
        for Component { mean, covariance, .. } in &mut components {
            for (i, variance) in covariance.diag_mut().iter_mut().enumerate() {
                *variance = variance.max(least_std(i, mean[i]).powi(2));
            }
        }
        Self(components)
    }

    /// After these many passes over points that are in random order.
    pub fn improved(mut self, points: ArrayView2<f64>, passes: usize) -> Result<Self> {
        let (dimension, count) = points.dim();
        let mut running: Option<Array2<f64>> = None;
        for passes_left in (0..passes).rev() {
            let batches = if passes_left < WHOLE_PASSES { 1 } else { (count / BATCH).max(1) };
            let size = count.div_ceil(batches);
            for batch in points.axis_chunks_iter(Axis(1), size) {
                let found = self.expected_terms(batch);
                let terms = match running.take().filter(|_| batches > 1) {
                    Some(earlier) => earlier * (1.0 - STEP) + found * STEP,
                    None => found,
                };
                self = Self::from_terms(running.insert(terms).view(), dimension, count);
            }
            threads::check_interrupt()?;
        }
        Ok(self)
    }

    /// The mean log density, up to a constant.
    pub fn log_likelihood(&self, points: ArrayView2<f64>) -> f64 {
        let mut density = Density::new(self.coefficients(0..points.nrows()));
        let of_block =
            |block: ArrayView2<f64>| density.logs(block)[..block.ncols()].iter().sum::<f64>();
        points.axis_chunks_iter(Axis(1), BLOCK).map(of_block).sum::<f64>() / points.ncols() as f64
    }

    /// A row for each component: the coefficient of each term in the logarithm of its weight times
    /// the density of these coordinates, less a constant for each coordinate.
    pub fn coefficients(&self, own: Range<usize>) -> Array2<f64> {
        let mut all = Array2::zeros((self.len(), term_count(own.len())));
        for (mut out, component) in all.outer_iter_mut().zip(&self.0) {
            let covariance = component.covariance.slice(s![own.clone(), own.clone()]);
            let whitener = invert_lower(&cholesky_skipping(&covariance, 0.0).0);
            let (precision, mean) = (gram(&whitener.t()), component.mean.slice(s![own.clone()]));
            let linear = precision.dot(&mean);
            out[0] = component.weight.ln() + whitener.diag().ln().sum() - 0.5 * linear.dot(&mean);
            for i in 0..own.len() {
                out[term(i + 1, 0)] = linear[i];
                (0..i).for_each(|j| out[term(i + 1, j + 1)] = -precision[[i, j]]);
                out[term(i + 1, i + 1)] = -0.5 * precision[[i, i]];
            }
        }
        all
    }

    /// A column for each component: the mean of each term times the component's responsibility.
    fn expected_terms(&self, points: ArrayView2<f64>) -> Array2<f64> {
        let mut density = Density::new(self.coefficients(0..points.nrows()));
        let mut sums = Padded::zeros(term_count(points.nrows()), self.len());
        let mut shares = Padded::zeros(BLOCK, self.len());
        for block in points.axis_chunks_iter(Axis(1), BLOCK) {
            density.share_out(block);
            transpose_into(shares.view_mut(), density.parts.view());
            let terms = density.terms.view().slice_move(s![.., ..block.ncols()]);
            add_product(&mut sums, terms, &shares, |_| usize::MAX, &mut Lookahead::default());
        }
        &sums.view() / points.ncols() as f64
    }

    fn from_terms(terms: ArrayView2<f64>, dimension: usize, count: usize) -> Self {
        let component = |terms: ArrayView1<f64>| {
            let weight = terms[0];
            let mean = Array1::from_shape_fn(dimension, |i| terms[term(i + 1, 0)] / weight);
            let covariance = Array2::from_shape_fn((dimension, dimension), |(i, j)| {
                terms[term(i.max(j) + 1, i.min(j) + 1)] / weight - mean[i] * mean[j]
            });
            Component { weight, mean, covariance }
        };
        let mut components: Vec<_> = terms.columns().into_iter().map(component).collect();
        let mut average = Array2::zeros((dimension, dimension));
        components.iter().for_each(|own| average.scaled_add(own.weight, &own.covariance));
        let prior = PRIOR_POINTS * dimension as f64;
        for Component { weight, covariance, .. } in &mut components {
            let share = prior / (prior + *weight * count as f64);
            covariance.zip_mut_with(&average, |own, average| *own += share * (average - *own));
            covariance.diag_mut().mapv_inplace(|variance| variance + LEAST_VARIANCE);
        }
        Self(components)
    }
}

/// One standard deviation along the leading principal axis, roughly, by the power method.
fn longest_axis(covariance: &Array2<f64>) -> Array1<f64> {
    let mut direction = Array1::from_shape_fn(covariance.nrows(), crate::linalg::scatter);
    for _ in 0..8 {
        let image = covariance.dot(&direction);
        direction = &image / image.dot(&image).sqrt();
    }
    // In this form, taking it out of the covariance leaves that definite, converged or not.
    let image = covariance.dot(&direction);
    &image / image.dot(&direction).sqrt()
}

/// Evaluates the components on a block of points. Places beyond a short block's end mean nothing.
pub struct Density {
    coefficients: Array2<f64>,
    terms: Padded,
    /// A row for each component.
    pub parts: Padded,
}

impl Density {
    pub fn new(coefficients: Array2<f64>) -> Self {
        let (components, terms) = coefficients.dim();
        let mut terms = Padded::zeros(terms, BLOCK);
        terms.row_mut(0).fill(1.0);
        Self { coefficients, terms, parts: Padded::zeros(components, BLOCK) }
    }

    /// Sets `parts` to each component's log density.
    pub fn evaluate(&mut self, block: ArrayView2<f64>) {
        let terms = &mut self.terms;
        for (i, values) in (1..).zip(block.outer_iter()) {
            let values = values.as_slice().expect("each coordinate is contiguous");
            terms.row_mut(term(i, 0))[..values.len()].copy_from_slice(values);
        }
        vectorised(
            #[inline(always)]
            || {
                for i in 1..=block.nrows() {
                    let own = *line(terms, term(i, 0));
                    for j in 1..=i {
                        let mut products = *line(terms, term(j, 0));
                        products.iter_mut().zip(own).for_each(|(other, own)| *other *= own);
                        terms.row_mut(term(i, j)).copy_from_slice(&products);
                    }
                }
            },
        );
        set_product(&mut self.parts, self.coefficients.view(), terms, &mut Lookahead::default());
    }

    /// The mixture's log density.
    pub fn logs(&mut self, block: ArrayView2<f64>) -> [f64; BLOCK] {
        let [largest, total] = self.share_out(block);
        std::array::from_fn(|i| largest[i] + total[i].ln())
    }

    /// Sets `parts` to the responsibilities. Gives the largest log density of a component, and the
    /// mixture's density as a multiple of that component's.
    fn share_out(&mut self, block: ArrayView2<f64>) -> [[f64; BLOCK]; 2] {
        self.evaluate(block);
        let (parts, mut largest, mut total) = (&mut self.parts, [f64::MIN; BLOCK], [0.0; BLOCK]);
        let (count, stride) = (parts.rows(), parts.stride());
        vectorised(
            #[inline(always)]
            || {
                for k in 0..count {
                    let both = largest.iter_mut().zip(line(parts, k));
                    both.for_each(|(most, &own)| *most = if own > *most { own } else { *most });
                }
                for k in 0..count {
                    parts.row_mut(k).iter_mut().zip(&largest).for_each(|(own, most)| *own -= most);
                }
                exponentiate(&mut parts.as_mut_slice()[..count * stride]);
                for k in 0..count {
                    total.iter_mut().zip(line(parts, k)).for_each(|(total, own)| *total += own);
                }
                let scales = total.map(f64::recip);
                for k in 0..count {
                    parts.row_mut(k).iter_mut().zip(&scales).for_each(|(own, scale)| *own *= scale);
                }
            },
        );
        [largest, total]
    }
}

/// A row whose length the compiler knows.
#[inline(always)]
pub fn line(matrix: &Padded, row: usize) -> &[f64; BLOCK] {
    matrix.row(row).try_into().expect("it has a block's columns")
}
