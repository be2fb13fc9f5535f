//! The names in one directory.

use std::io;
use std::path::{Path, PathBuf};

use slurmline_core::fresh;

/// What a directory holds. Pipes, devices and names that are not text are left out.
#[derive(Default)]
pub struct Listing {
    pub dir: PathBuf,
    /// Each of the three lists is sorted.
    pub files: Vec<String>,
    pub directories: Vec<String>,
    pub links: Vec<String>,
}

impl Listing {
    /// Lists `dir`. On the usual file systems, that needs no call for each entry.
    pub fn read(dir: &Path) -> io::Result<Self> {
        let mut listing = Self {
            dir: dir.to_owned(),
            ..Self::default()
        };
        for entry in fresh::read_dir(dir)? {
            let entry = entry?;
            let Ok(name) = entry.file_name().into_string() else {
                continue;
            };
            let kind = entry.file_type()?;
            if kind.is_file() {
                listing.files.push(name);
            } else if kind.is_dir() {
                listing.directories.push(name);
            } else if kind.is_symlink() {
                listing.links.push(name);
            }
        }
        listing.files.sort_unstable();
        listing.directories.sort_unstable();
        listing.links.sort_unstable();
        Ok(listing)
    }

    /// All its names.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        let all = self.files.iter().chain(&self.directories);
        all.chain(&self.links).map(String::as_str)
    }

    /// Whether it has a regular file of this name.
    pub fn has_file(&self, name: &str) -> bool {
        let found = self.files.binary_search_by(|file| file.as_str().cmp(name));
        found.is_ok()
    }
}
