//! Describing the job that continues an ended one. Start at [`Resumer`].

mod dependents;
mod fitness;
pub(crate) mod names;
mod old_job;
mod options;
mod record;
mod replace;
mod resumer;
mod start;
mod teammate;

pub use options::ResumeOptions;
pub use resumer::Resumer;
