//! Reading the logs of jobs, in constant memory.
//!
//! Each rank has one log, which all attempts append to. A part of a log is a range of its bytes.

mod follower;
mod section;
mod select;
mod tail;

pub use follower::{Follower, Sink};
pub use select::{LogRequest, Ranks, first_ranks, no_log_error, requested};
pub use tail::{LogTail, failure_tails};
