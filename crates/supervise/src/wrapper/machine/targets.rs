//! Which processes of a task get a signal.
//!
//! Most trainers die from any signal, and one that is sent to a whole group kills data loaders. So
//! only the trainer gets it: the topmost of the user's programs that have a handler.

use rustix::process::Signal;
use slurmline_core::options::WarnSignal;
use slurmline_core::process::Process;

use super::messages::ProcessInfo;
use super::roles::{Activity, Member, Role};

/// The signals that `--warn-signal auto` tries, in this order.
pub const AUTO_SIGNALS: [Signal; 2] = [Signal::USR1, Signal::USR2];

/// Some processes, and the signal for them.
pub type Choice<'a> = (Vec<&'a ProcessInfo>, Signal);

/// The signal that `--warn-signal` names, if it names one.
pub fn named_signal(wanted: WarnSignal) -> Option<Signal> {
    match wanted {
        WarnSignal::Usr1 => Some(Signal::USR1),
        WarnSignal::Usr2 => Some(Signal::USR2),
        WarnSignal::Term => Some(Signal::TERM),
        WarnSignal::Other(number) => Signal::from_named_raw(number),
        WarnSignal::Auto | WarnSignal::Never => None,
    }
}

/// Whom to warn first, and with which signal. `None` while no one can be warned.
pub fn to_warn<'a>(members: &[Member<'a>], wanted: WarnSignal) -> Option<Choice<'a>> {
    if wanted == WarnSignal::Auto {
        return handlers(members, &AUTO_SIGNALS);
    }
    let signal = named_signal(wanted)?;
    let mut targets = catchers(members, signal);
    if targets.is_empty() {
        // A signal that was asked for by name is sent even if no handler shows.
        targets = topmost(members, &Member::is_program);
    }
    choice(targets, signal)
}

/// Whom to warn when nothing came of the signals in `sent`.
pub fn to_warn_again<'a>(members: &[Member<'a>], sent: &[(Process, Signal)]) -> Option<Choice<'a>> {
    let processes: Vec<_> = sent.iter().map(|(process, _)| *process).collect();
    let warned = find(members, &processes);
    let is_untried = |member: &Member<'_>, signal| {
        member.has_handler(signal) && !sent.contains(&(member.info.process, signal))
    };
    for signal in AUTO_SIGNALS {
        let same = warned.iter().filter(|member| is_untried(member, signal));
        if let Some(found) = choice(same.map(|member| member.info).collect(), signal) {
            return Some(found);
        }
    }
    // The handlers that were tried may be those of a script above the trainer, or of a program
    // beside it. What a warned process has started is left alone, unless that does all the work.
    for signal in AUTO_SIGNALS {
        let mut targets = Vec::new();
        for member in members {
            collect_unwarned(member, &processes, signal, &mut targets);
        }
        if let Some(found) = choice(targets, signal) {
            return Some(found);
        }
    }
    None
}

/// The trainers that have a handler for one of `signals`, and that signal.
///
/// A program's handler comes before a shell's trap, and an earlier signal before a later one.
pub fn handlers<'a>(members: &[Member<'a>], signals: &[Signal]) -> Option<Choice<'a>> {
    let of_programs = |&signal: &Signal| choice(program_handlers(members, signal), signal);
    let of_shells = |&signal: &Signal| choice(traps(members, signal), signal);
    (signals.iter().find_map(of_programs)).or_else(|| signals.iter().find_map(of_shells))
}

/// The trainers that catch `signal`, for a signal that the user has chosen. Then a runtime counts.
pub fn catchers<'a>(members: &[Member<'a>], signal: Signal) -> Vec<&'a ProcessInfo> {
    let mut targets = program_handlers(members, signal);
    if targets.is_empty() {
        targets = topmost(members, &|member| member.may_have_handler(signal));
    }
    if targets.is_empty() {
        targets = traps(members, signal);
    }
    targets
}

/// The trainers that have a handler for TERM themselves. A script's trap would only end a trainer
/// that runs below it.
pub fn own_term_handlers<'a>(members: &[Member<'a>]) -> Vec<&'a ProcessInfo> {
    let targets = program_handlers(members, Signal::TERM);
    if !targets.is_empty() || members.iter().any(Member::holds_trainer) {
        return targets;
    }
    traps(members, Signal::TERM)
}

/// Who may save on the TERM that Slurm meant for the task. A runtime may, if it is the trainer.
pub fn to_evict<'a>(members: &[Member<'a>]) -> Vec<&'a ProcessInfo> {
    if let Some((targets, _)) = handlers(members, &[Signal::TERM]) {
        return targets;
    }
    let mut programs = topmost_members(members, &Member::is_program);
    programs.retain(|member| member.may_have_handler(Signal::TERM));
    programs.iter().map(|member| member.info).collect()
}

/// Every process, except those below one that catches `signal` and so will stop them itself.
///
/// Loaders end with their trainer. Helpers are spared if a trainer may save, since it needs them.
pub fn to_terminate<'a>(members: &[Member<'a>], signal: Signal) -> Vec<&'a ProcessInfo> {
    let spares_helpers = !catchers(members, signal).is_empty();
    let mut targets = Vec::new();
    let mut waiting: Vec<_> = members.iter().rev().collect();
    while let Some(member) = waiting.pop() {
        if member.role == Role::Loader || (member.role == Role::Helper && spares_helpers) {
            continue;
        }
        targets.push(member.info);
        if member.role == Role::Shell || !member.info.catches(signal) {
            waiting.extend(member.children.iter().rev());
        }
    }
    targets
}

/// Those of `processes` that are still there, at any depth.
pub fn find<'m, 'a>(members: &'m [Member<'a>], processes: &[Process]) -> Vec<&'m Member<'a>> {
    let mut found = Vec::new();
    for member in members {
        if processes.contains(&member.info.process) {
            found.push(member);
        }
        found.extend(find(&member.children, processes));
    }
    found
}

/// Each stands for a step, whose tasks do not run below the wrapper.
pub fn sruns<'a>(members: &[Member<'a>]) -> Vec<&'a ProcessInfo> {
    topmost(members, &|member| member.info.name == "srun")
}

fn choice(targets: Vec<&ProcessInfo>, signal: Signal) -> Option<Choice<'_>> {
    if targets.is_empty() {
        return None;
    }
    Some((targets, signal))
}

fn program_handlers<'a>(members: &[Member<'a>], signal: Signal) -> Vec<&'a ProcessInfo> {
    topmost(members, &|member| {
        member.is_program() && member.has_handler(signal) && !has_workers_for(member, signal)
    })
}

/// Whether `member` only starts other programs, which handle `signal` themselves. Its own handler
/// is then there to end them.
fn has_workers_for(member: &Member<'_>, signal: Signal) -> bool {
    member.role == Role::Program(Activity::Spawns)
        && !member.children.iter().any(has_handler_of_parent(signal))
        && !program_handlers(&member.children, signal).is_empty()
}

fn has_handler_of_parent(signal: Signal) -> impl Fn(&Member<'_>) -> bool {
    move |member| member.is_copy && member.has_handler(signal)
}

fn traps<'a>(members: &[Member<'a>], signal: Signal) -> Vec<&'a ProcessInfo> {
    topmost(members, &|member| {
        member.role == Role::Shell && member.has_handler(signal)
    })
}

fn collect_unwarned<'a>(
    member: &Member<'a>,
    warned: &[Process],
    signal: Signal,
    targets: &mut Vec<&'a ProcessInfo>,
) {
    if warned.contains(&member.info.process) {
        if member.role != Role::Program(Activity::Spawns) {
            return;
        }
    } else if member.is_program() && member.has_handler(signal) {
        targets.push(member.info);
        return;
    }
    if may_have_trainer_below(member) {
        for child in &member.children {
            collect_unwarned(child, warned, signal, targets);
        }
    }
}

fn topmost<'a>(
    members: &[Member<'a>],
    is_wanted: &dyn Fn(&Member<'a>) -> bool,
) -> Vec<&'a ProcessInfo> {
    let found = topmost_members(members, is_wanted);
    found.iter().map(|member| member.info).collect()
}

fn topmost_members<'m, 'a>(
    members: &'m [Member<'a>],
    is_wanted: &dyn Fn(&Member<'a>) -> bool,
) -> Vec<&'m Member<'a>> {
    let mut found = Vec::new();
    for member in members {
        if is_wanted(member) {
            found.push(member);
        } else if may_have_trainer_below(member) {
            found.extend(topmost_members(&member.children, is_wanted));
        }
    }
    found
}

fn may_have_trainer_below(member: &Member<'_>) -> bool {
    !matches!(
        member.role,
        Role::Helper | Role::Loader | Role::Program(Activity::Trains)
    )
}
