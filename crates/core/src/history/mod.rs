//! A run's history: a file of events that only grows.
//!
//! It says how a job ended also where Slurm keeps no accounting.

mod event;
mod file;
mod observed;
mod stall;

pub use event::{
    AttemptEnd, AttemptStart, EndCause, Event, Exclusion, Failure, Outcome, ProgressMark, State,
    UNRECORDED_FAILURE_EXIT_CODE,
};
pub use file::{Attempt, History};
pub use observed::{Observed, SavePattern};
pub use stall::{ProcessState, StalledRank, first_quiet};
