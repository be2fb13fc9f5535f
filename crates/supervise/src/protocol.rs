//! What a supervisor and its wrappers say to each other, as lines of JSON.
//!
//! Both ends are always the same build, so this format can change freely.

use std::path::{Path, PathBuf};
use std::time::Duration;

use rustix::process::Signal;
use serde::{Deserialize, Serialize};
use slurmline_checkpoint::Role;
use slurmline_core::history::ProcessState;
use slurmline_core::options::WarnSignal;
use slurmline_core::text;

/// A wrapper that gets TERM reports it, and takes itself to be cut off from the supervisor if no
/// order follows within this time. That happens on a node that was set down.
pub const CUT_OFF_AFTER: Duration = Duration::from_secs(2);

/// A superseded attempt is killed within this time of being able to see the run directory.
pub const SUPERSEDED_KILL_TIME: Duration = Duration::from_secs(3);

/// How long a supervisor or a wrapper keeps trying while the run directory gives errors.
pub const STORAGE_RETRY_TIME: Duration = Duration::from_secs(600);

/// Files of a save that are written with shorter pauses than this make one [`Burst`].
pub const BURST_END_PAUSE: Duration = Duration::from_millis(50);

/// Starts every report, which tells them from whatever a task prolog or a container prints.
const REPORT_PREFIX: &str = "slurmline-report ";

/// srun keeps the lines of different tasks apart only up to 1,024 bytes, and JSON may double these.
const MAX_ERROR_BYTES: usize = 400;

/// From the supervisor to every wrapper.
#[derive(Clone, Debug, Deserialize, Serialize, PartialEq)]
pub enum Order {
    /// The first wrapper of each node is to run `--node-check`, and answer with [`Report::Checked`].
    CheckNode(Roster),
    /// The attempt has stalled: answer with [`Report::Described`].
    Describe,
    /// Every wrapper has said hello: start the trainer.
    Go(Roster, TrainerSettings),
    /// Answers a report of TERM, to show that the supervisor can still be reached.
    Acknowledge,
    /// Ask the trainer to save, as soon as it can be asked.
    Warn,
    /// No save has followed the warning: try the trainer's next handler, but not that for TERM.
    WarnAgain,
    /// The trainer will soon be killed and is not saving: try its handler for TERM, if it has one.
    WarnWithTerm,
    /// Rank 0 is to answer with [`Report::CanBeWarned`].
    Probe,
    /// Someone has sent the tasks TERM, and the job runs on: pass it on to the trainer.
    PassOnTerm,
    /// The time limit was extended: stop trying to warn.
    Continue,
    /// Slurm is taking the nodes: warn the trainer, or kill it at once if it cannot be warned.
    Evict,
    /// Send the trainer TERM, and no warning.
    Terminate,
    /// Kill the trainer and all that it started.
    Kill,
    /// Another node has made this directory, relative to the checkpoint directory: watch it too.
    Watch(PathBuf),
    /// The trainers have ended: report all that was seen, and then [`Sight::Flushed`].
    Flush,
    /// The attempt is over: clean up and exit.
    Release {
        /// Another attempt follows on these nodes, and can use the staged data.
        keep_staged_data: bool,
    },
}

/// Who takes part in an attempt.
#[derive(Clone, Debug, Deserialize, Serialize, PartialEq)]
pub struct Roster {
    /// The nodes, with rank 0's first.
    pub nodes: Vec<RosterNode>,
    /// Where the other ranks reach rank 0.
    pub master_addr: String,
    /// The port that rank 0 is to listen on.
    pub master_port: u16,
}

/// One node of an attempt.
#[derive(Clone, Debug, Deserialize, Serialize, PartialEq)]
pub struct RosterNode {
    /// Its name in Slurm.
    pub name: String,
    /// How many tasks run on it.
    pub tasks: u32,
}

/// How a wrapper is to watch and warn its trainer.
#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize, PartialEq)]
pub struct TrainerSettings {
    /// The value of `--warn-signal`.
    pub warn_signal: WarnSignal,
    /// Set if the trainer is a batch script.
    pub script: Option<ScriptWarning>,
    /// The command uses `{stop_file}`.
    pub uses_stop_file: bool,
    /// How often to look whether the log has grown. `None` without `--stall-timeout`.
    pub log_check_interval: Option<Duration>,
}

/// Who gets the warning in a batch script.
#[derive(Clone, Copy, Debug, Deserialize, Serialize, PartialEq)]
pub enum ScriptWarning {
    /// It has no `--signal`: whichever of its processes has a handler.
    Handlers,
    /// With `B:`, its own process.
    Script,
    /// Without `B:`, the tasks of its steps.
    Steps,
}

/// From a wrapper to the supervisor.
#[derive(Clone, Debug, Deserialize, Serialize, PartialEq)]
pub enum Report {
    /// The wrapper has started.
    Hello(Hello),
    /// The node sees the run directory, and its check begins.
    Checking,
    /// Answers [`Order::CheckNode`], with how the check has failed if it has.
    Checked(Result<(), String>),
    /// Answers [`Order::Describe`].
    Described {
        /// When the trainer last wrote to its log, in seconds since the epoch.
        last_output: Option<f64>,
        /// The most telling state among its processes.
        state: ProcessState,
    },
    /// The wrapper got a signal.
    Signalled(JobSignal),
    /// The trainer is being told to stop. From now on, its exit does not mean that it finished.
    Told,
    /// The trainer was warned in this way: a signal's name, such as `USR1`, or `stop_file`.
    Warned(String),
    /// Answers [`Order::Probe`]: whether [`Order::Warn`] would reach the trainer now.
    CanBeWarned(bool),
    /// The trainer gets the signal with this number, which was sent to the task from outside.
    PassedOn(i32),
    /// Under `--here`, rank 0 has printed this.
    Printed(Vec<u8>),
    /// The log has grown, or the node is still being prepared.
    Active,
    /// The trainer cannot be started yet, because the run directory gives this error.
    Delayed(String),
    /// From the wrapper that watches its node's saves and loads.
    Saw(Sight),
    /// The trainer has ended, and so has every process that was asked to save.
    Exited(Exit),
}

/// What a node has seen of saves and loads.
#[derive(Clone, Debug, Deserialize, Serialize, PartialEq)]
pub enum Sight {
    /// From now on, nothing is missed.
    Watching,
    /// Nothing more will be seen, for this reason.
    Blind(String),
    /// A checkpoint was opened and read.
    Loaded,
    /// A save has begun, and no load came before it on this node.
    SavesWithoutLoad,
    /// A directory was made. Its path is relative to the checkpoint directory.
    Directory(PathBuf),
    /// A burst of writes has begun, or has got its first file that is surely part of a save.
    Writing {
        /// All its files are temporary ones or sidecars.
        is_doubtful: bool,
    },
    /// It has ended.
    Wrote(Burst),
    /// Answers [`Order::Flush`].
    Flushed,
}

/// Files of a save that one node has written with no real pause.
#[derive(Clone, Copy, Debug, Deserialize, Serialize, PartialEq)]
pub struct Burst {
    /// The highest of their roles.
    pub role: Role,
    /// How many there were, without temporary ones.
    pub files: u32,
    /// The node's latest save had one of them already, so they belong to the next.
    pub repeats: bool,
    /// With them, the node's latest save has every file that the offered checkpoint has.
    pub matches_offered: bool,
    /// How long ago the last of them was closed.
    pub ended_ago: Duration,
}

/// Where a wrapper runs.
#[derive(Clone, Debug, Deserialize, Serialize, PartialEq)]
pub struct Hello {
    /// The node's name in Slurm.
    pub node: String,
    /// The name or address that other ranks reach the node by.
    pub address: String,
    /// A port that is free there. Only rank 0 looks for one.
    pub free_port: Option<u16>,
}

/// What a signal to a supervisor or a wrapper means.
#[derive(Clone, Copy, Debug, Deserialize, Serialize, PartialEq)]
pub enum JobSignal {
    /// USR1 or USR2: the time limit may be near.
    Warning,
    /// TERM, or another signal that ends a process. It does not say why.
    Term,
    /// Ctrl-C under the debug back end. It reaches a running trainer directly.
    Interrupt,
}

/// How a trainer ended.
#[derive(Clone, Debug, Deserialize, Serialize, PartialEq)]
pub enum Exit {
    /// It exited with this code.
    Code(i32),
    /// This signal killed it.
    Signal(i32),
    /// Its wrapper killed it, or was ordered to before it started. That is no failure of its own.
    KilledByWrapper,
    /// It could not be started.
    NotStarted {
        /// The code that a shell would give.
        code: i32,
        /// Why.
        error: String,
    },
}

impl TrainerSettings {
    /// How often to look at the log, for a job that stalls after `timeout`.
    pub fn log_check_interval_for(timeout: Duration) -> Duration {
        (timeout / 8).clamp(Duration::from_millis(200), Duration::from_secs(30))
    }
}

impl JobSignal {
    /// What `signal` means in a batch job.
    pub(crate) fn of(signal: Signal) -> Self {
        match signal {
            Signal::USR1 | Signal::USR2 => Self::Warning,
            _ => Self::Term,
        }
    }

    /// What it means in a job that runs on the user's terminal.
    pub(crate) fn on_terminal(signal: Signal) -> Self {
        match signal {
            Signal::INT | Signal::QUIT => Self::Interrupt,
            _ => Self::of(signal),
        }
    }
}

impl Sight {
    /// [`Self::Directory`], if a report can carry `path` as it is.
    pub(crate) fn directory(path: &Path) -> Option<Self> {
        let text = path.to_str()?;
        (fit_in_report(text) == text).then(|| Self::Directory(path.to_owned()))
    }
}

impl Exit {
    /// [`Self::NotStarted`], with the error cut to what fits in a report.
    pub fn not_started(code: i32, error: &str) -> Self {
        let error = fit_in_report(error);
        Self::NotStarted { code, error }
    }
}

/// Whether someone who sends `signal` to a job means to end a trainer that has no handler for it.
pub(crate) fn asks_to_end(signal: Signal) -> bool {
    matches!(
        signal,
        Signal::TERM | Signal::INT | Signal::HUP | Signal::QUIT | Signal::ABORT
    )
}

/// `error` on one line, and cut to what a report can carry.
pub(crate) fn fit_in_report(error: &str) -> String {
    let mut error = text::single_line(error);
    error.truncate(error.floor_char_boundary(MAX_ERROR_BYTES));
    error
}

impl Report {
    /// The line that carries this report from `rank`.
    pub(crate) fn to_line(&self, rank: u32) -> String {
        format!("{REPORT_PREFIX}{}\n", serde_json::json!([rank, self]))
    }

    /// The rank and the report in `line`. A prolog may have left other text before them.
    pub(crate) fn parse(line: &str) -> Option<(u32, Self)> {
        let (_, json) = line.split_once(REPORT_PREFIX)?;
        serde_json::from_str(json).ok()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(7),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn any_error_travels_as_one_short_line(
            rank: u32,
            prolog in "[a-z ]{0,20}",
            error in "[\"\\\\\n\u{1}é日a]{0,900}",
        ) {
            let report = Report::Exited(Exit::not_started(127, &error));
            let line = report.to_line(rank);
            prop_assert!(line.len() <= 1024 && line.lines().count() == 1);
            prop_assert_eq!(Report::parse(&(prolog + &line)), Some((rank, report)));
        }
    }
}
