//! The supervisor's last phase: finishing the history, and exiting.

use std::time::Duration;

use slurmline_core::history::{Event, Outcome, State, UNRECORDED_FAILURE_EXIT_CODE};

use super::config::RestartMode;
use super::context::{Context, MAX_QUERY_WAIT};
use super::messages::Effect;
use super::own_fault;
use crate::clock::Time;

/// How long to hold the nodes for a history that cannot be written.
const MAX_HISTORY_WAIT: Duration = Duration::from_secs(60);

/// The same once the supervisor has got TERM.
const MAX_HISTORY_WAIT_AFTER_TERM: Duration = Duration::from_secs(3);

/// An answer of the controller's that is older than this may miss the start of a grace time.
const LAST_MOMENT: Duration = Duration::from_secs(2);

/// How long to wait for the change of the jobs that wait for this one. Slurm's KILL may be near.
const MAX_RELEASE_WAIT: Duration = Duration::from_secs(4);

/// A job that is not finished never exits 0: that would release the jobs that wait for it.
const UNFINISHED_EXIT_CODE: u8 = 1;

/// Waits for the last writes, and then gives the exit code.
#[derive(Debug)]
pub struct Closing {
    began_at: Time,
    exit_code: u8,
    /// The exit code to use if the history could not be written.
    exit_code_if_unrecorded: u8,
    scheduler_cancel: SchedulerCancel,
    dependents: Dependents,
    notification: Notification,
}

/// Slurm kills what the batch script leaves running, so the script waits for `--notify`.
#[derive(Clone, Debug)]
enum Notification {
    Needed(Outcome, Duration),
    AwaitedUntil(Time),
    OverAt(Time),
}

/// The scheduler may call a finished job preempted or timed out, and cancel the jobs that wait
/// for it. They are told the truth first.
#[derive(Clone, Copy, Debug)]
enum Dependents {
    Settled,
    MayNeedRelease,
    AwaitedUntil(Time),
}

/// A cancelled job is cancelled in the scheduler too, so that both say the same of it.
#[derive(Clone, Copy, Debug)]
enum SchedulerCancel {
    NotNeeded,
    Needed,
    AwaitedUntil(Time),
}

impl Closing {
    /// Ends the job for good.
    pub fn with_outcome(context: &mut Context, mut outcome: Outcome) -> Self {
        own_fault::readmit_cleared(context, &mut outcome);
        let id = context.config.job_id.clone();
        match &outcome.reason {
            Some(reason) => context.log(format!("job {id} {}: {reason}", outcome.state)),
            None => context.log(format!("job {id} {}", outcome.state)),
        }
        let mut closing = Self::new(context, &outcome);
        if matches!(outcome.state, State::Failed | State::Timeout) {
            context.log(how_to_continue(context));
            // With no room for a reason on the disk, the exit code is all that can carry one.
            closing.exit_code_if_unrecorded = UNRECORDED_FAILURE_EXIT_CODE;
        }
        if let Some(longest) = context.config.notify_time {
            closing.notification = Notification::Needed(outcome.clone(), longest);
        }
        context.record(Event::Final(outcome));
        closing
    }

    /// For a job that was started again although its history ends with `outcome`.
    pub fn already_ended(context: &mut Context, outcome: &Outcome) -> Self {
        let id = &context.config.job_id;
        context.log(format!("job {id} has already ended ({})", outcome.state));
        Self::new(context, outcome)
    }

    /// Ends this supervisor and not the job, which goes on in another allocation.
    pub fn without_outcome(context: &Context) -> Self {
        Self {
            began_at: context.now(),
            notification: Notification::OverAt(context.now()),
            exit_code: UNFINISHED_EXIT_CODE,
            exit_code_if_unrecorded: UNFINISHED_EXIT_CODE,
            scheduler_cancel: SchedulerCancel::NotNeeded,
            dependents: Dependents::Settled,
        }
    }

    fn new(context: &Context, outcome: &Outcome) -> Self {
        Self {
            began_at: context.now(),
            notification: Notification::OverAt(context.now()),
            exit_code: outcome.exit_code,
            exit_code_if_unrecorded: outcome.exit_code,
            scheduler_cancel: match outcome.state {
                State::Cancelled => SchedulerCancel::Needed,
                _ => SchedulerCancel::NotNeeded,
            },
            dependents: match (outcome.state, context.config.restart_mode) {
                (State::Finished, RestartMode::Requeue | RestartMode::Resubmit) => {
                    Dependents::MayNeedRelease
                }
                _ => Dependents::Settled,
            },
        }
    }

    pub fn on_notified(&mut self, now: Time) {
        self.notification = Notification::OverAt(now);
    }

    pub fn on_job_cancelled(&mut self) {
        self.scheduler_cancel = SchedulerCancel::NotNeeded;
    }

    pub fn on_dependents_released(&mut self) {
        self.dependents = Dependents::Settled;
    }

    /// The exit code, once there is nothing more to wait for.
    pub fn advance(&mut self, context: &mut Context) -> Option<u8> {
        if !context.journal.is_written() && !context.is_due(self.history_deadline(context)) {
            return None;
        }
        let ready_at = self.notify(context)?;
        if !self.settle_dependents(context, ready_at) {
            return None;
        }
        if matches!(self.scheduler_cancel, SchedulerCancel::Needed) {
            context.emit(Effect::CancelJob);
            let deadline = context.deadline_within(MAX_QUERY_WAIT);
            self.scheduler_cancel = SchedulerCancel::AwaitedUntil(deadline);
        }
        if let SchedulerCancel::AwaitedUntil(deadline) = self.scheduler_cancel
            && !context.is_due(deadline)
        {
            return None;
        }
        if context.journal.is_written() {
            Some(self.exit_code)
        } else {
            Some(self.exit_code_if_unrecorded)
        }
    }

    /// When the wait for `--notify` ended. `None` until it has.
    fn notify(&mut self, context: &mut Context) -> Option<Time> {
        if let Notification::Needed(outcome, longest) = &self.notification {
            context.emit(Effect::NotifyEnd(outcome.clone()));
            self.notification = Notification::AwaitedUntil(context.deadline_within(*longest));
        }
        // Once Slurm is ending the job, what is left of its time is for the dependents.
        let is_cut_short = matches!(self.dependents, Dependents::MayNeedRelease)
            && context
                .teardown_start()
                .is_some_and(|start| context.is_due(start.max(self.began_at) + LAST_MOMENT));
        match self.notification {
            Notification::OverAt(time) => Some(time),
            Notification::AwaitedUntil(deadline) if is_cut_short || context.is_due(deadline) => {
                self.on_notified(context.now());
                Some(context.now())
            }
            _ => None,
        }
    }

    /// Whether the jobs that wait for this one have been seen to. All else was done at `ready_at`.
    fn settle_dependents(&mut self, context: &mut Context, ready_at: Time) -> bool {
        match self.dependents {
            Dependents::Settled => true,
            Dependents::AwaitedUntil(deadline) => context.is_due(deadline),
            Dependents::MayNeedRelease => {
                let is_being_ended =
                    context.term_at.is_some() || context.allocation.is_being_taken();
                if !is_being_ended {
                    if context.state_since(ready_at - LAST_MOMENT).is_none() {
                        return false;
                    }
                    let end = context.allocation.end();
                    if end.is_none_or(|end| context.now() + LAST_MOMENT < end) {
                        return true;
                    }
                }
                context.emit(Effect::ReleaseDependents);
                let deadline = context.deadline_within(MAX_RELEASE_WAIT);
                self.dependents = Dependents::AwaitedUntil(deadline);
                context.is_due(deadline)
            }
        }
    }

    fn history_deadline(&self, context: &Context) -> Time {
        let mut deadline = self.began_at + MAX_HISTORY_WAIT;
        // Exiting before the time limit lets the scheduler keep the job's true exit code.
        let cut_short_at = match context.teardown_start() {
            Some(start) => Some(start),
            None => context
                .forced_end()
                .map(|end| end - 2 * MAX_HISTORY_WAIT_AFTER_TERM),
        };
        if let Some(time) = cut_short_at {
            deadline = deadline.min(time.max(self.began_at) + MAX_HISTORY_WAIT_AFTER_TERM);
        }
        deadline
    }
}

fn how_to_continue(context: &Context) -> String {
    let id = &context.config.job_id;
    let last_loaded = context.ends.last().and_then(|end| end.observed.loaded);
    let progress: Vec<_> = context.ends.iter().map(|end| end.progress).collect();
    let has_checkpoint = context.was_offered_checkpoint || progress.contains(&Some(true));
    let is_sure_of_none = !progress.is_empty() && !progress.contains(&None);
    if last_loaded == Some(false) || !(has_checkpoint || is_sure_of_none) {
        return format!("`slurm-status {id}` says how to continue it");
    }
    let fresh = if has_checkpoint { "" } else { " --fresh" };
    format!("to continue it: slurm-resume {id}{fresh} | slurm-submit")
}
