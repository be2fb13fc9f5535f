//! What the programs do: checking, submitting, resuming, finding, following and cancelling jobs.

pub mod end;
pub mod job_ref;
pub mod local;
pub mod lookup;
pub mod owner;
pub mod records;
pub mod scheduler;
pub mod shell;
pub mod status;
pub mod sweep;
