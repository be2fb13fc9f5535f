//! Finding out how an attempt ended whose supervisor was killed, or lost its node.

use std::time::Duration;

use slurmline_core::history::{self, AttemptEnd, EndCause, Observed};

use super::config::RestartMode;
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
    /// Its supervisor died, and its nodes are still the job's.
    was_supervisor_killed: bool,
    accounting_deadline: Time,
    scan: TimedScan,
    /// What its supervisor had recorded.
    observed: Box<Observed>,
}

impl OpenAttempt {
    pub fn look_into(context: &mut Context, attempt: &history::Attempt) -> Self {
        let was_supervisor_killed = context.config.restart_mode == RestartMode::InPlace
            || attempt.start.restart == context.config.restart_count;
        // A rank that failed first may have done so because of what then hit its supervisor.
        let mut cause = attempt.stopping.filter(|cause| !policy::is_crash(*cause));
        // A node failure can look like a cancel at first. A successor does not get here after a real one.
        if context.config.restart_mode == RestartMode::Resubmit && !was_supervisor_killed {
            cause.take_if(|cause| *cause == EndCause::Cancelled);
        }
        let mut accounting_deadline = context.now();
        // The controller shows a node failure as a plain requeue, and accounting knows better.
        if !was_supervisor_killed && matches!(cause, None | Some(EndCause::Requeued)) {
            context.emit(Effect::QueryEarlierEnd {
                running_at: attempt.started,
            });
            accounting_deadline = context.deadline_within(MAX_QUERY_WAIT);
        }
        let request = ScanRequest::since(attempt.start.mark.clone());
        Self {
            cause,
            was_supervisor_killed,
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
        let mut end = if self.was_supervisor_killed {
            let cause = self.cause.unwrap_or(EndCause::Infrastructure);
            AttemptEnd::because(cause, "its supervisor was killed")
        } else {
            let cause = self.cause.unwrap_or(EndCause::NodeFailure);
            AttemptEnd::because(cause, "its supervisor could not record how it ended")
        };
        end.progress = self.scan.report().map(|report| report.progress);
        end.observed.clone_from(&self.observed);
        end.is_late = true;
        // Saves may have followed the last that was recorded, so only "none" can be confirmed.
        if end.observed.saves != Some(0) || end.progress != Some(false) {
            end.observed.saves = None;
        }
        context.record_end(end);
        true
    }
}
