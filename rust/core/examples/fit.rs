//! Finds the one signal that two noisy views share: `cargo run --release -p ppa-core --example fit`

use ndarray::Array2;
use ppa_core::rows::{Rows, Table};
use ppa_core::solve::{self, Pairs};
use ppa_core::whiten::Options;
use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;
use rand_xoshiro::Xoshiro256PlusPlus;

fn main() -> ppa_core::Result<()> {
    let mut generator = Xoshiro256PlusPlus::seed_from_u64(0);
    let mut normal = |columns| {
        Array2::<f64>::from_shape_simple_fn((100_000, columns), || generator.sample(StandardNormal))
    };
    // Every column is the signal plus noise of its own.
    let signal = normal(1);
    let (x, y) = (normal(3) + &signal, normal(2) + &signal);

    let rows = Rows::new(vec![Table::new("x", x.view()), Table::new("y", y.view())])?;
    let found: Pairs = solve::fit(&rows, &Options::default())?;

    println!("correlations: {:.3} (in theory, 0.707 and 0)", found.correlations);
    println!("mutual information: {:.3} bits (in theory, 0.5)", found.mutual_information());
    println!("first pair's map of x: {:.3}", found.views[0].map.row(0));
    Ok(())
}
