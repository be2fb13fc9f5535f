//! What a Slurm job does to go on as another job, and to keep its dependents right.
//!
//! See [`slurmline_core::chain`] for how the jobs of one run are recorded.

mod dependents;
mod handover;
mod start;

pub use dependents::release_dependents;
pub use handover::SlurmJob;
pub use start::{Start, before_start};
