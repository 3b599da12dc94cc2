//! More columns than rows: an n × n Gram matrix stands in for a view's covariance, and the columns
//! are read a block at a time.

mod dual;
mod gram;
mod reader;
mod scaling;
mod sparse;

pub(super) use dual::Dual;
pub(super) use gram::unscaled_gram;
pub(super) use reader::{BLOCK_COLUMNS, Reader};
