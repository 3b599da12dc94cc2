//! The routes against known answers and against each other.

use ndarray::{Array1, Array2, Axis, array, concatenate, s};

use super::fields::FIELDS;
use super::*;
use crate::linalg::testing::{assert_close, scattered};
use crate::moments::{Preconditioner, Source};
use crate::rows::{Layout, Part, Rows, Table, Transform};
use crate::runtime::error::Obstacle;
use crate::whiten::{Choice, Covariance, Cut, Input, Options, Reason, Route, ViewOptions};

fn related(n: usize, p: usize, q: usize) -> (Array2<f64>, Array2<f64>) {
    let x = scattered(n, p, 1);
    let y = x.dot(&scattered(p, q, 2)) / (p as f64).sqrt() + scattered(n, q, 3);
    (x, y)
}

fn rows<'a>(x: &'a Array2<f64>, y: &'a Array2<f64>) -> Rows<'a> {
    Rows::new(vec![Table::new("x", x.view()), Table::new("y", y.view())]).unwrap()
}

fn by(route: Route, rows: &Rows, options: &Options) -> Pairs {
    let pairs: Pairs = fit(rows, &Options { route: Some(route), ..options.clone() }).unwrap();
    assert_eq!(pairs.choice, Choice { route, reason: Reason::Forced }, "{options:?}");
    pairs
}

#[track_caller]
pub fn assert_same(a: &Pairs, b: &Pairs, options: &Options) {
    let context = format!("{:?} against {:?} with {options:?}", a.choice, b.choice);
    let (mut a, mut b) = (a.clone(), b.clone());
    for field in &FIELDS {
        let [a, b] = [&mut a, &mut b].map(|pairs| field.take(pairs, options).entries());
        let close = a.iter().zip(&b).all(|(a, b)| (a - b).abs() < 1e-9 * (1.0 + a.abs()));
        assert!(a.len() == b.len() && close, "{}: {context}", field.name);
    }
}

fn variants() -> impl Iterator<Item = Options> {
    let (count, share) = (Some(Cut::Count(4)), Some(Cut::Share(0.4)));
    let views = [
        [(0.0, None), (0.0, None)],
        [(0.3, None), (0.6, None)],
        [(0.0, count), (0.0, share)],
        [(0.2, None), (0.0, count)],
        [(0.5, share), (0.5, count)],
    ];
    views.into_iter().flat_map(|views| {
        let views = views.map(|(shrinkage, pca)| ViewOptions { shrinkage, pca }).to_vec();
        [None, Some(2)].map(|k| Options { views: views.clone(), k, ..Options::default() })
    })
}

#[test]
fn the_counterexample_of_the_paper() {
    let matrix = array![
        [1.0, 0.5, 0.5, 0.0],
        [0.5, 1.0, 0.0, 0.0],
        [0.5, 0.0, 1.0, 0.0],
        [0.0, 0.0, 0.0, 1.0]
    ];
    let given = Covariance::new(matrix.view());
    let layout = given.split_at(2).unwrap();
    let input = || Input::from_covariance(given, &layout);
    let pairs: Pairs = solve(&mut input(), &Options::default()).unwrap();
    assert_close(&pairs.correlations, &array![3.0_f64.sqrt().recip(), 0.0], 1e-15);
    assert!((pairs.views[0].map[[0, 0]] + 2.0 * pairs.views[0].map[[0, 1]]).abs() < 1e-14);
    let Bits(bits) = solve(&mut input(), &Options::default()).unwrap();
    assert!((bits - 0.5 * 1.5_f64.log2()).abs() < 1e-15);
}

#[test]
fn every_route_gives_every_field_alike() {
    for (n, p, q) in [(300, 9, 6), (30, 50, 6), (30, 300, 45)] {
        let ((x, y), nuisance) = (related(n, p, q), scattered(n, 2, 4));
        let (x, weights) = (x * 3.0 + 10.0, Array1::from_shape_fn(n, |row| (row % 7) as f64));
        for (confounded, weighted) in [(false, false), (true, false), (true, true), (false, true)] {
            let views = vec![Table::new("x", x.view()), Table::new("y", y.view())];
            let rows =
                Rows::with_confounds(views, confounded.then(|| Table::new("c", nuisance.view())));
            let rows = rows.unwrap().weighted(weighted.then(|| weights.view())).unwrap();
            for options in
                variants().filter(|options| n > p || options.is_shrunk() || options.has_pca())
            {
                let options = Options { relative_weights: confounded, ..options };
                let expected = by(Route::SquareRoot, &rows, &options);
                let mut routes = vec![Route::Wide];
                // With fewer rows than pairs of columns, only a root tells where the pairs end.
                routes.extend((n > q || options.k.is_some()).then_some(Route::Eigenvalues));
                routes.extend((routes.len() > 1 && !options.has_pca()).then_some(Route::Cholesky));
                routes.extend(
                    lanes::suits_lanes(rows.layout(), &options)
                        .then_some(Route::Lanes)
                        .filter(|_| n > p),
                );
                for route in routes {
                    assert_same(&by(route, &rows, &options), &expected, &options);
                }
            }
        }
    }
}

#[test]
fn every_route_gives_a_shared_map_alike() {
    for (n, width, shrinkage, pca) in
        [(200, 6, 0.0, None), (20, 70, 0.4, None), (20, 70, 0.0, Some(Cut::Count(5)))]
    {
        let mut z = scattered(n, width, 1);
        z.accumulate_axis_inplace(Axis(0), |before, row| *row += 0.7 * before);
        let rows = Rows::lagged(&[Table::new("z", z.view())], 2).unwrap();
        let views = vec![ViewOptions { shrinkage, pca }; 2];
        let options = Options { reversible: true, k: Some(4), views, ..Options::default() };
        for route in [Route::Eigenvalues, Route::Wide] {
            assert_same(
                &by(route, &rows, &options),
                &by(Route::SquareRoot, &rows, &options),
                &options,
            );
        }
    }
}

#[test]
fn the_choice_of_route_names_its_reason() {
    let choice = |x: &Array2<f64>, y: &Array2<f64>, options: &Options| {
        let Choice { route, reason } = fit::<Pairs>(&rows(x, y), options).unwrap().choice;
        (route, reason)
    };
    let (plain, (x, y)) = (Options::default(), related(100, 12, 8));
    assert_eq!(choice(&x, &y, &plain), (Route::Cholesky, Reason::Quickest));
    let exact = concatenate![Axis(1), y, x.slice(s![.., ..1])];
    assert_eq!(
        choice(&x, &exact, &plain),
        (Route::SquareRoot, Reason::After(Obstacle::NearlyExactPair))
    );
    let close = concatenate![Axis(1), x, &x.slice(s![.., ..1]) + scattered(100, 1, 9) * 1e-4];
    assert_eq!(
        choice(&close, &y, &plain),
        (Route::SquareRoot, Reason::After(Obstacle::NearlyDependent))
    );
    let (x, y) = related(20, 90, 3);
    assert_eq!(
        choice(&x, &y, &plain.with_shrinkage(&[0.5; 2])),
        (Route::Wide, Reason::MoreColumnsThanRows)
    );
    assert_eq!(choice(&y, &scattered(20, 2, 5), &plain), (Route::Lanes, Reason::Quickest));
}

#[test]
fn every_route_drops_the_same_redundant_columns() {
    let ((x, y), options) = (related(3000, 40, 30), Options::default());
    let plain: Pairs = fit(&rows(&x, &y), &options).unwrap();
    let sum = x.sum_axis(Axis(1)).insert_axis(Axis(1));
    let padded = concatenate![
        Axis(1),
        &x.slice(s![.., ..1]) * 3.0,
        x,
        sum,
        Array2::from_elem((3000, 1), 0.1)
    ];
    let rows = rows(&padded, &y);
    let expected = by(Route::SquareRoot, &rows, &options);
    assert_eq!(expected.views[0].rank, 40);
    assert_close(&expected.correlations, &plain.correlations, 1e-13);
    let (moments, precision) =
        (rows.moments(&Preconditioner::default()).unwrap(), rows.precision());
    let from_moments: Pairs =
        solve(&mut Input::from_moments(&moments, &precision, rows.layout()), &options).unwrap();
    assert_eq!(from_moments.choice.route, Route::Eigenvalues);
    for pairs in
        [from_moments, by(Route::Cholesky, &rows, &options), by(Route::Wide, &rows, &options)]
    {
        assert_same(&pairs, &expected, &options);
    }
}

#[test]
fn a_column_that_is_redundant_but_for_one_late_row_is_kept_if_it_matters() {
    let (x, mut y) = related(3000, 40, 30);
    let mut sum = x.sum_axis(Axis(1)).insert_axis(Axis(1));
    sum[[2900, 0]] += 1e-7;
    let padded = concatenate![Axis(1), x, sum];
    let rank = |y: &Array2<f64>| {
        fit::<Pairs>(&rows(&padded, y), &Options::default()).unwrap().views[0].rank
    };
    assert_eq!(rank(&y), 40);
    y[[2900, 0]] += 30.0;
    assert_eq!(rank(&y), 41);
}

#[test]
fn delays_give_the_pairs_of_explicit_copies() {
    let (x, y) = related(200, 3, 2);
    let part = |table, table_width, delays: &[isize]| Part {
        table,
        table_width,
        transform: Transform::Delays(delays.to_vec()),
    };
    let layout = Layout::of_parts(vec![part(0, 3, &[0, 2, -1]), part(1, 2, &[1])], None);
    let delayed =
        Rows::arranged(layout, [vec![Table::new("x", x.view()), Table::new("y", y.view())]]);
    let copies = concatenate![
        Axis(1),
        x.slice(s![2..199, ..]),
        x.slice(s![..197, ..]),
        x.slice(s![3.., ..])
    ];
    let (later, options) = (y.slice(s![1..198, ..]).to_owned(), Options::default());
    assert_same(
        &fit(&delayed.unwrap(), &options).unwrap(),
        &fit(&rows(&copies, &later), &options).unwrap(),
        &options,
    );
}

#[test]
fn any_number_of_views_are_whitened_alike_on_every_route() {
    let tables = [scattered(80, 3, 1), scattered(80, 5, 2), scattered(80, 4, 3)];
    let rows =
        Rows::new(tables.iter().map(|table| Table::new("view", table.view())).collect()).unwrap();
    let (options, last_two) = (Options::default(), self::rows(&tables[1], &tables[2]));
    let expected = fit::<Pairs>(&last_two, &options).unwrap().correlations;
    for route in [Route::Cholesky, Route::Eigenvalues, Route::SquareRoot, Route::Wide] {
        let choice = Choice { route, reason: Reason::Forced };
        let whitened = choice.whiten(&mut Input::from_source(&rows), &options).unwrap();
        assert_close(
            &crate::linalg::svd(&whitened.cross(1, 2), 4).unwrap().values,
            &expected,
            1e-13,
        );
    }
}
