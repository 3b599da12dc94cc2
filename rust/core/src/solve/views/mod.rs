//! Components that many views share: with a map for each view, or with one map for all.

mod maxvar;
mod scores;
mod shared;

pub use maxvar::views;
pub use scores::Components;
pub(super) use scores::{check_rows, check_views};
pub use shared::shared_map;
