//! A rank that fails: whether that is a crash, and which rank is to blame.

use std::time::Duration;

use slurmline_core::history::{EndCause, Failure};
use slurmline_slurm::allocation::AllocationState;

use super::ranks::Ranks;
use super::stop::{MAX_SAVE_WAIT, StopRequest};
use crate::clock::Time;
use crate::machine::context::Context;
use crate::machine::messages::{Effect, MpiAbort};

const MAX_ABORT_SEARCH_TIME: Duration = Duration::from_secs(3);

/// The failures seen in an attempt.
#[derive(Debug, Default)]
pub struct CrashWatch {
    /// When a rank first failed although no one had asked it to stop.
    suspected_at: Option<Time>,
    is_confirmed: bool,
    culprit: Option<Culprit>,
    /// Slurm was asked to kill all tasks, as MPI_Abort does. The deaths that follow are its work.
    step_was_signalled: bool,
    has_lost_wrapper: bool,
    ran_out_of_memory: bool,
    /// Until when to wait for the search of the logs for `MPI_Abort`, once that has begun.
    abort_search_deadline: Option<Time>,
    /// The first sign of trouble that is not a rank's failure, such as an error of srun's.
    other_clue: Option<String>,
}

/// The failure that best explains a crash.
#[derive(Debug)]
struct Culprit {
    evidence: Evidence,
    failure: Failure,
    detail: Option<String>,
}

/// How well a failure explains a crash, from worst to best. Among equals, the first seen wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Evidence {
    /// Slurm killed the task along with all others.
    KilledWithStep,
    /// The trainer failed.
    TrainerFailed,
    /// The wrapper itself died. Its peers fail because of that, and may be heard first.
    WrapperDied,
    /// The trainer called `MPI_Abort`, which is why wrappers died.
    Aborted,
}

impl CrashWatch {
    /// A rank has failed, or srun has gone, while the attempt was not being stopped.
    pub fn suspect(&mut self, now: Time) {
        self.suspected_at.get_or_insert(now);
    }

    pub fn is_suspected(&self) -> bool {
        self.suspected_at.is_some()
    }

    /// `error` says why the trainer could not be started, if it could not.
    pub fn on_trainer_failed(&mut self, failure: Failure, error: Option<String>) {
        self.consider(Evidence::TrainerFailed, failure, error);
    }

    /// `line` is what the launcher said of it.
    pub fn on_wrapper_died(&mut self, failure: Failure, line: String) {
        self.has_lost_wrapper = true;
        if self.step_was_signalled {
            let detail = "Slurm was asked to kill all of the job's tasks";
            self.consider(Evidence::KilledWithStep, failure, Some(detail.to_owned()));
        } else {
            self.consider(Evidence::WrapperDied, failure, Some(line));
        }
    }

    pub fn on_mpi_abort(&mut self, ranks: &Ranks, abort: Option<MpiAbort>) {
        self.abort_search_deadline = Some(Time::default());
        if let Some(MpiAbort { rank, code }) = abort {
            let failure = Failure {
                rank,
                host: ranks.node_of(rank).unwrap_or_default().to_owned(),
                exit_code: Some(code),
                signal: None,
            };
            self.consider(
                Evidence::Aborted,
                failure,
                Some("it called MPI_Abort".to_owned()),
            );
        }
    }

    /// Whether the blame has to wait. If wrappers died, the logs may show that a rank had them killed.
    pub fn is_asking(&mut self, context: &mut Context) -> bool {
        if self.has_lost_wrapper && self.abort_search_deadline.is_none() {
            context.emit(Effect::FindMpiAbort);
            self.abort_search_deadline = Some(context.deadline_within(MAX_ABORT_SEARCH_TIME));
        }
        self.abort_search_deadline
            .is_some_and(|deadline| !context.is_due(deadline))
    }

    pub fn on_step_signalled(&mut self) {
        self.step_was_signalled = true;
    }

    pub fn on_out_of_memory(&mut self) {
        self.ran_out_of_memory = true;
    }

    pub fn add_clue(&mut self, clue: String) {
        self.other_clue.get_or_insert(clue);
    }

    /// Asks to kill the other ranks, once the scheduler has said that it is not ending the job.
    ///
    /// Where Slurm signals whole process trees, a rank's death can be the first news of a
    /// preemption, and the other ranks may be saving. `got_term` says that a TERM points to that.
    pub fn stop_request(&mut self, context: &mut Context, got_term: bool) -> Option<StopRequest> {
        if !self.is_confirmed {
            let state = context.state_since(self.suspected_at?)?;
            self.is_confirmed = match state {
                AllocationState::Running { .. } => true,
                AllocationState::Unknown => !got_term && !context.allocation.is_being_taken(),
                AllocationState::Grace { .. } | AllocationState::Ending { .. } => false,
            };
        }
        if !self.is_confirmed {
            return None;
        }
        // A healthy rank may be saving. It may also wait for the dead one, with its file open.
        let mut save_deadline = self.suspected_at? + MAX_SAVE_WAIT;
        if let Some(limit) = context.limit_times() {
            save_deadline = save_deadline.min(limit.save_deadline);
        }
        Some(StopRequest::kill(EndCause::Crashed).sparing_saves_until(save_deadline))
    }

    pub fn failure(&self) -> Option<Failure> {
        self.culprit.as_ref().map(|culprit| culprit.failure.clone())
    }

    /// What there is to say of a crash, beyond which rank failed and how.
    pub fn detail(&self) -> Option<String> {
        if self.ran_out_of_memory {
            let detail = "Slurm reports that it ran out of memory; ask for more with --mem";
            return Some(detail.to_owned());
        }
        match &self.culprit {
            Some(culprit) => culprit.detail.clone(),
            None => self.other_clue.clone(),
        }
    }

    fn consider(&mut self, evidence: Evidence, failure: Failure, detail: Option<String>) {
        if self
            .culprit
            .as_ref()
            .is_none_or(|known| evidence > known.evidence)
        {
            self.culprit = Some(Culprit {
                evidence,
                failure,
                detail,
            });
        }
    }
}
