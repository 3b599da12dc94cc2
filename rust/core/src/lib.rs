//! Principal Pair Analysis: the few numbers from each of two vectors that keep the most mutual
//! information. Also known as canonical correlation analysis, and as VAMP or TICA when lagged.
//!
//! Data flows one way: rows → moments → whitened views → a solver → a model. Each module uses only
//! those in the paragraphs above its own, which `make lint` checks.

pub mod runtime;
pub mod tails;

pub mod kernels;

pub mod linalg;

pub mod rows;

pub mod impute;
pub mod moments;

pub mod whiten;

pub mod solve;

pub mod inference;
pub mod process;
pub mod stream;

pub mod nonlinear;

pub use runtime::error::{Error, Result};
