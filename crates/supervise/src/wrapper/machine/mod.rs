//! The wrapper's decisions, as a state machine with no clock, file, process or thread.

mod messages;
mod notes;
mod passing_on;
mod poll;
mod rank;
mod requests;
mod roles;
mod stopping;
mod targets;
#[cfg(test)]
mod tests;

pub use messages::{Effect, Input, ProcessInfo, StartError};
pub use rank::Machine;
