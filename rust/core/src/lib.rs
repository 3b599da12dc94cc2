//! Principal Pair Analysis: the few numbers from each of two vectors that keep the most mutual
//! information. Also known as canonical correlation analysis, and as VAMP or TICA when lagged.
//!
//! Data flows one way: rows → moments → pairs → whatever is asked of the pairs.

pub mod error;
pub mod linalg;
pub mod memory;
pub mod moments;
pub mod pairs;
pub mod process;
pub mod resample;
pub mod rows;
pub mod simd;
pub mod stack;
pub mod stream;
pub mod threads;

pub use error::{Error, Result};
