//! The wait for the last evidence on how an attempt ended.

use std::time::Duration;

use slurmline_core::history::EndCause;
use slurmline_slurm::allocation::AllocationState;

use crate::clock::Time;
use crate::machine::context::Context;
use crate::machine::messages::ScanRequest;
use crate::machine::policy::is_crash;
use crate::machine::timed_scan::TimedScan;

/// How long a requeue waits for the scan that tells whether the attempt made progress.
const MAX_SCAN_WAIT: Duration = Duration::from_secs(5);

/// srun's line on why tasks died comes a moment after their deaths.
const SRUN_DELAY: Duration = Duration::from_millis(250);

/// How long a verdict that ends the job waits for a controller that does not answer.
const MAX_DOUBT_TIME: Duration = Duration::from_secs(10);

/// How long a crash waits for a controller that has stopped answering. If this node is cut off,
/// that may be why the trainer failed, and Slurm will run the job elsewhere. A failure in the
/// history would end that job too.
const MAX_CUT_OFF_TIME: Duration = Duration::from_secs(900);

const QUERY_RETRY_PAUSE: Duration = Duration::from_secs(1);
const SLOW_QUERY_RETRY_PAUSE: Duration = Duration::from_secs(5);

/// Asks the scheduler and looks at the checkpoints.
#[derive(Debug)]
pub struct Concluding {
    began_at: Time,
    query_at: Time,
    scan: Option<TimedScan>,
    is_cut_off: bool,
}

impl Concluding {
    pub fn start(context: &Context) -> Self {
        Self {
            began_at: context.now(),
            query_at: context.now(),
            scan: None,
            is_cut_off: false,
        }
    }

    /// The look at the checkpoints, which the first call starts with `request`.
    pub fn scan(&mut self, context: &mut Context, request: ScanRequest) -> &mut TimedScan {
        (self.scan).get_or_insert_with(|| TimedScan::start(context, request, MAX_SCAN_WAIT))
    }

    /// Whether the scheduler has had its say on `verdict`, which follows from what is known now.
    pub fn is_scheduler_settled(&mut self, context: &mut Context, verdict: EndCause) -> bool {
        let may_be_node_failure = match verdict {
            EndCause::Crashed | EndCause::Requeued => true,
            EndCause::Cancelled => context.cancel.is_none(),
            _ => false,
        };
        if may_be_node_failure {
            let latest_news = self.began_at.max(context.allocation.state_changed_at());
            self.query_at = self.query_at.max(latest_news + SRUN_DELAY);
        }
        if context.allocation.ending_cause().is_some() {
            return context.is_due(self.query_at);
        }
        let Some(state) = context.state_since(self.query_at) else {
            return false;
        };
        self.is_cut_off = false;
        if state != AllocationState::Unknown {
            return true;
        }
        // A trainer may have requeued itself and exited 0, or died of Slurm's signal, before our own
        // TERM is here. If the controller does not say so, that TERM has to get time to arrive.
        let could_end_job = verdict == EndCause::Finished || is_crash(verdict);
        if could_end_job && !context.is_due(self.began_at + MAX_DOUBT_TIME) {
            self.ask_again(context, QUERY_RETRY_PAUSE);
            return false;
        }
        // At some sites a node can never ask, so only a controller that has answered can be missed.
        let has_answered = context.allocation.state() != AllocationState::Unknown;
        if is_crash(verdict) && has_answered && context.term_at.is_none() {
            let mut deadline = self.began_at + MAX_CUT_OFF_TIME;
            if let Some(limit) = context.limit_times() {
                deadline = deadline.min(limit.deadline);
            }
            if !context.is_due(deadline) {
                self.ask_again(context, SLOW_QUERY_RETRY_PAUSE);
                return false;
            }
            self.is_cut_off = true;
        }
        true
    }

    /// Whether a crash has waited for the controller in vain.
    pub fn is_cut_off(&self) -> bool {
        self.is_cut_off
    }

    fn ask_again(&mut self, context: &mut Context, pause: Duration) {
        self.query_at = context.now() + pause;
        context.clock.wake_at(self.query_at);
    }
}
