//! What the programs do: checking, submitting, resuming, finding, following and cancelling jobs.

pub mod cargo;
pub mod check;
pub mod end;
pub mod hand_written;
pub mod job_ref;
pub mod local;
pub mod lookup;
pub mod owner;
mod planned;
pub mod records;
pub mod resume;
pub mod scheduler;
pub mod shell;
pub mod snapshot;
pub mod status;
pub mod submit;
pub mod sweep;
