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

/// Has each srun end its step. One that is killed leaves its tasks running.
pub fn end() {
    let sruns = topmost_sruns(&process::descendants());
    for srun in &sruns {
        srun.signal(Signal::TERM);
    }
    let deadline = Instant::now() + MAX_WAIT;
    while sruns.iter().any(|srun| srun.is_alive()) && Instant::now() < deadline {
        std::thread::sleep(Duration::from_millis(20));
    }
}

fn topmost_sruns(trees: &[ProcessTree]) -> Vec<Process> {
    let mut found = Vec::new();
    for tree in trees {
        if tree.name == "srun" {
            found.push(tree.process);
        } else {
            found.extend(topmost_sruns(&tree.children));
        }
    }
    found
}
