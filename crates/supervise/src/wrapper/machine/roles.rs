//! What each process of a task is: a trainer, or something that runs above or beside one.
//!
//! Known programs are told by their names. Any other is told by what it is seen to do.

use std::time::Duration;

use rustix::process::Signal;
use slurmline_core::job::{ProgramKind, kind_of_process};

use super::messages::ProcessInfo;

/// What torch calls the workers of a DataLoader.
const LOADER_NAME: &str = "pt_data_worker";

/// The handlers that every such worker installs. It exits on each of them.
const LOADER_SIGNALS: [Signal; 4] = [Signal::BUS, Signal::FPE, Signal::SEGV, Signal::TERM];

/// Less CPU time than this shows nothing: starting an interpreter may take as much.
const MIN_TELLING_CPU_TIME: Duration = Duration::from_millis(500);

/// A process is busy if it has used a CPU for one part in this many of its life. Even on a GPU, a
/// trainer keeps a CPU busy.
const BUSY_ONE_PART_IN: u32 = 4;

/// The workers of a script that only starts them have used at least this many times its CPU time.
const WORKERS_CPU_FACTOR: u32 = 4;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    Shell,
    /// A known program that starts the trainer, as torchrun and `uv run` do.
    Launcher,
    /// A known program that works for the trainer.
    Helper,
    /// A worker of a DataLoader. If it dies, the trainer raises an error, even inside a save.
    Loader,
    /// A user's program, which may be the trainer.
    Program(Activity),
}

/// What a user's program is seen to do.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Activity {
    /// It has data loaders or does most of the work, so what it starts only helps it.
    Trains,
    /// It waits while its children work.
    Spawns,
    Unknown,
}

/// A process with its role.
#[derive(Debug)]
pub struct Member<'a> {
    pub info: &'a ProcessInfo,
    pub role: Role,
    pub children: Vec<Member<'a>>,
    /// It runs its parent's code, and so may have its parent's handlers without wanting them.
    pub is_copy: bool,
    /// What it catches whatever the user's code does.
    own_signals: &'static [Signal],
}

/// The roles of the wrapper's children, and of all below them.
pub fn members(children: &[ProcessInfo]) -> Vec<Member<'_>> {
    children
        .iter()
        .map(|child| Member::new(child, None))
        .collect()
}

impl<'a> Member<'a> {
    fn new(info: &'a ProcessInfo, parent: Option<&ProcessInfo>) -> Self {
        let children: Vec<_> = (info.children.iter())
            .map(|child| Self::new(child, Some(info)))
            .collect();
        let kind = kind_of_process(&info.command);
        let role = match kind {
            _ if is_loader(info, parent) => Role::Loader,
            Some(ProgramKind::Shell) => Role::Shell,
            Some(ProgramKind::Prefix | ProgramKind::WorkerLauncher | ProgramKind::Parent) => {
                Role::Launcher
            }
            Some(ProgramKind::Helper) => Role::Helper,
            Some(ProgramKind::Runtime(_)) | None => Role::Program(activity(info, &children)),
        };
        Self {
            info,
            role,
            children,
            is_copy: parent.is_some_and(|parent| is_copy(info, parent)),
            own_signals: match kind {
                Some(ProgramKind::Runtime(signals)) => signals,
                // A shell catches it while it waits for a command, with or without a trap.
                Some(ProgramKind::Shell) => &[Signal::INT],
                _ => &[],
            },
        }
    }

    pub fn is_program(&self) -> bool {
        matches!(self.role, Role::Program(_))
    }

    /// Whether the user's code has installed a handler for `signal`.
    pub fn has_handler(&self, signal: Signal) -> bool {
        // bash with an EXIT trap and Go's runtime catch every signal, and that is no handler.
        let catches_all = self.info.catches(Signal::VTALARM) && self.info.catches(Signal::XCPU);
        self.info.catches(signal) && !catches_all && !self.own_signals.contains(&signal)
    }

    /// Whether it is a runtime that catches `signal`, which hides whether its code does.
    pub fn may_have_handler(&self, signal: Signal) -> bool {
        self.is_program() && self.own_signals.contains(&signal) && self.info.catches(signal)
    }

    /// Whether it, or any process below it, is seen to train.
    pub fn holds_trainer(&self) -> bool {
        self.role == Role::Program(Activity::Trains)
            || (self.role != Role::Helper && self.children.iter().any(Self::holds_trainer))
    }

    /// The CPU time of this process and of all below it, without that of helpers and loaders.
    fn work(&self) -> Duration {
        if matches!(self.role, Role::Helper | Role::Loader) {
            return Duration::ZERO;
        }
        self.info.cpu_time + self.children.iter().map(Self::work).sum()
    }
}

fn activity(info: &ProcessInfo, children: &[Member<'_>]) -> Activity {
    let own_work = info.cpu_time;
    let work_below: Duration = children.iter().map(Member::work).sum();
    let is_busy = own_work >= MIN_TELLING_CPU_TIME.max(info.age / BUSY_ONE_PART_IN);
    if has_loaders(children) || (is_busy && own_work > work_below) {
        Activity::Trains
    } else if !is_busy && work_below >= MIN_TELLING_CPU_TIME.max(own_work * WORKERS_CPU_FACTOR) {
        Activity::Spawns
    } else {
        Activity::Unknown
    }
}

fn has_loaders(children: &[Member<'_>]) -> bool {
    let is_loader = |member: &Member<'_>| member.role == Role::Loader;
    children.iter().any(|child| {
        let is_fork_server = runs_code_from(child.info, "multiprocessing.forkserver");
        is_loader(child) || (is_fork_server && child.children.iter().any(is_loader))
    })
}

fn is_loader(info: &ProcessInfo, parent: Option<&ProcessInfo>) -> bool {
    if info.name == LOADER_NAME {
        return true;
    }
    // Older versions of torch do not name their workers.
    let Some(parent) = parent else {
        return false;
    };
    if !is_copy(info, parent) || !LOADER_SIGNALS.iter().all(|signal| info.catches(*signal)) {
        return false;
    }
    // faulthandler and MPI catch those too, along with others. Then the sign is the handler that a
    // DataLoader installs in the trainer, to notice a worker's death.
    let reports_crashes = info.catches(Signal::ILL) || info.catches(Signal::ABORT);
    let parent_is_fork_server = runs_code_from(parent, "multiprocessing.forkserver");
    !reports_crashes || (parent.catches(Signal::CHILD) && !parent_is_fork_server)
}

fn is_copy(info: &ProcessInfo, parent: &ProcessInfo) -> bool {
    info.command == parent.command || runs_code_from(info, "multiprocessing.")
}

/// multiprocessing starts a process as `python -c 'from MODULE import ...'`.
fn runs_code_from(info: &ProcessInfo, module: &str) -> bool {
    let mut imports = info.command.iter().flat_map(|it| it.strip_prefix("from "));
    imports.any(|import| import.starts_with(module))
}
