//! One look at every correlation between the sides, a tile at a time, to see where to start.

use ndarray::Axis;

use super::side::Side;
use crate::Result;
use crate::kernels::vectorised;
use crate::kernels::vectors::dot;
use crate::linalg::product;
use crate::runtime::{Progress, chunks, threads};

const TILE: [usize; 2] = [256, 1024];

/// For each variable of a side, what its fresh correlations with the other side's variables say.
pub(super) struct Evidence {
    /// The largest square.
    pub strongest: Vec<f64>,
    /// The sum of the fourth powers, in which a few large ones stand out from the noise.
    pub overall: Vec<f64>,
}

impl Evidence {
    fn new(width: usize) -> Self {
        Self { strongest: vec![0.0; width], overall: vec![0.0; width] }
    }

    /// Takes in one variable's correlations with this side's, from `first` on, and gives its own
    /// strongest and overall.
    #[inline(always)]
    fn add(&mut self, first: usize, correlations: &mut [f64]) -> [f64; 2] {
        let evidence = self.strongest[first..].iter_mut().zip(&mut self.overall[first..]);
        // Numbers that are not negative are ordered as their bits are, which vectorises.
        let mut largest = 0;
        for (square, (strongest, overall)) in correlations.iter_mut().zip(evidence) {
            *square *= *square;
            *strongest = if *square > *strongest { *square } else { *strongest };
            *overall += *square * *square;
            largest = largest.max(square.to_bits() as i64);
        }
        [f64::from_bits(largest as u64), dot(correlations, correlations)]
    }
}

pub(super) fn screen(sides: &[Side; 2], progress: &Progress) -> Result<[Evidence; 2]> {
    let swapped = sides[0].vectors.nrows() < sides[1].vectors.nrows();
    let [wide, narrow] = [swapped, !swapped].map(|side| &sides[usize::from(side)]);
    let others = narrow.fresh(&Vec::from_iter(0..narrow.vectors.nrows()));
    let bands: Vec<_> = chunks(0..wide.vectors.nrows(), TILE[0]).collect();
    progress.plan(bands.len());
    let look = |band: usize| {
        let vectors = wide.fresh(&Vec::from_iter(bands[band].clone()));
        let [mut own, mut other] = [vectors.nrows(), others.nrows()].map(Evidence::new);
        for (tile, others) in others.axis_chunks_iter(Axis(0), TILE[1]).enumerate() {
            let mut correlations = product(&vectors, &others.t());
            vectorised(
                #[inline(always)]
                || {
                    for (i, row) in correlations.outer_iter_mut().enumerate() {
                        let row = row.into_slice().expect("row-major");
                        let [strongest, overall] = other.add(tile * TILE[1], row);
                        own.strongest[i] = own.strongest[i].max(strongest);
                        own.overall[i] += overall;
                    }
                },
            );
            threads::check_interrupt()?;
        }
        progress.advance(1);
        Ok([own, other])
    };
    let merge = |[own, other]: &mut [Evidence; 2], [later, more]: [Evidence; 2]| {
        own.strongest.extend(later.strongest);
        own.overall.extend(later.overall);
        other.strongest.iter_mut().zip(more.strongest).for_each(|(a, b)| *a = a.max(b));
        other.overall.iter_mut().zip(more.overall).for_each(|(a, b)| *a += b);
    };
    let flops = 2.0 * wide.vectors.nrows() as f64 * others.len() as f64;
    let mut found = threads::reduce(bands.len(), flops, look, merge)?.expect("a side has columns");
    found.rotate_left(usize::from(swapped));
    Ok(found)
}
