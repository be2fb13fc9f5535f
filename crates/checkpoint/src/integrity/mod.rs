//! Whether a checkpoint was written to its end.
//!
//! An error from here means that something could not be read, which says nothing against it.

mod directory;
mod file;

pub use directory::{Contents, TRAINER_STATE};
pub use file::check_file;
