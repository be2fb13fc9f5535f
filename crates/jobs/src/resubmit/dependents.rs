//! Keeping the jobs that wait for this one in step with its run.
//!
//! Several jobs may change one dependent at once, and a change may then be lost. A dependent of
//! ours waits for any end by then, so the worst is that it starts early, checks, and waits again.

use anyhow::Result;
use slurmline_core::id::JobId;
use slurmline_core::store::SubmissionDir;
use slurmline_core::submission::Submission;
use slurmline_slurm::client::Client;
use slurmline_slurm::dependency::{Dependency, Dependent};

use crate::awaited;

/// How often the dependents are changed, while a new look shows that a change was lost.
const MAX_ROUNDS: u32 = 3;

/// Lets the user's jobs that wait for `job` start whatever Slurm calls its end. It is for a job
/// that has finished, and that Slurm may yet call preempted or timed out.
pub fn release_dependents(submission: &Submission, job: JobId) -> Result<()> {
    change_all(submission, job, |dependency| {
        dependency.accept_any_end(|id| id == job);
    })
}

/// Makes the user's jobs that wait for `job` wait for its successor `next`.
pub(super) fn pass_on(submission: &Submission, job: JobId, next: JobId) -> Result<()> {
    change_all(submission, job, |dependency| dependency.follow(job, next))
}

fn change_all(submission: &Submission, job: JobId, change: impl Fn(&mut Dependency)) -> Result<()> {
    let client = Client::default();
    let own_uuid = submission.uuid.to_string();
    let mut failure = None;
    for _ in 0..MAX_ROUNDS {
        failure = None;
        let mut has_changed = false;
        for dependent in client.dependents()? {
            // Our own successors wait for this very job.
            let is_own = dependent.script.to_string_lossy().contains(&own_uuid);
            if is_own || !dependent.dependency.waits_for(job) {
                continue;
            }
            match change_one(&client, &dependent, &change) {
                Ok(was_needed) => has_changed |= was_needed,
                Err(error) => failure = Some(error),
            }
        }
        if !has_changed && failure.is_none() {
            break;
        }
    }
    failure.map_or(Ok(()), Err)
}

/// Returns whether there was anything to change.
fn change_one(
    client: &Client,
    dependent: &Dependent,
    change: impl Fn(&mut Dependency),
) -> Result<bool> {
    let mut dependency = dependent.dependency.clone();
    if let Some(dir) = SubmissionDir::of_script(&dependent.script) {
        let runs = awaited::read(&dir)?;
        dependency.accept_any_end(|id| runs.iter().any(|run| run.is(id)));
        if dependency != dependent.dependency {
            awaited::require_check(&dir)?;
        }
    }
    change(&mut dependency);
    if dependency == dependent.dependency {
        return Ok(false);
    }
    client.set_dependency(dependent, &dependency)?;
    Ok(true)
}
