//! The supervisor's driver: one loop that feeds the machine, and the code behind each effect.

mod batch_log;
mod config;
mod console;
mod event_loop;
mod host;
mod inspect;
mod keeper;
mod launcher;
mod marks;
mod mpi_abort;
mod prepare;
mod repairs;
mod run_directory;

pub use event_loop::supervise;
pub use host::{ForegroundHost, HereHost, Host, LocalHost, SlurmHost};
