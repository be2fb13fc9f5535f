//! What goes into a wrapper's machine, and what comes out.

use std::time::Duration;

use rustix::process::Signal;
use slurmline_core::process::Process;

use crate::protocol::{Exit, JobSignal, Order, Report, Roster};

/// Something that has happened.
#[derive(Debug)]
pub enum Input {
    /// Time has passed.
    Tick,
    /// From the supervisor.
    Order(Order),
    /// No more orders can come.
    SupervisorGone,
    /// The run directory shows that the attempt is over, or that a later one has begun.
    Superseded,
    /// The wrapper got a signal.
    Signal(JobSignal),
    /// The wrapper got a signal that is meant for the trainer. It is never TERM, which may be
    /// Slurm's own.
    SignalForTrainer(Signal),
    /// Answers [`Effect::PrepareNode`].
    NodePrepared(Result<(), StartError>),
    /// Answers [`Effect::Spawn`].
    Spawned(Result<(), StartError>),
    /// The process that was spawned has ended.
    TrainerExited(Exit),
    /// Nothing runs below the wrapper any more.
    NoChildrenLeft,
    /// Answers [`Effect::ListProcesses`] with the wrapper's children.
    Processes(Vec<ProcessInfo>),
    /// Answers [`Effect::KillAll`]. A process that cannot die may still be there.
    Killed,
    /// Answers [`Effect::MeasureLog`] with the log's size. `None` if that cannot be read.
    LogSize(Option<u64>),
    /// Answers [`Effect::RemoveScratch`].
    ScratchRemoved,
}

/// Something to do. None of these may block the caller of [`super::Machine::step`].
#[derive(Debug)]
pub enum Effect {
    /// Tell the supervisor.
    Report(Report),
    /// Wait until the node sees the run directory, stage the data and open the log.
    PrepareNode(Roster),
    /// Start the trainer.
    Spawn,
    /// Read which processes run below the wrapper.
    ListProcesses,
    /// Send a signal to some of them.
    Signal(Vec<Process>, Signal),
    /// Have Slurm send it to the tasks of a batch script's steps.
    SignalSteps(Signal),
    /// As [`Self::Signal`], for a signal from outside, unless Slurm has sent it to them as well.
    PassOn(Vec<Process>, Signal),
    /// Add a line to the rank's log.
    Log(String),
    /// Create the file that `{stop_file}` names.
    CreateStopFile,
    /// Kill everything below the wrapper.
    KillAll,
    /// Find out how large the rank's log is.
    MeasureLog,
    /// Remove the staged data and the stop file from the node.
    RemoveScratch,
    /// Exit. It is the last effect.
    Exit,
}

/// Why a trainer could not be started.
#[derive(Clone, Debug)]
pub struct StartError {
    /// The exit code that stands for it.
    pub code: i32,
    /// What went wrong.
    pub message: String,
    /// It is an error of the run directory's file system that may pass, such as a full quota.
    pub may_pass: bool,
}

/// A process below the wrapper, with all that decides whether it gets a signal.
#[derive(Clone, Debug)]
pub struct ProcessInfo {
    /// Which process it is.
    pub process: Process,
    /// Its command line.
    pub command: Vec<String>,
    /// The short name that the kernel keeps for it.
    pub name: String,
    /// How long it has lived.
    pub age: Duration,
    /// How much CPU time its own threads have used.
    pub cpu_time: Duration,
    /// Bit N - 1 is set if it has a handler for signal N.
    pub caught_signals: u64,
    /// The processes that it started.
    pub children: Vec<ProcessInfo>,
}

impl ProcessInfo {
    /// Whether it has a handler for `signal`.
    pub fn catches(&self, signal: Signal) -> bool {
        self.caught_signals & (1 << (signal.as_raw() - 1)) != 0
    }
}
