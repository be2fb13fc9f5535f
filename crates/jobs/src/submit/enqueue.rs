//! Queueing one batch: writing its submission, handing it to the scheduler, and recording its id.

use anyhow::{Context, Result};
use slurmline_core::id::JobId;
use slurmline_core::index::Index;
use slurmline_core::job::{Job, StoredJob};
use slurmline_core::report::Reporter;
use slurmline_core::run::Run;
use slurmline_core::{error, manifest, paths};
use slurmline_tree::executable;

use super::batch::Batch;
use super::plan::SubmitOptions;
use super::resumes;
use crate::planned::create_default_run_root;
use crate::scheduler::{self, SubmitError};

/// Writes the batch's files and queues it. Unless a job may exist, a failure leaves nothing behind.
pub fn enqueue(
    batch: &mut Batch,
    options: &SubmitOptions,
    index: &Index,
    reporter: &dyn Reporter,
) -> Result<JobId, SubmitError> {
    let script = batch.script()?;
    let store = batch.submission.run_root().store();
    let existed = paths::existing(&store);

    let written = write_files(batch, &script, options, index)
        .context("cannot write the submission; no job was queued");
    let result = match written {
        Ok(()) => hand_over(batch, reporter),
        Err(failure) => Err(SubmitError::Failed(failure)),
    };
    let job_may_exist = matches!(result, Ok(_) | Err(SubmitError::Uncertain(_)));
    if !job_may_exist {
        index.unmark_unique(&batch.submission);
        batch.submission.withdraw(existed);
    }
    result
}

fn write_files(
    batch: &mut Batch,
    script: &str,
    options: &SubmitOptions,
    index: &Index,
) -> Result<()> {
    create_default_run_root(&batch.first.location)?;
    // With no index the job still runs, and `record` says so.
    let _ = index.create();
    manifest::write(&mut batch.submission, &batch.jobs, script)?;
    executable::ensure_copy(&options.supervisor, &batch.supervisor)?;
    // If this process is killed before it has recorded the id, the next submit still finds the jobs.
    if options.once || stays_marked(batch) {
        index.mark_unique(&batch.submission)?;
    }
    Ok(())
}

/// Whether later submits have to know of the jobs for as long as they are live.
fn stays_marked(batch: &Batch) -> bool {
    let is_resume =
        |job: &Job| job.spec.resume.is_some() && !resumes::is_trial(&batch.submission, &job.spec);
    batch
        .jobs
        .iter()
        .any(|job| job.settings.run_dir.is_fixed() || is_resume(job))
}

fn hand_over(batch: &mut Batch, reporter: &dyn Reporter) -> Result<JobId, SubmitError> {
    // The scheduler corrects the submission if the job goes to another cluster.
    let mut submission = batch.submission.clone();
    let result = batch
        .scheduler
        .submit(&mut submission, &batch.request(), reporter);
    batch.submission = submission;
    result
}

/// Records that the batch got the id `id`, and returns its runs.
///
/// The jobs exist, so nothing may fail now. Each job repeats all of this when it starts.
pub fn record(
    batch: &Batch,
    id: JobId,
    options: &SubmitOptions,
    index: &Index,
    reporter: &dyn Reporter,
) -> Vec<Run> {
    let submission = &batch.submission;
    let first_id = submission.claim_job_id(id).unwrap_or(id);
    if first_id != id {
        // An earlier call of sbatch got through after all, so the last one made a second job.
        let cancelled = scheduler::of_submission(submission).cancel(&[id]);
        warn_if_failed(cancelled, reporter);
    }
    let added = index.add(submission, first_id);
    if options.once && added.is_ok() && !stays_marked(batch) {
        index.unmark_unique(submission);
    }
    warn_if_failed(added, reporter);

    let mut runs = Vec::with_capacity(batch.jobs.len());
    for (element, &job) in submission.element_indices().zip(&batch.jobs) {
        let id = JobId {
            index: submission.array.then_some(element),
            ..first_id
        };
        warn_if_failed(resumes::mark(index, submission, id, &job.spec), reporter);
        let job = StoredJob::from(job.clone());
        let mut run = if submission.array && !options.locate_elements {
            Run::expected(submission.clone(), id, job)
        } else {
            Run::locate(submission.clone(), id, job)
        };
        // The elements of an array make their own directories, which keeps a large sweep quick.
        if !submission.array {
            warn_if_failed(run.create(), reporter);
        }
        runs.push(run);
    }
    runs
}

fn warn_if_failed<T>(result: Result<T>, reporter: &dyn Reporter) {
    if let Err(failure) = result {
        reporter.warn(&error::one_line(&failure));
    }
}
