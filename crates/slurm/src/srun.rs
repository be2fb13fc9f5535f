//! Starting the tasks of an attempt, and what srun says about them.

use std::process::Command;

use anyhow::Result;
use slurmline_core::history::EndCause;
use slurmline_core::job::Shape;
use slurmline_core::paths::variable;

use crate::script::passed_through;

const STREAMS: &str = "each rank's output goes to its log in the run directory";
const OWNED: &[(&str, char, &str)] = &[
    ("output", 'o', STREAMS),
    ("error", 'e', STREAMS),
    ("input", 'i', STREAMS),
    ("label", 'l', STREAMS),
    ("pty", ' ', "use --backend debug for a terminal"),
    ("multi-prog", ' ', "branch on {rank} in the command"),
    (
        "export",
        ' ',
        "the environment is always passed on; add to it with --env",
    ),
    ("nodes", 'N', "use --nodes"),
    ("ntasks", 'n', "use --nodes and --ntasks-per-node"),
    ("ntasks-per-node", ' ', "use --ntasks-per-node"),
];

pub const IMPATIENT: &str = "--immediate=5";

/// What a line of srun's stderr tells.
#[derive(Debug, PartialEq)]
pub enum Notice {
    /// Why Slurm is ending the step.
    Cause(EndCause),
    OutOfMemory,
    /// The controller has no room for the step in the job's own allocation. srun says so after a
    /// minute or two, or with [`IMPATIENT`] after seconds.
    Blocked,
    /// A task itself died: host and rank.
    Lost(String, u32),
    Other,
}

/// A user's `--srun` option as one argument.
pub fn option(text: &str) -> Result<String> {
    passed_through("srun", text, OWNED)
}

/// srun, up to the program that it is to run.
pub fn command(shape: &Shape, tasks: u32, extra: &[String]) -> Result<Command> {
    let mut command = Command::new("srun");
    // The wrappers exit 0 whatever their rank did, so a bad exit means that one of them was killed.
    command.args([
        "--kill-on-bad-exit=1",
        "--wait=0",
        "--export=ALL",
        "--input=all",
    ]);
    command
        .arg(format!("--nodes={}", shape.nodes))
        .arg(format!("--ntasks={tasks}"));
    if tasks == shape.tasks() {
        command.arg(format!("--ntasks-per-node={}", shape.tasks_per_node));
    }
    // srun does not inherit this in 22.05 and 23.02.
    let cpus = shape
        .cpus_per_task
        .map(|cpus| cpus.to_string())
        .or_else(|| variable("SLURM_CPUS_PER_TASK"));
    command.args(cpus.map(|cpus| format!("--cpus-per-task={cpus}")));
    // A hand-written script may have inherited these, and the wrappers talk over the streams.
    for name in [
        "SLURM_LABELIO",
        "SLURM_STDINMODE",
        "SLURM_STDOUTMODE",
        "SLURM_STDERRMODE",
        "SRUN_OUTPUT",
        "SRUN_ERROR",
        "SRUN_INPUT",
    ] {
        command.env_remove(name);
    }
    for text in extra {
        command.arg(option(text)?);
    }
    Ok(command)
}

pub fn notice(line: &str) -> Notice {
    let lower = line.to_lowercase().replace(['_', '-'], " ");
    let lost = || {
        let (host, rest) = line.strip_prefix("srun: error: ")?.split_once(": task")?;
        let rank = rest
            .trim_start_matches(['s', ' '])
            .split(|c: char| !c.is_ascii_digit())
            .next()?;
        Some(Notice::Lost(host.to_owned(), rank.parse().ok()?))
    };
    if lower.contains("node failure") {
        Notice::Cause(EndCause::NodeFailure)
    } else if lower.contains("due to preemption") {
        Notice::Cause(EndCause::Preempted)
    } else if lower.contains("due to job requeue") {
        Notice::Cause(EndCause::Requeued)
    } else if lower.contains("due to time limit") {
        Notice::Cause(EndCause::Timeout)
    } else if lower.contains("out of memory") || lower.contains("oom kill") {
        Notice::OutOfMemory
    } else if lower.contains("requested nodes are busy") {
        Notice::Blocked
    } else {
        lost().unwrap_or(Notice::Other)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn notices_are_read_from_real_lines() {
        assert_eq!(
            notice("srun: error: Node failure on n2"),
            Notice::Cause(EndCause::NodeFailure)
        );
        assert_eq!(
            notice("srun: error: n2: tasks 2-3: Killed"),
            Notice::Lost("n2".into(), 2)
        );
        assert_eq!(
            notice("slurmstepd: error: Detected 1 oom-kill event(s) in StepId=4.0."),
            Notice::OutOfMemory
        );
        assert_eq!(
            notice(
                "srun: Job 72 step creation temporarily disabled, retrying (Requested nodes are busy)"
            ),
            Notice::Blocked
        );
        assert_eq!(
            notice("srun: Job step aborted: Waiting up to 12 seconds"),
            Notice::Other
        );
    }
}
