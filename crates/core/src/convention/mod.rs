//! How a trainer names and writes its checkpoints: a `[convention.NAME]` table of a config file.
//!
//! This is only the data. The `checkpoint` crate acts on it, and has the built-in entries.

mod check;
mod entry;
mod pattern;

pub(crate) use check::stored_form;
pub use entry::{Commit, Convention, NamedConventions, Order, Spelling};
pub use pattern::{NamePattern, Names};
