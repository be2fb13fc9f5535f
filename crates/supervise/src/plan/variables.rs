//! The variables that only some jobs get, and that are the same for all ranks.

use std::path::Path;

use slurmline_core::options::Options;
use slurmline_core::paths;
use slurmline_core::run::Run;

/// Each holds directories that the container runtime mounts at their own paths.
const BIND_VARIABLES: [&str; 2] = ["APPTAINER_BIND", "SINGULARITY_BIND"];

/// What an element of `--array` is told, also as a later job or on another back end.
pub fn of_array(run: &Run, options: &Options) -> Vec<(String, String)> {
    let (Some(array), Some(index)) = (&options.array, run.job.spec.options.array_index()) else {
        return Vec::new();
    };
    let indices = &array.indices;
    let numbers = [
        ("JOB_ID", run.id.number),
        ("TASK_ID", index.into()),
        ("TASK_COUNT", indices.len() as u64),
        ("TASK_MIN", indices[0].into()),
        ("TASK_MAX", indices[indices.len() - 1].into()),
        ("TASK_STEP", array.step().into()),
    ];
    let variable =
        |(name, number): (&str, u64)| (format!("SLURM_ARRAY_{name}"), number.to_string());
    numbers.map(variable).to_vec()
}

/// Has Apptainer mount `dirs`, besides what the user has it mount.
pub fn for_containers(dirs: &[&Path]) -> Vec<(&'static str, String)> {
    // The runtime refuses to start if one is missing, and these two separate its fields.
    let usable = dirs
        .iter()
        .filter(|dir| dir.exists())
        .map(|dir| paths::text(dir));
    let ours: Vec<_> = usable.filter(|dir| !dir.contains([',', ':'])).collect();
    if ours.is_empty() {
        return Vec::new();
    }
    let users = BIND_VARIABLES
        .into_iter()
        .find_map(paths::variable)
        .unwrap_or_default();
    // The job that submitted this one may have added a directory of its own node.
    let is_there = |bind: &&str| bind.contains(':') || Path::new(bind).exists();
    let users = users.split(',').filter(is_there).map(str::to_owned);
    let all = Vec::from_iter(ours.into_iter().chain(users)).join(",");
    BIND_VARIABLES.map(|name| (name, all.clone())).to_vec()
}

/// Apptainer replaces the image's `PYTHONPATH` by the host's. Its own variable is evaluated inside,
/// and so can extend it.
pub fn python_path_in_container(path: &str) -> Option<(&'static str, String)> {
    const NAME: &str = "APPTAINERENV_PYTHONPATH";
    let is_plain = path
        .chars()
        .all(|it| it.is_alphanumeric() || "/:._-+=@".contains(it));
    let value = format!("{path}${{PYTHONPATH:+:$PYTHONPATH}}");
    (is_plain && paths::variable(NAME).is_none()).then_some((NAME, value))
}
