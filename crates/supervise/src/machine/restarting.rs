//! The phase in which the job gets a new time limit.

use std::time::Duration;

use slurmline_core::history::{EndCause, Outcome, State};
use slurmline_slurm::allocation::{AllocationState, RequeueError, RequeueScope};

use super::config::RestartMode;
use super::context::Context;
use super::messages::{Effect, RestartAnswer, RestartRequest};
use crate::clock::Time;

/// How long to keep asking a controller that is down.
const MAX_TIME: Duration = Duration::from_secs(900);

/// The same once the supervisor has got a TERM that is not the time limit's.
const MAX_TIME_AFTER_TERM: Duration = Duration::from_secs(3);

/// How long to wait for the answer to one request.
const MAX_ANSWER_WAIT: Duration = Duration::from_secs(15);

const RESUBMIT_HINT: &str = "where requeueing is forbidden, use slurm-submit --restart resubmit";

const MAX_PAUSE: Duration = Duration::from_secs(10);
const PAUSE_AFTER_TERM: Duration = Duration::from_millis(250);

/// Asks for a requeue until the controller shows that it has happened, or for a successor until
/// there is one.
///
/// Slurm's answer alone proves nothing: a request that comes just after a cancel, or just after the
/// time limit, succeeds and does nothing.
#[derive(Debug)]
pub struct Restarting {
    began_at: Time,
    step: Step,
    requests: u32,
    /// When the latest request that can also revive an ended job was answered or given up on.
    forced_at: Option<Time>,
    last_error: Option<String>,
}

#[derive(Debug)]
enum Step {
    Starting,
    Asking {
        scope: RequeueScope,
        give_up_at: Time,
    },
    /// The latest request ended at this time.
    Checking(Time),
    Forbidden(String),
    RestartedInPlace,
    /// The job has had a successor since this time.
    Resubmitted(Time),
}

/// How the phase ends.
#[derive(Debug)]
pub enum RestartingEnd {
    /// The job goes on in another allocation, or may do so. It must not get a final entry.
    Leave,
    /// This supervisor goes on with a new time limit.
    InPlace,
    Stop(Outcome),
}

impl Restarting {
    pub fn new(now: Time) -> Self {
        Self {
            began_at: now,
            step: Step::Starting,
            requests: 0,
            forced_at: None,
            last_error: None,
        }
    }

    pub fn on_answer(&mut self, context: &mut Context, answer: RestartAnswer) {
        if matches!(self.step, Step::Resubmitted(_)) {
            return;
        }
        self.end_request(context.now());
        match answer {
            RestartAnswer::Resubmitted(id) => {
                context.log(format!("the run goes on as job {id}"));
                self.step = Step::Resubmitted(context.now());
            }
            RestartAnswer::Accepted => {}
            RestartAnswer::InPlace => self.step = Step::RestartedInPlace,
            RestartAnswer::Error(RequeueError::Forbidden(why)) => self.step = Step::Forbidden(why),
            RestartAnswer::Error(RequeueError::Failed(why)) => {
                if self.last_error.is_none() {
                    let verb = if resubmits(context) {
                        "resubmit"
                    } else {
                        "requeue"
                    };
                    context.log(format!("cannot {verb} the job, and will try again: {why}"));
                }
                self.last_error = Some(why);
            }
        }
    }

    pub fn advance(&mut self, context: &mut Context) -> Option<RestartingEnd> {
        if context.cancel.is_some() {
            return Some(RestartingEnd::Stop(Outcome::new(State::Cancelled, None)));
        }
        // The request excludes the nodes only after the requeue, and must not be cut short.
        if let Step::Asking { give_up_at, .. } = self.step
            && context.has_excluded_node()
            && !context.is_due(give_up_at)
        {
            return None;
        }
        if let Some(end) = decided_by_scheduler(context) {
            return Some(end);
        }
        if let Step::Resubmitted(at) = self.step {
            // A cancel that came while sbatch ran has to reach the successor too.
            context.state_since(at)?;
            return Some(RestartingEnd::Leave);
        }
        let deadline = self.deadline(context);
        if context.is_due(deadline) {
            return Some(self.give_up(context));
        }
        if let Step::Asking { give_up_at, .. } = self.step
            && context.is_due(give_up_at)
        {
            self.end_request(context.now());
        }
        match &self.step {
            Step::Starting => self.request(context),
            Step::Asking { .. } | Step::Resubmitted(_) => {}
            Step::Checking(since) => {
                let retry_at = *since + self.pause(context);
                if context.state_since(*since).is_some() && context.is_due(retry_at) {
                    self.request(context);
                }
            }
            Step::Forbidden(why) => {
                let reason = if resubmits(context) {
                    format!("the job cannot be resubmitted ({why})")
                } else {
                    format!("the job cannot be requeued ({why}); {RESUBMIT_HINT}")
                };
                return Some(refused(context, reason));
            }
            Step::RestartedInPlace => return Some(RestartingEnd::InPlace),
        }
        None
    }

    fn request(&mut self, context: &mut Context) {
        // Only this scope works once the time limit has struck, but it would also undo a cancel.
        // So each such request needs an answer of its own that shows the time limit.
        let shows_time_limit = context.allocation.ending_cause() == Some(EndCause::Timeout)
            && (self.forced_at).is_none_or(|at| context.allocation.is_known_since(at));
        let scope = if shows_time_limit {
            RequeueScope::EvenIfEnded
        } else {
            RequeueScope::OnlyIfRunning
        };
        context.emit(Effect::Restart(RestartRequest {
            scope,
            excluded_nodes: context.excluded_nodes.clone(),
        }));
        let give_up_at = context.deadline_within(MAX_ANSWER_WAIT);
        context.clock.wake_at(give_up_at);
        self.requests += 1;
        self.step = Step::Asking { scope, give_up_at };
    }

    fn end_request(&mut self, now: Time) {
        if let Step::Asking { scope, .. } = self.step {
            if scope == RequeueScope::EvenIfEnded {
                self.forced_at = Some(now);
            }
            self.step = Step::Checking(now);
        }
    }

    fn pause(&self, context: &Context) -> Duration {
        let pause = Duration::from_secs(u64::from(self.requests - 1)).min(MAX_PAUSE);
        match context.teardown_start() {
            Some(_) => pause.min(PAUSE_AFTER_TERM),
            None => pause,
        }
    }

    fn deadline(&self, context: &mut Context) -> Time {
        let Some(term_at) = context.term_at else {
            return self.began_at + MAX_TIME;
        };
        // Slurm never requeues a job at its time limit, and never resubmits one. Then every second
        // of trying counts.
        let is_time_limit = context.allocation.ending_cause() == Some(EndCause::Timeout)
            || context.allocation.end().is_some_and(|end| end <= term_at);
        let soon = term_at.max(self.began_at) + MAX_TIME_AFTER_TERM;
        if is_time_limit || resubmits(context) {
            soon.max(term_at + context.teardown_time())
        } else {
            soon
        }
    }

    fn give_up(&self, context: &mut Context) -> RestartingEnd {
        let why = self
            .last_error
            .as_deref()
            .unwrap_or("Slurm does not answer");
        let done = if resubmits(context) {
            "resubmitted"
        } else {
            "requeued"
        };
        let reason = format!("the job could not be {done} ({why})");
        // After a TERM, or out of the controller's reach, Slurm may have requeued the job without
        // our hearing of it. A final entry would then end the job as soon as it starts again.
        let is_in_touch = context
            .allocation
            .is_known_since(context.now() - 2 * MAX_PAUSE);
        if context.term_at.is_some() || !is_in_touch {
            context.log(reason);
            return RestartingEnd::Leave;
        }
        refused(context, reason)
    }
}

fn resubmits(context: &Context) -> bool {
    context.config.restart_mode == RestartMode::Resubmit
}

/// The end of the phase, if the scheduler has settled the job's future already.
fn decided_by_scheduler(context: &Context) -> Option<RestartingEnd> {
    let AllocationState::Ending { cause, returns } = context.allocation.state() else {
        return None;
    };
    if returns {
        return Some(RestartingEnd::Leave);
    }
    let lost_a_node = context.last_cause() == Some(EndCause::NodeFailure)
        && context.ends.len() == context.attempt_count as usize
        && context.last_attempt_restart == Some(context.config.restart_count);
    match cause {
        EndCause::Timeout => None,
        // The successor finds out whether scancel was behind it after all.
        _ if resubmits(context) && (cause != EndCause::Cancelled || lost_a_node) => None,
        // Where it may not requeue, the controller shows a node failure as it shows a cancel.
        EndCause::Cancelled if lost_a_node => {
            let reason = "a node failed, and Slurm did not requeue the job";
            Some(refused(context, format!("{reason}; {RESUBMIT_HINT}")))
        }
        EndCause::Cancelled => Some(RestartingEnd::Stop(Outcome::new(State::Cancelled, None))),
        _ => Some(refused(
            context,
            format!("Slurm ended the job for good ({cause}); {RESUBMIT_HINT}"),
        )),
    }
}

/// The end of a job that should have restarted, and cannot.
fn refused(context: &Context, reason: String) -> RestartingEnd {
    let state = match context.last_cause() {
        Some(EndCause::Timeout) => State::Timeout,
        _ => State::Failed,
    };
    RestartingEnd::Stop(Outcome::new(state, reason))
}
