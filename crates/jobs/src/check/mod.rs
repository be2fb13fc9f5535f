//! What is checked before a job is queued, when a mistake costs a second and not a day.

mod checker;
mod command;
mod placeholders;
mod places;
mod program;
mod scripts;
mod settings;
mod snapshot;
mod warnings;

pub use checker::CheckLevel;
pub(crate) use checker::Checker;
pub(crate) use snapshot::SnapshotChecker;
