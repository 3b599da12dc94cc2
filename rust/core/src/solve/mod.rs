//! The solvers, which turn whitened views into a model, and the ways of calling them.

mod components;
pub mod fields;
mod finish;
mod fit;
mod information;
pub(crate) mod lanes;
mod model;
mod pairs;
mod pairwise;
mod retained;
mod reversible;
mod sparse;
pub mod stack;
mod views;

pub use components::{PrincipalComponents, principal_components};
pub(crate) use fit::solver_flops;
pub use fit::{fit, solve};
pub use information::bias_in_bits;
pub use model::{Answer, Bits, Pairs, View};
pub(crate) use pairs::pair_count;
pub use pairwise::{Pairwise, pairwise};
pub use retained::{retained_frontiers, retained_information};
pub use sparse::{SparsePairs, sparse_pairs};
pub use views::{Components, shared_map, views};

#[cfg(test)]
mod tests;
