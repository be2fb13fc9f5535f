//! Queueing the groups of a plan, in as few submissions as the scheduler allows.

use std::collections::HashMap;
use std::path::PathBuf;

use anyhow::Result;
use slurmline_core::error;
use slurmline_core::index::Index;
use slurmline_core::report::Reporter;
use slurmline_core::submission::Submission;
use uuid::Uuid;

use super::after::Awaited;
use super::batch::Batch;
use super::plan::Plan;
use super::progress::Progress;
use super::turns::Turns;
use super::{arrays, enqueue, unsubmitted};
use crate::job_ref::JobRef;
use crate::scheduler::{Scheduler, SubmitError};

/// What the submissions of one call share.
struct Call<'a> {
    plan: &'a Plan,
    awaited: &'a Awaited,
    reporter: &'a dyn Reporter,
    /// The uuid of its first submission, by which `last` finds them all.
    uuid: Option<Uuid>,
    /// By cluster, since a job can wait only for one of its own cluster.
    turns: HashMap<String, Turns>,
    unstarted: Vec<Unstarted>,
}

/// The submissions that one scheduler has taken, and has not been told to start.
struct Unstarted {
    scheduler: Box<dyn Scheduler>,
    supervisor: PathBuf,
    submissions: Vec<Submission>,
}

/// Queues the groups one after another, up to the first failure. Returns all jobs in order.
pub fn queue_all(
    plan: &Plan,
    groups: &[Vec<usize>],
    awaited: &Awaited,
    mut progress: Progress,
    reporter: &dyn Reporter,
) -> Result<Vec<JobRef>> {
    let mut call = Call {
        plan,
        awaited,
        reporter,
        uuid: None,
        turns: HashMap::new(),
        unstarted: Vec::new(),
    };
    let queued = call.queue_groups(groups, &mut progress);
    // The jobs that were queued before a failure run all the same.
    let started = call.start();
    progress.tell_the_rest();
    if let Err(failure) = queued {
        return Err(unsubmitted::save(failure, &progress, plan, awaited));
    }
    started?;
    Ok(progress.into_jobs())
}

impl Call<'_> {
    fn queue_groups(&mut self, groups: &[Vec<usize>], progress: &mut Progress) -> Result<()> {
        for group in groups {
            self.queue_group(group, progress)?;
        }
        Ok(())
    }

    fn queue_group(&mut self, group: &[usize], progress: &mut Progress) -> Result<()> {
        let index = Index::open()?;
        let options = &self.plan.options;
        let mut max_elements = arrays::MAX_ELEMENTS;
        let first = &self.plan.jobs[group[0]];
        let after = self.awaited.in_full(first, progress, self.reporter)?;
        let mut rest = group;
        while !rest.is_empty() {
            let positions = &rest[..max_elements.min(rest.len())];
            let mut batch = Batch::new(self.plan, positions, &after)?;
            // A site may allow no arrays at all.
            batch.submission.array |= group.len() > 1 && max_elements > 1;
            batch.submission.call = *self.uuid.get_or_insert(batch.submission.uuid);
            let turns = self.turns.entry(batch.submission.cluster.clone());
            let turns = turns.or_insert_with(|| Turns::new(self.plan.jobs.len()));
            batch.takes_turn_after = turns.before(&batch);

            match enqueue::enqueue(&mut batch, options, &index, self.reporter) {
                Ok(id) => {
                    let runs = enqueue::record(&batch, id, options, &index, self.reporter);
                    turns.add(&batch, runs[0].id.whole());
                    self.start_later(batch);
                    progress.set_queued(positions, runs);
                    rest = &rest[positions.len()..];
                }
                Err(SubmitError::ArrayTooLarge)
                    if batch.submission.array && batch.submission.indices.is_none() =>
                {
                    max_elements = smaller_array_size(&batch);
                }
                // Slurm does not say how much room is left. Halving fills it in a few calls.
                Err(SubmitError::QueueFull(_)) if positions.len() > 1 => {
                    max_elements = positions.len() / 2;
                }
                Err(failure) => {
                    if matches!(failure, SubmitError::Uncertain(_)) {
                        progress.set_uncertain(positions);
                    }
                    return Err(with_hint(failure, &batch.submission));
                }
            }
        }
        Ok(())
    }

    fn start_later(&mut self, batch: Batch) {
        for unstarted in &mut self.unstarted {
            if unstarted.submissions[0].backend == batch.submission.backend {
                unstarted.submissions.push(batch.submission);
                return;
            }
        }
        self.unstarted.push(Unstarted {
            scheduler: batch.scheduler,
            supervisor: batch.supervisor,
            submissions: vec![batch.submission],
        });
    }

    fn start(&self) -> Result<()> {
        for unstarted in &self.unstarted {
            let scheduler = &unstarted.scheduler;
            scheduler.start(&unstarted.supervisor, &unstarted.submissions)?;
        }
        Ok(())
    }
}

/// The size to try after the scheduler refused `batch` as too large.
///
/// Its limit is asked for only now, so that most sweeps cost one call.
fn smaller_array_size(batch: &Batch) -> usize {
    let refused = batch.jobs.len();
    let size = match batch.scheduler.array_limit() {
        Some(limit) if limit < refused => limit,
        _ => refused / 2,
    };
    size.max(1)
}

fn with_hint(failure: SubmitError, submission: &Submission) -> anyhow::Error {
    match failure {
        SubmitError::Uncertain(said) => error::failure(
            format!("{said}; the job may or may not be queued"),
            format!(
                "look for {} in `squeue --me -o '%i %o'` before submitting it again",
                submission.script().display()
            ),
        ),
        SubmitError::ArrayTooLarge | SubmitError::Rejected(_) => error::failure(
            failure.to_string(),
            "no job was queued for it; --dry-run shows what was asked for",
        ),
        SubmitError::QueueFull(said) => error::failure(
            format!("the site allows you no more jobs in the queue: {said}"),
            "submit it again when some of your jobs have ended",
        ),
        SubmitError::Failed(failure) => failure,
    }
}
