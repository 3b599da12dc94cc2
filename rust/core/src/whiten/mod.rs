//! Whitening each view: from moments or rows to [`WhitenedViews`], which every solver starts from.
//!
//! A [`Route`] names how. The quick routes only certify that no direction is in question; where one
//! is, `rank` decides, on a square root of the covariance. `rules` holds every threshold.

mod columns;
mod confounds;
mod correlation;
mod from_moments;
mod from_roots;
mod input;
mod joint;
mod kernels;
mod options;
mod rank;
mod redundancy;
mod residuals;
mod root;
mod route;
pub mod rules;
mod serial;
mod variables;
mod views;
mod whitening;
mod wide;

pub use columns::Columns;
pub use confounds::Confounds;
pub(crate) use from_roots::by_variables;
pub use input::Input;
pub use joint::{Covariance, Joint};
pub(crate) use kernels::KernelSums;
pub use options::{Cut, Options, Route, ViewOptions};
pub(crate) use residuals::Residuals;
pub(crate) use root::Root;
pub use route::{Choice, Reason};
pub use variables::Variables;
pub use views::{WhitenedView, WhitenedViews};
pub use whitening::Combinations;
