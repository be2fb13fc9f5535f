//! Attempts, signals, the restart policy and the local back end.
//!
//! A supervisor runs in the batch step and starts one wrapper per task. They talk over the tasks'
//! standard streams, never through files, which one node may see long after another wrote them.

mod attempt;
pub mod debug;
mod host;
mod launch;
mod policy;
mod prepare;
mod protocol;
pub mod supervisor;
pub mod task;
mod verdict;

pub use host::Host;
