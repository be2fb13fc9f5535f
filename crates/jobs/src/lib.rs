//! What the programs do: checking, submitting, resuming, finding, following and cancelling jobs.

#![warn(missing_docs)]

pub mod after_values;
mod awaited;
pub mod cancel;
pub mod cargo;
pub mod check;
pub mod checkpoints;
pub mod clean;
mod continuation;
pub mod details;
pub mod end;
pub mod follow;
pub mod hand_written;
mod indexed;
pub mod job_ref;
pub mod killed_supervisor;
pub mod label;
pub mod listing;
pub mod local;
pub mod logs;
pub mod lookup;
pub mod metric;
mod near_miss;
pub mod not_loaded;
pub mod owner;
mod planned;
mod prerequisites;
pub mod ranking;
pub mod records;
pub mod rehearse;
pub mod resubmit;
pub mod resume;
pub mod resume_hint;
pub mod scheduler;
mod shell;
pub mod snapshot;
pub mod staging;
pub mod status;
pub mod submit;
pub mod sweep;
pub mod task_env;
pub mod timeline;
pub mod usage;
pub mod wait;

#[cfg(test)]
mod testing;
