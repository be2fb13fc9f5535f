//! Snapshots: read-only copies of a project, each named by its contents.
//!
//! Start at [`Request`]. Taking a snapshot has two steps. `walk` lists the project, and asks
//! `rules` what to leave out. `store` then finds or builds the copy, with the help of a `cache`.

mod access;
mod build;
mod cache;
mod diff;
mod git;
mod hash;
mod ignore_files;
mod limits;
mod listing;
mod names;
mod request;
mod rules;
mod store;
mod walk;

pub use diff::Change;
pub use limits::Limits;
pub use listing::{Entry, Exclusion, Kind, LeftOut, Listing, Reason, Stat};
pub use names::is_output;
pub use request::{Request, Stored};
