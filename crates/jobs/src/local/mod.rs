//! The local back end: a detached queue that stands in for Slurm until its jobs have ended.
//!
//! Each call of `slurm-submit` starts its own queue. Queues share only the machine's GPUs.

mod admission;
pub(crate) mod after;
mod gpu_claims;
pub mod gpus;
pub mod keeper;
mod queue;
mod started;
mod waiting;

pub use queue::run_queue;
pub use started::JOB_VARIABLE;
