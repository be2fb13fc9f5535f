//! The name of a job.

use anyhow::Result;

use super::program::Program;
use super::spec::JobSpec;
use crate::options::Options;
use crate::{placeholder, usage_error};

/// The longest job name that Slurm takes.
pub const MAX_NAME_BYTES: usize = 1024;

/// The longest name that we make up. It has to fit in the name of a directory.
const MAX_DEFAULT_NAME_BYTES: usize = 200;

/// The name that the job, or else a config file, asks for.
pub(super) fn pattern<'a>(spec: &'a JobSpec, options: &'a Options) -> Option<&'a str> {
    spec.name.as_deref().or(options.job_name.as_deref())
}

/// The job's final name.
pub(super) fn of_job(spec: &JobSpec, options: &Options) -> Result<String> {
    let name = match pattern(spec, options) {
        // The name of a resumed job has had its parameters filled in already.
        Some(name) if spec.resumed_from.is_some() => name.to_owned(),
        Some(pattern) => placeholder::expand(pattern, |name| spec.param(name).map(str::to_owned)),
        None => default_name(spec, options),
    };
    if name.len() > MAX_NAME_BYTES || name.contains(char::is_control) {
        usage_error!(
            "the job name is over {MAX_NAME_BYTES} bytes or holds a newline or other control \
             character",
            hint = "give another with --job-name"
        );
    }
    Ok(name)
}

/// The name of the script, followed by the sweep parameters.
fn default_name(spec: &JobSpec, options: &Options) -> String {
    let mut name = match options.cargo_target() {
        Some(target) => Program::of(&[target.to_owned()]).default_name(),
        None => match (&options.script, spec.command.first()) {
            // As sbatch names it.
            (Some(_), Some(file)) => file.rsplit('/').next().unwrap_or(file).to_owned(),
            _ => Program::of(&spec.command).default_name(),
        },
    };
    for (parameter, value) in &spec.params {
        name.extend(["-", parameter, "=", value.as_str().unwrap_or_default()]);
    }
    name.truncate(name.floor_char_boundary(MAX_DEFAULT_NAME_BYTES));
    name.replace(char::is_control, " ")
}
