//! The supervisor's decisions, as a state machine with no clock, file, process or thread.
//!
//! [`Machine::step`] takes one [`Input`] and returns the [`Effect`]s to carry out. An input only
//! adds to what is known. The current phase then looks at all that is known and at the time, and
//! decides. So the order in which news arrives does not matter, and neither does an answer that
//! never comes: every wait has a deadline.
//!
//! Start reading at `job.rs`, which lists the phases and the ways from one to the next.

mod allocation;
mod attempt;
mod bad_nodes;
mod closing;
mod config;
mod context;
mod failed_node;
mod job;
mod journal;
mod keeping;
mod messages;
mod moving;
mod open_attempt;
mod own_fault;
mod policy;
mod preparing;
mod release;
mod restarting;
mod save_pattern;
mod storage_trouble;
mod timed_scan;

pub use config::{Config, RestartMode};
pub use job::{Machine, PhaseName};
pub use messages::{
    Effect, Findings, Input, InspectRequest, LaunchEvent, LauncherSignal, MpiAbort, Preparation,
    PrepareRequest, QueryId, ReadyAttempt, RestartAnswer, RestartRequest, ScanId, ScanReport,
    ScanRequest, StorageError,
};
pub use policy::Budget;
