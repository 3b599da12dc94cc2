//! Numbers and matrices that hold one problem per lane, so that plain loops solve eight at once.

use std::ops::{Add, Div, Index, IndexMut, Mul, Range, Sub};

use pulp::Simd;

/// The same on every processor: one AVX-512 vector, or several narrower ones whose waits overlap.
pub const LANES: usize = 8;

#[derive(Clone, Copy)]
#[repr(C, align(64))]
pub struct Lanes<S> {
    pub values: [f64; LANES],
    pub simd: S,
}

/// Evaluates `$body` on each of the machine vectors that make up the operands.
macro_rules! by_vector {
    ($like:ident, |$simd:ident, $($name:ident = $operand:ident),*| $body:expr) => {{
        let (mut result, $simd) = ($like, $like.simd);
        for i in 0..LANES.div_ceil(S::F64_LANES) {
            $(let $name = S::as_simd_f64s(&$operand.values).0[i];)*
            S::as_mut_simd_f64s(&mut result.values).0[i] = $body;
        }
        result
    }};
}

macro_rules! operators {
    ($($operator:ident $method:ident $vector:ident),*) => {$(
        impl<S: Simd> $operator for Lanes<S> {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                by_vector!(self, |simd, a = self, b = other| simd.$vector(a, b))
            }
        }

        impl<S: Simd> $operator<f64> for Lanes<S> {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: f64) -> Self {
                self.$method(Self::splat(self.simd, other))
            }
        }
    )*};
}
operators!(Add add add_f64s, Sub sub sub_f64s, Mul mul mul_f64s, Div div div_f64s);

impl<S: Simd> Lanes<S> {
    #[inline(always)]
    pub fn splat(simd: S, value: f64) -> Self {
        let mut lanes = Self { values: [0.0; LANES], simd };
        S::as_mut_simd_f64s(&mut lanes.values).0.fill(simd.splat_f64s(value));
        lanes
    }

    /// `self + a · b`.
    #[inline(always)]
    pub fn plus_product(self, a: Self, b: Self) -> Self {
        by_vector!(self, |simd, c = self, a = a, b = b| simd.mul_add_e_f64s(a, b, c))
    }

    /// `self − a · b`.
    #[inline(always)]
    pub fn minus_product(self, a: Self, b: Self) -> Self {
        by_vector!(self, |simd, c = self, a = a, b = b| simd.negate_mul_add_e_f64s(a, b, c))
    }

    #[inline(always)]
    pub fn sqrt(self) -> Self {
        by_vector!(self, |simd, a = self| simd.sqrt_f64s(a))
    }

    #[inline(always)]
    pub fn reciprocal(self) -> Self {
        self.all(1.0) / self
    }

    #[inline(always)]
    pub fn max(self, other: Self) -> Self {
        self.if_below(other, other, self)
    }

    #[inline(always)]
    pub fn min(self, other: Self) -> Self {
        self.if_below(other, self, other)
    }

    /// 1 where `self < limit`, and 0 elsewhere. Such flags are combined by multiplying them.
    #[inline(always)]
    pub fn below(self, limit: Self) -> Self {
        self.if_below(limit, self.all(1.0), self.all(0.0))
    }

    /// Whether any flag is set.
    #[inline(always)]
    pub fn any(self) -> bool {
        let vectors = S::as_simd_f64s(&self.values).0;
        let mut sum = vectors[0];
        for &vector in &vectors[1..] {
            sum = self.simd.add_f64s(sum, vector);
        }
        self.simd.reduce_sum_f64s(sum) > 0.0
    }

    /// Applies a scalar rule to each lane of two operands.
    #[inline(always)]
    pub fn zip(mut self, other: Self, rule: impl Fn(f64, f64) -> f64) -> Self {
        for lane in 0..LANES {
            self.values[lane] = rule(self.values[lane], other.values[lane]);
        }
        self
    }
}

/// What a rule needs in order to be written once, for one problem and for one in each lane.
pub trait Number: Copy + Add<Output = Self> + Mul<Output = Self> + Mul<f64, Output = Self> {
    fn all(self, value: f64) -> Self;
    fn abs(self) -> Self;
    fn if_below(self, limit: Self, then: Self, otherwise: Self) -> Self;
}

impl Number for f64 {
    fn all(self, value: f64) -> Self {
        value
    }

    fn abs(self) -> Self {
        f64::abs(self)
    }

    fn if_below(self, limit: Self, then: Self, otherwise: Self) -> Self {
        if self < limit { then } else { otherwise }
    }
}

impl<S: Simd> Number for Lanes<S> {
    /// `value` in every lane.
    #[inline(always)]
    fn all(self, value: f64) -> Self {
        Self::splat(self.simd, value)
    }

    #[inline(always)]
    fn abs(self) -> Self {
        by_vector!(self, |simd, a = self| simd.abs_f64s(a))
    }

    /// `then` where `self < limit`, and `otherwise` elsewhere, which includes every NaN.
    #[inline(always)]
    fn if_below(self, limit: Self, then: Self, otherwise: Self) -> Self {
        by_vector!(self, |simd, a = self, b = limit, c = then, d = otherwise| {
            simd.select_f64s(simd.less_than_f64s(a, b), c, d)
        })
    }
}

/// Compiles loops for this instruction set. Mark the closure, and all it calls, `#[inline(always)]`.
/// Without the `FnOnce` bound, the closure would be called through a shim that is not inlined.
#[inline(always)]
pub fn compiled<T>(simd: impl Simd, loops: impl FnOnce() -> T) -> T {
    simd.vectorize(loops)
}

#[inline(always)]
pub fn dot<S: Simd>(simd: S, a: &[Lanes<S>], b: &[Lanes<S>]) -> Lanes<S> {
    let mut sum = Lanes::splat(simd, 0.0);
    for (&a, &b) in a.iter().zip(b) {
        sum = sum.plus_product(a, b);
    }
    sum
}

/// Evaluates `$body` with `$name` bound to `$size`, as a constant if it is one of those listed.
/// Loops over a few entries are mostly overhead until the compiler knows their length.
macro_rules! unrolled {
    ($name:ident = $size:expr, [$($small:literal),*], $body:expr) => {
        match $size {
            $($small => {
                let $name: usize = $small;
                $body
            })*
            $name => $body,
        }
    };
}
pub(crate) use unrolled;

/// Copies one problem's numbers into its lane.
#[inline(always)]
pub fn write_lane<S>(to: &mut [Lanes<S>], lane: usize, from: &[f64]) {
    // Fours, since a loop's own steps would outnumber its moves.
    let ((fours, rest), (from_fours, _)) = (to.as_chunks_mut::<4>(), from.as_chunks::<4>());
    for (to, from) in fours.iter_mut().zip(from_fours) {
        (0..4).for_each(|i| to[i].values[lane % LANES] = from[i]);
    }
    rest.iter_mut()
        .zip(&from[4 * fours.len()..])
        .for_each(|(to, &from)| to.values[lane % LANES] = from);
}

/// Copies one problem's numbers out of its lane.
#[inline(always)]
pub fn read_lane<S>(from: &[Lanes<S>], lane: usize, to: &mut [f64]) {
    let (fours, rest) = from.as_chunks::<4>();
    for (to, from) in to.as_chunks_mut::<4>().0.iter_mut().zip(fours) {
        *to = from.each_ref().map(|entry| entry.values[lane % LANES]);
    }
    to.iter_mut()
        .skip(4 * fours.len())
        .zip(rest)
        .for_each(|(to, from)| *to = from.values[lane % LANES]);
}

/// Lanes are filled and emptied this many entries at a time, which stay in the first-level cache.
const STRIP: usize = 64;

/// Copies consecutive problems, each of `to.len()` numbers, into the first lanes.
pub fn interleave<S>(to: &mut [Lanes<S>], from: &[f64]) {
    let size = to.len();
    for (strip, to) in to.chunks_mut(STRIP).enumerate() {
        for (lane, from) in from.chunks_exact(size).enumerate() {
            write_lane(to, lane, &from[strip * STRIP..]);
        }
    }
}

/// The reverse of [`interleave`].
pub fn separate<S>(from: &[Lanes<S>], to: &mut [f64]) {
    for (strip, part) in from.chunks(STRIP).enumerate() {
        for (lane, to) in to.chunks_exact_mut(from.len()).enumerate() {
            read_lane(part, lane, &mut to[strip * STRIP..]);
        }
    }
}

/// Which entries of a square factor count.
#[derive(Clone, Copy)]
pub enum Part {
    Full,
    Lower,
    Upper,
}

impl Part {
    #[inline(always)]
    fn of_row(self, row: usize, columns: usize) -> Range<usize> {
        match self {
            Self::Full => 0..columns,
            Self::Lower => 0..row + 1,
            Self::Upper => row..columns,
        }
    }
}

/// A row-major matrix in every lane.
#[derive(Clone)]
pub struct Matrix<S> {
    pub entries: Vec<Lanes<S>>,
    pub rows: usize,
    pub columns: usize,
    pub simd: S,
}

impl<S> Index<(usize, usize)> for Matrix<S> {
    type Output = Lanes<S>;

    #[inline(always)]
    fn index(&self, (row, column): (usize, usize)) -> &Lanes<S> {
        &self.entries[row * self.columns + column]
    }
}

impl<S> IndexMut<(usize, usize)> for Matrix<S> {
    #[inline(always)]
    fn index_mut(&mut self, (row, column): (usize, usize)) -> &mut Lanes<S> {
        &mut self.entries[row * self.columns + column]
    }
}

impl<S: Simd> Matrix<S> {
    pub fn zeros(simd: S, rows: usize, columns: usize) -> Self {
        let zero = Lanes { values: [0.0; LANES], simd };
        Self { entries: vec![zero; rows * columns], rows, columns, simd }
    }

    #[inline(always)]
    pub fn row(&self, row: usize) -> &[Lanes<S>] {
        &self.entries[row * self.columns..][..self.columns]
    }

    #[inline(always)]
    pub fn row_mut(&mut self, row: usize) -> &mut [Lanes<S>] {
        &mut self.entries[row * self.columns..][..self.columns]
    }

    /// Two rows at once; `first` must come before `second`.
    #[inline(always)]
    pub fn two_rows(&mut self, first: usize, second: usize) -> [&mut [Lanes<S>]; 2] {
        let (above, below) = self.entries.split_at_mut(second * self.columns);
        [&mut above[first * self.columns..][..self.columns], &mut below[..self.columns]]
    }

    /// Becomes `a · bᵗ`, or its transpose, where only `part` of `a` counts.
    pub fn set_product(&mut self, (a, part): (&Self, Part), b: &Self, transposed: bool) {
        let steps = if transposed { (1, self.columns) } else { (self.columns, 1) };
        compiled(
            self.simd,
            #[inline(always)]
            || match a.columns {
                ..=6 => unrolled!(
                    depth = a.columns,
                    [2, 3, 4, 5],
                    match part {
                        Part::Full => self.set_dots(steps, (a, Part::Full), b, (a.rows, depth)),
                        Part::Lower => self.set_dots(steps, (a, Part::Lower), b, (depth, depth)),
                        Part::Upper => self.set_dots(steps, (a, Part::Upper), b, (depth, depth)),
                    }
                ),
                _ => self.set_tiles(steps, (a, part), b),
            },
        );
    }

    #[inline(always)]
    fn set_dots(
        &mut self,
        (down, across): (usize, usize),
        (a, part): (&Self, Part),
        b: &Self,
        (rows, depth): (usize, usize),
    ) {
        let a = &a.entries[..rows * depth];
        for (j, right) in b.entries.chunks_exact(depth).enumerate() {
            for i in 0..rows {
                let range = part.of_row(i, depth);
                let entry = dot(self.simd, &a[i * depth..][range.clone()], &right[range]);
                self.entries[i * down + j * across] = entry;
            }
        }
    }

    /// Four sums at a time, so that none waits on itself. The last rows of `b` may repeat.
    #[inline(always)]
    fn set_tiles(&mut self, (down, across): (usize, usize), (a, part): (&Self, Part), b: &Self) {
        for first in (0..b.rows).step_by(4) {
            let tile = [0, 1, 2, 3].map(|j| (first + j).min(b.rows - 1));
            for i in 0..a.rows {
                let range = part.of_row(i, a.columns);
                let left = &a.row(i)[range.clone()];
                let mut right = [left; 4];
                for j in 0..4 {
                    right[j] = &b.row(tile[j])[range.clone()];
                }
                let mut sums = [Lanes::splat(self.simd, 0.0); 4];
                for (at, &left) in left.iter().enumerate() {
                    for j in 0..4 {
                        sums[j] = sums[j].plus_product(left, right[j][at]);
                    }
                }
                for j in 0..4 {
                    self.entries[i * down + tile[j] * across] = sums[j];
                }
            }
        }
    }

    /// Replaces the lower triangle by its Cholesky factor, and the diagonal of `inverse` by that of
    /// the factor's inverse. Flags the lanes that are positive definite.
    pub fn factor(&mut self, inverse: &mut Self) -> Lanes<S> {
        let (simd, lower, inverse) = (self.simd, &mut self.entries[..], &mut inverse.entries[..]);
        compiled(
            simd,
            #[inline(always)]
            || unrolled!(size = self.rows, [2, 3, 4, 5], factor(simd, size, lower, inverse)),
        )
    }

    /// After [`Self::factor`], completes the factor's inverse in the lower triangle of `inverse` and
    /// its transpose in the upper. Returns the sum of the squares of its entries.
    pub fn invert(&self, inverse: &mut Self) -> Lanes<S> {
        let (simd, lower, inverse) = (self.simd, &self.entries[..], &mut inverse.entries[..]);
        compiled(
            simd,
            #[inline(always)]
            || unrolled!(size = self.rows, [2, 3, 4, 5], invert(simd, size, lower, inverse)),
        )
    }
}

#[inline(always)]
fn factor<S: Simd>(
    simd: S,
    size: usize,
    lower: &mut [Lanes<S>],
    inverse: &mut [Lanes<S>],
) -> Lanes<S> {
    let (lower, inverse) = (&mut lower[..size * size], &mut inverse[..size * size]);
    let (zero, mut definite) = (Lanes::splat(simd, 0.0), Lanes::splat(simd, 1.0));
    for j in 0..size {
        let (above, below) = lower[j * size..].split_at_mut(size);
        let pivot = above[j] - dot(simd, &above[..j], above);
        definite = zero.if_below(pivot, definite, zero);
        // The root and the quotient do not wait for each other.
        let root = pivot.sqrt();
        let scale = root * pivot.reciprocal();
        (above[j], inverse[j * size + j]) = (root, scale);
        for i in 0..size - j - 1 {
            let row = &mut below[i * size..][..=j];
            row[j] = (row[j] - dot(simd, &above[..j], row)) * scale;
        }
    }
    definite
}

#[inline(always)]
fn invert<S: Simd>(simd: S, size: usize, lower: &[Lanes<S>], inverse: &mut [Lanes<S>]) -> Lanes<S> {
    let (lower, inverse) = (&lower[..size * size], &mut inverse[..size * size]);
    let mut squares = Lanes::splat(simd, 0.0);
    for i in 0..size {
        let (row, scale) = (&lower[i * size..][..i], inverse[i * size + i] * -1.0);
        let mut in_row = scale * scale;
        for j in 0..i {
            let entry = dot(simd, &row[j..], &inverse[j * size + j..]) * scale;
            (inverse[i * size + j], inverse[j * size + i]) = (entry, entry);
            in_row = in_row.plus_product(entry, entry);
        }
        squares = squares + in_row;
    }
    squares
}
