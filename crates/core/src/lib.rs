//! What every slurmline program shares: jobs, their options, and the files that runs keep.
//!
//! This crate runs no program of its own choosing, and knows nothing of Slurm's programs.

#![warn(missing_docs)]

pub mod audience;
pub mod batch_script;
pub mod chain;
pub mod clock;
pub mod config;
pub mod convention;
pub mod error;
pub mod files;
pub mod fresh;
pub mod glob;
pub mod history;
pub mod id;
pub mod index;
pub mod input;
pub mod job;
pub mod manifest;
pub mod options;
pub mod ownership;
pub mod params;
pub mod paths;
pub mod placeholder;
pub mod private;
pub mod process;
pub mod record;
pub mod report;
pub mod resolve;
mod route;
pub mod run;
pub mod sharing;
pub mod shell_text;
pub mod store;
pub mod submission;
pub mod sweep;
#[cfg(test)]
mod testing;
pub mod text;
pub mod units;
pub mod version;
pub mod world;
