//! The wait for the last evidence on how an attempt ended.

use std::time::Duration;

use slurmline_core::history::EndCause;
use slurmline_slurm::allocation::AllocationState;

use crate::clock::Time;
use crate::machine::context::Context;
use crate::machine::messages::ScanRequest;
use crate::machine::timed_scan::TimedScan;

/// How long a requeue waits for the scan that tells whether the attempt made progress.
const MAX_SCAN_WAIT: Duration = Duration::from_secs(5);

/// srun's line on why tasks died comes a moment after their deaths.
const SRUN_DELAY: Duration = Duration::from_millis(250);

/// How long a verdict that ends the job waits for a controller that does not answer.
const MAX_DOUBT_TIME: Duration = Duration::from_secs(10);

const QUERY_RETRY_PAUSE: Duration = Duration::from_secs(1);

/// Asks the scheduler and looks at the checkpoints.
#[derive(Debug)]
pub struct Concluding {
    began_at: Time,
    query_at: Time,
    scan: Option<TimedScan>,
}

impl Concluding {
    pub fn start(context: &Context) -> Self {
        Self {
            began_at: context.now(),
            query_at: context.now(),
            scan: None,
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
        // A trainer may have requeued itself and exited 0, or died of Slurm's signal, before our own
        // TERM is here. If the controller does not say so, that TERM has to get time to arrive.
        let could_end_job = matches!(
            verdict,
            EndCause::Finished | EndCause::Crashed | EndCause::Stalled
        );
        if state == AllocationState::Unknown
            && could_end_job
            && !context.is_due(self.began_at + MAX_DOUBT_TIME)
        {
            self.query_at = context.now() + QUERY_RETRY_PAUSE;
            context.clock.wake_at(self.query_at);
            return false;
        }
        true
    }
}
