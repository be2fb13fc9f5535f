//! A user's own sbatch script as a job.

mod directives;
mod read;
mod words;

pub use read::{Scripts, forget, has_directives, options_of, wrapping};
