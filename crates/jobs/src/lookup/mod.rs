//! Finding the jobs that ids, run directories, `last` and records name, from any working directory.
//!
//! Start at [`Finder`].

mod arrays;
mod by_id;
mod directory;
mod finder;
mod last;
mod piped;
mod words;

pub(crate) use arrays::complete_arrays;
pub(crate) use by_id::check_exists;
pub(crate) use directory::mark_done;
pub use finder::Finder;
pub use piped::Found;
