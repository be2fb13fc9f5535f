//! Queueing the job that continues a run in place of a requeue, and finding it again.

use std::process::Command;

use slurmline_core::id::JobId;
use slurmline_core::options::Options;
use slurmline_core::paths;
use slurmline_core::report::Silent;
use slurmline_core::run::Run;
use slurmline_core::submission::Submission;

use crate::allocation::RequeueError;
use crate::client::Client;
use crate::error::SlurmError;
use crate::sbatch::{Accepted, SubmitError};
use crate::state::JobState;
use crate::{environment, sbatch, script};

/// Queues the successor of `job`, whose script has been written, and returns its id.
///
/// After [`RequeueError::Failed`] there may be a successor all the same: call [`search`] first.
pub fn submit(run: &Run, options: &Options, job: JobId, name: &str) -> Result<JobId, RequeueError> {
    let submission = &run.submission;
    let mut command = Command::new("sbatch");
    environment::as_submitted(&mut command, options);
    command.args(["--parsable", "--ignore-pbs"]);
    command.args(script::essential(options, &run.batch_log()));
    // Our own working directory may have been removed.
    let cwd = paths::existing(&run.job.spec.cwd);
    command.arg("--chdir").arg(cwd).current_dir(cwd);
    command.arg(submission.files().successor_script(job));
    let accepted = |id| Accepted { id, cluster: None };
    let find = || Ok(find(submission, job)?.map(accepted));
    match sbatch::queue(command, submission, name, find, &Silent) {
        Ok(accepted) => Ok(accepted.id),
        Err(SubmitError::Rejected(error)) if !error.may_pass() => {
            Err(RequeueError::Forbidden(error.to_string()))
        }
        Err(error) => Err(RequeueError::Failed(error.to_string())),
    }
}

/// The job that runs the script of the successor of `job`, if the controller has one.
pub fn find(submission: &Submission, job: JobId) -> Result<Option<JobId>, SlurmError> {
    let mut rows = Client::of(&submission.cluster).queue(&[])?;
    rows.retain(|row| row.runs_successor_of(submission, job));
    Ok(rows.iter().map(|row| row.id).min())
}

/// Like [`find`], but it looks several times, since a request may still wait in the controller.
pub fn search(submission: &Submission, job: JobId) -> Result<Option<JobId>, SlurmError> {
    sbatch::search(|| find(submission, job))
}

/// Whether scancel ended `job`, which is one of the run's. False if Slurm no longer knows.
pub fn was_cancelled(run: &Run, job: JobId) -> Result<bool, SlurmError> {
    let client = Client::default();
    let submission = &run.submission;
    for row in client.queue(&[job])? {
        if row.id == job && row.is_of(submission, run.name()) {
            return Ok(row.state == JobState::Cancelled);
        }
    }
    // Accounting that is down must not hold the run up.
    let rows = client.accounting(&[job]).unwrap_or_default();
    let row = rows
        .iter()
        .rfind(|row| row.id == job && row.is_of(submission));
    Ok(row.is_some_and(|row| row.state == JobState::Cancelled))
}
