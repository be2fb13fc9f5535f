//! One attempt, from the launch of its wrappers to the verdict on how it ended.
//!
//! Each reason to stop an attempt has a file of its own, and states what it wants as a
//! `StopRequest`. `reasons.rs` combines them, and `phases.rs` carries the result out.
//! `observer.rs` knows what the trainer loads and saves, so that no stop lands in a save.

mod by_hand;
mod cancel;
mod concluding;
mod crash;
mod ending;
mod escalation;
mod last_save;
mod news;
mod node_check;
mod observer;
mod phases;
mod ranks;
mod reasons;
mod rehearsal;
mod saves;
mod stall;
mod stop;
mod teardown;
mod time_limit;
mod verdict;

pub use phases::{Attempt, AttemptPhase};
