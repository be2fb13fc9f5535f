//! The last good copy of a checkpoint that its trainer overwrites in place.
//!
//! A kill in such a save destroys the only checkpoint. So each one is copied into the run's
//! `slurmline/last-good/`, and that copy takes its place if it turns out damaged.

mod compare;
mod damage;
mod file_set;
mod keep;
mod not_loaded;
mod place;
mod restore;
mod short;
mod stored;

pub(crate) use damage::Replacements;
pub(crate) use file_set::{FileSet, Stats};
pub(crate) use keep::MAX_HELD_FILES;
pub use keep::Offered;
pub use not_loaded::pending_put_back;
pub use place::LastGood;
