//! Signals from outside, as from `scancel --signal`, on their way to the trainer.

use rustix::process::Signal;
use slurmline_core::options::WarnSignal;
use slurmline_core::process::Process;

use super::messages::Effect;
use super::roles::Member;
use super::{notes, targets};
use crate::protocol::{Report, asks_to_end};

/// Sends `signal` on, and returns who got it.
pub fn pass_on(
    signal: Signal,
    warn_signal: WarnSignal,
    members: &[Member<'_>],
    effects: &mut Vec<Effect>,
) -> Vec<Process> {
    let mut targets = Vec::new();
    if asks_to_end(signal) || targets::named_signal(warn_signal) == Some(signal) {
        targets = targets::catchers(members, signal);
    } else if let Some((handlers, _)) = targets::handlers(members, &[signal]) {
        targets = handlers;
    }
    // Any other signal may be Slurm's own warning, which must not kill a trainer with no handler.
    if targets.is_empty() && asks_to_end(signal) {
        targets = targets::to_terminate(members, signal);
    }
    if targets.is_empty() {
        effects.push(notes::not_passed_on(signal));
        return Vec::new();
    }
    report(signal, effects);
    effects.push(notes::sent(signal, &targets, "because the job got it"));
    let processes: Vec<_> = targets.iter().map(|info| info.process).collect();
    effects.push(Effect::PassOn(processes.clone(), signal));
    processes
}

/// Tells the supervisor that the trainer's exit may be its answer to `signal`.
pub fn report(signal: Signal, effects: &mut Vec<Effect>) {
    effects.push(Effect::Report(Report::PassedOn(signal.as_raw())));
}
