//! Stopping jobs for good.
//!
//! A run gets a cancel mark before its scheduler is told, so that nothing can start it again.
//! Another user's run gets none: only Slurm can say who may cancel that.

use std::collections::{BTreeSet, HashSet};
use std::time::Duration;

use anyhow::Result;
use slurmline_core::history::State;
use slurmline_core::id::JobId;
use slurmline_core::ownership;
use slurmline_core::report::Reporter;
use slurmline_core::run::Cancel;
use slurmline_core::{chain, error, fail, text};
use uuid::Uuid;

use crate::job_ref::JobRef;
use crate::status::{self, Status, Watch};
use crate::{lookup, scheduler};

const POLL_INTERVAL: Duration = Duration::from_millis(100);

/// Cancels those of `jobs` that are live, and returns them. If one does not exist, none is touched.
///
/// It returns when the scheduler has taken the request, or for a job that stops itself because of
/// its mark, when that job has ended.
pub fn cancel<'a>(
    jobs: &'a [JobRef],
    requested: Cancel,
    reporter: &dyn Reporter,
) -> Result<Vec<&'a JobRef>> {
    let statuses = status::of(jobs, reporter);
    for (job, status) in jobs.iter().zip(&statuses) {
        lookup::check_exists(job, status)?;
    }

    let mut marker = Marker::new(jobs, requested);
    // These come first, so that a refusal leaves every job as it was.
    let of_others = live_jobs_of_others(jobs, &statuses, requested)?;
    tell_schedulers(&of_others, &marker)?;

    let mut cancelled = Vec::new();
    let mut for_scheduler = Vec::new();
    let mut stopping_themselves = Vec::new();
    for (job, status) in jobs.iter().zip(&statuses) {
        let state = status.state;
        if !state.is_live() {
            reporter.note(&format!("job {} has already ended ({state})", job.label()));
            continue;
        }
        if is_someone_elses(job) {
            cancelled.push(job);
            continue;
        }
        let can_save = state == State::Running && job.run().is_some();
        let how = if can_save { requested } else { Cancel::Now };
        if how == Cancel::Now && ends_without_mark(job) {
            if let Err(failure) = marker.mark(job, how) {
                reporter.warn(&error::one_line(&failure));
            }
            for_scheduler.push(job);
        } else {
            marker.mark(job, how)?;
            stopping_themselves.push(job.clone());
        }
        cancelled.push(job);
    }

    tell_schedulers(&for_scheduler, &marker)?;
    if requested == Cancel::AfterSave && !stopping_themselves.is_empty() {
        reporter.note(&format!(
            "waiting for {} to save, for at most --warn (120s unless it was set)",
            text::count(stopping_themselves.len(), "job")
        ));
    }
    Watch::new(stopping_themselves).until_ended(POLL_INTERVAL, None, reporter);
    Ok(cancelled)
}

fn is_someone_elses(job: &JobRef) -> bool {
    job.run().is_some_and(ownership::is_someone_elses)
}

/// The live runs of other users. Fails if one of them could be stopped only by a mark.
fn live_jobs_of_others<'a>(
    jobs: &'a [JobRef],
    statuses: &[Status],
    requested: Cancel,
) -> Result<Vec<&'a JobRef>> {
    let mut of_others = Vec::new();
    for (job, status) in jobs.iter().zip(statuses) {
        if !status.state.is_live() || !is_someone_elses(job) {
            continue;
        }
        // For a job that it may not see, scancel does nothing and may still succeed.
        if requested == Cancel::AfterSave || status.is_hidden || !ends_without_mark(job) {
            fail!(
                "job {} belongs to another user",
                job.label(),
                hint = "ask its owner to cancel it"
            );
        }
        of_others.push(job);
    }
    Ok(of_others)
}

/// Writes cancel marks. An array that is cancelled with all its elements gets a single one.
struct Marker {
    complete_arrays: HashSet<Uuid>,
    marked_arrays: HashSet<Uuid>,
}

impl Marker {
    fn new(jobs: &[JobRef], requested: Cancel) -> Self {
        let complete_arrays = match requested {
            Cancel::Now => lookup::complete_arrays(jobs),
            // Elements that run and elements that are pending need different marks.
            Cancel::AfterSave => HashSet::new(),
        };
        Self {
            complete_arrays,
            marked_arrays: HashSet::new(),
        }
    }

    fn mark(&mut self, job: &JobRef, how: Cancel) -> Result<()> {
        let Some(run) = job.run() else {
            return Ok(());
        };
        if !self.is_in_complete_array(job) {
            return run.mark_cancelled(how);
        }
        if self.marked_arrays.insert(run.submission.uuid) {
            run.mark_array_cancelled(how)?;
        }
        Ok(())
    }

    fn is_in_complete_array(&self, job: &JobRef) -> bool {
        job.run()
            .is_some_and(|run| self.complete_arrays.contains(&run.submission.uuid))
    }
}

/// Whether the job's scheduler can end it even if it has no mark.
fn ends_without_mark(job: &JobRef) -> bool {
    scheduler::of_job(job).is_some_and(|scheduler| scheduler.properties().cancels_without_mark)
}

/// Makes one call to each scheduler, with one id for each complete array.
fn tell_schedulers(jobs: &[&JobRef], marker: &Marker) -> Result<()> {
    for group in scheduler::group(jobs.iter().map(|job| (*job, *job))) {
        let mut ids = BTreeSet::new();
        for job in group.items {
            if let Some(run) = job.run()
                && let [_, .., latest] = chain::jobs(run)[..]
            {
                ids.insert(latest);
            } else if marker.is_in_complete_array(job) {
                ids.extend(job.id().map(JobId::whole));
            } else {
                ids.extend(job.id());
            }
        }
        group.scheduler.cancel(&Vec::from_iter(ids))?;
    }
    Ok(())
}
