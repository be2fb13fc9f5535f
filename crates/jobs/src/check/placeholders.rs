//! Whether each placeholder will have a value where it is used.

use anyhow::Result;
use slurmline_core::job::Job;
use slurmline_core::options::Options;
use slurmline_core::placeholder::STAGE_PREFIX;
use slurmline_core::{placeholder, sweep, usage_error};

use super::warnings::Warnings;
use crate::near_miss;

/// The built-in placeholders that have a value when the run directory is named.
const KNOWN_AT_SUBMIT: &[&str] = &["name", "job_id", "run_id"];

/// Placeholders that differ between ranks, or are known only on the nodes.
const KNOWN_ONLY_TO_TASKS: &[&str] = &[
    "rank",
    "local_rank",
    "node_rank",
    "world_size",
    "master_addr",
    "master_port",
    "dist_url",
    "stop_file",
    "resume_args",
    "params",
];

/// Checks the placeholders in the job's command and options.
pub fn check(job: &Job, warnings: &mut Warnings) -> Result<()> {
    check_parameters_are_used(job)?;
    check_run_dir(job)?;
    check_srun_options(job.options())?;
    let of_earlier_job = job.spec.after_placeholders(job.options());
    if let Some(name) = of_earlier_job.first()
        && job.options().after.is_empty()
    {
        usage_error!(
            "{{{name}}} has no value without --after",
            hint = "add --after JOB"
        );
    }
    let texts = job.options().texts(&job.spec.command);
    for name in texts.flat_map(placeholder::names) {
        check_is_staged(name, job.options())?;
        let is_known = placeholder::BUILT_IN.contains(&name)
            || job.spec.params.contains_key(name)
            || of_earlier_job.contains(&name);
        if !is_known && let Some(warning) = near_miss::warning(name) {
            warnings.warn(&warning);
        }
    }
    Ok(())
}

fn check_parameters_are_used(job: &Job) -> Result<()> {
    // A resumed job's name has had its parameters filled in, so one may seem unused.
    if job.spec.params.is_empty() || job.spec.resumed_from.is_some() {
        return Ok(());
    }
    let texts = job.options().texts(&job.spec.command);
    let run_dir = job.settings.run_dir.as_str();
    let texts = texts.chain(job.name_pattern()).chain([run_dir]);
    sweep::check_used(&job.spec.params, texts)
}

fn check_run_dir(job: &Job) -> Result<()> {
    for name in placeholder::names(job.settings.run_dir.as_str()) {
        if !KNOWN_AT_SUBMIT.contains(&name) && !job.spec.params.contains_key(name) {
            usage_error!(
                "--run-dir cannot use {{{name}}}",
                hint = "it takes %j, {{name}}, {{run_id}} and sweep parameters"
            );
        }
    }
    Ok(())
}

fn check_srun_options(options: &Options) -> Result<()> {
    for option in &options.srun {
        for name in placeholder::names(option) {
            if KNOWN_ONLY_TO_TASKS.contains(&name) || name.starts_with(STAGE_PREFIX) {
                usage_error!(
                    "--srun cannot use {{{name}}}, which is known only once the tasks run",
                    hint = "use it in the command or in --env"
                );
            }
        }
    }
    Ok(())
}

/// If the placeholder stands for staged data, something is staged under that name.
fn check_is_staged(placeholder: &str, options: &Options) -> Result<()> {
    let Some(name) = placeholder.strip_prefix(STAGE_PREFIX) else {
        return Ok(());
    };
    let mut staged = options.stage.iter().chain(&options.unpack);
    if !staged.any(|pair| pair.name == name) {
        usage_error!(
            "nothing is staged as `{name}`",
            hint = "add --stage {name}=PATH"
        );
    }
    Ok(())
}
