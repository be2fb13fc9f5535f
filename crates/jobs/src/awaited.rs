//! The runs that a Slurm job waits for with `--after`, for when Slurm cannot judge their ends.
//!
//! Slurm knows only how a job's last allocation ended. So where that may differ from how the run
//! ended, the dependent waits for any end, and is marked to check the runs itself when it starts.

use std::path::PathBuf;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use slurmline_core::id::JobId;
use slurmline_core::store::SubmissionDir;
use slurmline_core::submission::Submission;
use slurmline_core::{files, fresh, manifest};

use crate::job_ref::JobRef;

/// A run, or all the runs of an array.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct AwaitedRun {
    id: String,
    /// The directory of its submission.
    submission: PathBuf,
}

impl AwaitedRun {
    pub fn new(submission: &Submission, id: JobId) -> Self {
        Self {
            id: id.to_string(),
            submission: submission.dir(),
        }
    }

    /// Whether `id` is its id.
    pub fn is(&self, id: JobId) -> bool {
        JobId::parse(&self.id) == Some(id)
    }

    pub fn jobs(&self) -> Result<Vec<JobRef>> {
        let Some(id) = JobId::parse(&self.id) else {
            anyhow::bail!("`{}` is no job id", self.id.escape_debug());
        };
        let runs = manifest::runs(&Submission::read(&self.submission)?, id)?;
        Ok(runs.into_iter().map(JobRef::from).collect())
    }
}

pub fn write(dir: &SubmissionDir, runs: &[AwaitedRun]) -> Result<()> {
    files::replace(&dir.awaited(), serde_json::to_vec(runs)?)
}

/// Empty for a directory that is no submission's, or whose jobs wait for no run.
pub fn read(dir: &SubmissionDir) -> Result<Vec<AwaitedRun>> {
    Ok(files::read_json(&dir.awaited())?.unwrap_or_default())
}

/// Makes the submission's jobs check the runs when they start.
pub fn require_check(dir: &SubmissionDir) -> Result<()> {
    files::replace(&dir.check_awaited(), "")
}

pub fn is_check_required(dir: &SubmissionDir) -> Result<bool> {
    Ok(files::optional(fresh::metadata(&dir.check_awaited()))?.is_some())
}
