//! Which processes of a task get a signal.
//!
//! Most trainers die from any signal, and one that is sent to a whole group kills data loaders. So
//! only the topmost processes that have a handler get it.

use rustix::process::Signal;
use slurmline_core::job::{Program, SHELLS, is_python};
use slurmline_core::options::WarnSignal;
use slurmline_core::process::Process;

use super::messages::ProcessInfo;

/// These catch signals only to pass them on, whether or not their child can take them.
const FORWARDERS: &[&str] = &[
    "uv",
    "uvx",
    "pixi",
    "poetry",
    "conda",
    "mamba",
    "micromamba",
    "timeout",
    "tini",
    "dumb-init",
    "apptainer",
    "singularity",
    "starter",
    "starter-suid",
    "enroot",
    "mpirun",
    "mpiexec",
];

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Shell,
    /// It starts the trainer and passes signals on, as torchrun and `uv run` do.
    Launcher,
    Program,
}

/// Whom to warn, and with which signal. `None` while no one can be warned.
pub fn to_warn(children: &[ProcessInfo], wanted: WarnSignal) -> Option<(Vec<Process>, Signal)> {
    let signals: &[Signal] = match wanted {
        WarnSignal::Auto => &[Signal::USR1, Signal::USR2],
        WarnSignal::Usr1 => &[Signal::USR1],
        WarnSignal::Usr2 => &[Signal::USR2],
        WarnSignal::Term => &[Signal::TERM],
        WarnSignal::Never => return None,
    };
    if let Some(found) = handlers(children, signals) {
        return Some(found);
    }
    if wanted == WarnSignal::Auto {
        return None;
    }
    // A signal that was asked for by name is sent even if no handler shows.
    let programs = topmost(children, &|process| role(process) == Role::Program);
    (!programs.is_empty()).then_some((programs, signals[0]))
}

/// The topmost processes that have a handler for one of `signals`, and that signal.
///
/// A program's handler comes before a shell's trap, and an earlier signal before a later one.
pub fn handlers(children: &[ProcessInfo], signals: &[Signal]) -> Option<(Vec<Process>, Signal)> {
    for wanted_role in [Role::Program, Role::Shell] {
        for &signal in signals {
            let is_wanted = |it: &ProcessInfo| has_handler(it, signal) && role(it) == wanted_role;
            let targets = topmost(children, &is_wanted);
            if !targets.is_empty() {
                return Some((targets, signal));
            }
        }
    }
    None
}

/// Every process, except those below one that catches TERM and so will stop them itself.
pub fn to_terminate(children: &[ProcessInfo]) -> Vec<Process> {
    let mut targets = Vec::new();
    for child in children {
        targets.push(child.process);
        if role(child) == Role::Shell || !child.catches(Signal::TERM) {
            targets.extend(to_terminate(&child.children));
        }
    }
    targets
}

/// Those of `processes` that are still there, at any depth.
pub fn find<'a>(children: &'a [ProcessInfo], processes: &[Process]) -> Vec<&'a ProcessInfo> {
    let mut found = Vec::new();
    for child in children {
        if processes.contains(&child.process) {
            found.push(child);
        }
        found.extend(find(&child.children, processes));
    }
    found
}

fn topmost(children: &[ProcessInfo], is_wanted: &dyn Fn(&ProcessInfo) -> bool) -> Vec<Process> {
    let mut found = Vec::new();
    for child in children {
        if is_wanted(child) {
            found.push(child.process);
        } else {
            found.extend(topmost(&child.children, is_wanted));
        }
    }
    found
}

fn has_handler(process: &ProcessInfo, signal: Signal) -> bool {
    // bash with an EXIT trap and Go's runtime catch every signal, and that is no handler.
    let catches_all = process.catches(Signal::VTALARM) && process.catches(Signal::XCPU);
    process.catches(signal) && !catches_all
}

fn role(process: &ProcessInfo) -> Role {
    let command = &process.command;
    let name_at = |position: usize| {
        let word: &str = command.get(position)?;
        word.rsplit('/').next()
    };
    let Some(mut name) = name_at(0) else {
        return Role::Program;
    };
    if SHELLS.contains(&name) {
        return Role::Shell;
    }
    // A launcher that is written in Python shows as `python /env/bin/torchrun`.
    if is_python(name) {
        name = name_at(1).unwrap_or(name);
    }
    let second_word = command.get(1..2).unwrap_or_default();
    if FORWARDERS.contains(&name)
        || Program::of(command).launcher.is_some()
        || Program::of(second_word).launcher.is_some()
    {
        Role::Launcher
    } else {
        Role::Program
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A chain of processes with the pids 1, 2, 3 and so on, each the parent of the next.
    fn chain(processes: &[(&str, &[Signal])]) -> Vec<ProcessInfo> {
        let mut children = Vec::new();
        for (position, (command, signals)) in processes.iter().enumerate().rev() {
            children = vec![ProcessInfo {
                process: Process {
                    pid: position as i32 + 1,
                    started: 0,
                },
                command: command.split(' ').map(String::from).collect(),
                caught_signals: signals.iter().map(|it| 1 << (it.as_raw() - 1)).sum(),
                children,
            }];
        }
        children
    }

    fn pids(processes: &[Process]) -> Vec<i32> {
        processes.iter().map(|process| process.pid).collect()
    }

    #[test]
    fn the_warning_passes_shells_and_launchers_and_stops_above_the_workers() {
        let tree = chain(&[
            ("bash go.sh", &[Signal::USR1]),
            ("uv run torchrun", &[Signal::USR1]),
            ("python /env/bin/torchrun t.py", &[Signal::USR2]),
            ("python t.py", &[Signal::USR2]),
            ("python t.py", &[Signal::USR2]),
        ]);
        let (targets, signal) = to_warn(&tree, WarnSignal::Auto).unwrap();
        assert_eq!((pids(&targets), signal), (vec![4], Signal::USR2));
    }

    #[test]
    fn a_trainer_with_no_handler_gets_only_a_signal_that_was_named() {
        let catch_all = [Signal::USR1, Signal::VTALARM, Signal::XCPU];
        let tree = chain(&[("bash go.sh", &catch_all), ("python t.py", &[])]);
        assert!(to_warn(&tree, WarnSignal::Auto).is_none());
        assert_eq!(pids(&to_warn(&tree, WarnSignal::Usr1).unwrap().0), [2]);
    }

    #[test]
    fn term_is_left_to_a_program_that_catches_it() {
        let tree = chain(&[
            ("bash go.sh", &[Signal::TERM]),
            ("python t.py", &[Signal::TERM]),
            ("python t.py", &[]),
        ]);
        assert_eq!(pids(&to_terminate(&tree)), [1, 2]);
    }
}
