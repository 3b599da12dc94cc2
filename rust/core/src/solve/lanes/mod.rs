//! The lane-wise solver. It takes the main solver's Cholesky route, and flags as unsound every lane
//! on which that solver might decide anything: a rank, an exact pair, a second pass, a refusal.

pub(super) mod single;

use ndarray::{Array1, Array2, ArrayView1, ArrayView3};
use pulp::Simd;

use super::fields::Quantity;
use super::{Pairs, View};
use crate::kernels::jacobi::Svd;
use crate::kernels::lanes::{
    LANES, Lanes, Matrix, Number, Part, compiled, dot, interleave, read_lane, unrolled, write_lane,
};
use crate::moments::{Moments, Sample};
use crate::rows::Layout;
use crate::whiten::rules::{self, Resolution};
use crate::whiten::{Choice, Options};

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
    /// From rows that are gone.
    Moments,
    /// From rows that can be read again.
    Rows,
}

/// One side of the problems.
struct Side<S> {
    /// The side's first column in the joint covariance.
    first: usize,
    factor: Matrix<S>,
    /// The factor's inverse, mirrored.
    whitening: Matrix<S>,
    map: Matrix<S>,
    loadings: Matrix<S>,
    /// [`rules::rounding_parts`] of its coarsest column.
    rounding_parts: [Lanes<S>; 2],
    earlier_rounding: Lanes<S>,
    /// Its eigenvalues must be above this.
    least_eigenvalue: f64,
    /// A bound on its columns' rounding errors.
    rounding: Lanes<S>,
}

/// [`LANES`] problems of one shape, and the space to solve them.
pub struct Batch<S> {
    /// To be filled: all of a given covariance, or else its lower triangle. Solving may change it.
    pub covariance: Matrix<S>,
    /// To be filled.
    pub mean: Vec<Lanes<S>>,
    /// To be filled: the rows behind each problem, infinite if unknown, and 0 to skip the lane.
    pub rows: Lanes<S>,
    std: Vec<Lanes<S>>,
    sides: [Side<S>; 2],
    options: Options,
    resolution: Resolution,
    origin: Origin,
    /// Which side has fewer columns.
    narrow: usize,
    inverse_std: Vec<Lanes<S>>,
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

/// Whether problems of this layout and with these options can be solved in lanes.
pub fn suits_lanes(layout: &Layout, options: &Options) -> bool {
    layout.width() <= WIDEST && is_plain(layout, options)
}

fn is_plain(layout: &Layout, options: &Options) -> bool {
    layout.view_count() == 2
        && layout.confounds().is_none()
        && !options.reversible
        && !options.has_pca()
}

/// Whether this many problems fill enough lanes to beat the main solver, which gains with the width.
pub fn fills_lanes(count: usize, width: usize) -> bool {
    count >= width.saturating_pow(2).div_ceil(WIDEST_ALONE.pow(2)).min(LANES)
}

/// [`suits_lanes`] where only the total bits are wanted.
pub fn bits_suit_lanes(layout: &Layout, options: &Options) -> bool {
    layout.width() <= if options.k.is_none() { WIDEST_FOR_BITS } else { WIDEST }
        && is_plain(layout, options)
}

impl<S: Simd> Batch<S> {
    pub fn new(simd: S, layout: &Layout, origin: Origin, options: &Options) -> Self {
        let [p, q] = [0, 1].map(|view| layout.view(view).len());
        let precision =
            if let Origin::Given(precision) = origin { precision } else { f64::EPSILON };
        let (width, few, many, zero) = (p + q, p.min(q), p.max(q), Lanes::splat(simd, 0.0));
        let matrix = |rows, columns| Matrix::zeros(simd, rows, columns);
        let resolution = Resolution::of_moments(precision, width);
        let side = |first, size: usize| Side {
            first,
            factor: matrix(size, size),
            whitening: matrix(size, size),
            map: matrix(few, size),
            loadings: matrix(few, size),
            rounding_parts: rules::rounding_parts(f64::EPSILON, width).map(|part| zero.all(part)),
            earlier_rounding: zero.all(rules::earlier_rounding(width)),
            least_eigenvalue: resolution
                .eigenvalue_floor(size as f64)
                .max(options.epsilon.unwrap_or(0.0) * size as f64),
            rounding: zero,
        };
        Self {
            covariance: matrix(width, width),
            mean: vec![zero; width],
            rows: zero,
            std: vec![zero; width],
            sides: [side(0, p), side(p, q)],
            options: options.clone(),
            resolution,
            origin,
            narrow: usize::from(q < p),
            inverse_std: vec![zero; width],
            cross: matrix(few, many),
            half_whitened: matrix(many, few),
            residual: [matrix(few, few), matrix(few, few)],
            svd: Svd::new(simd, few, many),
            sound: zero,
            floor: zero,
        }
    }

    pub fn widths(&self) -> [usize; 2] {
        self.sides.each_ref().map(|side| side.map.columns)
    }

    fn serves(&self, layout: &Layout, origin: Origin, options: &Options) -> bool {
        layout.view_widths().eq(self.widths()) && origin == self.origin && *options == self.options
    }

    /// Fills one lane from rows whose columns had these machine epsilons.
    pub fn load(&mut self, lane: usize, moments: &Moments, precision: &[f64]) -> Sample {
        // The lane of a refused sample is skipped, and the main solver then gives the refusal.
        let sample =
            moments.sample(self.options.relative_weights).ok().filter(|_| moments.is_finite());
        let (sample, width) = (sample.unwrap_or(Sample::of_count(None)), moments.width());
        let unbiased = sample.bessel_correction();
        for (i, products) in moments.products.chunks_exact(width).enumerate() {
            let entries = self.covariance.row_mut(i).iter_mut().zip(&products[..=i]);
            entries.for_each(|(entry, product)| entry.values[lane] = product * unbiased);
        }
        write_lane(&mut self.mean, lane, &moments.origin);
        self.mean.iter_mut().zip(&moments.offset).for_each(|(mean, o)| mean.values[lane] += o);
        self.rows.values[lane] = sample.counted_rows().unwrap_or(0) as f64;
        self.set_precision(lane, precision);
        sample
    }

    pub fn set_precision(&mut self, lane: usize, precision: &[f64]) {
        for side in &mut self.sides {
            let own = &precision[side.first..][..side.map.columns];
            let coarsest = own.iter().copied().fold(0.0, f64::max);
            let [growing, fixed] = &mut side.rounding_parts;
            [growing.values[lane], fixed.values[lane]] =
                rules::rounding_parts(coarsest, precision.len());
        }
    }

    /// Puts given covariances in the first lanes. Each then needs [`Self::load_given`].
    pub fn load_matrices(&mut self, matrices: ArrayView3<f64>) {
        let matrices = matrices.as_standard_layout();
        interleave(&mut self.covariance.entries, matrices.as_slice().expect("made row-major"));
        self.mean.fill(self.rows.all(0.0));
    }

    #[inline]
    pub fn load_given(
        &mut self,
        lane: usize,
        mean: Option<ArrayView1<f64>>,
        n_samples: Option<f64>,
    ) {
        let mut valid = n_samples.is_none_or(f64::is_finite);
        for (lanes, &given) in self.mean.iter_mut().zip(mean.iter().flatten()) {
            lanes.values[lane] = given;
            valid &= given.is_finite();
        }
        self.rows.values[lane] = if valid { n_samples.unwrap_or(f64::INFINITY) } else { 0.0 };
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
    fn count(&self) -> usize {
        self.options.k.unwrap_or(self.cross.rows)
    }

    fn correlations(&self) -> &[Lanes<S>] {
        &self.svd.values[..self.count()]
    }

    /// What holds this quantity after [`Self::solve_pairs`], if it is an array; for the bits, the
    /// correlations that give them. It may go on past the pairs that were asked for.
    pub fn lanes_of(&self, quantity: Quantity) -> Option<&[Lanes<S>]> {
        let columns =
            |view: usize| self.sides[view].first..self.sides[view].first + self.widths()[view];
        Some(match quantity {
            Quantity::Correlations | Quantity::Information => self.correlations(),
            Quantity::Map(view) => &self.sides[view].map.entries,
            Quantity::Loadings(view) => &self.sides[view].loadings.entries,
            Quantity::Mean(view) => &self.mean[columns(view)],
            Quantity::Std(view) => &self.std[columns(view)],
            _ => return None,
        })
    }

    /// One lane's answer, after [`Self::solve_pairs`].
    pub fn pairs(&self, lane: usize, sample: Sample, choice: Choice) -> Pairs {
        let entries = |quantity: Quantity, len: usize| -> Vec<f64> {
            let lanes = &self.lanes_of(quantity).expect("only arrays are asked for")[..len];
            lanes.iter().map(|all| all.values[lane % LANES]).collect()
        };
        let view = |view: usize| {
            let (k, width) = (self.count(), self.widths()[view]);
            let matrix = |quantity| {
                Array2::from_shape_vec((k, width), entries(quantity, k * width))
                    .expect("whole rows")
            };
            View {
                map: matrix(Quantity::Map(view)),
                loadings: matrix(Quantity::Loadings(view)),
                mean: entries(Quantity::Mean(view), width).into(),
                std: entries(Quantity::Std(view), width).into(),
                rank: width,
                doubted: 0,
                cross_loadings: None,
            }
        };
        let correlations = Array1::from(entries(Quantity::Correlations, self.count()));
        let (information, views) = (correlations.mapv(rules::bits_of), vec![view(0), view(1)]);
        Pairs { correlations, information, views, sample, confounds: None, choice }
    }

    /// Finds each lane's total bits.
    pub fn solve_bits(&mut self) -> [f64; LANES] {
        self.whiten();
        if self.count() < self.cross.rows {
            self.decompose();
            let pairs = self.correlations();
            return std::array::from_fn(|lane| {
                pairs.iter().map(|r| rules::bits_of(r.values[lane])).sum()
            });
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
            || {
                self.standardise_scores();
                self.orient();
            },
        );
    }

    fn whiten(&mut self) {
        compiled(
            self.cross.simd,
            #[inline(always)]
            || {
                self.check_columns();
                self.split_blocks();
                let condition = self.factor_sides();
                self.set_floor(condition);
            },
        );
        if let (Origin::Given(precision), true) = (self.origin, self.options.is_shrunk()) {
            self.check_definite(precision);
        }
        let (narrow, wide) = (&self.sides[self.narrow], &self.sides[1 - self.narrow]);
        self.half_whitened.set_product((&wide.whitening, Part::Lower), &self.cross, false);
        self.cross.set_product((&narrow.whitening, Part::Lower), &self.half_whitened, false);
    }

    /// Finds the standard deviations and rounding errors, and checks the columns.
    #[inline(always)]
    fn check_columns(&mut self) {
        let (width, one) = (self.mean.len(), self.rows.all(1.0));
        let too_few = if self.options.is_shrunk() { self.cross.rows } else { width };
        let (mut least, mut most) = (one, one);
        for side in &mut self.sides {
            // The column whose mean is the most standard deviations from 0 has the most rounding.
            let mut farthest = one;
            for j in side.first..side.first + side.map.columns {
                let variance = self.covariance[(j, j)];
                let std = variance.sqrt();
                (self.std[j], self.inverse_std[j]) = (std, std.reciprocal());
                farthest = farthest.max(self.mean[j].abs() * self.inverse_std[j]);
                (least, most) = (least.min(variance), most.max(variance));
            }
            side.rounding = rules::rounding(side.rounding_parts, farthest);
        }
        // A NaN passes these tests, but reaches the whole of its row and fails a later one.
        let mut sound = one.all(too_few as f64).below(self.rows)
            * one.all(1.0 / LARGEST_VARIANCE).below(least)
            * most.below(one.all(LARGEST_VARIANCE));
        if let Origin::Given(precision) = self.origin {
            sound = sound * self.symmetrise(precision);
        }
        self.sound = sound;
    }

    /// Averages the two triangles into the lower one, and flags the lanes in which they agree.
    #[inline(always)]
    fn symmetrise(&mut self, precision: f64) -> Lanes<S> {
        let tolerance = self.rows.all(0.5 * rules::validity_tolerance(precision));
        let (zero, half, mut agree) = (tolerance.all(0.0), tolerance.all(0.5), tolerance.all(1.0));
        for i in 1..self.mean.len() {
            for j in 0..i {
                let skew = self.covariance[(j, i)] - self.covariance[(i, j)];
                let scale = self.inverse_std[i] * self.inverse_std[j];
                agree = (skew.abs() * scale).if_below(tolerance, agree, zero);
                self.covariance[(i, j)] = self.covariance[(i, j)].plus_product(skew, half);
            }
        }
        agree
    }

    /// Copies out the three blocks, standardised and shrunk.
    #[inline(always)]
    fn split_blocks(&mut self) {
        let kept = [0, 1].map(|view| 1.0 - self.options.view(view).shrinkage);
        let (split, cross_kept) = (self.sides[1].first, (kept[0] * kept[1]).sqrt());
        for (Side { first, factor, .. }, kept) in self.sides.iter_mut().zip(kept) {
            unrolled!(size = factor.rows, [2, 3, 4, 5], {
                let inverse = &self.inverse_std[*first..][..size];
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
            let (x_inverse, y_inverse) = self.inverse_std.split_at(size);
            for (y, &own) in y_inverse.iter().enumerate() {
                let (source, own) = (&self.covariance.row(size + y)[..size], own * cross_kept);
                for x in 0..size {
                    self.cross.entries[y * down + x * across] = source[x] * own * x_inverse[x];
                }
            }
        });
    }

    /// Returns a bound on the condition estimate of both sides together.
    #[inline(always)]
    fn factor_sides(&mut self) -> Lanes<S> {
        let mut condition = self.rows.all(0.0);
        for side in &mut self.sides {
            let Side { factor, whitening, rounding, earlier_rounding, least_eigenvalue, .. } = side;
            let (definite, size) = (factor.factor(whitening), factor.rows as f64);
            // This bounds 1 / the smallest eigenvalue, and the trace bounds the largest.
            let bound = factor.invert(whitening);
            let possible = rounding.max(*earlier_rounding);
            let clear =
                (bound * possible * possible * size).below(bound.all(rules::CLEAR_OF_ROUNDING));
            let above = (bound * *least_eigenvalue).below(bound.all(1.0));
            self.sound = self.sound * definite * clear * above;
            condition = condition + bound;
        }
        condition
    }

    #[inline(always)]
    fn set_floor(&mut self, condition: Lanes<S>) {
        let (resolution, rounding) =
            (self.resolution, self.sides[0].rounding.max(self.sides[1].rounding));
        let mut floor =
            condition.zip(condition * rounding * rounding, |a, b| resolution.exact_residual(a, b));
        if self.origin == Origin::Rows {
            self.sound = self.sound * condition.below(condition.all(rules::ONE_PASS_CONDITION));
            floor =
                floor.max(condition.zip(floor, |condition, _| rules::resolved_residual(condition)));
        }
        // The margin keeps rounding from putting the two solvers on different sides of it.
        self.floor = floor * 2.0;
    }

    /// Shrinkage can hide an invalid matrix, so the matrix as given must have a Cholesky factor.
    fn check_definite(&mut self, precision: f64) {
        let jittered = self.rows.all(1.0 + 0.5 * rules::validity_tolerance(precision));
        let mut unused = self.covariance.clone();
        compiled(
            jittered.simd,
            #[inline(always)]
            || {
                // Scaling the variances is adding jitter to the diagonal of the correlations.
                for j in 0..self.mean.len() {
                    self.covariance[(j, j)] = self.covariance[(j, j)] * jittered;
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

    /// With a ridge, turns covariances in the shrunk matrix into the scores' own correlations.
    #[inline(always)]
    fn standardise_scores(&mut self) {
        let (count, least) = (self.count(), self.floor * 16.0 + rules::RESOLVED_SCORE_VARIANCE);
        for (view, Side { map, loadings, .. }) in self.sides.iter_mut().enumerate() {
            let ridge = self.options.view(view).shrinkage;
            for pair in (0..count).filter(|_| ridge > 0.0) {
                let (map, loadings) = (map.row(pair), loadings.row_mut(pair));
                for (loading, &weight) in loadings.iter_mut().zip(map) {
                    *loading = (*loading - weight * ridge) * (1.0 / (1.0 - ridge));
                }
                let variance = dot(least.simd, map, loadings);
                self.sound = self.sound * least.below(variance);
                let scale = variance.sqrt().reciprocal();
                for loading in loadings {
                    *loading = *loading * scale;
                }
            }
        }
    }

    /// Applies each pair's sign, and returns the maps to the user's units.
    #[inline(always)]
    fn orient(&mut self) {
        let (one, minus_one) = (self.rows.all(1.0), self.rows.all(-1.0));
        for pair in 0..self.count() {
            let sign = rules::sign_of_largest(self.sides[0].loadings.row(pair));
            for Side { first, map, loadings, .. } in &mut self.sides {
                let entries = map.row_mut(pair).iter_mut().zip(loadings.row_mut(pair));
                for ((weight, loading), &inverse) in entries.zip(&self.inverse_std[*first..]) {
                    *weight = *weight * (sign * inverse);
                    *loading = (*loading * sign).max(minus_one).min(one);
                }
            }
        }
    }
}
