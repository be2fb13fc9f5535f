//! Asking about a run by the id of its latest job, which is not its own once it has resubmitted.

use std::collections::HashMap;

use anyhow::Result;
use slurmline_core::chain;
use slurmline_core::id::JobId;
use slurmline_core::run::Run;
use slurmline_slurm::client::Client;
use slurmline_slurm::successor;
use uuid::Uuid;

use super::query;
use crate::job_ref::JobRef;
use crate::scheduler::interface::Answer;

/// Knows which submissions have successors, so that a large array without any costs one look.
#[derive(Default)]
pub struct Chains(HashMap<Uuid, bool>);

impl Chains {
    /// The id of the run's latest job, if that is not its first.
    pub fn successor_id(&mut self, run: &Run) -> Option<JobId> {
        if !self.may_have_successor(run) {
            return None;
        }
        Some(chain::latest(run)).filter(|latest| *latest != run.id)
    }

    /// Whether a job of its submission has begun to submit a successor.
    pub fn may_have_successor(&mut self, run: &Run) -> bool {
        let known = self.0.entry(run.submission.uuid);
        *known.or_insert_with(|| chain::may_exist(&run.submission))
    }
}

/// One answer for each job. It fails if the controller does not answer, or a chain cannot be read.
pub fn answers(client: &Client, jobs: &[&JobRef]) -> Result<Vec<Answer>> {
    let mut chains = Chains::default();
    let mut successors = Vec::with_capacity(jobs.len());
    for job in jobs {
        let run = job.run();
        successors.push(run.and_then(|run| Some(with_id(run, chains.successor_id(run)?))));
    }
    let pairs = jobs.iter().zip(&successors);
    let asked: Vec<&JobRef> = pairs
        .map(|(job, next)| next.as_ref().unwrap_or(job))
        .collect();
    let mut answers = query::answers(client, &asked)?;

    // A job that has ended may have submitted its successor since we looked.
    let mut chains = Chains::default();
    for ((job, asked), answer) in jobs.iter().zip(asked).zip(&mut answers) {
        let (Some(run), Some(mut id)) = (job.run(), asked.id()) else {
            continue;
        };
        while !matches!(answer, Answer::Live { .. })
            && chains.may_have_successor(run)
            && let Some(next) = successor_of(run, id)?
            && next != run.id
        {
            id = next;
            *answer = query::answers(client, &[&with_id(run, id)])?.remove(0);
        }
        if let Answer::Live { reason, .. } = answer
            && id != run.id
        {
            *reason = Some(match reason.take() {
                Some(reason) => format!("{reason}, as job {id}"),
                None => format!("as job {id}"),
            });
        }
    }
    Ok(answers)
}

/// Also finds a successor whose id was not recorded, because `job` was killed before it could.
fn successor_of(run: &Run, job: JobId) -> Result<Option<JobId>> {
    let submission = &run.submission;
    if let Some(next) = chain::successor(submission, job)? {
        return Ok(Some(next));
    }
    if !chain::has_script(submission, job)? {
        return Ok(None);
    }
    let Some(found) = successor::find(submission, job)? else {
        return Ok(None);
    };
    // If this fails, the successor records itself when it starts.
    let claimed = chain::claim_successor(submission, job, found);
    Ok(Some(claimed.unwrap_or(found)))
}

/// The run as if it had the id of one of its later jobs.
fn with_id(run: &Run, id: JobId) -> JobRef {
    Run { id, ..run.clone() }.into()
}
