//! Beyond Gaussian data: pairs of nonlinear features, and a bound on the bits of any distribution.
//!
//! Both judge what they fit on held-out rows. The caller says which rows go together, as `folds`:
//! lists of the rows that count.

mod bases;
mod bound;
mod expansion;
mod fit;
mod judge;

pub use bases::Kind;
pub use bound::{Bound, information_bound, normal_scores};
pub use expansion::Functions;
pub use fit::{NonlinearPairs, Settings, fit_nonlinear};
