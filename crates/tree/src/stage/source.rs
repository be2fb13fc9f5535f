//! Something to stage.

use std::ffi::OsStr;
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use anyhow::Result;
use rustix::fs::Access;
use serde::{Deserialize, Serialize};
use slurmline_core::fail;
use walkdir::WalkDir;

use super::unpack;

/// A file, directory or archive to stage.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Source {
    /// An absolute path that every node can read.
    pub path: PathBuf,
    /// It is a tar or tar.gz archive, whose contents are wanted.
    pub unpack: bool,
}

impl Source {
    /// Fails if it cannot be staged, as far as that shows without reading all of it.
    pub fn check(&self) -> Result<()> {
        let is_readable = rustix::fs::access(&self.path, Access::READ_OK).is_ok();
        if !is_readable || !(self.path.is_file() || self.path.is_dir()) {
            fail!(
                "cannot stage {}: it is missing or unreadable",
                self.path.display(),
                hint = "name a file or directory that the nodes can read"
            );
        }
        if self.unpack {
            unpack::check(&self.path)?;
        }
        Ok(())
    }

    /// What its copy is called: `val` for the contents of `val.tar.gz`, else its own name.
    pub(super) fn copy_name(&self) -> &OsStr {
        let Some(name) = self.path.file_name() else {
            return OsStr::new("data");
        };
        if self.unpack
            && let Some(text) = name.to_str()
            && let Some((stem, _extensions)) = text.split_once('.')
            && !stem.is_empty()
        {
            return OsStr::new(stem);
        }
        name
    }

    /// Whether anything in it has changed since the file `marker` was last written.
    /// What cannot be read counts as unchanged.
    pub(super) fn changed_after(&self, marker: &Metadata) -> bool {
        // A link on the way to it may have been pointed at another version of the data.
        for path in self.path.ancestors() {
            if let Ok(link) = path.symlink_metadata()
                && link.is_symlink()
                && is_changed_after(&link, marker)
            {
                return true;
            }
        }
        // The walk would look at a link here itself, and not at what it leads to.
        if let Ok(top) = self.path.metadata()
            && is_changed_after(&top, marker)
        {
            return true;
        }
        for entry in WalkDir::new(&self.path).min_depth(1).into_iter().flatten() {
            if let Ok(file) = entry.metadata()
                && is_changed_after(&file, marker)
            {
                return true;
            }
        }
        false
    }
}

/// This goes by the ctime of `file`, since tools such as rsync and tar set the mtime back.
fn is_changed_after(file: &Metadata, marker: &Metadata) -> bool {
    (file.ctime(), file.ctime_nsec()) > (marker.mtime(), marker.mtime_nsec())
}
