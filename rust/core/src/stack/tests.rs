use ndarray::{Array2, Array3, Axis};
use pulp::{Simd, WithSimd};

use super::lanes::read_lane;
use super::*;
use crate::linalg::gram;
use crate::linalg::testing::{assert_close, scattered};
use crate::pairs::{self, Covariance, Joint, Pairs};

fn matrices(count: usize, width: usize) -> Array3<f64> {
    let mut matrices = Array3::zeros((count, width, width));
    for (seed, mut matrix) in matrices.outer_iter_mut().enumerate() {
        matrix.assign(&gram(&scattered(width, 3 * width, seed)));
    }
    matrices
}

fn stack(matrices: &Array3<f64>, split: usize) -> Covariances<'_> {
    let (matrices, precision) = (matrices.view(), f64::EPSILON);
    Covariances { matrices, split, means: None, n_samples: None, precision }
}

/// Checks that every lane is sound, so that the main solver cannot be what passes the test.
struct LanesMatchSingles([usize; 2], Options);

impl WithSimd for LanesMatchSingles {
    type Output = ();

    fn with_simd<S: Simd>(self, simd: S) {
        let Self([p, q], options) = self;
        let matrices = matrices(LANES, p + q);
        let members = stack(&matrices, p);
        let mut batch = Batch::new(simd, [p, q], Origin::Given(f64::EPSILON), &options);
        members.load(0..LANES, &mut batch).unwrap();
        let bits = batch.solve_bits();
        assert!((0..LANES).all(|lane| batch.is_sound(lane)));
        members.load(0..LANES, &mut batch).unwrap();
        batch.solve_pairs();
        for (lane, bits) in bits.into_iter().enumerate() {
            let given = Covariance::new(matrices.index_axis(Axis(0), lane), p);
            let alone: Pairs =
                pairs::solve(Joint::from_covariance(&given).unwrap(), options).unwrap();
            assert!(batch.is_sound(lane) && (bits - alone.mutual_information()).abs() < 1e-12);
            for (side, expected) in batch.sides.iter().zip([&alone.x, &alone.y]) {
                let mut found = Array2::zeros(expected.map.dim());
                read_lane(&side.map.entries[..found.len()], lane, found.as_slice_mut().unwrap());
                assert_close(&found, &expected.map, 1e-10);
                read_lane(
                    &side.loadings.entries[..found.len()],
                    lane,
                    found.as_slice_mut().unwrap(),
                );
                assert_close(&found, &expected.loadings, 1e-10);
            }
        }
    }
}

#[test]
fn every_instruction_set_matches_the_main_solver() {
    let shrunk = Options { shrinkage: [0.1, 0.3], k: Some(1), ..Options::default() };
    for (_, arch) in simd::available() {
        for widths in [[1, 1], [1, 3], [4, 4], [5, 3], [13, 17], [40, 41]] {
            arch.dispatch(LanesMatchSingles(widths, Options::default()));
            arch.dispatch(LanesMatchSingles(widths, shrunk));
        }
    }
}

#[test]
fn every_invalid_member_is_listed() {
    let mut matrices = matrices(5000, 4);
    for member in [4100, 7] {
        matrices.index_axis_mut(Axis(0), member)[[0, 3]] = f64::NAN;
    }
    let outcome = solve(&stack(&matrices, 2), &Options::default(), &mut vec![0.0; 5000][..]);
    assert!(matches!(outcome, Err(Error::Members { indices, .. }) if indices == [7, 4100]));
}
