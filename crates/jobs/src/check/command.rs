//! Whether a job's command fits its options.

use anyhow::Result;
use slurmline_checkpoint::Search;
use slurmline_core::job::{Job, Program, missing_defaults, typed_value};
use slurmline_core::{fail, fresh, placeholder, usage_error};

use super::warnings::Warnings;

/// The job has a command, or Cargo will build one.
pub fn check_present(job: &Job) -> Result<()> {
    let is_missing = job.spec.command.first().is_none_or(String::is_empty);
    if is_missing && job.options().cargo_target().is_none() {
        usage_error!(
            "the job has no command",
            hint = "add one after --, as in: slurm-submit - -- python train.py"
        );
    }
    Ok(())
}

/// `--resume-arg` and `--default-arg` are appended to the command, and `bash -c '…'` would keep
/// them for itself.
pub fn check_resume_arguments(job: &Job, program: &Program) -> Result<()> {
    if !program.inline_shell {
        return Ok(());
    }
    let options = job.options();
    let flag = if !options.resume_arg.is_empty() {
        "--resume-arg"
    } else if !missing_defaults(&options.default_arg, &job.spec.command).is_empty() {
        "--default-arg"
    } else {
        return Ok(());
    };
    let words = job.spec.command.iter();
    let mut names = words.flat_map(|word| placeholder::names(word));
    if !names.any(|name| name == "resume_args") {
        usage_error!(
            "{flag} would go to the shell and not to the trainer",
            hint = "put {{resume_args}} where it belongs in the -c string"
        );
    }
    Ok(())
}

/// A command that chooses its own output directory may put its checkpoints out of our sight.
pub fn warn_of_replaced_run_dir(job: &Job, warnings: &mut Warnings) {
    let options = job.options();
    if options.checkpoint_dir.is_some() || job.settings.run_dir.is_fixed() {
        return;
    }
    let names_run_dir = |text: &str| placeholder::names(text).any(|name| name == "run_dir");
    for default in &options.default_arg {
        if names_run_dir(default)
            && let Some(value) = typed_value(default, &job.spec.command)
            && !names_run_dir(value)
        {
            warnings.warn(&format!(
                "the command has its own value, `{value}`, so {default} is not added; \
                 checkpoints outside the run directory are found only with --checkpoint-dir"
            ));
        }
    }
}

/// A launcher such as torchrun runs once on each node.
pub fn check_launcher(job: &Job, program: &Program, warnings: &mut Warnings) -> Result<()> {
    let shape = &job.settings.shape;
    let tasks = shape.tasks_per_node;
    let Some(launcher) = program.launcher else {
        return Ok(());
    };
    // MPI's launchers start the workers of all nodes.
    let spans_nodes = shape.nodes > 1 && launcher.starts_with("mpi");
    let hint = if spans_nodes {
        "run it once with --wrap, or leave it out and add --srun=--mpi=pmi2"
    } else {
        "add --per-node"
    };
    if tasks > 1 {
        usage_error!(
            "{launcher} starts its own workers, and would be run {tasks} times on each node",
            hint = "{hint}"
        );
    }
    if spans_nodes {
        warnings.warn(&format!(
            "{launcher} would be run once on each node; {hint}"
        ));
    }
    Ok(())
}

/// What the first attempt will start from is there.
pub fn check_starting_point(job: &Job) -> Result<()> {
    if let Some(resume) = &job.spec.resume
        && let Some(checkpoint) = &resume.checkpoint
    {
        if !fresh::exists(checkpoint) {
            fail!(
                "the checkpoint {} is gone",
                checkpoint.display(),
                hint = "run slurm-resume again"
            );
        }
        return Ok(());
    }
    let options = job.options();
    if let Some(init) = &options.init
        && options.resume_from.is_none()
        && !fresh::exists(init)
        && !has_checkpoint_already(job)?
    {
        fail!(
            "--init {} does not exist, and there is no checkpoint",
            init.display(),
            hint = "check the path"
        );
    }
    Ok(())
}

fn has_checkpoint_already(job: &Job) -> Result<bool> {
    let Some(dir) = job.fixed_dir() else {
        return Ok(false);
    };
    let inventory = Search::new(&dir, job.options())?.inventory()?;
    Ok(inventory.chosen().is_some())
}
