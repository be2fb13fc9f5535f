//! The scheduler as a reason to stop an attempt: what its state, its signals and srun's lines mean.
//!
//! A cancel, a requeue, a preemption and a node failure all arrive as the same TERM. The
//! controller's state tells them apart, except for a node failure, which only srun names.

use std::time::Duration;

use rustix::process::Signal;
use slurmline_core::history::EndCause;
use slurmline_slurm::allocation::AllocationState;

use super::by_hand::ByHandWatch;
use super::stop::{self, StopRequest, Urgency};
use crate::clock::Time;
use crate::machine::context::{Context, MAX_REQUEUE_MARGIN};
use crate::protocol::Order;

/// How long the trainers get after a TERM that the controller does not explain.
const UNEXPLAINED_TERM_TIME: Duration = Duration::from_secs(20);

/// Reports of TERM that come within this time of each other are of one signal to several ranks.
const SAME_TERM_TIME: Duration = Duration::from_secs(1);

/// What is known about the scheduler's plans for an attempt.
#[derive(Debug, Default)]
pub struct TeardownWatch {
    pub by_hand: ByHandWatch,
    /// The cause that srun or slurmstepd named.
    named_cause: Option<EndCause>,
    /// When a wrapper first and last reported a TERM that is not known to be sent by hand.
    rank_terms: Option<(Time, Time)>,
    /// When a TERM came that the controller did not answer about.
    unexplained_term_at: Option<Time>,
    /// When the latest TERM came that was sent by hand.
    stray_term_at: Option<Time>,
    detail: Option<String>,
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

    pub fn on_rank_term(&mut self, now: Time) {
        let first = self.rank_terms.map_or(now, |(first, _)| first);
        self.rank_terms = Some((first, now));
    }

    /// Takes a wrapper's report that its trainer gets the signal with this number.
    pub fn on_passed_on(&mut self, context: &Context, number: i32) {
        // TERM is passed on at our own order, and was noted then.
        if let Some(signal) = Signal::from_named_raw(number)
            && signal != Signal::TERM
        {
            self.by_hand.on_signal(context, signal, context.now());
        }
    }

    pub fn got_term(&self, context: &Context) -> bool {
        self.first_term_at(context).is_some()
    }

    /// Whether a TERM has come whose reason is still being asked for.
    pub fn is_asking(&self, context: &Context) -> bool {
        self.got_term(context)
            && self.unexplained_term_at.is_none()
            && !context.allocation.is_being_taken()
    }

    /// What to say of the attempt's end, if it is put down to this watch.
    pub fn detail(&self) -> Option<String> {
        self.detail.clone().or_else(|| self.by_hand.detail())
    }

    pub fn stop_request(&mut self, context: &mut Context) -> Option<StopRequest> {
        self.ask_about_term(context);
        let requests = [
            self.request_from_srun(),
            self.request_from_state(context),
            self.request_from_term(context),
            self.by_hand.stop_request(context),
        ];
        requests.into_iter().flatten().reduce(StopRequest::combine)
    }

    fn first_term_at(&self, context: &Context) -> Option<Time> {
        let rank_term_at = self.rank_terms.map(|(first, _)| first);
        context.term_at.into_iter().chain(rank_term_at).min()
    }

    fn ask_about_term(&mut self, context: &mut Context) {
        if !self.is_asking(context) {
            return;
        }
        let Some(term_at) = self.first_term_at(context) else {
            return;
        };
        let mut state = context.state_since(term_at);
        if let Some(AllocationState::Running { .. }) = state {
            // Slurm's own TERM may have followed one that was sent by hand.
            let last_at = context.term_at.max(self.rank_terms.map(|(_, last)| last));
            state = context.state_since(last_at.unwrap_or(term_at));
        }
        match state {
            Some(AllocationState::Running { .. }) => self.on_stray_term(context, term_at),
            Some(AllocationState::Unknown) => {
                let detail = "Slurm sent TERM and did not say why";
                self.detail.get_or_insert(detail.to_owned());
                self.unexplained_term_at = Some(term_at);
                context.doubt_end_time();
            }
            _ => {}
        }
    }

    /// The job runs on, so someone sent this TERM by hand. It says nothing about the next one.
    fn on_stray_term(&mut self, context: &mut Context, term_at: Time) {
        self.rank_terms = None;
        context.term_at = None;
        if self
            .stray_term_at
            .is_some_and(|at| term_at.since(at) < SAME_TERM_TIME)
        {
            return;
        }
        self.stray_term_at = Some(term_at);
        self.by_hand.on_signal(context, Signal::TERM, term_at);
        context.send(Order::PassOnTerm);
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
        let term_at = self.unexplained_term_at?;
        if context.allocation.is_being_taken() {
            // The controller has explained it after all.
            return None;
        }
        // It may be a cancel, so there is no warning. The requeue that follows leaves a cancelled
        // job alone.
        let cause = self.named_cause.unwrap_or(EndCause::Requeued);
        let deadline = term_at + context.teardown_time().min(UNEXPLAINED_TERM_TIME);
        Some(StopRequest::new(cause, Urgency::Terminate, deadline))
    }
}
