//! What a rank's log says about signals.

use rustix::process::Signal;
use slurmline_core::process::signal_name;
use slurmline_core::text;

use super::messages::{Effect, ProcessInfo};

/// How many characters of a command are shown.
const MAX_COMMAND_CHARS: usize = 60;

/// `reason` says why the signal was sent, as in "to ask for a save".
pub fn sent(signal: Signal, targets: &[&ProcessInfo], reason: &str) -> Effect {
    let signal = signal_name(signal);
    let targets = text::short_list(targets.iter().map(|target| describe(target)));
    Effect::Log(format!("sent {signal} to {targets} {reason}"))
}

pub fn created_stop_file() -> Effect {
    Effect::Log("created the stop file to ask for a save".to_owned())
}

pub fn no_one_to_warn() -> Effect {
    let message = "cannot ask for a save: so far, no trainer has a handler for USR1 or USR2";
    Effect::Log(message.to_owned())
}

pub fn no_one_for_named_signal(signal: Signal) -> Effect {
    let signal = signal_name(signal);
    Effect::Log(format!(
        "cannot ask for a save: so far, there is no trainer to send {signal} to"
    ))
}

pub fn not_passed_on(signal: Signal) -> Effect {
    let signal = signal_name(signal);
    Effect::Log(format!(
        "the job got {signal}, which was not passed on: no trainer has a handler for it"
    ))
}

/// Such as `pid 71 (python train.py --lr 0.1)`.
fn describe(info: &ProcessInfo) -> String {
    let mut command = info.name.clone();
    if let Some((program, arguments)) = info.command.split_first() {
        command = program.rsplit('/').next().unwrap_or(program).to_owned();
        for argument in arguments {
            command.push(' ');
            command.push_str(argument);
        }
    }
    if let Some((end, _)) = command.char_indices().nth(MAX_COMMAND_CHARS) {
        command.replace_range(end.., "...");
    }
    format!("pid {} ({})", info.process.pid, text::single_line(&command))
}

pub fn sent_to_steps(signal: Signal) -> Effect {
    Effect::Log(format!(
        "sent {} to the script's steps to ask for a save",
        signal_name(signal)
    ))
}
