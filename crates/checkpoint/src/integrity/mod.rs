//! Whether a file was written to its end.
//!
//! An error from here means that something could not be read, which says nothing against it.

mod checker;
mod file;
mod hdf5;
mod open_file;
mod pickle;
mod zip;

pub use checker::{Checker, Stat};
pub use open_file::Finding;
