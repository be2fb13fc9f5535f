//! `slurm-submit`: check every job, then queue them.

mod args;
mod printer;
mod program;
mod summary;

pub use args::Args;
pub(crate) use args::SubmitArgs;
pub use program::run;
pub(crate) use program::submit;
