use ndarray::{Array3, Axis};
use pulp::{Simd, WithSimd};

use super::*;
use crate::linalg::gram;
use crate::linalg::testing::scattered;
use crate::moments::Sample;
use crate::rows::Layout;
use crate::solve::Pairs;
use crate::solve::tests::assert_same;
use crate::whiten::Route;

fn matrices(count: usize, width: usize) -> Array3<f64> {
    let mut matrices = Array3::zeros((count, width, width));
    for (seed, mut matrix) in matrices.outer_iter_mut().enumerate() {
        matrix.assign(&gram(&scattered(width, 3 * width, seed)));
    }
    matrices
}

fn stack(matrices: &Array3<f64>, widths: [usize; 2]) -> Covariances<'_> {
    let (matrices, layout) = (matrices.view(), Layout::new(widths, None));
    Covariances { matrices, layout, means: None, n_samples: None, precision: f64::EPSILON }
}

/// Checks that every lane is sound, so that the main solver cannot be what passes the test.
struct LanesMatchSingles([usize; 2], Options);

impl WithSimd for LanesMatchSingles {
    type Output = ();

    fn with_simd<S: Simd>(self, simd: S) {
        let Self([p, q], options) = self;
        let matrices = matrices(LANES, p + q);
        let members = stack(&matrices, [p, q]);
        let mut batch = Batch::new(simd, members.layout(), members.origin(), &options);
        members.load(0..LANES, &mut batch).unwrap();
        let bits = batch.solve_bits();
        assert!((0..LANES).all(|lane| batch.is_sound(lane)));
        members.load(0..LANES, &mut batch).unwrap();
        batch.solve_pairs();
        let forced = Options { route: Some(Route::Cholesky), ..options.clone() };
        for (lane, bits) in bits.into_iter().enumerate() {
            let alone: Pairs = members.solve_alone(lane, &forced).unwrap();
            assert!(batch.is_sound(lane) && (bits - alone.mutual_information()).abs() < 1e-12);
            assert_same(&batch.pairs(lane, Sample::default(), alone.choice), &alone, &options);
        }
    }
}

#[test]
fn every_instruction_set_matches_the_main_solver() {
    let shrunk = Options { k: Some(1), ..Options::default() }.with_shrinkage(&[0.1, 0.3]);
    for (_, arch) in kernels::available() {
        for widths in [[1, 1], [1, 3], [4, 4], [5, 3], [13, 17], [40, 41]] {
            arch.dispatch(LanesMatchSingles(widths, Options::default()));
            arch.dispatch(LanesMatchSingles(widths, shrunk.clone()));
        }
    }
}

#[test]
fn every_invalid_member_is_listed() {
    let mut matrices = matrices(5000, 4);
    for member in [4100, 7] {
        matrices.index_axis_mut(Axis(0), member)[[0, 3]] = f64::NAN;
    }
    let outcome = solve(&stack(&matrices, [2, 2]), &Options::default(), &mut vec![0.0; 5000][..]);
    assert!(matches!(outcome, Err(Error::Members { indices, .. }) if indices == [7, 4100]));
}
