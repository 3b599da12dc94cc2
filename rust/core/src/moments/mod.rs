//! Means and covariances: all that the solver needs to know about the rows.

mod accumulator;
mod blocks;
mod columnwise;
mod combinations;
mod delayed;
mod narrow;
mod preconditioner;
mod sample;
mod source;
mod sparse;
mod trials;

pub(crate) use accumulator::FARTHEST_SQUARED_OFFSET;
pub use accumulator::{run_length, sum_blocks, sum_run};
pub use blocks::{BlockSums, block_moments};
pub use columnwise::column_correlations;
pub use combinations::combination_products;
use ndarray::{Array1, Array2};
pub use preconditioner::Preconditioner;
pub use sample::Sample;
pub use source::{Source, summing_flops};
pub use trials::trial_means;

use crate::kernels::{Padded, vectorised};
use crate::linalg::{mirror_lower, two_sum};
use crate::rows::all_finite;

/// The first two moments of some rows. Moments are only ever merged, never subtracted.
#[derive(Clone, Debug, PartialEq)]
pub struct Moments {
    /// Rows of positive weight.
    pub rows: u64,
    /// Incomplete rows left out.
    pub dropped: u64,
    pub weight: f64,
    pub squared_weight: f64,
    /// The mean is `origin + offset`. In one float64, a mean of 1e9 would be known to 1e-7, and
    /// every merge would put that error into the covariance.
    pub origin: Vec<f64>,
    pub offset: Vec<f64>,
    /// The weighted average of the centred products, row-major; only the lower triangle counts.
    /// An average, unlike a sum, cannot overflow as rows are added.
    pub products: Vec<f64>,
}

impl Moments {
    pub fn empty(width: usize) -> Self {
        Self {
            rows: 0,
            dropped: 0,
            weight: 0.0,
            squared_weight: 0.0,
            origin: vec![0.0; width],
            offset: vec![0.0; width],
            products: vec![0.0; width * width],
        }
    }

    pub fn width(&self) -> usize {
        self.origin.len()
    }

    /// Counts `rows` more rows, which have these weights, or unit ones if there are none.
    fn count(&mut self, rows: usize, weights: &[f64]) {
        let (weights, units) = (ndarray::aview1(weights), (rows - weights.len()) as f64);
        self.rows += rows as u64;
        self.weight += units + weights.sum();
        self.squared_weight += units + weights.dot(&weights);
    }

    pub fn mean(&self) -> Array1<f64> {
        self.origin.iter().zip(&self.offset).map(|(origin, offset)| origin + offset).collect()
    }

    /// Moves the origin, which may hold values of single rows, to the mean.
    pub fn recentred(mut self) -> Self {
        for (origin, offset) in self.origin.iter_mut().zip(&mut self.offset) {
            (*origin, *offset) = two_sum(*origin, *offset);
        }
        self
    }

    /// Refuses moments of too few rows to have a covariance.
    pub fn sample(&self, relative_weights: bool) -> crate::Result<Sample> {
        Sample::new(self.rows, [self.weight, self.squared_weight], self.dropped, relative_weights)
    }

    /// The mean squared deviation of a column.
    pub fn variance(&self, column: usize) -> f64 {
        self.products[column * (self.width() + 1)]
    }

    /// The covariance as `np.cov` has it, counting each row as often as its weight.
    pub fn into_covariance(self) -> Array2<f64> {
        let factor = self.weight / (self.weight - 1.0);
        self.into_products(factor)
    }

    /// The full symmetric matrix of average centred products, times `factor`.
    pub fn into_products(mut self, factor: f64) -> Array2<f64> {
        let width = self.width();
        for (i, row) in self.products.chunks_exact_mut(width.max(1)).enumerate() {
            row[..=i].iter_mut().for_each(|product| *product *= factor);
        }
        let mut matrix =
            Array2::from_shape_vec((width, width), self.products).expect("the products are square");
        mirror_lower(&mut matrix);
        matrix
    }

    /// False after a NaN, an infinity or an overflow, all of which reach the diagonal.
    pub fn is_finite(&self) -> bool {
        let variances_finite = (0..self.width()).all(|column| self.variance(column).is_finite());
        variances_finite && all_finite(&self.offset) && self.weight.is_finite()
    }

    /// Whether a column's squares were safely far from overflowing and from vanishing.
    pub fn is_in_range(&self, column: usize) -> bool {
        let variance = self.variance(column);
        variance < 1e250 && (variance > 1e-250 || self.origin[column].abs() > 1e-100)
    }

    /// Whether summing again about the mean would gain no more than a few bits.
    fn is_near_its_origin(&self) -> bool {
        let far = |j: usize| self.offset[j].powi(2) > FARTHEST_SQUARED_OFFSET * self.variance(j);
        let movable = |j: usize| self.origin[j] + self.offset[j] != self.origin[j];
        !(0..self.width()).any(|j| far(j) && movable(j))
    }

    /// Takes the mean and products from weighted sums of rows less `centre`. The weight must be set.
    pub(crate) fn set_from_sums(&mut self, centre: &[f64], sums: &[f64], products: &Padded) {
        let (width, weight) = (self.width(), self.weight);
        self.origin.copy_from_slice(centre);
        self.offset.iter_mut().zip(sums).for_each(|(offset, sum)| *offset = sum / weight);
        // A reciprocal of a denormal weight would overflow.
        let (share, offset) = (1.0 / weight.max(f64::MIN_POSITIVE), &self.offset);
        vectorised(
            #[inline(always)]
            || {
                for (i, out) in self.products.chunks_exact_mut(width).enumerate() {
                    let (own, share, offset) = (offset[i], share, &offset[..]);
                    for ((out, sum), other) in out[..=i].iter_mut().zip(products.row(i)).zip(offset)
                    {
                        *out = sum * share - own * other;
                    }
                }
            },
        );
    }

    /// Adds the rows of `other` (the update of Chan, Golub and LeVeque).
    pub fn merge(&mut self, other: &Self) {
        let (own_weight, weight) = (self.weight, self.weight + other.weight);
        self.rows += other.rows;
        self.dropped += other.dropped;
        self.squared_weight += other.squared_weight;
        self.weight = weight;
        if other.weight == 0.0 {
            return;
        }
        if own_weight == 0.0 {
            self.origin.copy_from_slice(&other.origin);
            self.offset.copy_from_slice(&other.offset);
            self.products.copy_from_slice(&other.products);
            return;
        }
        let (width, own_share, share) = (self.width(), own_weight / weight, other.weight / weight);
        let gap =
            |j: usize| (other.origin[j] - self.origin[j]) + (other.offset[j] - self.offset[j]);
        let gaps: Vec<f64> = (0..width).map(gap).collect();
        vectorised(
            #[inline(always)]
            || {
                let rows =
                    self.products.chunks_exact_mut(width).zip(other.products.chunks_exact(width));
                for (i, (own, theirs)) in rows.enumerate() {
                    let between = own_share * share * gaps[i];
                    let end = (i + 1).next_multiple_of(4).min(width);
                    for ((own, theirs), gap) in own[..end].iter_mut().zip(theirs).zip(&gaps) {
                        *own = own_share * *own + share * theirs + between * gap;
                    }
                }
            },
        );
        for (j, gap) in gaps.into_iter().enumerate() {
            // Step from the heavier side, so that a far outlier of little weight costs no digits.
            (self.origin[j], self.offset[j]) = if own_share >= share {
                two_sum(self.origin[j], self.offset[j] + share * gap)
            } else {
                two_sum(other.origin[j], other.offset[j] - own_share * gap)
            };
        }
    }

    /// [`Self::merge`], without a copy where these moments are of no rows.
    pub fn absorb(&mut self, other: Self) {
        if self.rows == 0 && self.weight == 0.0 {
            *self = Self { dropped: self.dropped + other.dropped, ..other };
        } else {
            self.merge(&other);
        }
    }

    /// The moments of the same rows with the two halves of the columns exchanged.
    fn with_sides_swapped(&self) -> Self {
        let (width, half) = (self.width(), self.width() / 2);
        let mut products = self.clone().into_products(1.0).into_raw_vec_and_offset().0;
        products.rotate_left(half * width);
        products.chunks_exact_mut(width).for_each(|row| row.rotate_left(half));
        let swapped = |values: &[f64]| [&values[half..], &values[..half]].concat();
        Self { origin: swapped(&self.origin), offset: swapped(&self.offset), products, ..*self }
    }

    pub fn pooled_with_reversal(self) -> Self {
        let reversed = self.with_sides_swapped();
        self.pooled_with(&reversed)
    }

    /// Pools these rows with their time reversal, each at half its weight.
    pub fn pooled_with(mut self, reversed: &Self) -> Self {
        let Self { rows, dropped, weight, squared_weight, .. } = self;
        self.merge(reversed);
        Self { rows, dropped, weight, squared_weight, ..self }
    }
}

#[cfg(test)]
mod tests {
    use ndarray::{Axis, concatenate, s};

    use super::*;
    use crate::linalg::testing::{assert_close, scattered};
    use crate::rows::{Rows, Table};

    fn two_pass_covariance(z: &Array2<f64>) -> Array2<f64> {
        let shifted = z - &z.row(0);
        let centred = &shifted - &shifted.mean_axis(Axis(0)).unwrap();
        centred.t().dot(&centred) / (z.nrows() - 1) as f64
    }

    #[test]
    fn matches_two_passes_at_every_size_despite_a_large_mean() {
        for (n, d) in [(2, 1), (70, 3), (9000, 13), (5000, 32), (700, 130), (90, 800)] {
            let z = scattered(n, d, 1) + 1e9;
            let rows = Rows::new(vec![Table::new("z", z.view())]).unwrap();
            let moments = rows.moments(&Preconditioner::default()).unwrap();
            assert_close(&moments.into_covariance(), &two_pass_covariance(&z), 1e-13);
        }
    }

    #[test]
    fn lagged_sums_keep_an_outlier_to_its_own_side() {
        let (mut z, lag) = (scattered(9000, 18, 2), 3);
        z[[0, 0]] = 1e12;
        let rows = Rows::lagged(&[Table::new("z", z.view())], lag).unwrap();
        let covariance = rows.moments(&Preconditioner::default()).unwrap().into_covariance();
        let later = z.slice(s![lag.., ..]);
        let joined = concatenate![Axis(1), z.slice(s![..9000 - lag, ..]), later];
        let expected = two_pass_covariance(&joined);
        assert_close(&covariance.slice(s![1.., 1..]), &expected.slice(s![1.., 1..]), 1e-13);
    }
}
