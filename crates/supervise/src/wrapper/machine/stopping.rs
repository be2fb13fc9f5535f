//! Telling a trainer to stop, in the way that it can hear.

use rustix::process::Signal;
use slurmline_core::process::Process;

use super::messages::{Effect, ProcessInfo};
use super::targets;
use crate::protocol::{Report, TrainerSettings};

/// An order to stop, from the mildest to the strongest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum StopOrder {
    Warn,
    Evict,
    Terminate,
}

/// What came of trying to carry out a [`StopOrder`].
#[derive(Debug, PartialEq)]
pub enum Delivery {
    Done,
    /// No process can take the warning yet. A trainer may still install its handler.
    TryAgain,
    /// The trainer cannot hear the order, and there is no time to wait.
    KillInstead,
}

/// Delivers stop orders, and remembers who got them.
#[derive(Debug, Default)]
pub struct Stopper {
    /// The processes that were asked to stop and have not been seen to end. They may be saving.
    saving: Vec<Process>,
    has_signalled: bool,
    has_created_stop_file: bool,
    has_reported: bool,
}

impl Stopper {
    pub fn has_signalled(&self) -> bool {
        self.has_signalled
    }

    pub fn is_any_saving(&self) -> bool {
        !self.saving.is_empty()
    }

    /// Forgets the signalled processes that are not among `children` or below them.
    pub fn forget_ended(&mut self, children: &[ProcessInfo]) {
        let living = targets::find(children, &self.saving);
        self.saving = living.iter().map(|info| info.process).collect();
    }

    /// Takes the processes that catch TERM to be saving, because someone else has sent it to them.
    pub fn expect_saves_on_term(&mut self, children: &[ProcessInfo]) {
        if let Some((handlers, _)) = targets::handlers(children, &[Signal::TERM]) {
            self.saving.extend(handlers);
        }
    }

    /// Creates the stop file, once. That needs no look at the processes, and does not wait for one.
    pub fn create_stop_file(&mut self, effects: &mut Vec<Effect>) {
        if !self.has_created_stop_file {
            self.has_created_stop_file = true;
            self.report_told(effects);
            effects.push(Effect::CreateStopFile);
        }
    }

    pub fn deliver(
        &mut self,
        order: StopOrder,
        settings: TrainerSettings,
        children: &[ProcessInfo],
        effects: &mut Vec<Effect>,
    ) -> Delivery {
        match order {
            StopOrder::Warn if self.has_signalled => Delivery::Done,
            StopOrder::Warn => self.warn(settings, children, effects),
            StopOrder::Evict => self.evict(settings, children, effects),
            StopOrder::Terminate => {
                self.signal(targets::to_terminate(children), Signal::TERM, effects);
                Delivery::Done
            }
        }
    }

    fn warn(
        &mut self,
        settings: TrainerSettings,
        children: &[ProcessInfo],
        effects: &mut Vec<Effect>,
    ) -> Delivery {
        let Some((targets, signal)) = targets::to_warn(children, settings.warn_signal) else {
            return Delivery::TryAgain;
        };
        self.signal(targets, signal, effects);
        Delivery::Done
    }

    fn evict(
        &mut self,
        settings: TrainerSettings,
        children: &[ProcessInfo],
        effects: &mut Vec<Effect>,
    ) -> Delivery {
        if self.has_signalled {
            // Lightning saves, requeues itself, and trains on until it gets TERM.
            let mut warned = targets::find(children, &self.saving);
            warned.retain(|info| info.catches(Signal::TERM));
            let warned = warned.iter().map(|info| info.process).collect();
            self.signal(warned, Signal::TERM, effects);
            return Delivery::Done;
        }
        if self.warn(settings, children, effects) == Delivery::Done || settings.uses_stop_file {
            return Delivery::Done;
        }
        let Some((targets, signal)) = targets::handlers(children, &[Signal::TERM]) else {
            // A process that stays until Slurm's KILL gets the next attempt held.
            return Delivery::KillInstead;
        };
        self.signal(targets, signal, effects);
        Delivery::Done
    }

    fn signal(&mut self, targets: Vec<Process>, signal: Signal, effects: &mut Vec<Effect>) {
        if targets.is_empty() {
            return;
        }
        self.report_told(effects);
        self.has_signalled = true;
        self.saving.extend(&targets);
        effects.push(Effect::Signal(targets, signal));
    }

    /// This comes before the trainer is told, so that it is ahead of the report of its exit.
    fn report_told(&mut self, effects: &mut Vec<Effect>) {
        if !self.has_reported {
            self.has_reported = true;
            effects.push(Effect::Report(Report::Told));
        }
    }
}
