//! srun's command line.

use std::process::Command;

use anyhow::Result;
use slurmline_core::job::Shape;
use slurmline_core::paths::variable;

use crate::pass_through::{self, Reserved};

/// An option that makes srun give up after a few seconds if its step cannot start.
pub const FAIL_IF_BUSY: &str = "--immediate=5";

const STREAMS_HINT: &str = "each rank's output goes to its log in the run directory";
const RESERVED: &[Reserved] = &[
    Reserved::new("output", Some('o'), STREAMS_HINT),
    Reserved::new("error", Some('e'), STREAMS_HINT),
    Reserved::new("input", Some('i'), STREAMS_HINT),
    Reserved::new("label", Some('l'), STREAMS_HINT),
    Reserved::new("pty", None, "use --backend debug for a terminal"),
    Reserved::new("multi-prog", None, "branch on {rank} in the command"),
    Reserved::new(
        "export",
        None,
        "the environment is always passed on; add to it with --env",
    ),
    Reserved::new("nodes", Some('N'), "use --nodes"),
    Reserved::new("ntasks", Some('n'), "use --nodes and --ntasks-per-node"),
    Reserved::new("ntasks-per-node", None, "use --ntasks-per-node"),
];

/// These redirect or label the tasks' streams, over which the wrappers talk to the supervisor.
/// A hand-written script may have inherited them.
const STREAM_VARIABLES: &[&str] = &[
    "SLURM_LABELIO",
    "SLURM_STDINMODE",
    "SLURM_STDOUTMODE",
    "SLURM_STDERRMODE",
    "SRUN_OUTPUT",
    "SRUN_ERROR",
    "SRUN_INPUT",
];

/// A user's `--srun` option as one argument. It fails for an option that is not the user's to set.
pub fn option(text: &str) -> Result<String> {
    pass_through::argument("srun", text, RESERVED)
}

/// srun for `tasks` tasks, with the user's `extra` options. The caller adds the program to run.
pub fn command(shape: &Shape, tasks: u32, extra: &[String]) -> Result<Command> {
    let mut command = Command::new("srun");
    // The wrappers exit 0 whatever their rank did, so a bad exit means that one of them was killed.
    command.arg("--kill-on-bad-exit=1");
    command.args(["--wait=0", "--export=ALL", "--input=all"]);
    command.arg(format!("--nodes={}", shape.nodes));
    command.arg(format!("--ntasks={tasks}"));
    if tasks == shape.tasks() {
        command.arg(format!("--ntasks-per-node={}", shape.tasks_per_node));
    }
    // srun does not inherit this from the job in 22.05 and 23.02.
    let cpus_per_task = match shape.cpus_per_task {
        Some(cpus) => Some(cpus.to_string()),
        None => variable("SLURM_CPUS_PER_TASK"),
    };
    if let Some(cpus) = cpus_per_task {
        command.arg(format!("--cpus-per-task={cpus}"));
    }
    for name in STREAM_VARIABLES {
        command.env_remove(name);
    }
    for text in extra {
        command.arg(option(text)?);
    }
    Ok(command)
}
