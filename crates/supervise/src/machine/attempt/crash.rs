//! A rank that fails: whether that is a crash, and which rank is to blame.

use std::time::Duration;

use slurmline_core::history::{EndCause, Failure};
use slurmline_slurm::allocation::AllocationState;

use super::ranks::Ranks;
use super::stop::{MAX_SAVE_WAIT, StopRequest};
use crate::clock::Time;
use crate::machine::context::Context;
use crate::machine::messages::{Effect, Findings, InspectRequest, MpiAbort, StorageError};

const MAX_INSPECTION_TIME: Duration = Duration::from_secs(3);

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
    was_srun_killed: bool,
    ran_out_of_memory: bool,
    /// Until when to wait for [`Effect::Inspect`], once that has begun.
    inspection_deadline: Option<Time>,
    storage_error: Option<StorageError>,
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
            let detail = format!("that was its wrapper, not the trainer ({line})");
            self.consider(Evidence::WrapperDied, failure, Some(detail));
        }
    }

    /// The wrapper of a trainer that had ended has died.
    pub fn on_idle_wrapper_died(&mut self, line: String) {
        self.has_lost_wrapper = true;
        self.add_clue(line);
    }

    pub fn on_inspected(&mut self, ranks: &Ranks, findings: Findings) {
        self.inspection_deadline = Some(Time::default());
        self.storage_error = findings.storage_error;
        if let Some(MpiAbort { rank, code }) = findings.mpi_abort {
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

    /// Whether the blame has to wait for a look at the logs and the run directory.
    pub fn is_asking(&mut self, context: &mut Context) -> bool {
        if self.inspection_deadline.is_none() {
            context.emit(Effect::Inspect(InspectRequest {
                has_lost_wrapper: self.has_lost_wrapper,
                failed_rank: self.culprit.as_ref().map(|it| it.failure.rank),
            }));
            self.inspection_deadline = Some(context.deadline_within(MAX_INSPECTION_TIME));
        }
        self.inspection_deadline
            .is_some_and(|deadline| !context.is_due(deadline))
    }

    pub fn on_step_signalled(&mut self) {
        self.step_was_signalled = true;
    }

    pub fn on_srun_killed(&mut self, signal: i32) {
        self.was_srun_killed = true;
        self.other_clue = Some(format!("srun was killed by signal {signal}"));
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

    /// What shows that the file system has failed under the trainers.
    pub fn storage_error(&self) -> Option<&StorageError> {
        self.storage_error.as_ref()
    }

    /// Whether srun or a wrapper has died, and nothing that the trainer did explains it.
    ///
    /// `can_launch` says that the job's tasks have started at least once. Until then, srun or a
    /// wrapper that exits by itself shows a mistake in the job's options.
    pub fn has_lost_own_process(&self, can_launch: bool) -> bool {
        if self.ran_out_of_memory {
            return false;
        }
        if self.was_srun_killed {
            return true;
        }
        let Some(culprit) = &self.culprit else {
            // srun sends TERM to the other tasks also when a wrapper dies after its trainer.
            let has_died_late = self.has_lost_wrapper && !self.step_was_signalled;
            return can_launch && (self.is_suspected() || has_died_late);
        };
        let is_no_mistake = can_launch || culprit.failure.signal.is_some();
        match culprit.evidence {
            Evidence::WrapperDied => is_no_mistake,
            // Unless a signal that was sent by hand has reached srun too.
            Evidence::KilledWithStep => is_no_mistake && self.is_suspected(),
            Evidence::TrainerFailed | Evidence::Aborted => false,
        }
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
