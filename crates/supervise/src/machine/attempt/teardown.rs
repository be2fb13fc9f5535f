//! The scheduler as a reason to stop an attempt: what its state, its signals and srun's lines mean.
//!
//! A cancel, a requeue, a preemption and a node failure all arrive as the same TERM. The
//! controller's state tells them apart, except for a node failure, which only srun names.

use std::time::Duration;

use slurmline_core::history::EndCause;
use slurmline_slurm::allocation::AllocationState;

use super::stop::{self, StopRequest, Urgency};
use crate::clock::Time;
use crate::machine::context::{Context, MAX_REQUEUE_MARGIN};

/// How long the trainers get after a TERM that the controller does not explain.
const UNEXPLAINED_TERM_TIME: Duration = Duration::from_secs(20);

/// What is known about the scheduler's plans for an attempt.
#[derive(Debug, Default)]
pub struct TeardownWatch {
    /// The cause that srun or slurmstepd named.
    named_cause: Option<EndCause>,
    /// When a wrapper first reported TERM, and its rank.
    rank_term: Option<(Time, u32)>,
    term: Option<Term>,
    detail: Option<String>,
}

/// A TERM that the scheduler's state did not account for.
#[derive(Clone, Copy, Debug)]
enum Term {
    /// The job runs on, so someone sent it by hand at this time.
    Stray(Time),
    /// It came at this time, and the controller did not answer.
    Unexplained(Time),
}

impl TeardownWatch {
    pub fn on_named_cause(&mut self, cause: EndCause, line: String) {
        self.named_cause = Some(match self.named_cause {
            Some(earlier) => stop::prevailing(earlier, cause),
            None => cause,
        });
        if cause == EndCause::NodeFailure {
            self.detail.get_or_insert(line);
        }
    }

    /// Every rank reports the same TERM, and only the first is news.
    pub fn on_rank_term(&mut self, now: Time, rank: u32) {
        self.rank_term.get_or_insert((now, rank));
    }

    pub fn got_term(&self, context: &Context) -> bool {
        self.term.is_some() || self.first_term_at(context).is_some()
    }

    /// Whether a TERM has come whose reason is still being asked for.
    pub fn is_asking(&self, context: &Context) -> bool {
        self.got_term(context) && self.term.is_none() && !context.allocation.is_being_taken()
    }

    /// What to say of the attempt's end, if it is put down to this watch.
    pub fn detail(&self) -> Option<&str> {
        self.detail.as_deref()
    }

    pub fn stop_request(&mut self, context: &mut Context) -> Option<StopRequest> {
        self.ask_about_term(context);
        if let (Some(Term::Stray(_)), Some(term_at)) = (self.term, context.term_at)
            && let Some(AllocationState::Running { .. }) = context.state_since(term_at)
        {
            // The allocation is not ending, so the supervisor's own TERM must not prevent a retry.
            context.term_at = None;
        }
        let requests = [
            self.request_from_srun(),
            self.request_from_state(context),
            self.request_from_term(context),
        ];
        requests.into_iter().flatten().reduce(StopRequest::combine)
    }

    fn first_term_at(&self, context: &Context) -> Option<Time> {
        let rank_term_at = self.rank_term.map(|(at, _)| at);
        context.term_at.into_iter().chain(rank_term_at).min()
    }

    fn ask_about_term(&mut self, context: &mut Context) {
        if !self.is_asking(context) {
            return;
        }
        let Some(term_at) = self.first_term_at(context) else {
            return;
        };
        match context.state_since(term_at) {
            Some(AllocationState::Running { .. }) => {
                let who = match self.rank_term {
                    Some((_, rank)) => format!("rank {rank}"),
                    None => "the supervisor".to_owned(),
                };
                let detail = format!("{who} was sent TERM, though the job was not being ended");
                self.detail.get_or_insert(detail);
                self.term = Some(Term::Stray(term_at));
            }
            Some(AllocationState::Unknown) => {
                let detail = "Slurm sent TERM and did not say why";
                self.detail.get_or_insert(detail.to_owned());
                self.term = Some(Term::Unexplained(term_at));
                context.doubt_end_time();
            }
            _ => {}
        }
    }

    fn request_from_srun(&self) -> Option<StopRequest> {
        match self.named_cause {
            Some(EndCause::NodeFailure) => Some(StopRequest::kill(EndCause::NodeFailure)),
            _ => None,
        }
    }

    fn request_from_state(&self, context: &mut Context) -> Option<StopRequest> {
        match context.allocation.state() {
            AllocationState::Grace { .. } => {
                let noticed_at = context.allocation.state_changed_at();
                let deadline = match context.allocation.end() {
                    Some(end) => end - (end.since(noticed_at) / 4).min(MAX_REQUEUE_MARGIN),
                    None => noticed_at + context.warning_time(None),
                };
                let urgency = Urgency::EvictWithGrace;
                Some(StopRequest::new(EndCause::Preempted, urgency, deadline))
            }
            AllocationState::Ending { cause, .. } => {
                let cause = match (cause, self.named_cause) {
                    // The controller shows a node failure as a plain requeue.
                    (EndCause::Requeued, Some(named)) => named,
                    // Where it may not requeue, it shows one as a cancel.
                    (EndCause::Cancelled, Some(EndCause::NodeFailure)) => EndCause::NodeFailure,
                    _ => cause,
                };
                // Some trainers requeue themselves when they are warned, which would undo a cancel.
                let urgency = if cause == EndCause::NodeFailure {
                    Urgency::Kill
                } else if cause == EndCause::Cancelled || context.cancel.is_some() {
                    Urgency::Terminate
                } else {
                    Urgency::Evict
                };
                let deadline = context.teardown_start()? + context.teardown_time();
                Some(StopRequest::new(cause, urgency, deadline))
            }
            AllocationState::Running { .. } | AllocationState::Unknown => None,
        }
    }

    fn request_from_term(&self, context: &mut Context) -> Option<StopRequest> {
        let (cause, deadline) = match self.term? {
            // The controller has explained it after all.
            Term::Unexplained(_) if context.allocation.is_being_taken() => return None,
            Term::Stray(at) => (EndCause::Crashed, at + context.teardown_time()),
            // It may be a cancel, so there is no warning. The requeue that follows leaves a
            // cancelled job alone.
            Term::Unexplained(at) => (
                self.named_cause.unwrap_or(EndCause::Requeued),
                at + context.teardown_time().min(UNEXPLAINED_TERM_TIME),
            ),
        };
        Some(StopRequest::new(cause, Urgency::Terminate, deadline))
    }
}
