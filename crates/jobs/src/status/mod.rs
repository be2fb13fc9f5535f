//! The state of jobs: from their own files if those say that they have ended, else from their
//! scheduler.
//!
//! However many jobs there are, each scheduler gets one query, and none about runs that are known
//! to have ended.

mod read;
mod summary;
mod watch;

pub use read::{as_recorded, of};
pub(crate) use read::{remember, was_reported_ended};
pub use summary::Status;
pub use watch::Watch;
