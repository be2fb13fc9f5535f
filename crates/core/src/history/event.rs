//! The events that a history holds.

use std::fmt;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::observed::Observed;
use super::stall::StalledRank;

/// A shell reports a process that a signal killed as this plus the signal's number.
const SIGNAL_STATUS_BASE: i32 = 128;

/// The status with which `timeout` reports that time ran out.
const TIMEOUT_STATUS: u8 = 124;

/// What a batch script exits with when its job has failed and it could not write why, because the
/// run directory gave errors. The scheduler keeps the code, so the reason is not lost.
pub const UNRECORDED_FAILURE_EXIT_CODE: u8 = 74;

/// What one line of a history says.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(tag = "event", rename_all = "lowercase")]
pub enum Event {
    /// An attempt starts.
    Start(AttemptStart),
    /// What has been seen of the attempt so far. It replaces the one before.
    Seen(Box<Observed>),
    /// The attempt is about to be told to stop.
    Stopping {
        /// Why.
        cause: EndCause,
    },
    /// The attempt has ended.
    End(AttemptEnd),
    /// The job is to stay off a node from now on.
    Excluded(Exclusion),
    /// An exclusion is taken back: the fault has turned out to be the job's own.
    Readmitted {
        /// The node's name.
        node: String,
    },
    /// The job has ended, and will not start again.
    Final(Outcome),
}

/// Where and from what an attempt started.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct AttemptStart {
    /// The attempt's number in its job.
    pub attempt: u32,
    /// How often the job had been requeued; retries in one allocation share it.
    pub restart: u32,
    /// Its nodes, as a Slurm host list.
    pub nodes: String,
    /// Who supervised it: a Slurm allocation or a local process.
    pub owner: String,
    /// When the job got those nodes, in seconds since the epoch.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub held_since: Option<f64>,
    /// How many CPUs Slurm gave the job.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cpus: Option<u32>,
    /// The checkpoint that it was offered.
    pub checkpoint: Option<PathBuf>,
    /// How far training had got before it.
    pub mark: Option<ProgressMark>,
}

/// How an attempt ended.
#[derive(Clone, Debug, Deserialize, Serialize, PartialEq)]
pub struct AttemptEnd {
    /// Why it ended.
    pub end: EndCause,
    /// Whether the attempt left a later checkpoint than it started from. `None` if that is unknown,
    /// or if the cluster took so much of the attempt's time that it shows nothing.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub progress: Option<bool>,
    /// The rank whose failure ended it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failure: Option<Failure>,
    /// What else is known, in words.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub detail: Option<String>,
    /// It was recorded by whoever found the attempt dead, so its time is not that of the end.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_late: bool,
    /// The nodes on which `--node-check` failed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub failed_checks: Vec<Exclusion>,
    /// After a stall, the ranks that had not ended.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub stalled_ranks: Vec<StalledRank>,
    /// What was seen of its loads and saves.
    #[serde(flatten)]
    pub observed: Box<Observed>,
}

/// Enough of a checkpoint to tell later whether training got further.
#[derive(Clone, Debug, Deserialize, Serialize, PartialEq)]
pub struct ProgressMark {
    /// What the names of one series of checkpoints have in common.
    pub family: String,
    /// The step or epoch in the checkpoint's name.
    pub number: Option<u64>,
    /// When the checkpoint was last written, in nanoseconds since the epoch.
    pub modified: i64,
}

/// The first rank that failed.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, Serialize, PartialEq)]
#[serde(default)]
pub struct Failure {
    /// Its rank.
    pub rank: u32,
    /// The node that it ran on.
    pub host: String,
    /// Its exit code, if it exited.
    pub exit_code: Option<i32>,
    /// The signal that killed it, if one did.
    pub signal: Option<i32>,
}

/// A node that the job has found to be bad.
#[derive(Clone, Debug, Deserialize, JsonSchema, Serialize, PartialEq)]
pub struct Exclusion {
    /// Its name in Slurm.
    pub node: String,
    /// What showed that it is bad, in words.
    pub reason: String,
}

/// How a job ended.
#[derive(Clone, Debug, Deserialize, Serialize, PartialEq)]
pub struct Outcome {
    /// The state that it ended in.
    pub state: State,
    /// What `slurm-wait` exits with.
    pub exit_code: u8,
    /// Why, in words.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

/// Why an attempt ended.
#[derive(Clone, Copy, Debug, Deserialize, JsonSchema, Serialize, PartialEq, Eq)]
#[serde(rename_all = "kebab-case")]
pub enum EndCause {
    /// The training is over.
    Finished,
    /// The time limit was near, or was reached.
    Timeout,
    /// Slurm gave the nodes to another job.
    Preempted,
    /// One of its nodes failed.
    NodeFailure,
    /// The job was requeued for another reason, as by `scontrol requeue`.
    Requeued,
    /// Its supervisor, srun or a wrapper was killed, or the file system failed under the trainer.
    Infrastructure,
    /// `--node-check` failed on some of its nodes, and no trainer was started.
    BadNode,
    /// A rank failed.
    Crashed,
    /// There was no output and no checkpoint for `--stall-timeout`.
    Stalled,
    /// The job was cancelled.
    Cancelled,
}

/// Where a job is in its life.
#[derive(
    Clone,
    Copy,
    Debug,
    Deserialize,
    JsonSchema,
    Serialize,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    clap::ValueEnum,
)]
#[serde(rename_all = "lowercase")]
pub enum State {
    /// It waits to start, or to start again.
    Pending,
    /// It runs.
    Running,
    /// Its training is over.
    Finished,
    /// It stopped on an error.
    Failed,
    /// It reached its time limit, and was not requeued.
    Timeout,
    /// It was cancelled.
    Cancelled,
    /// It is gone, and nothing recorded how it ended.
    Lost,
}

impl AttemptEnd {
    /// An end of which only the cause is known.
    pub fn new(end: EndCause) -> Self {
        Self {
            end,
            progress: None,
            failure: None,
            detail: None,
            is_late: false,
            failed_checks: Vec::new(),
            stalled_ranks: Vec::new(),
            observed: Box::default(),
        }
    }

    /// An end with an explanation in words.
    pub fn because(end: EndCause, detail: impl Into<String>) -> Self {
        Self {
            detail: Some(detail.into()),
            ..Self::new(end)
        }
    }

    /// Whether a save was seen during the attempt, or found after it.
    pub fn has_saved(&self) -> bool {
        self.progress == Some(true) || self.observed.saves.is_some_and(|saves| saves > 0)
    }

    /// What is known beyond [`Self::end`], in words.
    pub fn explanation(&self) -> Option<String> {
        match (&self.failure, &self.detail) {
            (Some(failure), Some(detail)) => Some(format!("{failure}: {detail}")),
            (Some(failure), None) => Some(failure.to_string()),
            (None, detail) => detail.clone(),
        }
    }
}

impl ProgressMark {
    /// When the checkpoint was last written, in seconds since the epoch.
    pub fn seconds(&self) -> f64 {
        self.modified as f64 / 1e9
    }
}

impl Failure {
    /// The status that a shell would report. It is never 0.
    pub fn exit_status(&self) -> u8 {
        let status = match self.signal {
            Some(signal) => Some(SIGNAL_STATUS_BASE + signal),
            None => self.exit_code,
        };
        match status.map(u8::try_from) {
            Some(Ok(status)) if status != 0 => status,
            _ => 1,
        }
    }
}

impl Outcome {
    /// What [`UNRECORDED_FAILURE_EXIT_CODE`] stands for.
    pub fn unrecorded_failure() -> Self {
        let reason = "it could not write to its run directory; \
                      check the quota and the free space there, then use slurm-resume";
        Self::new(State::Failed, reason.to_owned())
    }

    /// With the exit code that goes with `state` when no rank's applies.
    pub fn new(state: State, reason: impl Into<Option<String>>) -> Self {
        let exit_code = match state {
            State::Finished => 0,
            State::Timeout => TIMEOUT_STATUS,
            _ => 1,
        };
        Self {
            state,
            exit_code,
            reason: reason.into(),
        }
    }
}

impl State {
    /// Whether the job has not ended.
    pub fn is_live(self) -> bool {
        matches!(self, Self::Pending | Self::Running)
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "rank {} on {} ", self.rank, self.host)?;
        match (self.signal, self.exit_code) {
            (Some(signal), _) => write!(f, "was killed by signal {signal}"),
            (_, Some(code)) => write!(f, "exited with code {code}"),
            _ => f.write_str("vanished"),
        }
    }
}

impl fmt::Display for EndCause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
