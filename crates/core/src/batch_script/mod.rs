//! A user's own sbatch script as a job.

mod directives;
mod read;
mod words;

pub use read::{Scripts, has_directives, wrapping};
