//! What a supervisor needs from the back end that it runs in.

use std::io::{Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result};
use rustix::process::Signal;
use slurmline_core::history::EndCause;
use slurmline_core::paths;
use slurmline_core::run::Cancel;
use slurmline_jobs::owner::Owner;
use slurmline_slurm::allocation::{AllocationState, Avoidance};

use crate::machine::{Config, Input, RestartAnswer, RestartMode, RestartRequest};
use crate::plan::Plan;
use crate::protocol::JobSignal;

/// Without a scheduler, how long the processes of a cancelled job get between TERM and KILL.
const DEFAULT_KILL_WAIT: Duration = Duration::from_secs(12);

/// A back end, seen from inside a job. The defaults are those of a machine with no scheduler.
///
/// The methods from [`Self::start_wrappers`] on may block, and are never called on the driver's loop.
pub trait Host: Send + Sync {
    /// How many wrappers an attempt has.
    fn task_count(&self) -> u32;

    /// What a signal to the supervisor means. With no scheduler, TERM can only mean "cancel".
    fn meaning_of(&self, signal: Signal) -> Input {
        match JobSignal::of(signal) {
            JobSignal::Term => Input::Cancel(Cancel::Now),
            other => Input::Signal(other),
        }
    }

    /// Who owns the job's temporary files.
    fn owner(&self) -> Owner {
        Owner::process(std::process::id())
    }

    /// The job's nodes, for the history.
    fn nodes(&self) -> String {
        paths::hostname()
    }

    /// How many CPUs the scheduler has given the job.
    fn cpus(&self) -> Option<u32> {
        None
    }

    fn restart_mode(&self) -> RestartMode {
        RestartMode::InPlace
    }

    /// How often the job has been given a new time limit.
    fn restart_count(&self) -> u32 {
        0
    }

    /// Whether rank 0 runs elsewhere, and is to get the supervisor's stdin.
    fn relays_console(&self) -> bool {
        false
    }

    /// Switches off the options that this back end does not honour.
    fn adjust(&self, _config: &mut Config) {}

    /// Starts the wrappers of an attempt. With `fail_if_busy`, it does not wait long for nodes.
    fn start_wrappers(&self, plan: &Plan, fail_if_busy: bool) -> Result<Vec<Started>>;

    /// What the scheduler is doing to the job.
    fn state(&self) -> AllocationState;

    /// Whether the job could start again without `nodes`.
    fn can_avoid(&self, _nodes: &[String]) -> Avoidance {
        Avoidance::Impossible("its back end has no other nodes".to_owned())
    }

    /// Asks for a new time limit.
    fn restart(&self, request: &RestartRequest) -> RestartAnswer;

    /// The time between the scheduler's TERM and its KILL. `None` if it does not answer.
    fn kill_wait(&self) -> Option<Duration> {
        Some(DEFAULT_KILL_WAIT)
    }

    /// How the allocation ended that was running at this time, in seconds since the epoch.
    fn earlier_end(&self, _running_at: f64) -> Option<EndCause> {
        None
    }

    /// Makes the scheduler call the job cancelled.
    fn cancel(&self) {}

    /// Lets the jobs that wait for this one start, whatever the scheduler calls its end.
    fn release_dependents(&self) {}

    /// Ends what the attempt with this number has left running, once its wrappers have gone.
    fn end_leftovers(&self, attempt: u32);

    /// Ends all that the job has left running, with what `--setup` started.
    fn end_all_processes(&self);
}

/// A process that was started for an attempt, with the pipes to it.
pub struct Started {
    pub child: Child,
    pub kind: StartedKind,
    pub orders: Box<dyn Write + Send>,
    pub reports: Box<dyn Read + Send>,
}

#[derive(Clone, Copy)]
pub enum StartedKind {
    /// srun, which speaks for all wrappers.
    Srun,
    Wrapper {
        rank: u32,
    },
}

impl Started {
    /// Starts `command`, which takes orders on its stdin and reports on its stdout.
    pub fn with_pipes(command: &mut Command, kind: StartedKind) -> Result<Self> {
        // Any signal for the batch script's process group would make srun kill the tasks.
        command.process_group(0);
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        let program = command.get_program().to_owned();
        let child = command.spawn();
        let mut child = child.with_context(|| format!("cannot run {}", program.display()))?;
        Ok(Self {
            orders: Box::new(child.stdin.take().context("stdin is a pipe")?),
            reports: Box::new(child.stdout.take().context("stdout is a pipe")?),
            child,
            kind,
        })
    }
}
