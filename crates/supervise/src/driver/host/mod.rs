//! The back ends, as far as a supervisor can tell them apart.

mod foreground;
mod interface;
mod local;
mod slurm;

pub use foreground::ForegroundHost;
pub use interface::{Host, Started, StartedKind};
pub use local::LocalHost;
pub use slurm::SlurmHost;
