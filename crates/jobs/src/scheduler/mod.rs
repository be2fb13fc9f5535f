//! What runs jobs: Slurm, or a queue on this machine.
//!
//! Everything that differs between the back ends is behind the [`Scheduler`] trait. To add a back
//! end, implement the trait and name the implementation in [`of`].

mod interface;
mod local;
mod select;
mod slurm;

pub use interface::{
    Answer, Description, NameFallback, Prerequisites, Properties, Question, Request, Scheduler,
    SubmitError,
};
pub use select::{
    Group, choose_backend, describe, for_new_job, group, here, is_fallback, is_taken_here,
    job_id_of, may_be_foreign, of, of_job, of_submission,
};
