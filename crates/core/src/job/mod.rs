//! What a job is.
//!
//! A [`JobSpec`] is what the user asked for. [`Resolver`](crate::resolve::Resolver) adds the flags,
//! profiles and config files to it, which gives a [`Job`] with typed [`Settings`]. Once submitted,
//! that is the [`StoredJob`] of a [`Run`](crate::run::Run).

mod default_arguments;
mod known_programs;
mod name;
mod program;
mod resolved;
mod running_program;
mod settings;
mod shape;
mod spec;
mod stored;
mod warning;

pub use default_arguments::{missing_defaults, typed_value};
pub use known_programs::ProgramKind;
pub use name::MAX_NAME_BYTES;
pub use program::Program;
pub use resolved::Job;
pub use running_program::kind_of_process;
pub use settings::Settings;
pub use shape::{Shape, tasks_for_gpus};
pub use spec::JobSpec;
pub use stored::StoredJob;
pub use warning::warning_time;
