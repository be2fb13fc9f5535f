//! Everything that can happen in a simulation. The models affect each other only through these.

use rustix::process::Signal;
use slurmline_core::history;
use slurmline_supervise::machine::{
    self, InspectRequest, LauncherSignal, PrepareRequest, QueryId, RestartRequest, ScanId,
    ScanRequest,
};
use slurmline_supervise::protocol::Report;
use slurmline_supervise::wrapper::machine as wrapper;
use slurmline_supervise::wrapper::watch::FileEvent;

use crate::scenario::Fault;

/// A position in `World::allocations`.
pub type AllocationId = usize;

/// A position in `World::steps`.
pub type StepId = usize;

/// One rank of one step.
#[derive(Clone, Copy, Debug)]
pub struct TaskId {
    pub step: StepId,
    pub rank: usize,
}

#[derive(Debug)]
pub enum Event {
    Fault(Fault),
    Slurm(SlurmEvent),
    Supervisor(AllocationId, machine::Input),
    Disk(AllocationId, DiskRequest),
    Srun(StepId, SrunEvent),
    Wrapper(TaskId, wrapper::Input),
    File(TaskId, FileEvent),
    /// The wrapper passes on what its watcher has seen.
    Report(TaskId, Report),
    Node(TaskId, NodeRequest),
    Training(StepId, TrainingEvent),
    Trainer(TaskId, TrainerEvent),
    Writer(WriterEvent),
}

#[derive(Debug)]
pub enum SlurmEvent {
    StartJob,
    CheckLimit(AllocationId),
    EndGraceTime(AllocationId),
    KillWaitIsOver(AllocationId),
    NoticeDeadNode(AllocationId),
    /// Nodes that Slurm had given up are in touch again.
    NodesReturn(AllocationId),
    /// The guard starts another supervisor.
    ReplaceSupervisor(AllocationId),
    ScriptExited(AllocationId, u8),
    /// A process of the allocation has gone, and it may have been the last.
    CheckCompletion(AllocationId),
    Request(AllocationId, SlurmRequest),
    /// A trainer runs `scontrol requeue`.
    RequeueByTrainer(AllocationId),
}

#[derive(Debug)]
pub enum SlurmRequest {
    Query(QueryId),
    KillWait,
    EarlierEnd(f64),
    Avoidance(Vec<String>),
    Restart(RestartRequest),
    Cancel,
    ReleaseDependents,
}

#[derive(Debug)]
pub enum DiskRequest {
    Prepare(PrepareRequest),
    Scan(ScanId, ScanRequest),
    KeepCopy,
    ReportNotLoaded,
    Inspect(InspectRequest),
    Record(f64, history::Event),
}

#[derive(Debug)]
pub enum SrunEvent {
    StartTasks,
    /// The supervisor signals srun.
    Signal(LauncherSignal),
    /// Slurm kills all tasks of the step.
    KillTasks,
    /// The KILL that a returning node still owed to an earlier step of the same number.
    StaleKill,
    /// This rank's wrapper has exited, or was killed.
    TaskGone {
        rank: usize,
        was_killed: bool,
    },
}

#[derive(Debug)]
pub enum NodeRequest {
    Prepare,
    Spawn,
    ListProcesses,
    KillAll,
}

/// What all ranks of a training do together.
#[derive(Debug)]
pub enum TrainingEvent {
    BeginPeriodicSave,
    PauseSave,
    ContinueSave,
    EndPeriodicSave,
    Finish,
}

#[derive(Debug)]
pub enum TrainerEvent {
    Imported,
    Signal(Signal),
    ShellSignal,
    AskedToSave,
    Saved,
    PeerGone,
    Exit(i32),
}

#[derive(Clone, Copy, Debug)]
pub enum WriterEvent {
    SupervisorLooks(AllocationId),
    /// From now on, the step's nodes can see that it is superseded.
    BecomesVisible(StepId),
    WrappersLook(StepId),
    TimeIsUp(StepId),
}

impl Event {
    /// Whether it is under way from or to the present supervisor of an allocation. Signals are not:
    /// they go to the guard, which passes them on.
    pub fn is_answer_for(&self, id: AllocationId) -> bool {
        match self {
            Self::Supervisor(_, machine::Input::Signal(_) | machine::Input::Cancel(_)) => false,
            Self::Supervisor(to, _)
            | Self::Disk(to, _)
            | Self::Slurm(SlurmEvent::Request(to, _)) => *to == id,
            _ => false,
        }
    }
}
