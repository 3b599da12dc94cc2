//! The routes against known answers and against each other.

use ndarray::{Array2, Axis, array, concatenate, s};

use super::*;
use crate::linalg::testing::{assert_close, scattered};
use crate::moments::{Source, Transform};
use crate::rows::{Rows, Table};

fn related(n: usize, p: usize, q: usize) -> (Array2<f64>, Array2<f64>) {
    let x = scattered(n, p, 1);
    let y = x.dot(&scattered(p, q, 2)) / (p as f64).sqrt() + scattered(n, q, 3);
    (x, y)
}

fn rows<'a>(x: &'a Array2<f64>, y: &'a Array2<f64>) -> Rows<'a> {
    Rows::new(vec![Table::new("x", x.view()), Table::new("y", y.view())]).unwrap()
}

#[track_caller]
fn assert_same(a: &Pairs, b: &Pairs) {
    assert_close(&a.correlations, &b.correlations, 1e-11);
    for (a, b) in [(&a.x, &b.x), (&a.y, &b.y)] {
        assert_eq!(a.rank, b.rank);
        assert_close(&a.map, &b.map, 1e-8);
        assert_close(&a.loadings, &b.loadings, 1e-8);
    }
}

#[test]
fn the_counterexample_of_the_paper() {
    let matrix = array![
        [1.0, 0.5, 0.5, 0.0],
        [0.5, 1.0, 0.0, 0.0],
        [0.5, 0.0, 1.0, 0.0],
        [0.0, 0.0, 0.0, 1.0]
    ];
    let given = Covariance::new(matrix.view(), 2);
    let pairs: Pairs = from_covariance(&given, &Options::default()).unwrap();
    assert_close(&pairs.correlations, &array![3.0_f64.sqrt().recip(), 0.0], 1e-15);
    assert!((pairs.x.map[[0, 0]] + 2.0 * pairs.x.map[[0, 1]]).abs() < 1e-14);
    let Bits(bits) = from_covariance(&given, &Options::default()).unwrap();
    assert!((bits - 0.5 * 1.5_f64.log2()).abs() < 1e-15);
}

#[test]
fn every_route_agrees_under_every_option() {
    let cuts = [Some(Cut::Count(4)), Some(Cut::Share(0.4))];
    for (n, p, q) in [(300, 9, 6), (30, 50, 6), (30, 600, 45)] {
        let (x, y) = related(n, p, q);
        let moments = rows(&x, &y).moments(&Transform::default()).unwrap();
        for (shrinkage, pca) in [
            ([0.3, 0.6], [None; 2]),
            ([0.0; 2], cuts),
            ([0.2, 0.0], [None, cuts[0]]),
            ([0.5; 2], cuts),
        ] {
            let options = Options { shrinkage, pca, k: Some(2), ..Options::default() };
            let expected: Pairs =
                from_moments(&moments, p, &vec![f64::EPSILON; moments.width()], &options).unwrap();
            assert_same(&fit(&rows(&x, &y), &options).unwrap(), &expected);
            // A repeated confound changes nothing but the route.
            let once = scattered(n, 2, 4);
            let [quick, careful] = [once.clone(), concatenate![Axis(1), once, once]].map(|c| {
                let tables = [("x", &x), ("y", &y), ("confounds", &c)];
                let rows = Rows::new(tables.map(|(label, v)| Table::new(label, v.view())).into());
                fit(&rows.unwrap(), &options).unwrap()
            });
            assert_same(&careful, &quick);
        }
    }
}

#[test]
fn redundant_columns_change_only_the_rank() {
    let (x, y) = related(200, 5, 4);
    let plain: Pairs = fit(&rows(&x, &y), &Options::default()).unwrap();
    let sum = x.sum_axis(Axis(1)).insert_axis(Axis(1));
    let padded = concatenate![Axis(1), x, sum, Array2::from_elem((200, 1), 0.1)];
    let rows = rows(&padded, &y);
    let moments = rows.moments(&Transform::default()).unwrap();
    for pairs in [
        fit(&rows, &Options::default()),
        from_moments(&moments, 7, &rows.precision().to_vec(), &Options::default()),
    ] {
        let pairs: Pairs = pairs.unwrap();
        assert_eq!(pairs.x.rank, 5);
        assert_close(&pairs.correlations, &plain.correlations, 1e-13);
    }
}

/// Rows that will not be looked at directly, so that redundant columns take the careful route.
struct Elsewhere<'a>(Rows<'a>);

impl Source for Elsewhere<'_> {
    fn widths(&self) -> &[usize] {
        self.0.widths()
    }

    fn precision(&self) -> ndarray::Array1<f64> {
        self.0.precision()
    }

    fn moments(&self, transform: &Transform) -> crate::Result<crate::moments::Moments> {
        self.0.moments(transform)
    }

    fn magnitudes(&self) -> crate::Result<ndarray::Array1<f64>> {
        self.0.magnitudes()
    }
}

#[test]
fn the_short_cut_drops_what_the_careful_route_drops_and_no_more() {
    for (gap, rank) in [(0.0, 40), (1e-12, 41)] {
        let (x, y) = related(3000, 40, 30);
        let mut sum = x.sum_axis(Axis(1)).insert_axis(Axis(1));
        sum[[2900, 0]] += gap * 1e3;
        let padded = concatenate![Axis(1), x.slice(s![.., ..1]).mapv(|v| 3.0 * v), x, sum];
        let quick: Pairs = fit(&rows(&y, &padded), &Options::default()).unwrap();
        assert_eq!(quick.y.rank, rank);
        assert_same(&quick, &fit(&Elsewhere(rows(&y, &padded)), &Options::default()).unwrap());
    }
}

#[test]
fn an_exact_pair_holds_infinite_bits() {
    let (x, mut y) = related(100, 5, 3);
    y.slice_mut(s![.., 0]).assign(&x.sum_axis(Axis(1)));
    let pairs: Pairs = fit(&rows(&x, &y), &Options::default()).unwrap();
    assert_eq!((pairs.correlations[0], pairs.information[0]), (1.0, f64::INFINITY));
    assert!(pairs.information[1].is_finite());
}
