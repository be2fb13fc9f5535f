//! A job whose script the queue has started.
//!
//! The script runs the user's `--setup` lines and then becomes the supervisor. Only the supervisor
//! watches for a cancel, so before that the queue has to.

use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rustix::process::{Signal, WaitStatus};
use slurmline_core::history::{Outcome, State, UNRECORDED_FAILURE_EXIT_CODE};
use slurmline_core::process::{self, Process};
use slurmline_core::run::Run;
use slurmline_core::{files, paths};

use super::gpu_claims::GpuClaim;
use super::gpus;
use crate::killed_supervisor;
use crate::owner::Owner;

/// The variable that tells a local job's script its id.
pub const JOB_VARIABLE: &str = "SLURMLINE_LOCAL_JOB";
/// The time that a set-up gets to clean up, between TERM and KILL.
const SETUP_KILL_WAIT: Duration = Duration::from_secs(5);

/// A running script.
pub struct Started {
    pub run: Run,
    /// The CPUs that it asked for.
    pub cpus: usize,
    /// The script's pid, which is also the id of its process group.
    pub pid: u32,
    pub phase: Phase,
    /// Held until this is dropped.
    pub gpus: Option<GpuClaim>,
    /// How many of its supervisors were killed and replaced.
    pub replaced: u32,
}

/// Who stops the job if it is cancelled.
pub enum Phase {
    /// The script may still be in its set-up, so the queue does.
    MaybeInSetup,
    /// The supervisor does.
    Supervised,
    /// The set-up has been sent TERM.
    Stopping {
        deadline: Instant,
        /// The processes below the script at that time. Once their parents have died, nothing else
        /// shows that they belong to this job.
        descendants: Vec<Process>,
    },
}

/// Starts the script of `run` in a process group of its own, and returns its pid.
pub fn spawn(run: &Run, gpus: Option<&mut GpuClaim>) -> Result<u32> {
    let log: std::fs::File = files::appender(&run.batch_log())?.into();
    // Some systems, such as NixOS, have bash only on PATH.
    let bash = if Path::new("/bin/bash").exists() {
        "/bin/bash"
    } else {
        "bash"
    };
    let mut command = Command::new(bash);
    command.arg(run.submission.script());
    command.env(JOB_VARIABLE, run.id.to_string());
    if let Some(claim) = &gpus {
        command.env(gpus::VARIABLE, claim.device_list());
    }
    command.process_group(0);
    command.current_dir(paths::existing(&run.job.spec.cwd));
    command.stdout(log.try_clone()?).stderr(log);
    let pid = command.spawn().context("cannot run bash")?.id();
    if let Some(claim) = gpus {
        // The job runs on if the queue is killed. Without this link, the queue's own still holds.
        let _ = claim.add_holder(&Owner::process(pid));
    }
    Ok(pid)
}

impl Started {
    /// Whether [`poll`](Self::poll) may have something to do.
    pub fn needs_polling(&self) -> bool {
        !matches!(self.phase, Phase::Supervised)
    }

    /// Stops the set-up if the job has been cancelled, and kills it if that takes too long.
    pub fn poll(&mut self) {
        match &self.phase {
            Phase::MaybeInSetup if self.run.cancellation().is_some() => {
                if self.has_had_an_attempt() {
                    self.phase = Phase::Supervised;
                } else {
                    self.stop_setup();
                }
            }
            Phase::Stopping {
                deadline,
                descendants,
            } if Instant::now() >= *deadline => {
                self.kill(descendants);
                self.kill(&descendants_of(self.pid));
            }
            _ => {}
        }
    }

    /// Tells the job to end now.
    pub fn terminate(&mut self) {
        match self.phase {
            Phase::MaybeInSetup if !self.has_had_an_attempt() => self.stop_setup(),
            Phase::Stopping { .. } => {}
            _ => process::signal_pid(self.pid, Signal::TERM),
        }
    }

    /// Runs the script again if `status` says that it was killed, and returns whether it did.
    pub fn replace_if_killed(&mut self, status: WaitStatus) -> bool {
        let Some(signal) = status.terminating_signal() else {
            return false;
        };
        let is_ending =
            matches!(self.phase, Phase::Stopping { .. }) || self.run.cancellation().is_some();
        if is_ending || !killed_supervisor::is_replaced(signal, self.replaced) {
            return false;
        }
        // That is what the set-up has started. Wrappers have groups of their own, and clean up.
        process::signal_group(self.pid, Signal::KILL);
        let note = format!("slurmline: {}\n", killed_supervisor::note(signal));
        // The next supervisor records it too.
        let _ = files::append(&self.run.batch_log(), &note);
        let Ok(pid) = spawn(&self.run, self.gpus.as_mut()) else {
            return false;
        };
        self.pid = pid;
        self.replaced += 1;
        true
    }

    /// Cleans up after the script, which has ended with `status`. Returns the job's outcome for the
    /// case that no supervisor has recorded one.
    pub fn on_exit(&self, status: WaitStatus) -> Outcome {
        if let Phase::Stopping { descendants, .. } = &self.phase {
            self.kill(descendants);
            return Outcome::new(State::Cancelled, None);
        }
        // A supervisor that cannot write the history says what it can with its exit code.
        match status.exit_status() {
            Some(0) if self.has_had_an_attempt() => return Outcome::new(State::Finished, None),
            Some(code) if code == i32::from(UNRECORDED_FAILURE_EXIT_CODE) => {
                return Outcome::unrecorded_failure();
            }
            _ => {}
        }
        let state = match self.run.cancellation() {
            Some(_) => State::Cancelled,
            None => State::Failed,
        };
        let (how, exit_code) = match status.terminating_signal() {
            Some(signal) => (format!("was killed by signal {signal}"), 128 | signal as u8),
            None => ("exited without recording why".to_owned(), 1),
        };
        let reason = format!(
            "its supervisor {how}; see {}",
            self.run.batch_log().display()
        );
        Outcome {
            exit_code,
            ..Outcome::new(state, reason)
        }
    }

    /// If the history cannot be read, a trainer may be running and may have to save.
    fn has_had_an_attempt(&self) -> bool {
        match self.run.history() {
            Ok(history) => !history.attempts.is_empty(),
            Err(_) => true,
        }
    }

    fn stop_setup(&mut self) {
        self.phase = Phase::Stopping {
            deadline: Instant::now() + SETUP_KILL_WAIT,
            descendants: descendants_of(self.pid),
        };
        // bash acts on a TERM only after the command that it is running has ended.
        process::signal_group(self.pid, Signal::TERM);
    }

    /// Kills the script's group, and `descendants`, which may have left it.
    fn kill(&self, descendants: &[Process]) {
        process::signal_group(self.pid, Signal::KILL);
        for process in descendants {
            // Its pid may be another process's by now.
            if process.is_alive() {
                process.signal(Signal::KILL);
            }
        }
    }
}

fn descendants_of(pid: u32) -> Vec<Process> {
    let mut found = Vec::new();
    let mut trees = process::descendants();
    trees.retain(|tree| tree.process.pid == pid as i32);
    while let Some(tree) = trees.pop() {
        found.extend(tree.children.iter().map(|child| child.process));
        trees.extend(tree.children);
    }
    found
}
