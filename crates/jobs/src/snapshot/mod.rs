//! Giving jobs a copy of their code. The copying itself is done by `slurmline_tree`.

mod diff;
mod recipe;
mod records;
mod taker;

pub use diff::{Differences, differences};
pub use records::{SnapshotOptions, add_to_records, list};
pub(crate) use taker::SnapshotTaker;
