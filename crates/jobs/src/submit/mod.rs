//! Submitting jobs.
//!
//! [`Plan::new`] resolves and checks every job, and changes nothing. Then [`submit`] queues them,
//! or [`preview`] shows what it would queue.

mod after;
mod arrays;
mod batch;
mod claim;
mod enqueue;
mod fixed_dirs;
mod marked;
mod once;
mod plan;
mod progress;
mod queue;
mod repeats;
mod resumes;
mod steps;
mod turns;
mod unsubmitted;

pub use plan::{Plan, SubmitOptions};
pub use progress::{Observer, Submitted};
pub use steps::{Preview, foreground_run, preview, submit};

pub use crate::planned::PlannedJob;
pub use plan::allocation_of_shell;
