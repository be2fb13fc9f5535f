//! A job's state and the reason for it, as squeue and sacct print them.

use std::fmt;

use slurmline_core::history::{Outcome, State, UNRECORDED_FAILURE_EXIT_CODE};

/// The state of a Slurm job.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum JobState {
    /// Waiting to start.
    Pending,
    /// Its script runs.
    Running,
    /// Paused, and keeping its nodes.
    Suspended,
    /// Its processes are being ended. Slurm shows this in place of the state that comes next.
    Completing,
    /// Its nodes are being made ready.
    Configuring,
    /// Requeued at the front of the queue.
    Expediting,
    /// Being put back in the queue.
    Requeued,
    /// Being put back in the queue by a federation.
    RequeueFed,
    /// Put back in the queue, and held.
    RequeueHold,
    /// Requeued and held because of its exit code.
    SpecialExit,
    /// Held because its reservation was deleted.
    ResvDelHold,
    /// Its script exited 0.
    Completed,
    /// Ended by scancel, or by a dependency that failed.
    Cancelled,
    /// Ended by its time limit.
    Timeout,
    /// Could not finish before its deadline.
    Deadline,
    /// Its script failed.
    Failed,
    /// Ended because a node failed.
    NodeFail,
    /// Ended to make room for another job.
    Preempted,
    /// Its nodes did not boot.
    BootFail,
    /// Ended because it ran out of memory.
    OutOfMemory,
    /// Another cluster of the federation took it.
    Revoked,
    /// Any other state, by Slurm's name. New releases add states.
    Other(String),
}

/// Why a job is waiting, or why it ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reason {
    /// Slurm gives none.
    None,
    /// It reached its time limit.
    TimeLimit,
    /// One of its nodes is down.
    NodeDown,
    /// It waits for another job.
    Dependency,
    /// A job that it waits for ended in the wrong way.
    DependencyNeverSatisfied,
    /// It does not start until someone releases it. Slurm has several texts for this.
    Held(String),
    /// Any other reason, in Slurm's words.
    Other(String),
}

impl JobState {
    /// Reads a state. What sacct adds to some, as in `CANCELLED by 1000`, is left out.
    pub fn parse(text: &str) -> Self {
        let first_word = text.split_whitespace().next().unwrap_or_default();
        match first_word.trim_end_matches('+') {
            "PENDING" => Self::Pending,
            "RUNNING" => Self::Running,
            "SUSPENDED" => Self::Suspended,
            "COMPLETING" => Self::Completing,
            "CONFIGURING" => Self::Configuring,
            "EXPEDITING" => Self::Expediting,
            "REQUEUED" => Self::Requeued,
            "REQUEUE_FED" => Self::RequeueFed,
            "REQUEUE_HOLD" => Self::RequeueHold,
            "SPECIAL_EXIT" => Self::SpecialExit,
            "RESV_DEL_HOLD" => Self::ResvDelHold,
            "COMPLETED" => Self::Completed,
            "CANCELLED" => Self::Cancelled,
            "TIMEOUT" => Self::Timeout,
            "DEADLINE" => Self::Deadline,
            "FAILED" => Self::Failed,
            "NODE_FAIL" => Self::NodeFail,
            "PREEMPTED" => Self::Preempted,
            "BOOT_FAIL" => Self::BootFail,
            "OUT_OF_MEMORY" => Self::OutOfMemory,
            "REVOKED" => Self::Revoked,
            other => Self::Other(other.to_owned()),
        }
    }

    /// Slurm's name for it.
    pub fn name(&self) -> &str {
        match self {
            Self::Pending => "PENDING",
            Self::Running => "RUNNING",
            Self::Suspended => "SUSPENDED",
            Self::Completing => "COMPLETING",
            Self::Configuring => "CONFIGURING",
            Self::Expediting => "EXPEDITING",
            Self::Requeued => "REQUEUED",
            Self::RequeueFed => "REQUEUE_FED",
            Self::RequeueHold => "REQUEUE_HOLD",
            Self::SpecialExit => "SPECIAL_EXIT",
            Self::ResvDelHold => "RESV_DEL_HOLD",
            Self::Completed => "COMPLETED",
            Self::Cancelled => "CANCELLED",
            Self::Timeout => "TIMEOUT",
            Self::Deadline => "DEADLINE",
            Self::Failed => "FAILED",
            Self::NodeFail => "NODE_FAIL",
            Self::Preempted => "PREEMPTED",
            Self::BootFail => "BOOT_FAIL",
            Self::OutOfMemory => "OUT_OF_MEMORY",
            Self::Revoked => "REVOKED",
            Self::Other(name) => name,
        }
    }

    /// Whether Slurm is putting the job back in the queue, or has just done so.
    pub fn is_requeue(&self) -> bool {
        matches!(self, Self::Requeued | Self::RequeueFed | Self::RequeueHold)
    }

    /// Our state for a job of which only this is known. An unknown state counts as running.
    pub fn meaning(&self) -> State {
        match self {
            Self::Completed => State::Finished,
            Self::Cancelled => State::Cancelled,
            Self::Timeout | Self::Deadline => State::Timeout,
            Self::Failed
            | Self::NodeFail
            | Self::Preempted
            | Self::BootFail
            | Self::OutOfMemory
            | Self::Revoked => State::Failed,
            Self::Pending
            | Self::Configuring
            | Self::Expediting
            | Self::Requeued
            | Self::RequeueFed
            | Self::RequeueHold
            | Self::SpecialExit
            | Self::ResvDelHold => State::Pending,
            Self::Running | Self::Suspended | Self::Completing | Self::Other(_) => State::Running,
        }
    }

    /// How a job in this state ended, given its script's exit status. `None` while it is live.
    pub fn outcome(&self, exit_status: u8) -> Option<Outcome> {
        let state = self.meaning();
        if state.is_live() {
            return None;
        }
        if *self == Self::Failed && exit_status == UNRECORDED_FAILURE_EXIT_CODE {
            return Some(Outcome::unrecorded_failure());
        }
        let reason = match self {
            Self::Completed => None,
            Self::OutOfMemory => Some("Slurm ended it: out of memory".to_owned()),
            _ => Some(format!("Slurm ended it as {self}")),
        };
        let mut outcome = Outcome::new(state, reason);
        if state == State::Failed && exit_status != 0 {
            outcome.exit_code = exit_status;
        }
        Some(outcome)
    }
}

impl fmt::Display for JobState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl Reason {
    /// Reads squeue's `Reason` column.
    pub fn parse(text: &str) -> Self {
        match text {
            "None" => Self::None,
            "TimeLimit" => Self::TimeLimit,
            "NodeDown" => Self::NodeDown,
            "Dependency" => Self::Dependency,
            "DependencyNeverSatisfied" => Self::DependencyNeverSatisfied,
            // Such as "JobHeldUser" and "launch failed requeued held".
            _ if text.to_lowercase().contains("held") => Self::Held(text.to_owned()),
            _ => Self::Other(text.to_owned()),
        }
    }

    /// Whether it concerns a job that this one waits for.
    pub fn is_dependency(&self) -> bool {
        matches!(self, Self::Dependency | Self::DependencyNeverSatisfied)
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::None => "None",
            Self::TimeLimit => "TimeLimit",
            Self::NodeDown => "NodeDown",
            Self::Dependency => "Dependency",
            Self::DependencyNeverSatisfied => "DependencyNeverSatisfied",
            Self::Held(text) | Self::Other(text) => text,
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const STATES: &str = "PENDING|RUNNING|SUSPENDED|COMPLET(ING|ED)|CONFIGURING|EXPEDITING|\
        REQUEUE(D|_FED|_HOLD)|SPECIAL_EXIT|RESV_DEL_HOLD|CANCELLED|TIMEOUT|DEADLINE|FAILED|\
        (NODE|BOOT)_FAIL|PREEMPTED|OUT_OF_MEMORY|REVOKED|[A-Z_]{1,12}";
    const REASONS: &str = "None|TimeLimit|NodeDown|Dependency(NeverSatisfied)?|JobHeldUser|.{0,20}";

    #[test]
    fn an_unknown_state_is_live() {
        assert_eq!(JobState::parse("HIBERNATING").outcome(0), None);
    }

    #[test]
    fn what_sacct_adds_to_a_state_is_left_out() {
        assert_eq!(JobState::parse("CANCELLED by 7"), JobState::Cancelled);
        assert_eq!(JobState::parse("CANCELLED+"), JobState::Cancelled);
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(256))]

        #[test]
        fn states_and_reasons_are_shown_as_slurm_printed_them(state in STATES, reason in REASONS) {
            prop_assert_eq!(JobState::parse(&state).to_string(), state);
            prop_assert_eq!(Reason::parse(&reason).to_string(), reason);
        }
    }
}
