//! The steps that a batch script has started. Their tasks do not run below the wrapper.

use std::time::{Duration, Instant};

use rustix::process::Signal;
use slurmline_core::process::{self, Process, ProcessTree};
use slurmline_core::report::Reporter;
use slurmline_slurm::allocation::Allocation;

/// How long an srun gets to end its step.
const MAX_WAIT: Duration = Duration::from_millis(1500);

/// Has Slurm send `signal` to their tasks. While the controller is down, it tries until the attempt ends.
pub fn signal(signal: Signal, reporter: &dyn Reporter) {
    let Some(job) = Allocation::from_environment() else {
        return;
    };
    while let Err(error) = job.signal_steps(signal) {
        reporter.warn(&format!("cannot signal the script's steps: {error}"));
        if !error.may_pass() {
            return;
        }
        std::thread::sleep(MAX_WAIT);
    }
}

/// Kills the script, and has each srun end its step. One that is killed leaves its tasks running.
///
/// The script dies first, or it would go on to its next line and might exit as if it had finished.
pub fn end() {
    let sruns = kill_all_but_sruns(&process::descendants());
    for srun in &sruns {
        srun.signal(Signal::TERM);
    }
    let deadline = Instant::now() + MAX_WAIT;
    while sruns.iter().any(|srun| srun.is_alive()) && Instant::now() < deadline {
        std::thread::sleep(Duration::from_millis(20));
    }
}

/// Parents die before their children. It returns the sruns.
fn kill_all_but_sruns(trees: &[ProcessTree]) -> Vec<Process> {
    let mut sruns = Vec::new();
    for tree in trees {
        if tree.name == "srun" {
            sruns.push(tree.process);
        } else {
            tree.process.signal(Signal::KILL);
            sruns.extend(kill_all_but_sruns(&tree.children));
        }
    }
    sruns
}
