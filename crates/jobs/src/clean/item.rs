//! One thing that can be removed.

use std::collections::HashMap;
use std::fmt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::Result;
use fs_err as fs;
use serde::Serialize;
use slurmline_core::{files, fresh, store};
use walkdir::WalkDir;

/// What an item is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    /// An older checkpoint of an ended run.
    Checkpoint,
    /// Our copy of a checkpoint, inside a run directory.
    KeptCopy,
    /// The files of a job or an array in its run root.
    Submission,
    /// A link in the user's index.
    IndexEntry,
    /// A copy of a project's code.
    Snapshot,
    /// A copy of `slurm-run`, or of what Cargo built.
    Program,
}

/// Files or directories that go together.
#[derive(Clone, Debug)]
pub struct Item {
    /// What they are.
    pub kind: Kind,
    /// At least one. The first stands for all.
    pub paths: Vec<PathBuf>,
    /// How much room removing it frees, after the items before it.
    pub bytes: u64,
    /// For what a submit may begin to use again, when it was last used.
    pub(super) used_at: Option<SystemTime>,
    /// The real path of the run directory that it is in, if any. Its paths are then real too.
    pub(super) run_dir: Option<PathBuf>,
}

impl Item {
    pub(super) fn new(kind: Kind, path: PathBuf) -> Self {
        Self {
            kind,
            paths: vec![path],
            bytes: 0,
            used_at: None,
            run_dir: None,
        }
    }

    /// Removes it, and follows no link. False if a submit has begun to use it since it was found.
    pub(super) fn remove(&self) -> Result<bool> {
        for path in &self.paths {
            if !self.is_unused_at(path) {
                return Ok(false);
            }
            // With a new name first, a kill cannot leave a part that looks like the whole.
            let aside = store::temporary_sibling(path);
            if files::optional(fs::rename(path, &aside))?.is_none() {
                continue;
            }
            // A submit that comes later than this finds nothing, and makes a new copy.
            if !self.is_unused_at(&aside) && fs::rename(&aside, path).is_ok() {
                return Ok(false);
            }
            if let Err(failure) = files::remove(&aside) {
                anyhow::bail!("{failure}; what is left of it is in {}", aside.display());
            }
        }
        Ok(true)
    }

    fn is_unused_at(&self, path: &Path) -> bool {
        self.used_at.is_none() || last_use(path).is_none_or(|time| Some(time) == self.used_at)
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// When a directory was made, or last [marked as used](files::mark_used).
pub fn last_use(dir: &Path) -> Option<SystemTime> {
    fresh::symlink_metadata(dir).ok()?.modified().ok()
}

/// Gives each item its size. Snapshots share files, and one frees room only with its last link.
pub fn measure(items: &mut [Item]) {
    let mut links_seen = HashMap::new();
    for item in items {
        let entries = item
            .paths
            .iter()
            .flat_map(|path| WalkDir::new(path).follow_root_links(false));
        for file in entries.flatten().flat_map(|entry| entry.metadata()) {
            let seen = links_seen.entry((file.dev(), file.ino())).or_insert(0);
            *seen += 1;
            if !file.is_dir() && *seen == file.nlink() {
                item.bytes += file.len();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_a_submit_has_used_since_it_was_found_stays() {
        let store = tempfile::tempdir().unwrap();
        let dir = store.path().join("snapshot");
        fs::create_dir(&dir).unwrap();
        std::fs::File::open(&dir)
            .unwrap()
            .set_modified(SystemTime::UNIX_EPOCH)
            .unwrap();
        let found = || Item {
            used_at: last_use(&dir),
            ..Item::new(Kind::Snapshot, dir.clone())
        };

        let item = found();
        files::mark_used(&dir);
        assert!(!item.remove().unwrap() && dir.exists());
        assert!(found().remove().unwrap() && !dir.exists());
    }
}
