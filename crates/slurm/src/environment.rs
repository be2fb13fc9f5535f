//! What a new job must not inherit from whoever submits it.

use std::env;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::process::Command;

use slurmline_core::options::Options;
use slurmline_core::paths::variable;
use slurmline_core::world;

use crate::task;

/// The variable that lists, with commas, the variables that a task got from us and not its user.
pub const ADDED: &str = "SLURMLINE_ADDED";

/// The variable in which the script of a resubmitted job says which run it continues.
pub(crate) const CONTINUES: &str = "SLURMLINE_CONTINUES";

/// The variable that names its submission to a batch script which calls `slurm-run` itself.
pub const SUBMISSION: &str = "SLURMLINE_SUBMISSION";

/// These say how to reach Slurm, not what to run.
const CONNECTION_VARIABLES: &[&str] = &[
    "SLURM_CONF",
    "SLURM_CONF_SERVER",
    "SLURM_CLUSTERS",
    "SBATCH_CLUSTERS",
    "SLURM_JWT",
];
const SLURM_PREFIXES: &[&str] = &["SLURM_", "SLURMD_", "SRUN_", "SBATCH_", "SALLOC_"];
/// What we tell a task about its own run.
const RUN_VARIABLES: &[&str] = &[
    "SLURMLINE_RUN_DIR",
    "SLURMLINE_ATTEMPT",
    "SLURMLINE_CHECKPOINT",
    "SLURMLINE_OWNER",
    ADDED,
    SUBMISSION,
    CONTINUES,
];
/// What Slurm sets for a job's own devices and disk.
const NODE_VARIABLES: &[&str] = &[
    "CUDA_VISIBLE_DEVICES",
    "ROCR_VISIBLE_DEVICES",
    "GPU_DEVICE_ORDINAL",
    "ZE_AFFINITY_MASK",
    "TMPDIR",
    "HOSTNAME",
    "ENVIRONMENT",
];
/// What MPI and torchrun set, so that a task finds its peers.
const LAUNCHER_PREFIXES: &[&str] = &["PMI_", "PMIX_", "TORCHELASTIC_"];

/// An `SBATCH_*` variable that acts as the default of an option.
struct DefaultVariable {
    name: &'static str,
    long_flag: &'static str,
    short_flag: &'static str,
    is_set_in: fn(&Options) -> bool,
}

const DEFAULT_VARIABLES: [DefaultVariable; 3] = [
    DefaultVariable {
        name: "SBATCH_ACCOUNT",
        long_flag: "--account",
        short_flag: "-A",
        is_set_in: |options| options.account.is_some(),
    },
    DefaultVariable {
        name: "SBATCH_PARTITION",
        long_flag: "--partition",
        short_flag: "-p",
        is_set_in: |options| options.partition.is_some(),
    },
    DefaultVariable {
        name: "SBATCH_QOS",
        long_flag: "--qos",
        short_flag: "-q",
        is_set_in: |options| options.qos.is_some(),
    },
];

/// Where a new job will run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Destination {
    /// In an allocation of its own.
    Slurm,
    /// Here, so it keeps the submitter's devices and temporary directory.
    ThisMachine,
}

/// Makes `command` start as from a login shell, even if we are called from inside a job.
pub fn scrub(command: &mut Command, destination: Destination) {
    remove_inherited(command, destination, env::vars_os().map(|(name, _)| name));
}

/// Gives `command` the environment that the job which we run in was submitted with, as far as that
/// can be told, for a job on the same cluster.
pub(crate) fn as_submitted(command: &mut Command, options: &Options) {
    let variables = before_setup().unwrap_or_else(|| env::vars_os().collect());
    command.env_clear().envs(variables.iter().cloned());
    let job_id = variable("SLURM_JOB_ID").unwrap_or_default();
    let mut names = Vec::new();
    for (name, value) in &variables {
        // It is the user's own choice, unless the site has made it for this job.
        if name != "TMPDIR" || value.to_string_lossy().contains(&job_id) {
            names.push(name.clone());
        }
    }
    remove_inherited(command, Destination::Slurm, names.into_iter());
    for name in default_names(options) {
        command.envs(variables.iter().find(|(it, _)| it == name).cloned());
    }
    command.env_remove("SLURM_CLUSTERS");
    command.env_remove("SBATCH_CLUSTERS");
}

/// The environment of the batch script's own process. The `--setup` lines run in a child of that,
/// and will run again in the next job.
fn before_setup() -> Option<Vec<(OsString, OsString)>> {
    let pid: u32 = variable("SLURM_TASK_PID")?.parse().ok()?;
    let block = std::fs::read(format!("/proc/{pid}/environ")).ok()?;
    let mut variables = Vec::new();
    for entry in block.split(|&byte| byte == 0) {
        if let Some(equals) = entry.iter().position(|&byte| byte == b'=') {
            let name = OsStr::from_bytes(&entry[..equals]);
            let value = OsStr::from_bytes(&entry[equals + 1..]);
            variables.push((name.to_owned(), value.to_owned()));
        }
    }
    // In a container, the number may be another process's.
    let own_job = ("SLURM_JOB_ID".into(), env::var_os("SLURM_JOB_ID")?);
    variables.contains(&own_job).then_some(variables)
}

fn remove_inherited(
    command: &mut Command,
    destination: Destination,
    names: impl Iterator<Item = OsString>,
) {
    let is_for_slurm = destination == Destination::Slurm;
    let leaves_a_job = is_for_slurm && variable("SLURM_JOB_ID").is_some();
    let added = variable(ADDED).unwrap_or_default();
    for key in names {
        let name = &*key.to_string_lossy();
        let is_users = match name {
            // srun sets this for its tasks.
            "SLURM_MPI_TYPE" => !task::is_inside_srun(),
            // It lists the nodes of the job that it was made in.
            "SLURM_HOSTFILE" => !leaves_a_job,
            _ => CONNECTION_VARIABLES.contains(&name),
        };
        let is_needed = is_for_slurm && is_users;
        let is_slurms = has_prefix(name, SLURM_PREFIXES) && !is_needed;
        let is_ours = RUN_VARIABLES.contains(&name)
            || world::VARIABLES.contains(&name)
            || added.split(',').any(|added| added == name);
        let is_of_this_job = NODE_VARIABLES.contains(&name) || has_prefix(name, LAUNCHER_PREFIXES);
        if is_slurms || is_ours || (leaves_a_job && is_of_this_job) {
            command.env_remove(&key);
        }
    }
}

fn has_prefix(name: &str, prefixes: &[&str]) -> bool {
    prefixes.iter().any(|prefix| name.starts_with(prefix))
}

/// The names and values of the `SBATCH_*` variables that sbatch may see. A variable would outrank
/// the script, so these are only the ones whose options are unset.
pub fn defaults(options: &Options) -> Vec<(&'static str, String)> {
    let names = default_names(options).into_iter();
    names
        .filter_map(|name| Some((name, variable(name)?)))
        .collect()
}

fn default_names(options: &Options) -> Vec<&'static str> {
    let mut names = Vec::new();
    for default in &DEFAULT_VARIABLES {
        let flags = [default.long_flag, default.short_flag];
        let is_passed_through = options
            .sbatch
            .iter()
            .any(|option| has_prefix(option, &flags));
        if !is_passed_through && !(default.is_set_in)(options) {
            names.push(default.name);
        }
    }
    names
}

/// The `SBATCH_*` variables that are set and will have no effect.
pub fn ignored() -> Vec<String> {
    env::vars_os()
        .filter_map(|(name, _)| name.into_string().ok())
        .filter(|name| name.starts_with("SBATCH_") && !has_effect(name))
        .collect()
}

fn has_effect(name: &str) -> bool {
    CONNECTION_VARIABLES.contains(&name)
        || DEFAULT_VARIABLES.iter().any(|default| default.name == name)
}
