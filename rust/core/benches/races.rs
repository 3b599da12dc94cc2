//! Races each of our own routines against the library's, or against the general path, on whole calls.
//!
//! `make races` runs it; names on the command line choose some. The gain is the time with the
//! shortcut switched off over the time with it on. It fails if a shortcut's best gain is under a fifth.

use std::hint::black_box;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use ndarray::{Array1, Array2, Axis, ShapeBuilder, concatenate, s};
use ppa_core::linalg::{gram, scatter, spectral_radius};
use ppa_core::nonlinear;
use ppa_core::process::{Names, Simulator, lyapunov};
use ppa_core::rows::{Affine, Layout, Missing, Panel, Part, Rows, Table, Transform};
use ppa_core::runtime::shortcut::Shortcut;
use ppa_core::solve::{Bits, Pairs, fit, solve};
use ppa_core::stream::{Memory, Settings, Stream};
use ppa_core::whiten::{Covariance, Input, Options};

const LEAST_GAIN: f64 = 1.2;
const NAMES: Names = Names { transition: "a", noise: "q" };

type Call = (String, Box<dyn FnMut()>);

fn random(rows: usize, columns: usize, seed: usize) -> Array2<f64> {
    Array2::from_shape_fn((rows, columns), |(i, j)| scatter((seed << 40) + i * columns + j))
}

fn call<T>(work: String, mut job: impl FnMut() -> T + 'static) -> Call {
    (work, Box::new(move || drop(black_box(job()))))
}

fn fit_of(what: &str, x: Array2<f64>, q: usize, options: Options) -> Call {
    let y = random(x.nrows(), q, 2);
    call(format!("fit, {} × ({}+{q}){what}", x.nrows(), x.ncols()), move || {
        let rows = Rows::new(vec![Table::new("x", x.view()), Table::new("y", y.view())]).unwrap();
        fit::<Pairs>(&rows, &options).unwrap()
    })
}

fn plain_fit(n: usize, p: usize) -> Call {
    fit_of("", random(n, p, 1), p, Options::default())
}

fn ill_conditioned_fit(n: usize, p: usize) -> Call {
    let grades = Array1::logspace(10.0, 0.0, -5.0, p);
    fit_of(
        ", ill-conditioned",
        (random(n, p, 1) * grades).dot(&random(p, p, 3)),
        p,
        Options::default(),
    )
}

fn covariance(p: usize, bits_only: bool) -> Call {
    let matrix = gram(&random(2 * p, 6 * p, 1));
    call(
        format!("{}, {p}+{p}", if bits_only { "bits of a covariance" } else { "covariance" }),
        move || {
            let given = Covariance::new(matrix.view());
            let (layout, options) = (given.split_at(p).unwrap(), Options::default());
            let mut input = Input::from_covariance(given, &layout);
            match bits_only {
                true => solve::<Bits>(&mut input, &options).unwrap().0,
                false => solve::<Pairs>(&mut input, &options).unwrap().correlations[0],
            }
        },
    )
}

fn encode(n: usize, p: usize, k: usize, by_columns: bool) -> Call {
    let mut x = Array2::zeros((n, p).set_f(by_columns));
    x.assign(&random(n, p, 1));
    let (map, centre, offset) = (random(k, p, 2), Array1::zeros(p), Array1::zeros(k));
    call(format!("encode, {n} × {p}, k = {k}"), move || {
        let rows = Rows::new(vec![Table::new("x", x.view())]).unwrap();
        let affine = Affine { centre: centre.view(), matrix: map.view(), offset: offset.view() };
        affine.apply(&rows).unwrap()
    })
}

fn frame(n: usize, p: usize) -> Call {
    let columns: Vec<_> = (0..2 * p).map(|j| random(n, 1, j)).collect();
    call(format!("fit, {n} × ({p}+{p}), separate columns"), move || {
        let table = |columns| Table::from_panels("x", panels(columns), None).unwrap();
        fn panels(columns: &[Array2<f64>]) -> Vec<Panel<'_>> {
            columns.iter().map(|column| Panel::new(column.view())).collect()
        }
        fit::<Pairs>(
            &Rows::new(columns.chunks(p).map(table).collect()).unwrap(),
            &Options::default(),
        )
        .unwrap()
    })
}

fn lagged(n: usize, d: usize) -> Call {
    let z = random(n, d, 1);
    call(format!("lagged fit, {n} × {d}"), move || {
        fit::<Pairs>(&Rows::lagged(&[Table::new("z", z.view())], 10).unwrap(), &Options::default())
            .unwrap()
    })
}

fn delayed(n: usize, d: usize, lags: isize) -> Call {
    let z = random(n, d, 1);
    call(format!("{n} × {d} against {lags} lags"), move || {
        let part = |delays| Part { table: 0, table_width: d, transform: Transform::Delays(delays) };
        let layout = Layout::of_parts(vec![part((1..=lags).collect()), part(vec![0])], None);
        let rows = Rows::arranged(layout, [vec![Table::new("z", z.view())]]).unwrap();
        fit::<Pairs>(&rows, &Options::default()).unwrap()
    })
}

fn kernel_fit(n: usize, p: usize) -> Call {
    let (x, y) = (random(n, p, 1), random(n, p, 2));
    let folds: Vec<Vec<usize>> = (0..5).map(|i| (i * n / 5..(i + 1) * n / 5).collect()).collect();
    let settings = nonlinear::Settings {
        kind: nonlinear::Kind::Kernel,
        features: 256,
        k: 3,
        bandwidth: None,
        shrinkage: None,
        lagged: false,
        reversible: false,
        independent_rows: n as f64,
        seed: 0,
    };
    call(format!("kernel fit, {n} × ({p}+{p})"), move || {
        let rows = Rows::new(vec![Table::new("x", x.view()), Table::new("y", y.view())]).unwrap();
        nonlinear::fit_nonlinear(&rows, None, &folds, &settings).unwrap()
    })
}

fn stream(chunk: usize) -> Call {
    let (x, y) = (random(64 * chunk, 16, 1), random(64 * chunk, 16, 2));
    call(format!("640 updates of {chunk} × (16+16)"), move || {
        let layout = Layout::new([16; 2], None);
        let settings = Settings::new(layout, Memory::Forever, Missing::Refuse, None).unwrap();
        let mut stream = Stream::new(settings);
        for rows in (0..640).map(|i| i % 64 * chunk).map(|first| s![first..first + chunk, ..]) {
            assert!(stream.try_update(&[x.slice(rows).into(), y.slice(rows).into()]).unwrap());
        }
    })
}

fn transition(states: usize) -> Array2<f64> {
    let a = random(states, states, 1);
    &a * (0.97 / spectral_radius(&a).unwrap())
}

fn stationary(states: usize) -> Call {
    let (a, q) = (transition(states), gram(&random(states, states, 2)));
    call(format!("Lyapunov, {states} states"), move || {
        lyapunov(a.view(), q.view(), f64::EPSILON, NAMES).unwrap()
    })
}

fn simulate(steps: usize, states: usize) -> Call {
    let (a, q) = (transition(states), Array2::eye(states));
    let c = lyapunov(a.view(), q.view(), f64::EPSILON, NAMES).unwrap();
    let simulator =
        Simulator::new(a.view(), q.view(), c.view(), Array1::zeros(states).view()).unwrap();
    call(format!("simulate, {steps} × {states}"), move || {
        let mut out = vec![0.0; steps * states];
        simulator.fill(&mut out, steps, 0, None).unwrap();
        out
    })
}

fn calls(shortcut: Shortcut) -> Vec<Call> {
    match shortcut {
        Shortcut::Helpers => vec![
            covariance(128, false),
            covariance(256, false),
            stationary(200),
            plain_fit(4000, 16),
        ],
        Shortcut::TiledProduct | Shortcut::PackedProduct => {
            vec![covariance(256, false), covariance(1024, false), plain_fit(10_000, 512)]
        }
        Shortcut::BlockedCholesky => {
            vec![
                covariance(256, true),
                covariance(1024, true),
                fit_of("", random(2000, 1000, 1), 8, Options::default()),
            ]
        }
        Shortcut::Eigensolver | Shortcut::LayeredSvd => {
            [32, 256, 1024].map(|p| covariance(p, false)).into()
        }
        Shortcut::SmallProduct => vec![plain_fit(1_000_000, 16), plain_fit(100_000, 128)],
        Shortcut::Substitution => {
            vec![ill_conditioned_fit(500_000, 16), ill_conditioned_fit(50_000, 128)]
        }
        Shortcut::Exponential => vec![kernel_fit(100_000, 8), kernel_fit(100_000, 2)],
        Shortcut::GatheredColumns => vec![frame(1_000_000, 16)],
        Shortcut::EncodeInPlace => vec![encode(500_000, 64, 8, false), encode(10, 16, 8, false)],
        Shortcut::EncodeByColumns => {
            vec![encode(1_000_000, 3, 1, false), encode(500_000, 32, 2, true)]
        }
        Shortcut::NarrowMoments => vec![plain_fit(1_000_000, 1), plain_fit(1_000_000, 2)],
        Shortcut::SpareAccumulator => vec![plain_fit(200, 5), plain_fit(20, 2)],
        Shortcut::SharedDelays => vec![lagged(1_000_000, 32), delayed(100_000, 20, 8)],
        Shortcut::SpectralDelays => vec![delayed(100_000, 16, 32), delayed(1_000_000, 2, 200)],
        Shortcut::RedundantColumns => {
            let x = random(200_000, 31, 1);
            let x = concatenate![Axis(1), x, x.sum_axis(Axis(1)).insert_axis(Axis(1))];
            vec![fit_of(
                ", one redundant",
                x.as_standard_layout().into_owned(),
                32,
                Options::default(),
            )]
        }
        Shortcut::NearlySquare => {
            vec![fit_of(
                ", shrunk",
                random(300, 320, 1),
                100,
                Options::default().with_shrinkage(&[0.5; 2]),
            )]
        }
        Shortcut::RepeatedCholesky => vec![ill_conditioned_fit(1000, 256)],
        Shortcut::SingleLane => vec![covariance(4, false), plain_fit(200, 5), covariance(8, false)],
        Shortcut::StreamRun => vec![stream(1), stream(64)],
        Shortcut::NarrowPaths => vec![simulate(1_000_000, 2), simulate(10_000, 1)],
    }
}

/// The least time of one call in a turn, after other threads have gone to sleep.
fn best_time(job: &mut dyn FnMut()) -> f64 {
    std::thread::sleep(Duration::from_millis(20));
    let (start, mut best, mut batch) = (Instant::now(), f64::INFINITY, 1);
    while start.elapsed() < Duration::from_millis(150) {
        let turn = Instant::now();
        (0..batch).for_each(|_| job());
        best = best.min(turn.elapsed().as_secs_f64() / batch as f64);
        batch = (1e-3 / best).ceil() as usize;
    }
    best
}

fn main() -> ExitCode {
    let wanted: Vec<String> =
        std::env::args().skip(1).filter(|name| !name.starts_with('-')).collect();
    let mut unpaid = Vec::new();
    println!("| shortcut | whole call | with | without | gain |\n|---|---|---|---|---|");
    for &shortcut in
        Shortcut::ALL.iter().filter(|s| wanted.is_empty() || wanted.contains(&format!("{s:?}")))
    {
        let mut best_gain = 0.0_f64;
        for (work, mut job) in calls(shortcut) {
            let mut times = [f64::INFINITY; 2];
            for turn in 0..10 {
                Shortcut::switch_off((turn % 2 == 1).then_some(shortcut));
                times[turn % 2] = times[turn % 2].min(best_time(&mut job));
            }
            let [with, without] = times.map(Duration::from_secs_f64);
            println!(
                "| {shortcut:?} | {work} | {with:.1?} | {without:.1?} | {:.2} |",
                times[1] / times[0]
            );
            best_gain = best_gain.max(times[1] / times[0]);
        }
        unpaid.extend((best_gain < LEAST_GAIN).then_some(shortcut));
    }
    if unpaid.is_empty() {
        return ExitCode::SUCCESS;
    }
    eprintln!("These gain under a fifth: {unpaid:?}");
    ExitCode::FAILURE
}
