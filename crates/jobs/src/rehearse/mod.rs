//! Proving that a job can resume, before it is queued.
//!
//! A **rehearsal** is a short job with the real one's command and shape, in a scratch run
//! directory. Its supervisor interrupts the trainer once it has saved, and starts it again.

mod changed_files;
mod isolation;
mod proof;
mod scratch;
mod short_job;
mod steps;
mod verdict;

pub use proof::Proof;
pub use steps::{Caller, RehearseOptions, Rehearsed, rehearse};
