//! The record: one line of JSON that describes a job, in a pipe or in a stored file.
//!
//! A [`Record`] is only a form of transport. Code works with a [`JobSpec`](crate::job::JobSpec), a
//! [`Job`](crate::job::Job) or a [`Run`](crate::run::Run), each of which converts to and from it.

mod json;
mod parts;
mod read;
mod schema;

pub use json::{METRIC_KEY, METRIC_SOURCE_KEY, Record, STATUS_KEYS};
pub use parts::{Git, Resume, Snapshot};
pub use schema::schema;
