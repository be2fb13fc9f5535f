//! Walking a directory for checkpoints and pointers.
//!
//! A run may hold very many files. So they are sorted by their names first, and then only the
//! newest of each family are looked at, until one can be used.

mod contents;
mod context;
mod directory;
mod file_family;
mod links;
mod listing;
mod saves;
mod single;
mod walk;

pub use contents::Contents;
pub use context::{Context, Found, Incomplete};
pub use links::may_lead_to_output;
pub use single::{check_one, is_one_checkpoint};
pub use walk::scan;
