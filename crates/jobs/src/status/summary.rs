//! What is known of one job.

use slurmline_core::clock;
use slurmline_core::history::{Attempt, EndCause, Exclusion, Outcome, State};

/// A job's state and its attempts so far.
#[derive(Clone, Debug)]
pub struct Status {
    /// Its state.
    pub state: State,
    /// Its exit code, once it has ended.
    pub exit_code: Option<u8>,
    /// Why it is waiting, or why it ended.
    pub reason: Option<String>,
    /// Whether it will not start until someone releases it.
    pub held: bool,
    /// It counts as lost only because the scheduler could not say more. `reason` says why.
    pub is_unexplained: bool,
    /// The scheduler does not show it to this user, so only its own files tell of it.
    pub is_hidden: bool,
    /// The scheduler has said that it is live.
    pub(super) is_confirmed: bool,
    /// Its attempts, oldest first.
    pub attempts: Vec<Attempt>,
    /// The nodes that it has found to be bad.
    pub exclusions: Vec<Exclusion>,
}

impl Status {
    /// A job that has not ended, as far as its attempts tell.
    pub(super) fn live(attempts: Vec<Attempt>) -> Self {
        let state = match attempts.last() {
            Some(attempt) if attempt.ended.is_none() => State::Running,
            _ => State::Pending,
        };
        Self {
            state,
            exit_code: None,
            reason: None,
            held: false,
            is_unexplained: false,
            is_hidden: false,
            is_confirmed: false,
            attempts,
            exclusions: Vec::new(),
        }
    }

    /// Makes it the status of a job that ended with `outcome`.
    pub(super) fn end(&mut self, outcome: Outcome) {
        self.state = outcome.state;
        self.exit_code = Some(outcome.exit_code);
        self.reason = outcome.reason;
    }

    /// Whether it has ended without finishing.
    pub fn has_stopped(&self) -> bool {
        !self.state.is_live() && self.state != State::Finished
    }

    /// Seconds that an attempt ran or has been running. `None` if no one recorded its end.
    pub fn duration_of(&self, attempt: &Attempt) -> Option<f64> {
        match &attempt.ended {
            Some((time, _)) => Some(time - attempt.started),
            None if self.state == State::Running => Some(clock::now() - attempt.started),
            None => None,
        }
    }

    /// How an attempt ended, also if its supervisor did not live to say. `None` while it runs.
    pub fn end_of(&self, attempt: &Attempt) -> Option<EndCause> {
        if let Some(ending) = attempt.ending() {
            return Some(ending.end);
        }
        let implied_by_state = match self.state {
            State::Running => return None,
            State::Pending => EndCause::Requeued,
            State::Finished => EndCause::Finished,
            State::Timeout => EndCause::Timeout,
            State::Cancelled => EndCause::Cancelled,
            State::Failed | State::Lost => EndCause::Crashed,
        };
        Some(attempt.stopping.unwrap_or(implied_by_state))
    }
}
