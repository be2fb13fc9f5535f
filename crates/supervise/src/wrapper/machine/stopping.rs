//! Telling a trainer to stop, in the way that it can hear.

use rustix::process::Signal;
use slurmline_core::options::WarnSignal;
use slurmline_core::process::{Process, signal_name};

use super::messages::{Effect, ProcessInfo};
use super::notes;
use super::roles::Member;
use super::targets::{self, Choice};
use crate::protocol::{Report, ScriptWarning, TrainerSettings};

/// What [`Report::Warned`] calls the stop file.
const STOP_FILE: &str = "stop_file";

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
    pub settings: TrainerSettings,
    /// Signals from outside that these processes got a moment ago. A second would disturb the save.
    pub just_passed_on: Vec<(Process, Signal)>,
    /// The processes that were asked to stop and have not been seen to end. They may be saving.
    saving: Vec<Process>,
    /// Who got which signal.
    sent: Vec<(Process, Signal)>,
    has_created_stop_file: bool,
    has_reported: bool,
    has_logged_failure: bool,
}

impl Stopper {
    pub fn has_signalled(&self) -> bool {
        !self.sent.is_empty()
    }

    pub fn is_any_saving(&self) -> bool {
        !self.saving.is_empty()
    }

    /// Whether [`StopOrder::Warn`] would reach a trainer that is running.
    pub fn can_warn(&self, members: &[Member<'_>]) -> bool {
        self.settings.uses_stop_file
            || matches!(
                self.settings.script,
                Some(ScriptWarning::Script | ScriptWarning::Steps)
            )
            || targets::to_warn(members, self.settings.warn_signal).is_some()
    }

    /// Forgets the signalled processes that are not among `members` or below them.
    pub fn forget_ended(&mut self, members: &[Member<'_>]) {
        let living = targets::find(members, &self.saving);
        self.saving = living.iter().map(|member| member.info.process).collect();
    }

    /// Takes the processes that catch TERM to be saving, because someone else has sent it to them.
    pub fn expect_saves_on_term(&mut self, members: &[Member<'_>]) {
        let catchers = targets::catchers(members, Signal::TERM);
        self.saving.extend(catchers.iter().map(|info| info.process));
    }

    /// Creates the stop file, once. That needs no look at the processes, and does not wait for one.
    pub fn create_stop_file(&mut self, effects: &mut Vec<Effect>) {
        if !self.has_created_stop_file {
            self.has_created_stop_file = true;
            self.report_told(effects);
            effects.push(Effect::CreateStopFile);
            effects.push(notes::created_stop_file());
            effects.push(Effect::Report(Report::Warned(STOP_FILE.to_owned())));
        }
    }

    pub fn deliver(
        &mut self,
        order: StopOrder,
        members: &[Member<'_>],
        effects: &mut Vec<Effect>,
    ) -> Delivery {
        match order {
            StopOrder::Warn if self.has_signalled() => Delivery::Done,
            StopOrder::Warn => self.warn(members, effects),
            StopOrder::Evict if self.has_signalled() => {
                self.evict_after_warning(members, effects);
                Delivery::Done
            }
            StopOrder::Evict => self.evict(members, effects),
            StopOrder::Terminate => {
                let mut targets = targets::to_terminate(members, Signal::TERM);
                // On TERM, srun would kill its tasks at once.
                let sruns = self.sruns(members);
                targets.retain(|info| !sruns.iter().any(|srun| srun.process == info.process));
                self.note_told(&sruns, Signal::TERM, effects);
                self.signal(&targets, Signal::TERM, "to end the attempt", effects);
                Delivery::Done
            }
        }
    }

    /// Tries the next handler, and returns whether there was one.
    pub fn warn_again(&mut self, members: &[Member<'_>], effects: &mut Vec<Effect>) -> bool {
        // TERM is the last resort, and a trainer that has had it is on its way out.
        if !self.chooses_signal() || !self.has_signalled() || self.has_sent_term() {
            return false;
        }
        let Some(choice) = targets::to_warn_again(members, &self.sent) else {
            return false;
        };
        self.send_warning(choice, effects);
        true
    }

    pub fn warn_with_term(&mut self, members: &[Member<'_>], effects: &mut Vec<Effect>) {
        if self.chooses_signal() && !self.has_sent_term() {
            self.send_warning((targets::own_term_handlers(members), Signal::TERM), effects);
        }
    }

    /// Whether the signal is ours to choose.
    fn chooses_signal(&self) -> bool {
        self.settings.warn_signal == WarnSignal::Auto && !self.settings.uses_stop_file
    }

    fn sruns<'a>(&self, members: &[Member<'a>]) -> Vec<&'a ProcessInfo> {
        self.settings
            .script
            .map_or_else(Vec::new, |_| targets::sruns(members))
    }

    fn has_sent_term(&self) -> bool {
        self.sent.iter().any(|(_, signal)| *signal == Signal::TERM)
    }

    fn warn(&mut self, members: &[Member<'_>], effects: &mut Vec<Effect>) -> Delivery {
        let named = targets::named_signal(self.settings.warn_signal);
        if named.is_none() && !self.chooses_signal() {
            return Delivery::Done;
        }
        let sruns = self.sruns(members);
        let choice = match (self.settings.script, named) {
            (Some(ScriptWarning::Steps), Some(signal)) if !sruns.is_empty() => {
                self.note_told(&sruns, signal, effects);
                effects.push(notes::sent_to_steps(signal));
                effects.push(Effect::SignalSteps(signal));
                effects.push(Effect::Report(Report::Warned(signal_name(signal))));
                return Delivery::Done;
            }
            // Under sbatch the signal would be lost, so it must do no harm here.
            (Some(ScriptWarning::Steps), Some(signal)) => targets::handlers(members, &[signal]),
            (Some(ScriptWarning::Script), Some(signal)) => {
                let script = members.iter().max_by_key(|member| member.info.age);
                script.map(|member| (vec![member.info], signal))
            }
            _ => targets::to_warn(members, self.settings.warn_signal),
        };
        if let Some(choice) = choice {
            self.send_warning(choice, effects);
            return Delivery::Done;
        }
        if !self.has_logged_failure {
            self.has_logged_failure = true;
            effects.push(named.map_or_else(notes::no_one_to_warn, notes::no_one_for_named_signal));
        }
        Delivery::TryAgain
    }

    /// A trainer with several handlers gets one signal, as at a time limit. Two at once would start
    /// a second save inside the first, and the supervisor soon says if no save has begun.
    fn evict(&mut self, members: &[Member<'_>], effects: &mut Vec<Effect>) -> Delivery {
        self.warn(members, effects);
        if self.has_signalled() || self.settings.uses_stop_file {
            return Delivery::Done;
        }
        let targets = targets::to_evict(members);
        // Slurm has sent their tasks TERM, and those may be saving.
        let sruns = self.sruns(members);
        self.note_told(&sruns, Signal::TERM, effects);
        if targets.is_empty() && sruns.is_empty() {
            // A process that stays until Slurm's KILL gets the next attempt held.
            return Delivery::KillInstead;
        }
        self.send_warning((targets, Signal::TERM), effects);
        Delivery::Done
    }

    fn evict_after_warning(&mut self, members: &[Member<'_>], effects: &mut Vec<Effect>) {
        // The handler that was tried may be a library's, and TERM may end the trainer with no save.
        if self.warn_again(members, effects) {
            return;
        }
        // Lightning saves, requeues itself, and trains on until it gets TERM. Many a trainer takes
        // a second TERM as the wish to stop without saving.
        let mut targets = Vec::new();
        for member in targets::find(members, &self.saving) {
            let has_had_term = self.sent.contains(&(member.info.process, Signal::TERM));
            let catches_term =
                member.info.catches(Signal::TERM) && !member.may_have_handler(Signal::TERM);
            if catches_term && !has_had_term {
                targets.push(member.info);
            }
        }
        self.send_warning((targets, Signal::TERM), effects);
    }

    fn send_warning(&mut self, (targets, signal): Choice<'_>, effects: &mut Vec<Effect>) {
        if targets.is_empty() {
            return;
        }
        let (have_it, need_it): (Vec<_>, Vec<_>) = targets
            .into_iter()
            .partition(|info| self.just_passed_on.contains(&(info.process, signal)));
        self.note_told(&have_it, signal, effects);
        self.signal(&need_it, signal, "to ask for a save", effects);
        effects.push(Effect::Report(Report::Warned(signal_name(signal))));
    }

    fn signal(
        &mut self,
        targets: &[&ProcessInfo],
        signal: Signal,
        reason: &str,
        effects: &mut Vec<Effect>,
    ) {
        if targets.is_empty() {
            return;
        }
        self.note_told(targets, signal, effects);
        effects.push(notes::sent(signal, targets, reason));
        let processes = targets.iter().map(|info| info.process).collect();
        effects.push(Effect::Signal(processes, signal));
    }

    fn note_told(&mut self, targets: &[&ProcessInfo], signal: Signal, effects: &mut Vec<Effect>) {
        for target in targets {
            self.report_told(effects);
            self.saving.push(target.process);
            self.sent.push((target.process, signal));
        }
    }

    /// This comes before the trainer is told, so that it is ahead of the report of its exit.
    fn report_told(&mut self, effects: &mut Vec<Effect>) {
        if !self.has_reported {
            self.has_reported = true;
            effects.push(Effect::Report(Report::Told));
        }
    }
}
