//! Our files in a run root, the directory that run directories are made in.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use uuid::Uuid;

use super::submission::SubmissionDir;

/// Our subdirectory of a run root.
pub const STORE_DIR: &str = ".slurmline";

/// The run root inside a project, which is used when there is no better one.
pub const DEFAULT_RUN_ROOT: &str = "runs";

/// The file that keeps a directory of ours out of the user's git repository.
pub const GITIGNORE: &str = ".gitignore";

/// The paths inside one run root.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RunRoot<'a>(&'a Path);

impl<'a> RunRoot<'a> {
    /// Treats `dir` as a run root, whether or not it exists.
    pub fn new(dir: &'a Path) -> Self {
        Self(dir)
    }

    /// The run root that holds the submission directory `dir`.
    pub fn of_submission(dir: &'a Path) -> Option<Self> {
        dir.parent()?.parent().map(Self)
    }

    /// The run root itself.
    pub fn path(self) -> &'a Path {
        self.0
    }

    /// The [`STORE_DIR`] of this run root.
    pub fn store(self) -> PathBuf {
        self.0.join(STORE_DIR)
    }

    /// The directory of one submission.
    pub fn submission(self, submission: Uuid) -> SubmissionDir {
        SubmissionDir::new(self.store().join(submission.to_string()))
    }

    /// The directory of the programs that were copied for queued jobs to run.
    pub fn programs(self) -> PathBuf {
        self.store().join("bin")
    }

    /// Where snapshots are kept, unless the user names another place.
    pub fn snapshots(self) -> PathBuf {
        self.store().join("snapshots")
    }

    /// The directory for `--rendezvous file`. Each entry is named after the job that owns it.
    pub fn rendezvous(self) -> PathBuf {
        self.store().join("rendezvous")
    }

    /// Whether `path` is one of the [`unsubmitted`](Self::unsubmitted) files.
    pub fn is_unsubmitted(path: &Path) -> bool {
        path.file_name()
            .and_then(OsStr::to_str)
            .is_some_and(|name| name.starts_with("unsubmitted-"))
    }

    /// The records that one `slurm-submit` could not queue.
    pub fn unsubmitted(self, uuid: Uuid) -> PathBuf {
        self.store().join(format!("unsubmitted-{uuid}.jsonl"))
    }
}

/// The copy of the program `name` in a directory of [`RunRoot::programs`]. `build` tells one build
/// of it from another.
pub fn program_copy(programs: &Path, build: &str, name: &OsStr) -> PathBuf {
    programs.join(build).join(name)
}

/// What the user with the number `uid` has in place of a directory that another user has made.
pub fn dir_of_user(usual: &Path, uid: u32) -> PathBuf {
    let mut path = usual.as_os_str().to_owned();
    path.push(format!("-{uid}"));
    path.into()
}

/// An unused name for the file that the ranks of one attempt meet at, in their job's directory
/// below [`RunRoot::rendezvous`].
pub fn new_rendezvous_file(dir: &Path) -> PathBuf {
    dir.join(format!("{}_init", Uuid::new_v4()))
}

/// An unused name in `dir` for the run root that a rehearsal has to itself.
pub fn new_rehearsal_root(dir: &Path) -> PathBuf {
    dir.join(format!(".slurmline-rehearsal-{}", Uuid::new_v4().simple()))
}

/// The paths inside a directory of snapshots.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SnapshotStore<'a>(&'a Path);

impl<'a> SnapshotStore<'a> {
    /// Treats `dir` as a directory of snapshots, whether or not it exists.
    pub fn new(dir: &'a Path) -> Self {
        Self(dir)
    }

    /// The directory itself.
    pub fn path(self) -> &'a Path {
        self.0
    }

    /// The snapshot with this id.
    pub fn snapshot(self, id: &str) -> PathBuf {
        self.0.join(id)
    }

    /// The cache of file hashes for one project. `project_key` is a hash of the project's path.
    pub fn cache(self, project_key: &str) -> PathBuf {
        self.0.join(format!(".cache-{project_key}"))
    }
}
