//! What a new job must not inherit from whoever submits it.

use std::env;
use std::process::Command;

use slurmline_core::options::Options;
use slurmline_core::paths::variable;
use slurmline_core::world;

/// The `SBATCH_*` variables that act as defaults.
const DEFAULTS: [&str; 3] = ["SBATCH_ACCOUNT", "SBATCH_PARTITION", "SBATCH_QOS"];

/// These say how to reach Slurm, not what to run.
const KEPT: &[&str] = &[
    "SLURM_CONF",
    "SLURM_CONF_SERVER",
    "SLURM_CLUSTERS",
    "SBATCH_CLUSTERS",
    "SLURM_JWT",
];
const SLURMS: &[&str] = &["SLURM_", "SLURMD_", "SRUN_", "SBATCH_", "SALLOC_"];
const OURS: &[&str] = &[
    "SLURMLINE_RUN_DIR",
    "SLURMLINE_ATTEMPT",
    "SLURMLINE_CHECKPOINT",
    "SLURMLINE_OWNER",
];
/// What a job or a launcher sets for its own devices, disk and peers.
const OF_A_JOB: &[&str] = &[
    "CUDA_VISIBLE_DEVICES",
    "ROCR_VISIBLE_DEVICES",
    "GPU_DEVICE_ORDINAL",
    "ZE_AFFINITY_MASK",
    "TMPDIR",
    "HOSTNAME",
    "ENVIRONMENT",
];
const OF_A_LAUNCHER: &[&str] = &["PMI_", "PMIX_", "TORCHELASTIC_"];
/// Names the variables that a task got from us and not from its user.
pub const ADDED: &str = "SLURMLINE_ADDED";

/// Makes `command` start as from a login shell, wherever we are called from.
pub fn scrub(command: &mut Command, for_slurm: bool) {
    let in_job = for_slurm && variable("SLURM_JOB_ID").is_some();
    let added = variable(ADDED).unwrap_or_default();
    for (key, _) in env::vars_os() {
        let name = &*key.to_string_lossy();
        let starts = |prefixes: &[&str]| prefixes.iter().any(|prefix| name.starts_with(prefix));
        let is_slurms = starts(SLURMS) && !(for_slurm && KEPT.contains(&name));
        let is_ours =
            OURS.contains(&name) || name == ADDED || added.split(',').any(|added| added == name);
        if is_slurms
            || is_ours
            || world::VARIABLES.contains(&name)
            || in_job && (OF_A_JOB.contains(&name) || starts(OF_A_LAUNCHER))
        {
            command.env_remove(&key);
        }
    }
}

/// The defaults that sbatch may see: a variable would beat the script, so only those for unset options.
pub fn defaults(options: &Options) -> Vec<(&'static str, String)> {
    let set = [
        ("account", 'A', &options.account),
        ("partition", 'p', &options.partition),
        ("qos", 'q', &options.qos),
    ];
    let is_unset = |(long, short, value): &(&str, char, &Option<String>)| {
        let passed = |word: &String| {
            word.starts_with(&format!("--{long}")) || word.starts_with(&format!("-{short}"))
        };
        value.is_none() && !options.sbatch.iter().any(passed)
    };
    let unset = DEFAULTS
        .into_iter()
        .zip(set)
        .filter(|(_, option)| is_unset(option));
    unset
        .filter_map(|(name, _)| Some((name, variable(name)?)))
        .collect()
}

/// The `SBATCH_*` variables that are set and will have no effect.
pub fn ignored() -> Vec<String> {
    let names = env::vars_os().filter_map(|(name, _)| name.into_string().ok());
    let acts = |name: &str| KEPT.contains(&name) || DEFAULTS.contains(&name);
    names
        .filter(|name| name.starts_with("SBATCH_") && !acts(name))
        .collect()
}
