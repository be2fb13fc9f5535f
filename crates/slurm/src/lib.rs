//! The only code that runs or parses Slurm.
//!
//! It asks for named columns as text, about all jobs in one call, and never passes users' text
//! through a shell.

pub mod accounting;
pub mod allocation;
pub mod client;
pub mod environment;
pub mod hostlist;
pub mod queue;
pub mod sbatch;
pub mod script;
pub mod srun;
pub mod state;
pub mod task;
