//! Keeping a snapshot from those who may not read the project.
//!
//! A file's copy gets the file's own mode. That leaves the directories, and files that only a group
//! may read, since their copies may belong to another group.

use std::io;
use std::path::Path;

use rayon::prelude::*;
use slurmline_core::audience::Audience;
use slurmline_core::files;

use super::listing::{Entry, Kind, Stat};

const GROUP_MAY_READ: u32 = 0o040;
const OTHERS_MAY_READ: u32 = 0o004;

/// Closes the directories of `snapshot` as far as those of the project at `source` are closed.
///
/// They are no part of a snapshot's id, so this is also for a snapshot that is used again.
pub fn restrict_dirs(source: &Path, snapshot: &Path, entries: &[Entry]) -> io::Result<()> {
    Audience::for_copy(source, snapshot)?.restrict(snapshot)?;
    let dirs = entries
        .par_iter()
        .filter(|entry| matches!(entry.kind, Kind::Dir));
    dirs.try_for_each(|dir| restrict_entry(source, snapshot, &dir.path))
}

/// Closes the copy of the file `path` to its group, if that may not read the original.
pub fn restrict_file(source: &Path, snapshot: &Path, path: &Path, stat: &Stat) -> io::Result<()> {
    if stat.mode & (GROUP_MAY_READ | OTHERS_MAY_READ) == GROUP_MAY_READ {
        restrict_entry(source, snapshot, path)?;
    }
    Ok(())
}

fn restrict_entry(source: &Path, snapshot: &Path, path: &Path) -> io::Result<()> {
    // The original may have been removed since it was listed.
    let audience = files::optional(Audience::of_entry(&source.join(path)))?;
    audience
        .unwrap_or(Audience::Owner)
        .restrict(&snapshot.join(path))
}
