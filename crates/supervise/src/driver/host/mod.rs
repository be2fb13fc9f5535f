//! The back ends, as far as a supervisor can tell them apart.

mod foreground;
mod here;
mod interface;
mod local;
mod slurm;
mod step;

pub use foreground::ForegroundHost;
pub use here::HereHost;
pub use interface::{Host, Started, StartedKind};
pub use local::LocalHost;
pub use slurm::SlurmHost;
