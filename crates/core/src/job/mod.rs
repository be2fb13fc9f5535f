//! What a job is.
//!
//! A [`JobSpec`] is what the user asked for. [`Resolver`](crate::resolve::Resolver) adds the flags,
//! profiles and config files to it, which gives a [`Job`] with typed [`Settings`]. Once submitted,
//! that is the [`StoredJob`] of a [`Run`](crate::run::Run).

mod default_arguments;
mod name;
mod program;
mod resolved;
mod settings;
mod shape;
mod spec;
mod stored;
mod warning;

pub use default_arguments::{missing_defaults, typed_value};
pub use name::MAX_NAME_BYTES;
pub use program::{Program, SHELLS, is_python};
pub use resolved::Job;
pub use settings::Settings;
pub use shape::Shape;
pub use spec::JobSpec;
pub use stored::StoredJob;
pub use warning::warning_time;
