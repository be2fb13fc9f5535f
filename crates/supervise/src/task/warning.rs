//! Which processes of a task get a signal.
//!
//! Most trainers die from any signal, and one sent to a whole group kills data loaders. So only the
//! topmost processes that have a handler get it.

use rustix::process::Signal;
use slurmline_core::job::{Program, SHELLS};
use slurmline_core::options::WarnSignal;

use slurmline_core::processes::{Process, Table};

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

#[derive(PartialEq)]
enum Role {
    Shell,
    Launcher,
    Program,
}

/// Whom to warn and with what; `None` while no one can be.
pub fn to_warn(wanted: WarnSignal) -> Option<(Vec<Process>, Signal)> {
    let signals: &[Signal] = match wanted {
        WarnSignal::Auto => &[Signal::USR1, Signal::USR2],
        WarnSignal::Usr1 => &[Signal::USR1],
        WarnSignal::Usr2 => &[Signal::USR2],
        WarnSignal::Term => &[Signal::TERM],
        WarnSignal::Never => return None,
    };
    let table = Table::read();
    let search = |test: &dyn Fn(&Process, Signal) -> bool| {
        let found = |signal: &Signal| {
            Some((
                topmost(&table, table.own(), &|process| test(process, *signal)),
                *signal,
            ))
        };
        signals
            .iter()
            .filter_map(found)
            .find(|(targets, _)| !targets.is_empty())
    };
    search(&|process, signal| handles(process, signal, &Role::Program))
        .or_else(|| search(&|process, signal| handles(process, signal, &Role::Shell)))
        // A signal that was asked for by name is sent even if no handler shows.
        .or_else(|| {
            search(&|process, _| wanted != WarnSignal::Auto && role(process) == Role::Program)
        })
}

/// The topmost processes that have a handler of their own for `signal`.
pub fn handlers(signal: Signal) -> Vec<Process> {
    let table = Table::read();
    let of = |role| {
        topmost(&table, table.own(), &|process| {
            handles(process, signal, &role)
        })
    };
    Some(of(Role::Program))
        .filter(|found| !found.is_empty())
        .unwrap_or_else(|| of(Role::Shell))
}

/// Every process, except those below one that will stop them itself.
pub fn to_terminate() -> Vec<Process> {
    let table = Table::read();
    let (mut waiting, mut targets) = (table.own(), Vec::new());
    while let Some(process) = waiting.pop() {
        if role(process) == Role::Shell || !process.catches(Signal::TERM) {
            waiting.extend(table.children(process));
        }
        targets.push(process.clone());
    }
    targets
}

fn topmost(table: &Table, level: Vec<&Process>, wanted: &dyn Fn(&Process) -> bool) -> Vec<Process> {
    let search = |process: &Process| {
        if wanted(process) {
            vec![process.clone()]
        } else {
            topmost(table, table.children(process), wanted)
        }
    };
    level.into_iter().flat_map(search).collect()
}

fn handles(process: &Process, signal: Signal, wanted: &Role) -> bool {
    // bash with an EXIT trap and Go's runtime catch every signal, and that is no handler.
    let catches_all = || process.catches(Signal::VTALARM) && process.catches(Signal::XCPU);
    process.catches(signal) && role(process) == *wanted && !catches_all()
}

fn role(process: &Process) -> Role {
    let command = process.command();
    let names: Vec<_> = command
        .iter()
        .take(2)
        .map(|word| word.rsplit('/').next().unwrap_or(word))
        .collect();
    if names.first().is_some_and(|name| SHELLS.contains(name)) {
        return Role::Shell;
    }
    // A launcher written in Python shows as `python /env/bin/torchrun`.
    let launches = [&command[..], command.get(1..2).unwrap_or_default()]
        .iter()
        .any(|words| Program::of(words).launcher.is_some());
    let is_script = names
        .first()
        .is_some_and(|name| slurmline_core::job::is_python(name));
    let forwards = names
        .get(usize::from(is_script))
        .is_some_and(|name| FORWARDERS.contains(name));
    if launches || forwards {
        Role::Launcher
    } else {
        Role::Program
    }
}
