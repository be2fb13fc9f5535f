//! Our files in a run directory.

use std::path::{Path, PathBuf};

use uuid::Uuid;

use super::writer_mark::WriterMark;
use crate::id::JobId;

/// Our subdirectory of a run directory. The rest of the run directory is the trainer's.
pub const META_DIR: &str = "slurmline";

/// The subdirectory of a run directory in which a job sees its snapshot.
pub const CODE_DIR: &str = "code";

/// The directory that incomplete checkpoints are moved to. It is made beside them.
pub const INCOMPLETE_DIR: &str = ".slurmline-torn";

/// The paths inside one run directory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RunDir<'a>(&'a Path);

impl<'a> RunDir<'a> {
    /// Treats `dir` as a run directory, whether or not it is one.
    pub fn new(dir: &'a Path) -> Self {
        Self(dir)
    }

    /// The run directory that `dir` would be the [`code`](Self::code) directory of.
    pub fn of_code(dir: &'a Path) -> Option<Self> {
        if dir.ends_with(CODE_DIR) {
            dir.parent().map(Self)
        } else {
            None
        }
    }

    /// The run directory itself.
    pub fn path(self) -> &'a Path {
        self.0
    }

    /// The directory that a run of `submission` gets if another run has this one.
    pub fn alternative(self, submission: Uuid) -> PathBuf {
        let random_end = submission.as_u128() as u32;
        format!("{}-{random_end:08x}", self.0.display()).into()
    }

    /// The [`META_DIR`] of this run directory.
    pub fn meta(self) -> PathBuf {
        self.0.join(META_DIR)
    }

    /// The run's record. A directory that has this file is a run directory.
    pub fn record(self) -> PathBuf {
        self.in_meta("record.json")
    }

    /// The whole [`record`](Self::record), if that leaves out options which are the owner's alone.
    pub fn private_record(self) -> PathBuf {
        self.in_meta("record.private.json")
    }

    /// A copy of the batch script, for the user to read.
    pub fn script(self) -> PathBuf {
        self.in_meta("script.sh")
    }

    /// The user's own batch script, as it was when the job was submitted.
    pub fn users_script(self) -> PathBuf {
        self.meta().join("job-script")
    }

    /// What happened to the run, one event on each line.
    pub fn history(self) -> PathBuf {
        self.in_meta("history.jsonl")
    }

    /// The empty file that is `mark`.
    pub fn writer_mark(self, mark: WriterMark) -> PathBuf {
        self.in_meta(&mark.to_string())
    }

    /// The directory of the ranks' logs.
    pub fn logs(self) -> PathBuf {
        self.in_meta("logs")
    }

    /// The output of one rank, over all attempts.
    pub fn rank_log(self, rank: u32) -> PathBuf {
        self.logs().join(format!("rank-{rank}.log"))
    }

    /// Says what was copied in from the run that this one resumes.
    pub fn carried(self) -> PathBuf {
        self.in_meta("carried.json")
    }

    /// The directory of the last good copies, each of which is a [`CopyDir`](super::CopyDir).
    pub fn last_good(self) -> PathBuf {
        self.in_meta("last-good")
    }

    /// An unused name for a last good copy.
    pub fn new_last_good_copy(self) -> PathBuf {
        self.last_good().join(Uuid::now_v7().to_string())
    }

    /// The directory that holds every [`not_loaded`](Self::not_loaded) directory.
    pub fn all_not_loaded(self) -> PathBuf {
        self.in_meta("not-loaded")
    }

    /// The directory that keeps what an attempt of `job` was offered and did not load.
    pub fn not_loaded(self, job: JobId, attempt: u32) -> PathBuf {
        self.all_not_loaded().join(format!("{job}.{attempt}"))
    }

    /// What was found when the files that the running attempt may load were checked.
    pub fn checked(self) -> PathBuf {
        self.in_meta("checked.json")
    }

    /// Says that `slurm-submit` found the training finished, whatever became of its last job.
    pub fn already_finished(self) -> PathBuf {
        self.in_meta("already-finished")
    }

    /// The directory in which the job sees its snapshot.
    pub fn code(self) -> PathBuf {
        self.0.join(CODE_DIR)
    }

    /// Says which snapshot [`code`](Self::code) shows, and which links in it are ours.
    pub fn code_layout(self) -> PathBuf {
        self.in_meta("code.json")
    }

    fn in_meta(self, name: &str) -> PathBuf {
        let mut path = self.meta();
        path.push(name);
        path
    }
}

/// A new directory to move the incomplete `checkpoint` into. Their names sort by time.
pub fn incomplete_checkpoint_dir(checkpoint: &Path) -> PathBuf {
    checkpoint
        .with_file_name(INCOMPLETE_DIR)
        .join(Uuid::now_v7().to_string())
}
