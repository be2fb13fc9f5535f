//! The batch script's own process. It outlives the supervisor, and starts another if that is killed.
//!
//! Slurm fails a job as soon as this process dies, so it does as little as it can: it touches no
//! file, and only passes signals on.

use std::process::Command;
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rustix::process::{Signal, WaitStatus};
use slurmline_core::process::{self, Process, ProcessTree};
use slurmline_core::report::Reporter;
use slurmline_jobs::killed_supervisor;

/// A clean-up that kills our programs by name is to miss this process.
const PROCESS_NAME: &std::ffi::CStr = c"slurm-guard";

/// How long the wrappers of a killed supervisor get to end their trainers and remove staged data.
const MAX_SRUN_WAIT: Duration = Duration::from_secs(60);

const SRUN_CHECK_INTERVAL: Duration = Duration::from_millis(100);

/// Runs a supervisor until one ends by itself, and returns its exit code.
///
/// `supervisor` makes the command, given how many supervisors were killed before it.
pub fn guard(supervisor: impl Fn(u32) -> Command, reporter: &dyn Reporter) -> Result<u8> {
    // The name is only a precaution.
    let _ = rustix::thread::set_name(PROCESS_NAME);
    let (sender, signals) = mpsc::channel();
    process::listen_for_signals(move |signal| {
        // The receiver is gone only when this process is ending.
        let _ = sender.send(signal);
    })?;
    process::adopt_orphans();
    // A hand-written script may have started these, and does not run again.
    let mut spared = Vec::new();
    if process::reap().has_children {
        spared.extend(process::descendants().iter().map(|child| child.process));
    }
    let mut killed = 0;
    loop {
        let child = supervisor(killed).spawn();
        let pid = child.context("cannot start the supervisor")?.id();
        let status = pass_signals_on(pid, &signals)?;
        let Some(signal) = status.terminating_signal() else {
            return Ok(status.exit_status().unwrap_or(1) as u8);
        };
        if !killed_supervisor::is_replaced(signal, killed) {
            return Ok(128 | signal as u8);
        }
        reporter.note(&format!("slurmline: {}", killed_supervisor::note(signal)));
        end_leftovers(&spared);
        killed += 1;
    }
}

/// Until the child with `pid` has ended.
fn pass_signals_on(pid: u32, signals: &Receiver<Signal>) -> Result<WaitStatus> {
    loop {
        let signal = signals.recv().context("signals no longer arrive")?;
        if signal != Signal::CHILD {
            process::signal_pid(pid, signal);
        } else if let Some(ended) = process::reap().ended.iter().find(|it| it.0 == pid) {
            return Ok(ended.1);
        }
    }
}

/// srun ends by itself once its wrappers have seen their supervisor go. What `--setup` has started
/// is killed, since the set-up runs again.
fn end_leftovers(spared: &[Process]) {
    let deadline = Instant::now() + MAX_SRUN_WAIT;
    let is_our_srun =
        |child: &ProcessTree| child.name == "srun" && !spared.contains(&child.process);
    while process::descendants().iter().any(is_our_srun) && Instant::now() < deadline {
        std::thread::sleep(SRUN_CHECK_INTERVAL);
    }
    process::kill_and_reap_descendants(spared);
}
