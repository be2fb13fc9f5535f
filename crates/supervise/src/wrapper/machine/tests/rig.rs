//! A machine with a trainer below it, and a clock that the test moves.

use std::collections::VecDeque;
use std::time::Duration;

use rustix::process::Signal;
use slurmline_core::options::WarnSignal;
use slurmline_core::process::{Process, signal_name};

use crate::clock::Now;
use crate::protocol::{Order, Report, Roster, TrainerSettings};
use crate::wrapper::machine::{Effect, Input, Machine, ProcessInfo};

pub const USR1: Signal = Signal::USR1;
pub const USR2: Signal = Signal::USR2;
pub const TERM: Signal = Signal::TERM;
pub const JVM: &[Signal] = &[USR2, TERM, Signal::INT, Signal::HUP, Signal::QUIT];
pub const NODE: &[Signal] = &[USR1, TERM, Signal::INT];
pub const LOADER: &[Signal] = &[Signal::BUS, Signal::FPE, Signal::SEGV, TERM];

/// A process that has lived for 100 s, and used no CPU.
pub fn process(pid: i32, command: &str, caught: &[Signal]) -> ProcessInfo {
    ProcessInfo {
        process: Process { pid, started: 0 },
        command: shlex::split(command).unwrap(),
        name: "main".to_owned(),
        age: Duration::from_secs(100),
        cpu_time: Duration::ZERO,
        caught_signals: caught.iter().map(|it| 1 << (it.as_raw() - 1)).sum(),
        children: Vec::new(),
    }
}

impl ProcessInfo {
    pub(super) fn above(mut self, child: Self) -> Self {
        self.children.push(child);
        self
    }

    pub(super) fn with_cpu(mut self, seconds: u64) -> Self {
        self.cpu_time = Duration::from_secs(seconds);
        self
    }

    pub(super) fn named(mut self, name: &str) -> Self {
        self.name = name.to_owned();
        self
    }
}

pub struct Rig {
    machine: Machine,
    time: Duration,
    /// What a look at the processes finds. With `None`, it hangs.
    pub tree: Option<ProcessInfo>,
    pub reports: Vec<Report>,
    pub log: Vec<String>,
}

impl Rig {
    pub fn new(tree: ProcessInfo) -> Self {
        Self::with_signal(tree, WarnSignal::Auto)
    }

    pub fn with_signal(tree: ProcessInfo, warn_signal: WarnSignal) -> Self {
        Self::started(0, tree, warn_signal, false)
    }

    pub fn started(
        rank: u32,
        tree: ProcessInfo,
        warn_signal: WarnSignal,
        uses_stop_file: bool,
    ) -> Self {
        let mut rig = Self::waiting(rank);
        rig.tree = Some(tree);
        let roster = Roster {
            nodes: Vec::new(),
            master_addr: String::new(),
            master_port: 0,
        };
        let settings = TrainerSettings {
            warn_signal,
            uses_stop_file,
            ..TrainerSettings::default()
        };
        rig.order(Order::Go(roster, settings));
        rig.give(Input::NodePrepared(Ok(())));
        rig.give(Input::Spawned(Ok(())));
        rig
    }

    /// Before the order to start.
    pub fn waiting(rank: u32) -> Self {
        Self {
            machine: Machine::new(rank),
            time: Duration::ZERO,
            tree: None,
            reports: Vec::new(),
            log: Vec::new(),
        }
    }

    pub fn order(&mut self, order: Order) -> String {
        self.give(Input::Order(order))
    }

    pub fn signal(&mut self, signal: Signal) -> String {
        self.give(Input::SignalForTrainer(signal))
    }

    /// Lets time pass, and returns what was done to the processes in it.
    pub fn wait(&mut self, seconds: u32) -> String {
        let mut done = Vec::new();
        for _ in 0..seconds * 10 {
            self.time += Duration::from_millis(100);
            done.push(self.give(Input::Tick));
        }
        done.retain(|it| !it.is_empty());
        done.join(", ")
    }

    /// Returns what was done to the processes, such as `USR1 to [2]`.
    pub fn give(&mut self, input: Input) -> String {
        let mut done = Vec::new();
        let mut inputs = VecDeque::from([input]);
        while let Some(input) = inputs.pop_front() {
            let now = Now {
                monotonic: self.time,
                wall: 0.0,
            };
            for effect in self.machine.step(now, input) {
                match effect {
                    Effect::ListProcesses => {
                        inputs.extend(self.tree.clone().map(|it| Input::Processes(vec![it])));
                    }
                    Effect::Signal(targets, signal) | Effect::PassOn(targets, signal) => {
                        let pids: Vec<_> = targets.iter().map(|target| target.pid).collect();
                        done.push(format!("{} to {pids:?}", signal_name(signal)));
                    }
                    Effect::CreateStopFile => done.push("stop file".to_owned()),
                    Effect::KillAll => done.push("kill".to_owned()),
                    Effect::Report(report) => self.reports.push(report),
                    Effect::Log(line) => self.log.push(line),
                    _ => {}
                }
            }
        }
        done.join(", ")
    }
}
