//! The warning before the time limit, and the deadline after the warning.

use std::time::Duration;

use slurmline_core::history::EndCause;

use super::stop::{StopRequest, Urgency};
use crate::clock::Time;
use crate::machine::context::{Context, LimitTimes, MAX_QUERY_WAIT};

/// A wrapper may deliver a warning just before it is taken back. Its report is here within this time.
const REPORT_DELAY: Duration = Duration::from_secs(1);

/// The time limit as a reason to stop an attempt.
#[derive(Debug, Default)]
pub struct TimeLimitWatch {
    is_warning: bool,
    /// The deadlines that went with the latest warning.
    times: Option<LimitTimes>,
    /// When the latest warning was taken back.
    withdrawn_at: Time,
    /// The deadline has passed. An extension that comes after the kill cannot change its cause.
    has_expired: bool,
}

impl TimeLimitWatch {
    /// `were_told` says whether any trainer has been told to stop.
    pub fn stop_request(&mut self, context: &mut Context, were_told: bool) -> Option<StopRequest> {
        let request = self.request(context, were_told)?;
        Some(request.sparing_saves_until(self.times?.save_deadline))
    }

    fn request(&mut self, context: &mut Context, were_told: bool) -> Option<StopRequest> {
        if self.has_expired {
            return Some(StopRequest::kill(EndCause::Timeout));
        }
        self.follow_limit(context, were_told);
        // A trainer that has heard the warning is stopping, whatever becomes of the limit.
        if !self.is_warning && !were_told {
            // What tells the trainers to stop later is not this warning, and has its own deadline.
            if self.times.is_some() && context.is_due(self.withdrawn_at + REPORT_DELAY) {
                self.times = None;
            }
            return None;
        }
        let deadline = self.times?.deadline;
        if context.is_confirmed_due(deadline) {
            self.has_expired = true;
            return Some(StopRequest::kill(EndCause::Timeout));
        }
        let latest = deadline.max(context.clock.resumed_at()) + MAX_QUERY_WAIT;
        Some(StopRequest::new(EndCause::Timeout, Urgency::Warn, latest))
    }

    fn withdraw(&mut self, now: Time) {
        if std::mem::take(&mut self.is_warning) {
            self.withdrawn_at = now;
        }
    }

    fn follow_limit(&mut self, context: &mut Context, were_told: bool) {
        // Once the scheduler takes the nodes there is no limit to follow, and a warning stands.
        if context.allocation.is_being_taken() {
            return;
        }
        let Some(limit) = context.limit_times() else {
            self.withdraw(context.now());
            return;
        };
        if !context.is_due(limit.warn_at) {
            self.withdraw(context.now());
            return;
        }
        if self.is_warning || context.is_confirmed_due(limit.warn_at) {
            self.is_warning = true;
            if !were_told || self.times.is_none() || context.is_confirmed_due(limit.deadline) {
                self.times = Some(limit);
            }
        }
    }
}
