//! The lane-wise solver. It takes the main solver's Cholesky route, and flags as unsound every lane
//! on which that solver might decide anything: a rank, an exact pair, a second pass, a refusal.

use ndarray::{Array1, Array2};
use pulp::Simd;

use super::jacobi::Svd;
use super::lanes::{LANES, Lanes, Matrix, Part, compiled, dot, read_lane, unrolled, write_lane};
use crate::moments::Moments;
use crate::pairs::{self, Options, Pairs, Sample, rules};

/// Beyond this width the lanes' matrices leave the cache, and one problem at a time is as quick.
const WIDEST: usize = 72;
/// Up to this width, one problem and seven idle lanes are quicker than the main solver.
const WIDEST_ALONE: usize = 16;
/// The bits alone need no rotations, so lanes stay ahead for longer.
const WIDEST_FOR_BITS: usize = 160;
/// Variances beyond this, or below its reciprocal, need the main solver's care.
const LARGEST_VARIANCE: f64 = 1e250;

/// Where the covariances come from, which decides what must be checked.
#[derive(Clone, Copy, PartialEq)]
pub enum Origin {
    /// From a user, at this machine epsilon: they may be invalid.
    Given(f64),
    /// From rows that are gone, whose x and y had these machine epsilons.
    Moments([f64; 2]),
    /// From such rows that can be read again.
    Rows([f64; 2]),
}

/// The largest machine epsilon among the columns before `split`, and among the rest.
pub fn coarsest_of_sides(precision: &[f64], split: usize) -> [f64; 2] {
    let sides: [&[f64]; 2] = precision.split_at(split).into();
    sides.map(|side| side.iter().copied().fold(0.0, f64::max))
}

/// One side of the problems.
pub struct Side<S> {
    /// The side's first column in the joint covariance.
    first: usize,
    factor: Matrix<S>,
    /// The factor's inverse, mirrored.
    whitening: Matrix<S>,
    pub map: Matrix<S>,
    pub loadings: Matrix<S>,
}

/// [`LANES`] problems of one shape, and the space to solve them.
pub struct Batch<S> {
    /// To be filled: all of a given covariance, or else its lower triangle. Solving may change it.
    pub covariance: Matrix<S>,
    /// To be filled.
    pub mean: Vec<Lanes<S>>,
    /// To be filled: the rows behind each problem, infinite if unknown, and 0 to skip the lane.
    pub rows: Lanes<S>,
    pub spread: Vec<Lanes<S>>,
    pub sides: [Side<S>; 2],
    pub options: Options,
    origin: Origin,
    /// Which side has fewer columns.
    narrow: usize,
    inverse_spread: Vec<Lanes<S>>,
    /// Narrow side by wide side.
    cross: Matrix<S>,
    half_whitened: Matrix<S>,
    residual: [Matrix<S>; 2],
    svd: Svd<S>,
    /// 1 in the lanes whose answer stands.
    sound: Lanes<S>,
    /// A pair whose 1 − r² is not above this needs the main solver.
    floor: Lanes<S>,
}

/// Whether problems of this width and with these options can be solved in lanes.
pub fn suits_lanes(width: usize, options: &Options) -> bool {
    width <= WIDEST && !options.reversible && options.pca == [None; 2]
}

/// Whether this many problems fill enough lanes to beat the main solver, which gains with the width.
pub fn fills_lanes(count: usize, width: usize) -> bool {
    count >= width.saturating_pow(2).div_ceil(WIDEST_ALONE.pow(2)).min(LANES)
}

/// [`suits_lanes`] where only the total bits are wanted.
pub fn bits_suit_lanes(width: usize, options: &Options) -> bool {
    let all_pairs = options.k.is_none() && width <= WIDEST_FOR_BITS;
    suits_lanes(if all_pairs { width.min(WIDEST) } else { width }, options)
}

impl<S: Simd> Batch<S> {
    pub fn new(simd: S, [p, q]: [usize; 2], origin: Origin, options: &Options) -> Self {
        let (width, few, many, zero) = (p + q, p.min(q), p.max(q), Lanes::splat(simd, 0.0));
        let matrix = |rows, columns| Matrix::zeros(simd, rows, columns);
        let side = |first, size| Side {
            first,
            factor: matrix(size, size),
            whitening: matrix(size, size),
            map: matrix(few, size),
            loadings: matrix(few, size),
        };
        Self {
            covariance: matrix(width, width),
            mean: vec![zero; width],
            rows: zero,
            spread: vec![zero; width],
            sides: [side(0, p), side(p, q)],
            options: *options,
            origin,
            narrow: usize::from(q < p),
            inverse_spread: vec![zero; width],
            cross: matrix(few, many),
            half_whitened: matrix(many, few),
            residual: [matrix(few, few), matrix(few, few)],
            svd: Svd::new(simd, few, many),
            sound: zero,
            floor: zero,
        }
    }

    /// Fills one lane.
    pub fn load(&mut self, lane: usize, moments: &Moments) {
        let (width, unbiased) = (moments.width(), moments.weight / (moments.weight - 1.0));
        for (i, products) in moments.products.chunks_exact(width).enumerate() {
            let entries = self.covariance.row_mut(i).iter_mut().zip(&products[..=i]);
            entries.for_each(|(entry, product)| entry.values[lane] = product * unbiased);
        }
        write_lane(&mut self.mean, lane, &moments.origin);
        self.mean.iter_mut().zip(&moments.offset).for_each(|(mean, o)| mean.values[lane] += o);
        let usable =
            Sample::counted(moments.rows, moments.weight, 0).is_ok() && moments.is_finite();
        self.rows.values[lane] = if usable { moments.rows as f64 } else { 0.0 };
    }

    /// The reverse of [`Self::load`] for rows of unit weight, before solving.
    pub fn moments(&self, lane: usize) -> Moments {
        let (width, count) = (self.mean.len(), self.rows.values[lane]);
        let mut moments = Moments::empty(width);
        (moments.rows, moments.weight, moments.squared_weight) = (count as u64, count, count);
        read_lane(&self.mean, lane, &mut moments.origin);
        read_lane(&self.covariance.entries, lane, &mut moments.products);
        moments.products.iter_mut().for_each(|product| *product *= (count - 1.0) / count);
        moments
    }

    /// Whether the last answer in this lane stands. If not, the main solver must give it.
    pub fn is_sound(&self, lane: usize) -> bool {
        self.sound.values[lane] == 1.0
    }

    /// The number of pairs that the options ask for.
    pub fn count(&self) -> usize {
        self.options.k.unwrap_or(self.cross.rows)
    }

    pub fn correlations(&self) -> &[Lanes<S>] {
        &self.svd.values[..self.count()]
    }

    /// One lane's answer, after [`Self::solve_pairs`].
    pub fn pairs(&self, lane: usize, sample: Sample) -> Pairs {
        let vector = |lanes: &[Lanes<S>]| {
            Array1::from_iter(lanes.iter().map(|all| all.values[lane % LANES]))
        };
        let matrix = |matrix: &Matrix<S>| {
            let entries = matrix.entries[..self.count() * matrix.columns].iter();
            let entries = entries.map(|all| all.values[lane % LANES]).collect();
            Array2::from_shape_vec((self.count(), matrix.columns), entries).expect("whole rows")
        };
        let side = |Side { first, map, loadings, .. }: &Side<S>| pairs::Side {
            map: matrix(map),
            loadings: matrix(loadings),
            mean: vector(&self.mean[*first..][..map.columns]),
            spread: vector(&self.spread[*first..][..map.columns]),
            rank: map.columns,
        };
        let (correlations, x, y) =
            (vector(self.correlations()), side(&self.sides[0]), side(&self.sides[1]));
        Pairs { information: correlations.mapv(bits), correlations, x, y, sample, confounds: None }
    }

    /// Finds each lane's total bits.
    pub fn solve_bits(&mut self) -> [f64; LANES] {
        self.whiten();
        if self.count() < self.cross.rows {
            self.decompose();
            let pairs = self.correlations();
            return std::array::from_fn(|lane| pairs.iter().map(|r| bits(r.values[lane])).sum());
        }
        let (deficit, determinant) = compiled(
            self.cross.simd,
            #[inline(always)]
            || self.residual_determinant(),
        );
        deficit.zip(determinant, rules::bits).values
    }

    /// Finds each lane's correlations, maps and loadings.
    pub fn solve_pairs(&mut self) {
        self.whiten();
        self.decompose();
        self.svd.find_left(&self.cross, self.count());
        for (index, side) in self.sides.iter_mut().enumerate() {
            let directions = if index == self.narrow { &self.svd.left } else { &self.svd.right };
            side.map.set_product((&side.whitening, Part::Upper), directions, true);
            side.loadings.set_product((&side.factor, Part::Lower), directions, true);
        }
        compiled(
            self.cross.simd,
            #[inline(always)]
            || self.orient(),
        );
    }

    fn whiten(&mut self) {
        compiled(
            self.cross.simd,
            #[inline(always)]
            || {
                let noise = self.check_columns();
                self.split_blocks();
                let amplification = self.factor_sides();
                self.set_floor(amplification, noise);
            },
        );
        if let (Origin::Given(precision), true) = (self.origin, self.options.is_shrunk()) {
            self.check_definite(precision);
        }
        let (narrow, wide) = (&self.sides[self.narrow], &self.sides[1 - self.narrow]);
        self.half_whitened.set_product((&wide.whitening, Part::Lower), &self.cross, false);
        self.cross.set_product((&narrow.whitening, Part::Lower), &self.half_whitened, false);
    }

    /// Finds the spreads and checks the columns. Returns the largest relative rounding error.
    #[inline(always)]
    fn check_columns(&mut self) -> Lanes<S> {
        let (width, one) = (self.mean.len(), self.rows.all(1.0));
        let too_few = if self.options.is_shrunk() { self.cross.rows } else { width };
        let (mut least, mut most, mut noise) = (one, one, one.all(0.0));
        for (side, columns) in
            [0..self.sides[1].first, self.sides[1].first..width].into_iter().enumerate()
        {
            // In units of its spread, the column with the farthest mean has the most rounding error.
            let mut farthest = one;
            for j in columns {
                let variance = self.covariance[(j, j)];
                let spread = variance.sqrt();
                (self.spread[j], self.inverse_spread[j]) = (spread, spread.reciprocal());
                farthest = farthest.max(self.mean[j].abs() * self.inverse_spread[j]);
                (least, most) = (least.min(variance), most.max(variance));
            }
            let precision = match self.origin {
                Origin::Moments(each) | Origin::Rows(each) => each[side],
                Origin::Given(_) => f64::EPSILON,
            };
            noise =
                noise.max(farthest.zip(one, |mean, _| rules::column_noise(precision, mean, 1.0)));
        }
        // A NaN passes these tests, but reaches the whole of its row and fails a later one.
        let mut sound = one.all(too_few as f64).below(self.rows)
            * one.all(1.0 / LARGEST_VARIANCE).below(least)
            * most.below(one.all(LARGEST_VARIANCE))
            * (noise * rules::noise_margin(1)).below(one.all(0.5));
        if let Origin::Given(precision) = self.origin {
            sound = sound * self.symmetrise(precision);
        }
        self.sound = sound;
        noise
    }

    /// Averages the two triangles into the lower one, and flags the lanes in which they agree.
    #[inline(always)]
    fn symmetrise(&mut self, precision: f64) -> Lanes<S> {
        let tolerance = self.rows.all(0.5 * rules::validity_tolerance(precision));
        let (zero, half, mut agree) = (tolerance.all(0.0), tolerance.all(0.5), tolerance.all(1.0));
        for i in 1..self.mean.len() {
            for j in 0..i {
                let skew = self.covariance[(j, i)] - self.covariance[(i, j)];
                let scale = self.inverse_spread[i] * self.inverse_spread[j];
                agree = (skew.abs() * scale).if_below(tolerance, agree, zero);
                self.covariance[(i, j)] = self.covariance[(i, j)].plus_product(skew, half);
            }
        }
        agree
    }

    /// Copies out the three blocks, standardised and shrunk.
    #[inline(always)]
    fn split_blocks(&mut self) {
        let kept = self.options.shrinkage.map(|shrinkage| 1.0 - shrinkage);
        let (split, cross_kept) = (self.sides[1].first, (kept[0] * kept[1]).sqrt());
        for (Side { first, factor, .. }, kept) in self.sides.iter_mut().zip(kept) {
            unrolled!(size = factor.rows, [2, 3, 4, 5], {
                let inverse = &self.inverse_spread[*first..][..size];
                let factor = &mut factor.entries[..size * size];
                for i in 0..size {
                    let (source, own) =
                        (&self.covariance.row(*first + i)[*first..][..i], inverse[i] * kept);
                    for j in 0..i {
                        factor[i * size + j] = source[j] * own * inverse[j];
                    }
                    factor[i * size + i] = own.all(1.0);
                }
            });
        }
        let (down, across) = if self.narrow == 0 { (1, self.cross.columns) } else { (split, 1) };
        unrolled!(size = split, [2, 3, 4, 5], {
            let (x_inverse, y_inverse) = self.inverse_spread.split_at(size);
            for (y, &own) in y_inverse.iter().enumerate() {
                let (source, own) = (&self.covariance.row(size + y)[..size], own * cross_kept);
                for x in 0..size {
                    self.cross.entries[y * down + x * across] = source[x] * own * x_inverse[x];
                }
            }
        });
    }

    /// Returns a bound on the amplification of both sides together.
    #[inline(always)]
    fn factor_sides(&mut self) -> Lanes<S> {
        let floor = rules::eigenvalue_floor(self.precision(), self.mean.len());
        let floor = floor.max(self.options.epsilon.unwrap_or(0.0));
        let mut amplification = self.rows.all(0.0);
        for Side { factor, whitening, .. } in &mut self.sides {
            let definite = factor.factor(whitening);
            // This bounds 1 / the smallest eigenvalue, and the trace bounds the largest.
            let bound = factor.invert(whitening);
            let certified = (bound * (floor * factor.rows as f64)).below(bound.all(1.0));
            self.sound = self.sound * definite * certified;
            amplification = amplification + bound;
        }
        amplification
    }

    fn precision(&self) -> f64 {
        if let Origin::Given(precision) = self.origin { precision } else { f64::EPSILON }
    }

    #[inline(always)]
    fn set_floor(&mut self, amplification: Lanes<S>, noise: Lanes<S>) {
        let (precision, width) = (self.precision(), self.mean.len());
        let mut floor = amplification.zip(noise, |a, _| rules::exact_residual(precision, width, a));
        if !matches!(self.origin, Origin::Given(_)) {
            let amplified = noise * noise * amplification * rules::noise_margin(width).powi(2);
            self.sound = self.sound * amplified.below(noise.all(0.1));
            floor = floor.max(amplified.min(noise.all(rules::LOOSEST_EXACT_RESIDUAL)));
        }
        if let Origin::Rows(_) = self.origin {
            self.sound = self.sound * amplification.below(noise.all(rules::ONE_PASS_AMPLIFICATION));
            floor = floor.max(amplification.zip(noise, |a, _| rules::resolved_residual(a)));
        }
        // The margin keeps rounding from putting the two solvers on different sides of it.
        self.floor = floor * 2.0;
    }

    /// Shrinkage can hide an invalid matrix, so the matrix as given must have a Cholesky factor.
    fn check_definite(&mut self, precision: f64) {
        let lifted = self.rows.all(1.0 + 0.5 * rules::validity_tolerance(precision));
        let mut unused = self.covariance.clone();
        compiled(
            lifted.simd,
            #[inline(always)]
            || {
                // Scaling the variances is lifting the diagonal of the correlations.
                for j in 0..self.mean.len() {
                    self.covariance[(j, j)] = self.covariance[(j, j)] * lifted;
                }
                self.sound = self.sound * self.covariance.factor(&mut unused);
            },
        );
    }

    /// `1 − det` and `det` of I − Q Qᵗ, each without cancellation.
    #[inline(always)]
    fn residual_determinant(&mut self) -> (Lanes<S>, Lanes<S>) {
        let ([factor, inverse], cross) = (&mut self.residual, &self.cross);
        let (zero, one) = (self.rows.all(0.0), self.rows.all(1.0));
        let explained = &mut self.svd.values;
        factor.set_product((cross, Part::Full), cross, false);
        for (i, explained) in explained.iter_mut().enumerate() {
            *explained = factor[(i, i)];
            for entry in &mut factor.row_mut(i)[..i] {
                *entry = zero - *entry;
            }
            factor[(i, i)] = one - *explained;
        }
        let definite = factor.factor(inverse);
        let (mut deficit, mut determinant) = (zero, one);
        for (i, &explained) in explained.iter().enumerate() {
            let lost = explained + dot(cross.simd, &factor.row(i)[..i], factor.row(i));
            deficit = deficit.plus_product(lost, determinant);
            determinant = determinant * factor[(i, i)] * factor[(i, i)];
        }
        // Both the determinant and 1 / the trace of the inverse bound the least 1 − r² from below.
        let mut resolved = self.floor.below(determinant);
        if (one - resolved).any() {
            resolved = resolved.max((factor.invert(inverse) * self.floor).below(one));
        }
        let representable = one.all(f64::MIN_POSITIVE).below(determinant);
        self.sound = self.sound * definite * resolved * representable;
        (deficit, determinant)
    }

    fn decompose(&mut self) {
        let converged = self.svd.decompose(&self.cross);
        compiled(
            self.cross.simd,
            #[inline(always)]
            || {
                let (largest, one) = (self.svd.values[0], converged.all(1.0));
                let resolved = self.floor.below((one - largest) * (one + largest));
                self.sound = self.sound * converged * resolved;
            },
        );
    }

    /// Applies [`rules::sign_of_largest`], and returns the maps to the user's units.
    #[inline(always)]
    fn orient(&mut self) {
        let (zero, one, minus_one) = (self.rows.all(0.0), self.rows.all(1.0), self.rows.all(-1.0));
        for pair in 0..self.count() {
            let loadings = self.sides[0].loadings.row(pair);
            let (mut largest, mut leading) = (zero, zero);
            for loading in loadings {
                largest = largest.max(loading.abs());
            }
            for &loading in loadings.iter().rev() {
                leading =
                    loading.abs().if_below(largest * (1.0 - rules::SIGN_TIE), leading, loading);
            }
            let sign = leading.if_below(zero, minus_one, one);
            for Side { first, map, loadings, .. } in &mut self.sides {
                let entries = map.row_mut(pair).iter_mut().zip(loadings.row_mut(pair));
                for ((weight, loading), &inverse) in entries.zip(&self.inverse_spread[*first..]) {
                    *weight = *weight * (sign * inverse);
                    *loading = (*loading * sign).max(minus_one).min(one);
                }
            }
        }
    }
}

/// The bits in a pair of this correlation.
pub fn bits(correlation: f64) -> f64 {
    rules::bits(correlation * correlation, (1.0 - correlation) * (1.0 + correlation))
}
