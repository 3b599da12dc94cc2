use ndarray::{Array1, Array2, Axis, concatenate, s};

use super::plan::Plan;
use crate::linalg::testing::{assert_close, scattered};
use crate::rows::{Layout, Missing, Part, Rows, Table, Transform};

/// The widths of two tables, and the delays of each.
fn cases() -> Vec<([usize; 2], [Vec<isize>; 2])> {
    vec![
        ([9, 5], [(0..4).collect(), vec![0]]),
        ([12, 3], [vec![7, -2, 0, 7], vec![-30, 1]]),
        ([1, 2], [(-70..30).collect(), (3..40).rev().collect()]),
        ([6, 4], [(1..=32).collect(), (0..16).collect()]),
    ]
}

fn layout(widths: [usize; 2], delays: &[Vec<isize>; 2]) -> Layout {
    let part = |table: usize| Part {
        table,
        table_width: widths[table],
        transform: Transform::Delays(delays[table].clone()),
    };
    Layout::of_parts(vec![part(0), part(1)], None)
}

/// The covariance of explicit copies in two passes, and the rows behind it.
fn by_copies(
    runs: &[[Array2<f64>; 2]],
    layout: &Layout,
    weights: &Array1<f64>,
) -> (Array2<f64>, usize) {
    let [before, after] = layout.reach().map(|rows| rows as isize);
    let copies = |run: &[Array2<f64>; 2]| {
        let end = (run[0].nrows() as isize - after).max(before);
        let copy = |(part, delay): (&Part, isize)| {
            run[part.table].slice(s![before - delay..end - delay, ..])
        };
        concatenate(Axis(1), &layout.copies().map(copy).collect::<Vec<_>>()).unwrap()
    };
    let all: Vec<Array2<f64>> = runs.iter().map(copies).collect();
    let all =
        concatenate(Axis(0), &all.iter().map(|rows| rows.view()).collect::<Vec<_>>()).unwrap();
    let counts = |&row: &usize| weights[row] > 0.0 && !all.row(row).sum().is_nan();
    let kept = all.select(Axis(0), &(0..all.nrows()).filter(counts).collect::<Vec<_>>());
    let shifted = &kept - &kept.row(kept.nrows() / 2);
    let centred = &shifted - &shifted.mean_axis(Axis(0)).unwrap();
    (centred.t().dot(&centred) / (kept.nrows() - 1) as f64, kept.nrows())
}

#[test]
fn both_ways_match_explicit_copies_with_runs_gaps_and_outliers() {
    let mut ways = [0; 2];
    for ((widths, delays), filtered) in
        cases().into_iter().flat_map(|case| [(case.clone(), false), (case, true)])
    {
        let layout = layout(widths, &delays);
        let mut runs = [9001, 130, 700, 4100]
            .map(|len| [0, 1].map(|i| scattered(len, widths[i], len + i) + 1e6));
        (runs[0][0][[0, 0]], runs[3][1][[4099, 1]], runs[3][0][[4099, 0]]) = (1e12, -1e12, 1e12);
        if filtered {
            (runs[0][1][[5000, 0]], runs[2][0][[3, 0]], runs[3][0][[140, 0]]) =
                (f64::NAN, f64::NAN, f64::NAN);
        }
        let tables = runs.iter().map(|run| run.iter().map(|t| Table::new("z", t.view())).collect());
        let rows = Rows::arranged(layout.clone(), tables).unwrap();
        let weights =
            Array1::from_shape_fn(rows.len(), |row| f64::from(!filtered || row / 300 != 7));
        let rows = match filtered {
            true => rows.with_missing(Missing::Drop).weighted(Some(weights.view())).unwrap(),
            false => rows,
        };
        let plan = Plan::new(&layout, rows.len()).unwrap();
        ways[usize::from(plan.fft_block(3000, rows.len()).is_some())] += 1;

        let moments = super::sum(&rows, 0..rows.len()).unwrap().unwrap();
        let (expected, count) = by_copies(&runs, &layout, &weights);
        assert_eq!(moments.rows, count as u64);
        let std = expected.diag().sqrt();
        let standardised = |matrix: Array2<f64>| matrix / &std / std.view().insert_axis(Axis(1));
        assert_close(&standardised(moments.into_covariance()), &standardised(expected), 1e-12);
    }
    assert_eq!(ways, [4, 4]);
}
