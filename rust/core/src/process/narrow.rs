//! Sample paths of a handful of states, where a step is quicker than a call to the product kernel.

use super::normals::Normals;
use crate::kernels::vectors::add_multiple;
use crate::kernels::{Padded, vectorised};
use crate::runtime::shortcut::Shortcut;

/// The states fit one vector.
const WIDEST: usize = 4;
/// Steps whose noise is drawn together.
const BLOCK: usize = 32;

pub fn suits(states: usize) -> bool {
    states <= WIDEST && Shortcut::NarrowPaths.is_on()
}

/// Writes `mean + state` to each of `rows` and takes a step, with the noise of `stream`.
/// `drift` and `noise_root` apply to row vectors.
pub fn advance(
    state: &mut [f64],
    rows: &mut [f64],
    stream: (u64, usize),
    [drift, noise_root]: [&Padded; 2],
    mean: &[f64],
) {
    let padded = |values: &[f64]| std::array::from_fn(|j| values.get(j).copied().unwrap_or(0.0));
    let square = |matrix: &Padded| -> [[f64; WIDEST]; WIDEST] {
        std::array::from_fn(|i| padded(if i < matrix.rows() { matrix.row(i) } else { &[] }))
    };
    let (states, mut normals) =
        (state.len(), Normals::consecutive(stream, BLOCK, noise_root.rows()));
    let (drift, root, mean, mut current) =
        (square(drift), square(noise_root), padded(mean), padded(state));
    for rows in rows.chunks_mut(BLOCK * states) {
        let (draws, mut path) = (normals.draw(), [[0.0; WIDEST]; BLOCK]);
        let draws = draws
            .to_slice_memory_order()
            .expect("the table of draws is contiguous")
            .as_chunks::<BLOCK>()
            .0;
        vectorised(
            #[inline(always)]
            || {
                for (draws, root) in draws.iter().zip(root) {
                    path.iter_mut()
                        .zip(draws)
                        .for_each(|(kick, &draw)| *kick = plus(*kick, draw, root));
                }
                let mut now = current;
                for entry in &mut path[..rows.len() / states] {
                    let kick = std::mem::replace(entry, plus(mean, 1.0, now));
                    // In two halves, which do not wait for each other.
                    let first = plus(plus(kick, now[0], drift[0]), now[1], drift[1]);
                    now = plus(
                        first,
                        1.0,
                        plus(plus([-0.0; WIDEST], now[2], drift[2]), now[3], drift[3]),
                    );
                }
                current = now;
                for j in 0..states {
                    rows.chunks_exact_mut(states)
                        .zip(&path)
                        .for_each(|(row, entry)| row[j] = entry[j]);
                }
            },
        );
    }
    state.copy_from_slice(&current[..states]);
}

#[inline(always)]
fn plus(mut sum: [f64; WIDEST], factor: f64, vector: [f64; WIDEST]) -> [f64; WIDEST] {
    add_multiple(&mut sum, factor, &vector);
    sum
}
