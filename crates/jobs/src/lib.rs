//! What the programs do: checking, submitting, resuming, finding, following and cancelling jobs.

pub mod end;
pub mod job_ref;
pub mod local;
pub mod owner;
pub mod scheduler;
pub mod status;
