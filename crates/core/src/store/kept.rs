//! Our files among the copies that are kept of a run's checkpoints.

use std::path::{Path, PathBuf};

/// The paths inside one last good copy.
#[derive(Clone, Copy, Debug)]
pub struct CopyDir<'a>(&'a Path);

impl<'a> CopyDir<'a> {
    /// Treats `dir` as a last good copy.
    pub fn new(dir: &'a Path) -> Self {
        Self(dir)
    }

    /// The directory that holds the copied files.
    pub fn files(self) -> PathBuf {
        self.0.join("files")
    }

    /// Lists the copied files, with their sizes and times.
    pub fn contents(self) -> PathBuf {
        self.0.join("contents.json")
    }

    /// Says what has been learnt about the original since it was copied.
    pub fn note(self) -> PathBuf {
        self.0.join("note.json")
    }
}

/// Says that the checkpoint in the directory `not_loaded` is to be put back in its place.
pub fn put_back_order(not_loaded: &Path) -> PathBuf {
    not_loaded.join(".put-back")
}
