//! srun's command line.

use std::process::Command;

use anyhow::Result;
use slurmline_core::job::Settings;
use slurmline_core::paths::variable;

use crate::allocation::{Layout, Placement};
use crate::pass_through::{self, Reserved};
use crate::task;

/// An option that makes srun give up after a few seconds if its step cannot start.
pub const FAIL_IF_BUSY: &str = "--immediate=5";

const STREAMS_HINT: &str = "each rank's output goes to its log in the run directory";
const RESERVED: &[Reserved] = &[
    Reserved::new("output", Some('o'), STREAMS_HINT),
    Reserved::new("error", Some('e'), STREAMS_HINT),
    Reserved::new("input", Some('i'), STREAMS_HINT),
    Reserved::new("label", Some('l'), STREAMS_HINT),
    Reserved::new("pty", None, "use --here or --backend debug for a terminal"),
    Reserved::new("multi-prog", None, "branch on {rank} in the command"),
    Reserved::new(
        "export",
        None,
        "the environment is always passed on; add to it with --env",
    ),
    Reserved::new("nodes", Some('N'), "use --nodes"),
    Reserved::new("ntasks", Some('n'), "use --ntasks"),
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

/// With these, srun shows each task only its own GPUs.
const BINDING_VARIABLES: &[&str] = &[
    "SLURM_GPUS_PER_TASK",
    "SLURM_TRES_PER_TASK",
    "SLURM_GPU_BIND",
    "SLURM_TRES_BIND",
];

/// What the shell of an allocation may have, and srun would take for the shape of the new step.
const STEP_VARIABLES: &[&str] = &[
    "SLURM_CPU_BIND",
    "SLURM_CPU_BIND_LIST",
    "SLURM_CPU_BIND_TYPE",
    "SLURM_DISTRIBUTION",
    "SLURM_NTASKS_PER_NODE",
];

/// A user's `--srun` option as one argument. It fails for an option that is not the user's to set.
pub fn option(text: &str) -> Result<String> {
    pass_through::argument("srun", text, RESERVED)
}

/// srun for the tasks of `layout`, with the user's `extra` options. The caller adds the program.
pub fn command(settings: &Settings, layout: &Layout, extra: &[String]) -> Result<Command> {
    let (options, shape) = (&settings.options, &settings.shape);
    let mut command = Command::new("srun");
    // The wrappers exit 0 whatever their rank did, so a bad exit means that one of them was killed.
    command.arg("--kill-on-bad-exit=1");
    command.args(["--wait=0", "--export=ALL", "--input=all"]);
    let Layout {
        nodes,
        tasks,
        placement,
    } = layout;
    command.arg(format!("--ntasks={tasks}"));
    match placement {
        Placement::Even => command.args([
            format!("--nodes={nodes}"),
            format!("--ntasks-per-node={}", tasks / nodes),
        ]),
        Placement::BySlurm => command.arg(format!("--nodes={nodes}")),
        Placement::OnHosts(hosts) => command.args([
            "--distribution=arbitrary".to_owned(),
            format!("--nodelist={}", hosts.join(",")),
        ]),
    };
    if options.here || options.omits_task_count || matches!(placement, Placement::OnHosts(_)) {
        // Slurm was not asked for a CPU for each of these tasks.
        command.arg("--overcommit");
    }
    if options.here {
        command.arg("--overlap");
        for name in STEP_VARIABLES {
            command.env_remove(name);
        }
    }
    if task::gpus_per_task() == Some(1)
        && !options.passes("gpu-bind")
        && !options.passes("tres-bind")
    {
        // Trainers pick their device by LOCAL_RANK, and NCCL wants to see its peers'.
        // `--gpu-bind=none` would leave them with no CUDA_VISIBLE_DEVICES at all.
        for name in BINDING_VARIABLES {
            command.env_remove(name);
        }
    }
    // srun does not inherit this from the job in 22.05 and 23.02.
    let cpus_per_task = match shape.cpus_per_task {
        Some(cpus) => Some(cpus.to_string()),
        None => variable("SLURM_CPUS_PER_TASK"),
    };
    if let Some(cpus) = cpus_per_task {
        command.arg(format!("--cpus-per-task={cpus}"));
        command.env_remove("SLURM_CPUS_PER_GPU");
    }
    for name in STREAM_VARIABLES {
        command.env_remove(name);
    }
    for text in extra {
        command.arg(option(text)?);
    }
    Ok(command)
}
