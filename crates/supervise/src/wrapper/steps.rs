//! The steps that a batch script has started. Their tasks do not run below the wrapper.

use std::time::{Duration, Instant};

use rustix::process::Signal;
use slurmline_core::process::{self, Process, ProcessTree};

/// How long an srun gets to end its step.
const MAX_WAIT: Duration = Duration::from_millis(1500);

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
