//! Finding what no live or resumable run needs, and removing it.
//!
//! A run can be resumed for as long as it has its directory, also one that has finished. So a
//! submission, and the code that it froze, can go only once the user has removed those directories.
//! What cannot be read counts as needed.

mod census;
mod in_runs;
mod in_use;
mod item;
mod moved;
mod needs;
mod plan;
mod roots;

pub use item::{Item, Kind};
pub use plan::Plan;
pub use roots::Scope;
