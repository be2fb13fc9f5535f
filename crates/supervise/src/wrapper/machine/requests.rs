//! What waits for the next look at the processes, and its delivery then.

use std::time::Duration;

use rustix::process::Signal;

use super::messages::Effect;
use super::passing_on;
use super::roles::Member;
use super::stopping::{Delivery, StopOrder, Stopper};
use crate::clock::{Clock, Time};
use crate::protocol::Report;

/// Reading a process that is stuck in a driver can hang, and a probe has to be answered.
const MAX_PROBE_TIME: Duration = Duration::from_secs(2);

/// A signal from outside also serves as a warning that is ordered within this time. Slurm may send
/// one to the tasks at the moment of a preemption.
const SAME_WARNING_TIME: Duration = Duration::from_secs(5);

/// The orders and signals that have come and were not carried out yet.
#[derive(Debug, Default)]
pub struct Requests {
    pub stop: Option<StopOrder>,
    pub warn_again: bool,
    pub warn_with_term: bool,
    /// Signals from outside.
    pub to_pass_on: Vec<Signal>,
    /// When to answer a probe with no look at the processes.
    probe_deadline: Option<Time>,
    passed_on_at: Time,
}

impl Requests {
    pub fn is_any_waiting(&self) -> bool {
        self.stop.is_some()
            || self.warn_again
            || self.warn_with_term
            || !self.to_pass_on.is_empty()
            || self.probe_deadline.is_some()
    }

    pub fn add_probe(&mut self, now: Time) {
        self.probe_deadline.get_or_insert(now + MAX_PROBE_TIME);
    }

    /// Takes back the warnings that no trainer has heard.
    pub fn withdraw_warnings(&mut self) {
        self.stop.take_if(|order| *order == StopOrder::Warn);
        self.warn_again = false;
        self.warn_with_term = false;
    }

    /// Drops all that would tell a trainer to stop.
    pub fn drop_orders(&mut self) {
        self.withdraw_warnings();
        self.stop = None;
    }

    /// Says no to a probe if no trainer runs, or if the processes could not be read in time.
    pub fn expire_probe(&mut self, clock: &mut Clock, is_running: bool, effects: &mut Vec<Effect>) {
        if let Some(deadline) = self.probe_deadline
            && (!is_running || clock.is_due(deadline))
        {
            self.probe_deadline = None;
            effects.push(Effect::Report(Report::CanBeWarned(false)));
        }
    }

    /// Where Slurm signals whole process trees, a trainer can answer a signal before we pass it on.
    pub fn on_trainer_gone(&mut self, effects: &mut Vec<Effect>) {
        for signal in self.to_pass_on.drain(..) {
            passing_on::report(signal, effects);
        }
    }

    /// Answers a probe and passes signals on. That is for a trainer that is running.
    pub fn serve(
        &mut self,
        now: Time,
        stopper: &mut Stopper,
        members: &[Member<'_>],
        effects: &mut Vec<Effect>,
    ) {
        if self.probe_deadline.take().is_some() {
            let answer = Report::CanBeWarned(stopper.can_warn(members));
            effects.push(Effect::Report(answer));
        }
        if now.since(self.passed_on_at) > SAME_WARNING_TIME {
            stopper.just_passed_on.clear();
        }
        for signal in self.to_pass_on.drain(..) {
            let warn_signal = stopper.settings.warn_signal;
            for process in passing_on::pass_on(signal, warn_signal, members, effects) {
                stopper.just_passed_on.push((process, signal));
                self.passed_on_at = now;
            }
        }
    }

    /// Carries out one order to stop, so that a trainer never gets two signals at once.
    pub fn deliver(
        &mut self,
        stopper: &mut Stopper,
        members: &[Member<'_>],
        effects: &mut Vec<Effect>,
    ) -> Delivery {
        if let Some(order) = self.stop.take() {
            let delivery = stopper.deliver(order, members, effects);
            if delivery != Delivery::TryAgain {
                return delivery;
            }
            // `warn_again` waits with it: a rank that is late has to get what the others got.
            self.stop = Some(order);
        } else if std::mem::take(&mut self.warn_again) && stopper.warn_again(members, effects) {
            return Delivery::Done;
        }
        if std::mem::take(&mut self.warn_with_term) {
            stopper.warn_with_term(members, effects);
        }
        Delivery::Done
    }
}
