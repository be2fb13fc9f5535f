//! Copies of code and data, which stay as they are while a job waits and runs.
//!
//! - [`snapshot`] copies a project into a store, and [`code`] shows such a copy to one run.
//! - [`executable`] copies one program.
//! - [`stage`] copies data to a node's own disk.
//!
//! This crate knows nothing of Slurm. Whatever it copies appears complete or not at all.

#![warn(missing_docs)]

pub mod code;
mod dir_handle;
pub mod executable;
mod key;
mod link;
mod progress;
pub mod snapshot;
pub mod stage;
