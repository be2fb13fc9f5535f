//! The wrapper's decisions, as a state machine with no clock, file, process or thread.

mod messages;
mod poll;
mod rank;
mod stopping;
mod targets;

pub use messages::{Effect, Input, ProcessInfo, StartError};
pub use rank::Machine;
