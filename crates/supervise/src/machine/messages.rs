//! What goes into the supervisor's machine, and what comes out.

use std::path::PathBuf;
use std::time::Duration;

use slurmline_core::history::Outcome;
use slurmline_core::history::{EndCause, Event, ProgressMark};
use slurmline_core::run::Cancel;
use slurmline_slurm::allocation::{AllocationState, Avoidance, RequeueError, RequeueScope};
use slurmline_slurm::srun::Notice;

use crate::protocol::{JobSignal, Order, Report};

/// Something that has happened.
#[derive(Debug)]
pub enum Input {
    /// Time has passed. This is also a machine's first input.
    Tick,
    /// The supervisor got a signal.
    Signal(JobSignal),
    /// The job is cancelled: `slurm-cancel` has left its mark.
    Cancel(Cancel),
    /// A later allocation of this job has taken the run directory, or a later job has.
    Superseded,
    /// News from what [`Effect::Launch`] started for the attempt with this number.
    Launch(u32, LaunchEvent),
    /// Answers [`Effect::Query`].
    Scheduler(QueryId, AllocationState),
    /// Answers [`Effect::QueryKillWait`]. `None` if the controller did not answer.
    KillWait(Option<Duration>),
    /// Answers [`Effect::QueryEarlierEnd`]. `None` if accounting does not know.
    EarlierEnd(Option<EndCause>),
    /// Answers [`Effect::QueryAvoidance`].
    Avoidance(Avoidance),
    /// Answers [`Effect::Prepare`].
    Prepared(Preparation),
    /// `--finished` matches a complete file. A scan says so ahead of its answer, which may be slow.
    FinishedFile,
    /// Answers [`Effect::Scan`].
    Scanned(ScanId, Result<ScanReport, String>),
    /// Answers [`Effect::KeepCopy`], whether or not a copy was made.
    Kept,
    /// Answers [`Effect::ReportNotLoaded`].
    NotLoadedReported,
    /// Answers [`Effect::Inspect`].
    Inspected(Findings),
    /// Answers [`Effect::Record`].
    Recorded(Result<(), String>),
    /// Answers [`Effect::Restart`].
    Restarted(RestartAnswer),
    /// Answers [`Effect::CancelJob`], whether or not the scheduler took it.
    JobCancelled,
    /// Answers [`Effect::ReleaseDependents`], whether or not the scheduler took it.
    DependentsReleased,
    /// Answers [`Effect::NotifyEnd`].
    EndNotified,
}

/// Something to do. None of these may block the caller of [`super::Machine::step`]; where an
/// [`Input`] answers one, the answer may come late or never.
#[derive(Debug)]
pub enum Effect {
    /// Make the run directory ready for an attempt, and choose its checkpoint.
    Prepare(PrepareRequest),
    /// Start the wrappers of the attempt that was prepared last.
    Launch {
        /// The attempt's number.
        attempt: u32,
        /// Have srun give up within seconds if Slurm will start no step.
        fail_if_busy: bool,
    },
    /// Send an order to every wrapper.
    Send(Order),
    /// Signal srun, or the local wrappers.
    SignalLauncher(LauncherSignal),
    /// Kill all that the supervisor has started, in such a way that the scheduler hears nothing.
    KillEverything,
    /// Ask the scheduler what it is doing to the job.
    Query(QueryId),
    /// Ask how long the scheduler waits between its TERM and its KILL.
    QueryKillWait,
    /// Ask accounting how an earlier allocation of this job ended.
    QueryEarlierEnd {
        /// A time at which that allocation was running, in seconds since the epoch.
        running_at: f64,
    },
    /// Ask whether the job could start again without all these nodes.
    QueryAvoidance(Vec<String>),
    /// Look at the checkpoints, and at whether the job is cancelled, superseded or finished.
    Scan(ScanId, ScanRequest),
    /// Make the last good copy of the checkpoint, if it is one that is overwritten in place.
    KeepCopy,
    /// Say in the logs that the attempt has not loaded its checkpoint, and keep that safe.
    ReportNotLoaded,
    /// Look for the true cause of what seems to be a crash.
    Inspect(InspectRequest),
    /// Append to the history. The next one comes only after this one's answer.
    Record {
        /// When it happened, in seconds since the epoch.
        time: f64,
        /// What happened.
        event: Event,
    },
    /// Ask for a new time limit.
    Restart(RestartRequest),
    /// Make the scheduler call the job cancelled too.
    CancelJob,
    /// Let the jobs that wait for this one start, whatever the scheduler calls its end.
    ReleaseDependents,
    /// Run `--notify` for the job's end.
    NotifyEnd(Outcome),
    /// Write a line to the batch log.
    Log(String),
    /// Exit with this code. It is the last effect.
    Exit(u8),
}

/// Pairs a query with its answer.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct QueryId(pub(super) usize);

/// Pairs a scan with its answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ScanId(pub(super) u64);

/// News from an attempt's wrappers, or from srun about them.
#[derive(Clone, Debug)]
pub enum LaunchEvent {
    /// From the wrapper of this rank.
    Report(u32, Report),
    /// A line of srun's, with what it means.
    Notice(Notice, String),
    /// This signal has killed srun. [`Self::Exited`] follows.
    SrunKilled(i32),
    /// srun has exited, or every local wrapper has.
    Exited,
}

/// How hard to end wrappers that do not obey orders.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum LauncherSignal {
    /// On TERM, srun kills its tasks.
    Term,
    /// For an srun that does not even do that.
    Kill,
}

/// Which attempt to prepare.
#[derive(Clone, Copy, Debug)]
pub struct PrepareRequest {
    /// Its number.
    pub attempt: u32,
    /// How the attempt before it ended.
    pub previous_end: Option<EndCause>,
    /// Whether a file that `--finished` matches ends the job.
    pub trust_finished_file: bool,
    /// No save was ever completed, so incomplete checkpoints are all that is left of the first.
    pub may_start_over: bool,
}

/// What a scan needs to know.
#[derive(Clone, Debug, Default)]
pub struct ScanRequest {
    /// What to compare the newest checkpoint with.
    pub baseline: Option<ProgressMark>,
    /// The trainers were killed, or one failed, while a save was being written.
    pub was_killed_while_writing: bool,
}

impl ScanRequest {
    /// Asks whether there is a checkpoint later than `baseline`.
    pub fn since(baseline: Option<ProgressMark>) -> Self {
        Self {
            baseline,
            ..Self::default()
        }
    }
}

/// What came of preparing an attempt.
#[derive(Debug)]
pub enum Preparation {
    /// It can be launched.
    Ready(ReadyAttempt),
    /// No attempt is needed: `--finished` matches this file.
    Finished(PathBuf),
    /// `slurm-cancel` has left its mark.
    Cancelled,
    /// The file system gave an error that may pass, such as a full quota or a stale handle.
    StorageError(String),
    /// It cannot be prepared, and trying again would not help.
    Failed(String),
}

/// An attempt that can be launched.
#[derive(Debug)]
pub struct ReadyAttempt {
    /// The checkpoint that it is offered.
    pub checkpoint: Option<PathBuf>,
    /// The newest checkpoint, to tell later whether the attempt made progress.
    pub mark: Option<ProgressMark>,
    /// Why it starts and from which checkpoint, for the logs.
    pub description: String,
}

/// What a scan of the checkpoints found.
#[derive(Clone, Debug)]
pub struct ScanReport {
    /// The newest complete checkpoint.
    pub mark: Option<ProgressMark>,
    /// That checkpoint is later than the scan's baseline.
    pub progress: bool,
    /// When any checkpoint was last written to, in seconds since the epoch.
    pub last_write: Option<f64>,
    /// The checkpoint that was written last is incomplete.
    pub is_latest_cut: bool,
}

/// What is known of a crash that is to be looked into.
#[derive(Clone, Copy, Debug)]
pub struct InspectRequest {
    /// A wrapper has died, which `MPI_Abort` would explain.
    pub has_lost_wrapper: bool,
    /// The rank that seems to have failed first.
    pub failed_rank: Option<u32>,
}

/// What the logs and the run directory show after a crash.
#[derive(Clone, Debug, Default)]
pub struct Findings {
    /// A rank has had Slurm kill all tasks.
    pub mpi_abort: Option<MpiAbort>,
    /// What shows that a file system has failed.
    pub storage_error: Option<StorageError>,
}

/// A failure of a file system, in words.
#[derive(Clone, Debug)]
pub enum StorageError {
    /// The run directory takes no write.
    OfRunDir(String),
    /// Only a rank's log shows it. It may be of that node's own disk.
    InLog(String),
}

/// A call of `MPI_Abort`.
#[derive(Clone, Copy, Debug)]
pub struct MpiAbort {
    /// The rank that made it.
    pub rank: u32,
    /// The error code that it gave.
    pub code: i32,
}

/// How to ask for a new time limit.
#[derive(Clone, Debug)]
pub struct RestartRequest {
    /// Whether it may revive a job that has ended.
    pub scope: RequeueScope,
    /// All nodes that the job has found to be bad. The next allocation is to have none of them.
    pub excluded_nodes: Vec<String>,
}

/// What came of asking for a new time limit.
#[derive(Debug)]
pub enum RestartAnswer {
    /// Slurm took the request. It does so also for a job that it then leaves as it is.
    Accepted,
    /// The job has a successor with this id.
    Resubmitted(String),
    /// Slurm did not take it.
    Error(RequeueError),
    /// This supervisor has its new time limit.
    InPlace,
}
