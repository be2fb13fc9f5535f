//! Finding out how an attempt ended whose supervisor was killed, or lost its node.

use std::time::Duration;

use slurmline_core::history::{self, AttemptEnd, EndCause, Observed};

use super::context::{Context, MAX_QUERY_WAIT};
use super::messages::{Effect, ScanRequest};
use super::policy;
use super::timed_scan::TimedScan;
use crate::clock::Time;

/// How long to wait for the scan that tells whether an unrecorded attempt made progress.
const MAX_SCAN_WAIT: Duration = Duration::from_secs(30);

/// An attempt that has a start in the history, and no end.
#[derive(Debug)]
pub struct OpenAttempt {
    cause: Option<EndCause>,
    accounting_deadline: Time,
    scan: TimedScan,
    /// What its supervisor had recorded.
    observed: Box<Observed>,
}

impl OpenAttempt {
    pub fn look_into(context: &mut Context, attempt: &history::Attempt) -> Self {
        // The job has been requeued, so a rank that failed first was not the reason.
        let cause = attempt.stopping.filter(|cause| !policy::is_crash(*cause));
        let mut accounting_deadline = context.now();
        // The controller shows a node failure as a plain requeue, and accounting knows better.
        if matches!(cause, None | Some(EndCause::Requeued)) {
            context.emit(Effect::QueryEarlierEnd {
                running_at: attempt.started,
            });
            accounting_deadline = context.deadline_within(MAX_QUERY_WAIT);
        }
        let request = ScanRequest::since(attempt.start.mark.clone());
        Self {
            cause,
            accounting_deadline,
            scan: TimedScan::start(context, request, MAX_SCAN_WAIT),
            observed: Box::new(attempt.observed.clone()),
        }
    }

    pub fn on_accounting_answer(&mut self, context: &Context, cause: Option<EndCause>) {
        self.cause = cause.or(self.cause);
        self.accounting_deadline = context.now();
    }

    /// Records the attempt's end once all that can be learnt about it is in. False until then.
    pub fn close(&mut self, context: &mut Context) -> bool {
        if !self.scan.is_over(context) || !context.is_due(self.accounting_deadline) {
            return false;
        }
        let cause = self.cause.unwrap_or(EndCause::NodeFailure);
        let mut end = AttemptEnd::because(cause, "its supervisor could not record how it ended");
        end.progress = self.scan.report().map(|report| report.progress);
        end.observed.clone_from(&self.observed);
        // Saves may have followed the last that was recorded, so only "none" can be confirmed.
        if end.observed.saves != Some(0) || end.progress != Some(false) {
            end.observed.saves = None;
        }
        context.record_end(end);
        true
    }
}
