//! Jobs whose batch script the user wrote, and which call `slurm-run` from it.

mod adopt;
mod earlier;
mod prepare;

pub use adopt::AdoptOptions;
pub use prepare::{Prepared, current_allocation, prepare, warn_unless_executed};
