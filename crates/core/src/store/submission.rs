//! The files of one submission.

use std::path::{Path, PathBuf};

use super::STORE_DIR;
use crate::id::JobId;

/// The paths inside `ROOT/.slurmline/<uuid>/`.
///
/// The directory is written before the job has an id, so it is there even if the job never gets a
/// run directory. Where a method takes an `element`, it is the job's index in an array.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SubmissionDir(PathBuf);

impl SubmissionDir {
    /// Treats `dir` as the directory of a submission, whether or not it exists.
    pub fn new(dir: impl Into<PathBuf>) -> Self {
        Self(dir.into())
    }

    /// The directory that `script` is the [`script`](Self::script) of, if it is one of ours.
    pub fn of_script(script: &Path) -> Option<Self> {
        let dir = Self::new(script.parent()?);
        let is_ours = dir.0.parent()?.ends_with(STORE_DIR) && dir.script() == script;
        is_ours.then_some(dir)
    }

    /// The directory itself.
    pub fn path(&self) -> &Path {
        &self.0
    }

    /// The directory itself, as an owned path.
    pub fn into_path(self) -> PathBuf {
        self.0
    }

    /// One line that describes the submission, then the record of each of its jobs.
    pub fn manifest(&self) -> PathBuf {
        self.0.join("manifest.jsonl")
    }

    /// The whole [`manifest`](Self::manifest), if that leaves out options which are the owner's
    /// alone.
    pub fn private_manifest(&self) -> PathBuf {
        self.0.join("manifest.private.jsonl")
    }

    /// The batch script.
    pub fn script(&self) -> PathBuf {
        self.0.join("script.sh")
    }

    /// A claim that holds the id which the job or array got.
    pub fn job_id(&self) -> PathBuf {
        self.0.join("job-id")
    }

    /// The output of the batch script itself.
    pub fn batch_log(&self, element: Option<u32>) -> PathBuf {
        match element {
            Some(element) => self.0.join(format!("batch-{element}.log")),
            None => self.0.join("batch.log"),
        }
    }

    /// The [`batch_log`](Self::batch_log) of every element, as a pattern for `sbatch --output`.
    pub fn array_batch_log_pattern(&self) -> PathBuf {
        self.0.join("batch-%a.log")
    }

    /// A claim that says that the job was cancelled. With no `element`, it is for all the jobs.
    pub fn cancel(&self, element: Option<u32>) -> PathBuf {
        self.per_element("cancel", element)
    }

    /// How the job ended according to Slurm, kept for the time when Slurm has forgotten the job.
    pub fn ended(&self, element: Option<u32>) -> PathBuf {
        self.per_element("ended", element)
    }

    /// A claim that names the process which runs the jobs of a local submission.
    pub fn keeper(&self) -> PathBuf {
        self.0.join("keeper")
    }

    /// The records of the runs that a local submission waits for.
    pub fn after(&self) -> PathBuf {
        self.0.join("after.json")
    }

    /// The runs that a Slurm submission waits for.
    pub fn awaited(&self) -> PathBuf {
        self.0.join("awaited.json")
    }

    /// Says that Slurm may start the jobs although one of the [`awaited`](Self::awaited) runs has
    /// not finished, so that they have to check.
    pub fn check_awaited(&self) -> PathBuf {
        self.0.join("check-awaited")
    }

    /// The directory of all [`successor`](Self::successor) claims and their scripts.
    pub fn successors(&self) -> PathBuf {
        self.0.join("successors")
    }

    /// A claim that holds the id of the job which `job` submitted to continue its run.
    pub fn successor(&self, job: JobId) -> PathBuf {
        self.successors().join(job.to_string())
    }

    /// The batch script of that job.
    pub fn successor_script(&self, job: JobId) -> PathBuf {
        self.successors().join(format!("{job}.sh"))
    }

    fn per_element(&self, name: &str, element: Option<u32>) -> PathBuf {
        match element {
            Some(element) => self.0.join(format!("{name}-{element}")),
            None => self.0.join(name),
        }
    }
}
