//! The only code that runs or parses Slurm.
//!
//! It asks for named columns as text, about all jobs in one call, and never passes users' text
//! through a shell. What Slurm prints is parsed here, once, so other crates see only types.

#![warn(missing_docs)]

pub mod accounting;
pub mod allocation;
pub mod client;
mod columns;
pub mod conf;
pub mod dependency;
pub mod destination;
pub mod environment;
pub mod error;
pub mod file_pattern;
pub mod hostlist;
mod pass_through;
pub mod queue;
pub mod sbatch;
pub mod script;
pub mod srun;
pub mod state;
pub mod successor;
pub mod task;
#[cfg(test)]
mod testing;
pub mod tracking;
