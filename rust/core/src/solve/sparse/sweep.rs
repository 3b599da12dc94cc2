//! The sweep operator (Goodnight, 1979), which moves one variable into or out of a regression.

use ndarray::ArrayView2;

use crate::kernels::vectors::add_multiple;
use crate::kernels::{Padded, vectorised};

/// A symmetric matrix A, swept on a set S of its rows. That leaves −A_SS⁻¹ within S, A_SS⁻¹ A_Sj
/// between S and any other row j, and the Schur complement in the rest.
pub(super) struct Swept {
    matrix: Padded,
    pivot_row: Vec<f64>,
    /// S.
    pub members: Vec<usize>,
}

impl Swept {
    pub fn new(symmetric: ArrayView2<f64>) -> Self {
        let matrix = Padded::from_view(symmetric);
        Self { pivot_row: vec![0.0; matrix.stride()], matrix, members: Vec::new() }
    }

    pub fn row(&self, row: usize) -> &[f64] {
        self.matrix.row(row)
    }

    /// Negative for a member.
    pub fn pivot(&self, row: usize) -> f64 {
        self.row(row)[row]
    }

    /// Makes a row a member, or a member no longer one.
    pub fn toggle(&mut self, pivot: usize) {
        let inverse = self.pivot(pivot).recip();
        let place = self.members.iter().position(|&member| member == pivot);
        let scale = if place.is_some() { -inverse } else { inverse };
        match place {
            Some(place) => drop(self.members.remove(place)),
            None => self.members.push(pivot),
        }
        let stride = self.matrix.stride();
        let (rows, old) = (self.matrix.as_mut_slice(), &mut self.pivot_row);
        old.copy_from_slice(&rows[pivot * stride..][..stride]);
        vectorised(
            #[inline(always)]
            || {
                for (row, entry) in rows.chunks_exact_mut(stride).zip(old.iter()) {
                    add_multiple(row, -entry * inverse, old);
                    row[pivot] = entry * scale;
                }
                let own = &mut rows[pivot * stride..][..stride];
                own.iter_mut().zip(old.iter()).for_each(|(new, old)| *new = old * scale);
                own[pivot] = -inverse;
            },
        );
    }

    /// Of all exchanges of a member for one of the first `count` rows, the one with the largest
    /// positive gain. `gain(member)` gives it from the row's number, their entry, and the pivot that
    /// the row would have without that member.
    #[inline(always)]
    pub fn best_exchange<F: Fn(usize, f64, f64) -> f64>(
        &self,
        count: usize,
        gain: impl Fn(usize) -> F,
    ) -> Option<[usize; 2]> {
        // A member's NaN fails every comparison.
        let mut pivots: Vec<f64> = (0..count).map(|row| self.pivot(row)).collect();
        self.members.iter().for_each(|&member| pivots[member] = f64::NAN);
        let (mut gains, mut best, mut most) = (vec![0.0; count], None, 0.0);
        vectorised(
            #[inline(always)]
            || {
                for &member in &self.members {
                    let (gain, inverse) = (gain(member), -self.pivot(member).recip());
                    let (entries, mut better) = (&self.row(member)[..count], false);
                    for row in 0..count {
                        let entry = entries[row];
                        gains[row] = gain(row, entry, pivots[row] + entry * entry * inverse);
                        better |= gains[row] > most;
                    }
                    for (row, &gain) in gains.iter().enumerate().take_while(|_| better) {
                        if gain > most {
                            (best, most) = (Some([member, row]), gain);
                        }
                    }
                }
            },
        );
        best
    }
}
