//! Pairs whose maps each use a given number of the variables.
//!
//! A pair has the largest shrunk canonical correlation that a search over such subsets finds. Each
//! later one is sought in what the earlier ones leave.

mod fit;
mod screen;
mod search;
mod side;
mod steps;
mod sweep;

pub use fit::{SparsePairs, sparse_pairs};
