//! The moves that improve a sparse pair. Each looks only at a working set: the variables held, and
//! those with the largest gradients.

use ndarray::{Array1, Array2, ArrayViewMut1, s};

use super::side::{Score, Side, largest};
use super::sweep::Swept;
use crate::Result;
use crate::linalg::{dot, gram, product, select_rows, svd};
use crate::runtime::threads;

/// Smaller relative gains may be rounding error, and would let equal variables trade places for ever.
pub(super) const LEAST_GAIN: f64 = 1e-8;
/// A sweep of a working set this large takes long enough to ask about Ctrl-C.
const LARGE_SET: usize = 200;

/// A score from each side.
#[derive(Clone, Default)]
pub(super) struct Pair {
    pub scores: [Score; 2],
    /// The covariance of their fresh parts, which is what the search makes as large as it can.
    pub value: f64,
}

impl Pair {
    pub fn new(scores: [Score; 2]) -> Self {
        Self { value: scores[0].fresh.dot(&scores[1].fresh), scores }
    }

    /// The best weights on these variables.
    pub fn on(sides: &[Side; 2], columns: [&[usize]; 2]) -> Result<Self> {
        let [x, y] = [0, 1].map(|side| sides[side].whitening(columns[side]));
        let cross = product(&sides[0].fresh(columns[0]), &sides[1].fresh(columns[1]).t());
        let cross = product(&product(&x, &cross), &y.t());
        let found =
            threads::abandonable(cross.len() as f64 * 10.0 * x.nrows() as f64, move || {
                svd(&cross, 1)
            })?;
        let weights = [product(&found.left, &x), product(&found.right, &y)];
        let terms = |side: usize| columns[side].iter().copied().zip(weights[side].iter().copied());
        Ok(Self::new([0, 1].map(|side| sides[side].score(terms(side)))))
    }

    pub fn columns(&self) -> [&[usize]; 2] {
        self.scores.each_ref().map(|score| &score.columns[..])
    }

    pub fn beats(&self, other: &Self) -> bool {
        self.value > other.value * (1.0 + LEAST_GAIN)
    }
}

/// The variables `held`, and then others until there are `spare` more than the side keeps.
pub(super) fn working_set(
    side: &Side,
    held: &[usize],
    gradient: ArrayViewMut1<f64>,
    spare: usize,
) -> Vec<usize> {
    let gradient = gradient.into_slice().expect("a row of a row-major matrix");
    held.iter().for_each(|&column| gradient[column] = f64::NAN);
    let count = side.keep + spare - held.len();
    [held, &largest(side.varying.iter().copied(), |column| gradient[column].abs(), count)].concat()
}

/// The ridge regression of `target` on the best few of a working set: from its first `held`, by
/// forward selection and then by exchanges.
pub(super) fn regress(
    side: &Side,
    target: &Array1<f64>,
    set: &[usize],
    held: usize,
) -> Result<Score> {
    let (vectors, count) = (select_rows(&side.vectors, set), set.len());
    let (mut matrix, explained) = (Array2::zeros((count + 1, count + 1)), side.explained(target));
    matrix.slice_mut(s![..count, ..count]).assign(&side.correlation(&vectors));
    let target = target.as_slice().expect("an owned vector");
    for (row, (vector, &column)) in vectors.outer_iter().zip(set).enumerate() {
        let covariance = dot(vector.as_slice().expect("row-major"), target) - explained(column);
        (matrix[[row, count]], matrix[[count, row]]) = (covariance, covariance);
    }
    let mut swept = Swept::new(matrix.view());
    let toggle = |swept: &mut Swept, row: usize| {
        swept.toggle(row);
        if count < LARGE_SET { Ok(()) } else { threads::check_interrupt() }
    };
    for row in 0..held {
        if swept.pivot(row) > side.least_pivot {
            toggle(&mut swept, row)?;
        }
    }
    for _ in swept.members.len()..side.keep {
        let (mut best, mut most) = (None, -1.0);
        for (row, covariance) in swept.row(count)[..count].iter().enumerate() {
            let (pivot, square) = (swept.pivot(row), covariance * covariance);
            if pivot > side.least_pivot && square > most * pivot {
                (best, most) = (Some(row), square / pivot * (1.0 + LEAST_GAIN));
            }
        }
        let Some(row) = best else { break };
        toggle(&mut swept, row)?;
    }
    for _ in side.keep..count {
        // The target's row holds the members' coefficients, and the others' residual covariances.
        let (last, least) = (&swept.row(count)[..count], -LEAST_GAIN * swept.pivot(count));
        let gain = |member: usize| {
            let freed = -last[member] / swept.pivot(member);
            let loss = freed * last[member] + least;
            move |row: usize, entry: f64, pivot: f64| {
                let gain = (last[row] + entry * freed).powi(2) / pivot - loss;
                if pivot > side.least_pivot { gain } else { 0.0 }
            }
        };
        let Some(exchange) = swept.best_exchange(count, gain) else { break };
        exchange.into_iter().try_for_each(|row| toggle(&mut swept, row))?;
    }
    Ok(side.score(swept.members.iter().map(|&row| (set[row], swept.row(count)[row]))))
}

/// A better pair that differs in one variable of side `own`, with all weights on both sides fitted
/// again. `pair` must have the best weights on its variables, which come first in `set`.
///
/// With M this side's correlation matrix, and K the part of it that the other side's variables
/// explain, some variables beat a correlation r exactly if r² M − K is indefinite on them. So the
/// sign of one pivot tests each exchange, and no eigenproblem is solved but the winner's.
pub(super) fn exchange(
    sides: &[Side; 2],
    pair: &Pair,
    own: usize,
    set: &[usize],
) -> Result<Option<Pair>> {
    let (side, other, mut columns) = (&sides[own], &sides[1 - own], pair.columns());
    let cross = product(&side.fresh(set), &other.fresh(columns[1 - own]).t());
    let explained = gram(&product(&cross, &other.whitening(columns[1 - own]).t()));
    let bar = (pair.value * (1.0 + LEAST_GAIN)).powi(2);
    let correlation = side.correlation(&select_rows(&side.vectors, set));
    let mut swept = Swept::new((correlation * bar - explained).view());
    for row in 0..columns[own].len() {
        if swept.pivot(row) <= 0.0 {
            return Ok(None);
        }
        swept.toggle(row);
        threads::check_interrupt()?;
    }
    let Some([out, new]) = swept.best_exchange(set.len(), |_| |_, _, pivot: f64| -pivot) else {
        return Ok(None);
    };
    let mut exchanged = columns[own].to_vec();
    exchanged[out] = set[new];
    columns[own] = &exchanged;
    Ok(Some(Pair::on(sides, columns)?).filter(|found| found.beats(pair)))
}
