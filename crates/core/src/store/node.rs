//! Our files on a node's own disk.

use std::path::{Path, PathBuf};

/// Ends the name of a directory that is being removed.
const REMOVING_SUFFIX: &str = ".removing";

/// One user's directory on a node's disk: `<disk>/slurmline-<uid>-<host>`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StageRoot(PathBuf);

impl StageRoot {
    /// The directory of the user `uid` on the node `host`.
    ///
    /// Ranks take turns only within one node. The host's name keeps nodes apart where the disk
    /// turns out to be shared.
    pub fn new(disk: &Path, uid: u32, host: &str) -> Self {
        Self(disk.join(format!("slurmline-{uid}-{host}")))
    }

    /// The directory itself. Each entry is named after its owner.
    pub fn path(&self) -> &Path {
        &self.0
    }

    /// The directory of one owner, which is usually a job.
    pub fn owned_by(&self, owner: &str) -> StageDir {
        StageDir(self.0.join(owner))
    }
}

/// One owner's directory inside a [`StageRoot`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StageDir(PathBuf);

impl StageDir {
    /// The directory itself.
    pub fn path(&self) -> &Path {
        &self.0
    }

    /// The directory that holds a complete copy. `source_key` is a hash of the source's path.
    pub fn copy(&self, source_key: &str) -> PathBuf {
        self.0.join(source_key)
    }

    /// Like [`copy`](Self::copy), for the contents of an archive.
    pub fn unpacked(&self, source_key: &str) -> PathBuf {
        self.0.join(format!("{source_key}-unpacked"))
    }

    /// The `{stop_file}` of one attempt. It is created to ask the trainer to save and stop.
    pub fn stop_file(&self, attempt: u32) -> PathBuf {
        self.0.join(format!("stop-{attempt}"))
    }
}

/// Where a staged copy is built before it is renamed to `complete`.
pub fn unfinished_copy_path(complete: &Path) -> PathBuf {
    complete.with_extension("partial")
}

/// The name that `dir` gets before it is removed, so that a half-removed one never looks complete.
pub fn removing_path(dir: &Path) -> PathBuf {
    let mut path = dir.as_os_str().to_owned();
    path.push(REMOVING_SUFFIX);
    path.into()
}

/// The owner in the name of an entry of a [`StageRoot`], also of one that is being removed.
pub fn owner_of_stage_entry(name: &str) -> &str {
    name.trim_end_matches(REMOVING_SUFFIX)
}
