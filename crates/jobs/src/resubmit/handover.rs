//! Submitting a job's one successor.

use std::sync::{Mutex, PoisonError};

use anyhow::Result;
use slurmline_core::id::JobId;
use slurmline_core::index::Index;
use slurmline_core::options::Options;
use slurmline_core::run::Run;
use slurmline_core::{chain, error, fresh};
use slurmline_slurm::allocation::{Allocation, RequeueError};
use slurmline_slurm::client::Client;
use slurmline_slurm::error::SlurmError;
use slurmline_slurm::script::{self, Continuation, SuccessorParams};
use slurmline_slurm::successor;

use super::dependents;
use crate::status;

/// Held while a successor is submitted. A supervisor asks again if an answer takes long.
static SUBMITTING: Mutex<()> = Mutex::new(());

/// The Slurm job that this process runs in, as one of the jobs of a run.
#[derive(Clone, Debug)]
pub struct SlurmJob {
    /// The run, which has the id of its first job.
    pub run: Run,
    /// This job's allocation.
    pub allocation: Allocation,
    /// `None` in the run's first job.
    pub continuation: Option<Continuation>,
}

impl SlurmJob {
    /// How often the run was restarted before this allocation, by requeue or as a new job.
    pub fn restart_count(&self) -> u32 {
        let before_this_job = self.continuation.map_or(0, |it| it.restarts);
        before_this_job + self.allocation.restart
    }

    /// Makes sure that this job has exactly one successor, which its dependents wait for. It may
    /// be called again after any failure, also by another process.
    ///
    /// The successor starts once this job has ended, and the dependencies `after` are met.
    pub fn hand_over(
        &self,
        excluded_nodes: &[String],
        after: &[String],
    ) -> Result<JobId, RequeueError> {
        let _turn = SUBMITTING.lock().unwrap_or_else(PoisonError::into_inner);
        let submission = &self.run.submission;
        let own = self.allocation.id;
        let next = match chain::successor(submission, own).map_err(may_pass)? {
            Some(next) => next,
            // A node that was cut off is back, and the run may have been resumed or given up since.
            None if status::was_reported_ended(&self.run) => {
                return Err(RequeueError::Forbidden("Slurm had ended it".to_owned()));
            }
            None => self.submit(excluded_nodes, after)?,
        };
        // The successor does this too. Nodes may not be able to.
        let _ = Index::open().and_then(|index| index.add_successor(submission, next));
        // `slurm-cancel` marks the run and then looks for its latest job, and we do the reverse.
        if self.run.cancellation().is_some() {
            self.cancel_successor();
        }
        match dependents::pass_on(submission, own, next) {
            Err(failure) if !is_refusal(&failure) => Err(may_pass(failure)),
            // A dependent that Slurm will not let us change must not cost the run.
            _ => Ok(next),
        }
    }

    /// Cancels this job's successor, if it has one.
    pub fn cancel_successor(&self) {
        let submission = &self.run.submission;
        let own = self.allocation.id;
        if !chain::has_script(submission, own).unwrap_or(true) {
            return;
        }
        // One that stays finds the run cancelled when it starts.
        let next = chain::successor(submission, own).ok().flatten();
        if let Some(next) = next.or_else(|| successor::find(submission, own).ok().flatten()) {
            let _ = Client::default().cancel(&[next]);
        }
    }

    fn submit(&self, excluded_nodes: &[String], after: &[String]) -> Result<JobId, RequeueError> {
        let submission = &self.run.submission;
        let own = self.allocation.id;
        let options = self.run.options().map_err(may_pass)?;
        let name = self.successor_name(options);
        let mut found = None;
        if chain::has_script(submission, own).map_err(may_pass)? {
            // An earlier call of sbatch may have got through.
            let result = successor::search(submission, own);
            found = result.map_err(|failure| may_pass(failure.into()))?;
        } else {
            let params = SuccessorParams {
                continuation: Continuation {
                    first: self.run.id,
                    previous: own,
                    restarts: self.restart_count() + 1,
                },
                name: &name,
                after: &self.dependencies(options, after),
                excluded_nodes,
            };
            self.write_script(options, &params).map_err(may_pass)?;
        }
        let id = match found {
            Some(id) => id,
            None => successor::submit(&self.run, options, own, &name)?,
        };
        let first = chain::claim_successor(submission, own, id).map_err(may_pass)?;
        if first != id {
            // If it stays, it finds the claim taken and ends at once.
            let _ = Client::default().cancel(&[id]);
        }
        Ok(first)
    }

    fn write_script(&self, options: &Options, params: &SuccessorParams) -> Result<()> {
        let submission = &self.run.submission;
        let first_script = String::from_utf8(fresh::read(&submission.script())?)?;
        let script = script::successor(&first_script, options, params)?;
        chain::write_script(submission, self.allocation.id, &script)
    }

    /// A successor is no element of its array, so Slurm's limit on parallel elements misses it.
    /// Instead the successors wait for the array, and share `--max-parallel` names, of each of
    /// which only one job runs at a time. This is the number of this run's name.
    fn lane(&self, options: &Options) -> Option<u32> {
        Some(self.run.id.index? % options.max_parallel?)
    }

    fn successor_name(&self, options: &Options) -> String {
        match self.lane(options) {
            Some(lane) => format!("array-{}-lane-{lane}", self.run.id.whole()),
            None => self.run.name().to_owned(),
        }
    }

    fn dependencies(&self, options: &Options, after: &[String]) -> Vec<String> {
        let own = self.allocation.id;
        let mut dependencies = match self.lane(options) {
            Some(_) => vec![format!("afterany:{}", own.whole()), "singleton".to_owned()],
            None => vec![format!("afterany:{own}")],
        };
        let conditions = options.dependency.as_deref().unwrap_or_default();
        if self.lane(options).is_none() && conditions.split(',').any(|it| it == "singleton") {
            dependencies.push("singleton".to_owned());
        }
        dependencies.extend_from_slice(after);
        dependencies
    }
}

fn may_pass(failure: anyhow::Error) -> RequeueError {
    RequeueError::Failed(error::one_line(&failure))
}

fn is_refusal(failure: &anyhow::Error) -> bool {
    let error = failure.downcast_ref::<SlurmError>();
    error.is_none_or(|error| !error.may_pass())
}
