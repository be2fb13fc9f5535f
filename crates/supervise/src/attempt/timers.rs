//! What an attempt does when time passes: the warning, the deadline, stalls and `slurm-cancel`'s mark.

use slurmline_core::history::EndCause;
use slurmline_core::run::Cancel;
use slurmline_core::{clock, job, output};
use slurmline_slurm::allocation::AllocationState;

use super::Attempt;
use crate::protocol::Order;

/// Seconds between looks for `slurm-cancel`'s mark.
const POLL: f64 = 1.0;
/// After `slurm-cancel --save`, a trainer that trains on has saved once it is this many seconds quiet.
const QUIET: f64 = 5.0;

/// When to act, in seconds since the epoch.
#[derive(Default)]
pub struct Timers {
    /// The first look at the job's end time, which the tasks' start need not wait for.
    pub look: Option<f64>,
    pub warn: Option<f64>,
    /// The last moment to requeue before the time limit.
    pub deadline: Option<f64>,
    pub kill: Option<f64>,
    pub give_up: Option<f64>,
    pub stall: Option<f64>,
    pub poll: Option<f64>,
}

impl Timers {
    pub fn new() -> Self {
        Self {
            look: Some(clock::now() + 0.2),
            poll: Some(clock::now() + POLL),
            ..Self::default()
        }
    }

    pub fn next(&self) -> f64 {
        [
            self.look,
            self.warn,
            self.deadline,
            self.kill,
            self.give_up,
            self.stall,
            self.poll,
        ]
        .into_iter()
        .flatten()
        .fold(f64::MAX, f64::min)
    }
}

impl Attempt<'_> {
    pub(super) fn set_clock(&mut self, end: Option<f64>, limit: Option<f64>) {
        let lead = job::warning_time(self.job.options.warn, limit);
        let warn = end.map(|end| end - lead);
        let is_extended = warn.is_none_or(|warn| warn > clock::now());
        if self.facts.cause == Some(EndCause::Timeout) && is_extended && !self.facts.told {
            self.facts.cause = None;
            self.tasks.order(Order::Continue);
        }
        if self.facts.cause.is_none() {
            (self.timers.warn, self.timers.deadline) =
                (warn, end.map(|end| end - (lead / 2.0).min(15.0)));
        }
    }

    /// Does what is due. False once there is no point in waiting.
    pub(super) fn on_time(&mut self, now: f64) -> bool {
        let due = |timer: Option<f64>| timer.is_some_and(|time| time <= now);
        if self.timers.look.take_if(|look| *look <= now).is_some() {
            self.consult();
            if self.standing == AllocationState::Unknown {
                // With no answer, the limit that was asked for is the best guess; it is checked before acting.
                let limit = self.job.options.time.and_then(|time| time.limit());
                self.set_clock(Some(now + limit.unwrap_or(600.0)), limit);
            }
        }
        if due(self.timers.warn) {
            self.consult();
            if self.timers.warn.take_if(|warn| *warn <= now).is_some() && self.facts.cause.is_none()
            {
                if self.standing == AllocationState::Unknown && self.job.options.time.is_none() {
                    self.set_clock(Some(now + 600.0), None);
                } else {
                    self.stop(EndCause::Timeout, Order::Warn);
                }
            }
        }
        if due(self.timers.deadline) {
            self.consult();
            if self
                .timers
                .deadline
                .take_if(|deadline| *deadline <= now)
                .is_some()
                && self.timers.give_up.is_none()
            {
                self.stop(EndCause::Timeout, Order::Kill);
            }
        }
        if self.timers.kill.take_if(|kill| *kill <= now).is_some() {
            self.stop(self.facts.cause.unwrap_or(EndCause::Crashed), Order::Kill);
        }
        if self.timers.stall.take_if(|stall| *stall <= now).is_some() && self.facts.cause.is_none()
        {
            self.check_stall(now);
        }
        if due(self.timers.poll) {
            self.timers.poll = Some(now + POLL);
            self.check_cancellation(now);
        }
        if due(self.timers.give_up)
            && matches!(
                self.facts.cause,
                Some(EndCause::Crashed | EndCause::Stalled)
            )
        {
            let silent = self
                .nodes
                .iter()
                .filter(|(rank, _)| !self.exits.contains_key(rank))
                .map(|(_, node)| node);
            self.detail = Some(format!(
                "no answer from {}",
                output::some_of(std::collections::BTreeSet::from_iter(silent))
            ));
            self.note_cause(EndCause::NodeFailure);
        }
        !due(self.timers.give_up)
    }

    pub(super) fn reset_stall(&mut self, active: f64) {
        let timeout = self.job.options.stall_timeout.and_then(|span| span.limit());
        self.timers.stall = timeout
            .zip(self.plan.heartbeat)
            .map(|(timeout, heartbeat)| active + timeout + heartbeat);
    }

    fn check_stall(&mut self, now: f64) {
        let saved = self
            .job
            .search
            .inventory()
            .ok()
            .and_then(|inventory| inventory.last_write());
        self.reset_stall(saved.unwrap_or(0.0).min(now));
        if self.timers.stall.take_if(|stall| *stall <= now).is_some() {
            let timeout = self.job.options.stall_timeout.map_or(0, |span| span.0);
            self.detail = Some(format!(
                "no output and no checkpoint for {}",
                clock::brief(timeout as f64)
            ));
            self.stop(EndCause::Stalled, Order::Kill);
        }
    }

    fn check_cancellation(&mut self, now: f64) {
        let Some(how) = self.job.run.cancellation() else {
            return;
        };
        let inventory = || self.job.search.inventory().unwrap_or_default();
        let terminate = match (&self.saving, how) {
            (None, _) if self.facts.cause == Some(EndCause::Cancelled) => false,
            (_, Cancel::Now) => true,
            (Some(before), Cancel::AfterSave) => {
                let inventory = inventory();
                inventory.advanced_since(before.as_ref())
                    && inventory
                        .last_write()
                        .is_some_and(|written| written + QUIET < now)
            }
            (None, Cancel::AfterSave) => {
                self.saving = Some(inventory().mark());
                self.stop(EndCause::Cancelled, Order::Warn);
                self.timers.kill = Some(now + job::warning_time(self.job.options.warn, None));
                false
            }
        };
        if terminate {
            self.saving = None;
            self.stop(EndCause::Cancelled, Order::Terminate);
            self.timers.kill = Some(now + self.host.teardown_time());
        }
    }
}
