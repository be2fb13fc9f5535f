//! Comparing a project with a snapshot of it.

use std::collections::BTreeMap;
use std::fmt;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use walkdir::WalkDir;

use super::hash::hash_file;
use super::listing::{Entry, Kind, Listing};
use super::names::PYTHON_CACHE;

const OWNER_MAY_EXECUTE: u32 = 0o100;

/// What has become of a file since a snapshot. It is displayed as its first letter, as by git.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    /// Only the project has it.
    Added,
    /// Only the snapshot has it.
    Deleted,
    /// It has other contents, is of another kind, or has become executable or ceased to be.
    Modified,
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Added => "A",
            Self::Deleted => "D",
            Self::Modified => "M",
        })
    }
}

/// How the project at `source`, whose `listing` this is, differs from the snapshot in `snapshot`.
pub fn differences(
    source: &Path,
    listing: Listing,
    snapshot: &Path,
) -> Result<BTreeMap<PathBuf, Change>> {
    // Each file of the snapshot counts as deleted until it is found in the project.
    let mut changes = BTreeMap::new();
    for path in files_of(snapshot)? {
        changes.insert(path, Change::Deleted);
    }
    for entry in listing.entries {
        let was_file = changes.remove(&entry.path).is_some();
        if was_file {
            if !is_unchanged(&entry, source, snapshot)? {
                changes.insert(entry.path, Change::Modified);
            }
        } else if !matches!(entry.kind, Kind::Dir) && !is_unchanged(&entry, source, snapshot)? {
            changes.insert(entry.path, Change::Added);
        }
    }
    Ok(changes)
}

/// The files and links in a snapshot, relative to it, without the caches that Python left there.
fn files_of(snapshot: &Path) -> Result<Vec<PathBuf>> {
    let walk = WalkDir::new(snapshot)
        .min_depth(1)
        .into_iter()
        .filter_entry(|entry| !(entry.file_type().is_dir() && entry.file_name() == PYTHON_CACHE));
    let mut files = Vec::new();
    for entry in walk {
        let entry = entry?;
        if !entry.file_type().is_dir() {
            files.push(entry.path().strip_prefix(snapshot)?.to_owned());
        }
    }
    Ok(files)
}

/// Whether the snapshot has the same file or link as `entry`.
fn is_unchanged(entry: &Entry, source: &Path, snapshot: &Path) -> Result<bool> {
    let copy = snapshot.join(&entry.path);
    match &entry.kind {
        Kind::Dir => Ok(false),
        Kind::Link(target) => Ok(fs::read_link(copy).is_ok_and(|copied| copied == *target)),
        Kind::File(stat) => {
            let Ok(copied) = copy.symlink_metadata() else {
                return Ok(false);
            };
            let is_same_mode = copied.mode() & OWNER_MAY_EXECUTE == stat.mode & OWNER_MAY_EXECUTE;
            if !copied.is_file() || !is_same_mode {
                return Ok(false);
            }
            Ok(hash_file(&copy)? == hash_file(&source.join(&entry.path))?)
        }
    }
}
