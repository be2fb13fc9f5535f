//! Getting rid of an attempt's wrappers once the attempt has ended.

use std::time::Duration;

use slurmline_core::history::EndCause;

use super::context::Context;
use super::messages::{Effect, LauncherSignal};
use crate::clock::Time;
use crate::protocol::{CUT_OFF_AFTER, Order};

/// How long wrappers get to exit.
const EXIT_TIME: Duration = Duration::from_secs(5);

/// The same if they have staged data to remove.
const EXIT_TIME_WITH_STAGED_DATA: Duration = Duration::from_secs(300);

/// The same after a node failure. srun waits in vain for a dead node, and a batch step that stays
/// too long gets the next attempt held.
const EXIT_TIME_AFTER_NODE_FAILURE: Duration = Duration::from_secs(1);

/// How long srun gets to act on a signal.
const SIGNAL_TIME: Duration = Duration::from_secs(1);

/// How long before the allocation's end the wrappers have to be gone, so that we can still record.
const TIME_FOR_CLOSING: Duration = Duration::from_secs(3);

/// Most wrappers are gone this soon, and a requeue does not wait for the others: they can go on
/// removing staged data while Slurm ends the job.
const REQUEUE_DELAY: Duration = Duration::from_millis(300);

/// Orders the wrappers to exit, and uses force on those that do not.
#[derive(Debug)]
pub struct WrapperRelease {
    attempt: u32,
    step: Step,
    keep_staged_data: bool,
    exit_time: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Step {
    /// The order to exit is held back until this time.
    Holding(Time),
    /// The order was sent at this time.
    Ordered(Time),
    /// The launcher got this signal at this time.
    Signalled(LauncherSignal, Time),
    Done,
}

impl WrapperRelease {
    /// For the wrappers of an attempt that ended with `cause`.
    pub fn new(context: &Context, attempt: u32, cause: EndCause, keep_staged_data: bool) -> Self {
        let mut hold = Duration::ZERO;
        let mut exit_time = EXIT_TIME;
        if cause == EndCause::NodeFailure {
            // srun has to stay until the wrappers on the failed node have noticed that they are
            // cut off. Otherwise their slurmstepd stays too, and kills the next attempt.
            hold = CUT_OFF_AFTER + Duration::from_secs(1);
            exit_time = EXIT_TIME_AFTER_NODE_FAILURE;
        } else if context.config.stages_data {
            exit_time = EXIT_TIME_WITH_STAGED_DATA;
        }
        Self {
            attempt,
            step: Step::Holding(context.now() + hold),
            keep_staged_data,
            exit_time,
        }
    }

    pub fn on_launcher_exit(&mut self, attempt: u32) {
        if attempt == self.attempt {
            self.step = Step::Done;
        }
    }

    /// Whether the wrappers are gone, or nothing more can be done about them.
    pub fn is_done(&self) -> bool {
        self.step == Step::Done
    }

    /// Whether the job can be requeued while the release goes on.
    pub fn allows_requeue(&self, context: &mut Context) -> bool {
        match self.step {
            Step::Holding(_) => false,
            Step::Ordered(at) => context.is_due(at + REQUEUE_DELAY),
            Step::Signalled(..) | Step::Done => true,
        }
    }

    pub fn advance(&mut self, context: &mut Context) {
        if let Step::Holding(until) = self.step
            && context.is_due(until)
        {
            context.send(Order::Release {
                keep_staged_data: self.keep_staged_data,
            });
            self.step = Step::Ordered(context.now());
        }
        if let Step::Ordered(at) = self.step {
            let deadline = self.exit_deadline(context, at);
            if context.is_due(deadline) {
                self.signal(context, LauncherSignal::Term);
            }
        }
        if let Step::Signalled(LauncherSignal::Term, at) = self.step
            && context.is_due(at + SIGNAL_TIME)
        {
            self.signal(context, LauncherSignal::Kill);
        }
        if let Step::Signalled(LauncherSignal::Kill, at) = self.step
            && context.is_due(at + SIGNAL_TIME)
        {
            self.step = Step::Done;
        }
    }

    fn exit_deadline(&self, context: &mut Context, ordered_at: Time) -> Time {
        // Slurm's KILL may be nearer than its default says, so this asks for it.
        if context.teardown_start().is_some() && context.config.stages_data {
            context.known_kill_wait();
        }
        let deadline = ordered_at + self.exit_time;
        match context.forced_end() {
            Some(end) => deadline.min((end - TIME_FOR_CLOSING).max(ordered_at + SIGNAL_TIME)),
            None => deadline,
        }
    }

    fn signal(&mut self, context: &mut Context, signal: LauncherSignal) {
        context.emit(Effect::SignalLauncher(signal));
        self.step = Step::Signalled(signal, context.now());
    }
}
