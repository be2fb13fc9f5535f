//! The Slurm jobs that run one run, one after another, when it resubmits itself.
//!
//! The first job's id names the run. Each job may have one successor, which a claim names. The
//! successor's script is written before sbatch is called, so it shows that there may be one.

use std::fs::DirBuilder;
use std::io::Write;
use std::os::unix::fs::DirBuilderExt;

use anyhow::{Context, Result};
use fs_err::os::unix::fs::OpenOptionsExt;

use crate::id::JobId;
use crate::run::Run;
use crate::submission::{self, Submission};
use crate::{files, fresh};

/// Only the owner may name a successor, and all may see it.
const DIR_MODE: u32 = 0o755;
/// A script holds the `--setup` lines.
const SCRIPT_MODE: u32 = 0o600;

/// Whether any job of `submission` may have a successor.
pub fn may_exist(submission: &Submission) -> bool {
    let dir = fresh::metadata(&submission.files().successors());
    !matches!(files::optional(dir), Ok(None))
}

/// The ids of the run's jobs, from the first to the latest that can be read.
pub fn jobs(run: &Run) -> Vec<JobId> {
    let mut ids = vec![run.id];
    let mut latest = run.id;
    // Slurm's counter wraps, so an id could lead back to an earlier one.
    while let Ok(Some(next)) = successor(&run.submission, latest)
        && !ids.contains(&next)
    {
        ids.push(next);
        latest = next;
    }
    ids
}

/// The id that Slurm has for the run now.
pub fn latest(run: &Run) -> JobId {
    jobs(run).pop().unwrap_or(run.id)
}

/// The job that is recorded to follow `job`.
pub fn successor(submission: &Submission, job: JobId) -> Result<Option<JobId>> {
    let claim = files::optional(fresh::read_link(&submission.files().successor(job)))?;
    Ok(claim.and_then(|id| JobId::parse(id.to_str()?)))
}

/// Records that `next` follows `job`, and returns the successor that was recorded first.
///
/// Both jobs do this. If Slurm made two jobs of one request, the second finds that out here.
pub fn claim_successor(submission: &Submission, job: JobId, next: JobId) -> Result<JobId> {
    let first = files::claim(&submission.files().successor(job), &next.to_string())?;
    JobId::parse(&first).with_context(|| submission::unreadable(&submission.dir()))
}

/// Whether `job` has begun to submit a successor. From then on it must not train.
pub fn has_script(submission: &Submission, job: JobId) -> Result<bool> {
    let script = fresh::metadata(&submission.files().successor_script(job));
    Ok(files::optional(script)?.is_some())
}

/// Writes the batch script of the successor of `job`.
pub fn write_script(submission: &Submission, job: JobId, script: &str) -> Result<()> {
    let dir = submission.files().successors();
    let created = DirBuilder::new()
        .recursive(true)
        .mode(DIR_MODE)
        .create(&dir);
    created.with_context(|| format!("cannot create {}", dir.display()))?;
    files::replace_with(&submission.files().successor_script(job), |temporary| {
        let mut options = fs_err::OpenOptions::new();
        options.write(true).create_new(true).mode(SCRIPT_MODE);
        Ok(options.open(temporary)?.write_all(script.as_bytes())?)
    })
}
