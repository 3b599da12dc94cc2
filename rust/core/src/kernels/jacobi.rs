//! The singular value decomposition in every lane, by one-sided Jacobi rotations. Every lane takes
//! the same steps, and small singular values keep their relative accuracy.

use pulp::Simd;

use super::lanes::{Lanes, Matrix, Number, Part, compiled, dot, unrolled};

/// Convergence is quadratic, and takes under ten sweeps at the sizes solved here.
const MOST_SWEEPS: usize = 24;
/// A left vector is `matrix · right / value`, which needs the value clear of rounding noise.
const SMALLEST_RATIO: f64 = 1e-9;
/// A rotation is found from fourth powers of the values, which must not underflow.
const SMALLEST_VALUE: f64 = 1e-50;

/// `matrix = leftᵗ · diag(values) · right` for a matrix with no more rows than columns.
pub struct Svd<S> {
    pub left: Matrix<S>,
    /// Descending; squared until the rows are sorted.
    pub values: Vec<Lanes<S>>,
    pub right: Matrix<S>,
    /// A round-robin tournament of the rows. The rotations of one round do not wait for each other.
    rounds: Vec<Vec<(usize, usize)>>,
    /// The cosine and sine for each pair of rows in a round.
    rotations: Vec<[Lanes<S>; 2]>,
}

impl<S: Simd> Svd<S> {
    pub fn new(simd: S, rows: usize, columns: usize) -> Self {
        let circle = rows.next_multiple_of(2) - 1;
        let round = |round: usize| {
            let across =
                (1..=circle / 2).map(|i| ((round + i) % circle, (round + circle - i) % circle));
            let games = across.chain([(round, circle)]).map(|(a, b)| (a.min(b), a.max(b)));
            games.filter(|&(_, b)| b < rows).collect()
        };
        let zero = Lanes::splat(simd, 0.0);
        Self {
            left: Matrix::zeros(simd, rows, rows),
            values: vec![zero; rows],
            right: Matrix::zeros(simd, rows, columns),
            rounds: (0..circle).map(round).collect(),
            rotations: vec![[zero; 2]; rows / 2],
        }
    }

    /// Finds the values and the right vectors, and flags the lanes in which they can be trusted.
    pub fn decompose(&mut self, matrix: &Matrix<S>) -> Lanes<S> {
        self.right.entries.copy_from_slice(&matrix.entries);
        compiled(
            matrix.simd,
            #[inline(always)]
            || {
                let mut turned = Lanes::splat(matrix.simd, 1.0);
                for _ in 0..MOST_SWEEPS {
                    turned = self.sweep();
                    if !turned.any() {
                        break;
                    }
                }
                self.sort();
                let mut sound = turned.all(1.0) - turned;
                let floor = (self.values[0].sqrt() * SMALLEST_RATIO).max(sound.all(SMALLEST_VALUE));
                for (i, value) in self.values.iter_mut().enumerate() {
                    *value = value.sqrt();
                    sound = sound * floor.below(*value);
                    scale(self.right.row_mut(i), value.reciprocal());
                }
                sound
            },
        )
    }

    /// Makes each pair of rows orthogonal in turn, and flags the lanes that needed it. The others
    /// are left exactly as they were, so no problem's answer depends on its neighbours.
    #[inline(always)]
    fn sweep(&mut self) -> Lanes<S> {
        unrolled!(columns = self.right.columns, [3, 4, 5], self.sweep_rows_of(columns))
    }

    #[inline(always)]
    fn sweep_rows_of(&mut self, columns: usize) -> Lanes<S> {
        let Self { right, values: squares, rounds, rotations, .. } = self;
        let simd = right.simd;
        let (zero, one) = (Lanes::splat(simd, 0.0), Lanes::splat(simd, 1.0));
        let tolerance = 4.0 * f64::EPSILON.powi(2) * columns as f64;
        for (i, square) in squares.iter_mut().enumerate() {
            *square = dot(simd, row(right, i, columns), row(right, i, columns));
        }
        let mut turned = zero;
        for round in rounds.iter() {
            let mut needed = zero;
            for (&(i, j), rotation) in round.iter().zip(rotations.iter_mut()) {
                let inner = dot(simd, row(right, i, columns), row(right, j, columns));
                let skew = (squares[i] * squares[j] * tolerance).below(inner * inner);
                (needed, rotation[1]) = (needed.max(skew), inner * skew);
            }
            if !needed.any() {
                continue;
            }
            turned = turned.max(needed);
            for (&(i, j), rotation) in round.iter().zip(rotations.iter_mut()) {
                let (inner, gap) = (rotation[1], (squares[j] - squares[i]) * 0.5);
                let radius = (gap * gap).plus_product(inner, inner).sqrt();
                let (run, rise) = (gap.abs() + radius, gap.if_below(zero, zero - inner, inner));
                let length = (run * run).plus_product(inner, inner).sqrt().reciprocal();
                let (cos, sin) = (run * length, rise * length);
                let cos = zero.if_below(inner.abs(), cos, one);
                let sin = zero.if_below(inner.abs(), sin, zero);
                let moved = sin * (cos * inner).minus_product(sin, gap) * 2.0;
                (squares[i], squares[j]) = (squares[i] - moved, squares[j] + moved);
                *rotation = [cos, sin];
            }
            for (&(i, j), &[cos, sin]) in round.iter().zip(rotations.iter()) {
                let (above, below) = right.entries.split_at_mut(j * columns);
                for (a, b) in above[i * columns..][..columns].iter_mut().zip(&mut below[..columns])
                {
                    (*a, *b) =
                        ((cos * *a).minus_product(sin, *b), (cos * *b).plus_product(sin, *a));
                }
            }
        }
        turned
    }

    #[inline(always)]
    fn sort(&mut self) {
        for i in 0..self.values.len() {
            for j in i + 1..self.values.len() {
                let (early, late) = (self.values[i], self.values[j]);
                self.values[i] = early.if_below(late, late, early);
                self.values[j] = early.if_below(late, early, late);
                let [first, second] = self.right.two_rows(i, j);
                for (a, b) in first.iter_mut().zip(second) {
                    (*a, *b) = (early.if_below(late, *b, *a), early.if_below(late, *a, *b));
                }
            }
        }
    }

    /// Finds the first `count` left vectors. Orthogonalising each against those before it costs far
    /// less than accumulating the rotations, and removes the error that a small value magnifies.
    pub fn find_left(&mut self, matrix: &Matrix<S>, count: usize) {
        self.left.set_product((&self.right, Part::Full), matrix, false);
        let (simd, left) = (matrix.simd, &mut self.left);
        compiled(
            simd,
            #[inline(always)]
            || {
                for i in 0..count {
                    let length = dot(simd, left.row(i), left.row(i)).sqrt();
                    scale(left.row_mut(i), length.reciprocal());
                    for j in i + 1..count {
                        let [unit, later] = left.two_rows(i, j);
                        let along = dot(simd, unit, later);
                        for (later, &unit) in later.iter_mut().zip(&*unit) {
                            *later = later.minus_product(along, unit);
                        }
                    }
                }
            },
        );
    }
}

/// [`Matrix::row`], with a length that the compiler may know.
#[inline(always)]
fn row<S>(matrix: &Matrix<S>, row: usize, columns: usize) -> &[Lanes<S>] {
    &matrix.entries[row * columns..][..columns]
}

#[inline(always)]
fn scale<S: Simd>(row: &mut [Lanes<S>], factor: Lanes<S>) {
    for entry in row {
        *entry = *entry * factor;
    }
}
