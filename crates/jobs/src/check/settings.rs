//! Whether a job's options can work together, in its run root and on its back end.

use std::path::Path;

use anyhow::Result;
use slurmline_core::job::Settings;
use slurmline_core::options::{self, Fate, Options, Rendezvous};
use slurmline_core::store::RunRoot;
use slurmline_core::{fail, paths, usage_error};
use slurmline_slurm::{script, srun};
use slurmline_tree::stage::Source;

use super::warnings::Warnings;
use crate::scheduler::Scheduler;
use crate::shell;

/// What statfs gives as the type of a file system in memory.
const TMPFS_MAGIC: i64 = 0x0102_1994;

/// Directories that are each node's own on most clusters.
const NODE_LOCAL_DIRS: [&str; 4] = ["/tmp", "/dev/shm", "/local", "/scratch/local"];

/// Refuses the options that no job can be made from.
pub fn check_essentials(
    options: &Options,
    run_root: &Path,
    scheduler: &dyn Scheduler,
) -> Result<()> {
    script::resources(options)?;
    for option in &options.srun {
        srun::option(option)?;
    }
    scheduler.check_options(options, run_root)?;
    let root = paths::text(run_root);
    if options.rendezvous == Rendezvous::File && root.contains(['?', '#']) {
        usage_error!(
            "a file:// URL cannot name `{root}`, which holds ? or #",
            hint = "choose another --run-dir, or --rendezvous tcp"
        );
    }
    if let (Some(finished), Some(until)) = (&options.finished, &options.until)
        && finished != until
    {
        usage_error!(
            "--finished `{finished}` and --until `{until}` name different files",
            hint = "give only --until, which does all that --finished does"
        );
    }
    if let (Some(array), Some(dir)) = (&options.array, &options.checkpoint_dir)
        && array.indices.len() > 1
        && dir.is_absolute()
        && !paths::text(dir).contains("%a")
    {
        usage_error!(
            "the elements of the array would take each other's checkpoints for their own",
            hint = "put %a, the index, into --checkpoint-dir"
        );
    }
    for staged in &options.stage {
        if options.unpack.iter().any(|pair| pair.name == staged.name) {
            usage_error!(
                "--stage and --unpack use the same name",
                hint = "give each its own"
            );
        }
    }
    Ok(())
}

/// The checks that `--no-check` skips.
pub fn check_the_rest(
    settings: &Settings,
    run_root: &Path,
    scheduler: &dyn Scheduler,
    warnings: &mut Warnings,
) -> Result<()> {
    if !paths::writable(run_root) {
        fail!(
            "cannot write in {}",
            paths::existing(run_root).display(),
            hint = "choose a --run-dir that you can write to"
        );
    }
    let store = RunRoot::new(run_root).store();
    if !paths::writable(&store) {
        fail!(
            "cannot write in {}",
            store.display(),
            hint = "its owner's next slurm-submit there opens it, as does: chmod g+rwx,+t {}",
            shell::quoted(&store)
        );
    }
    check_warning_time(&settings.options)?;
    for (name, switch) in &settings.options.passed {
        if let Fate::Dropped(why) = options::fate(name, switch.value()) {
            warnings.warn(&format!("--{name} has no effect: {why}"));
        }
    }
    if !settings.options.here {
        scheduler.check_resources(&settings.shape)?;
    }
    check_inputs(&settings.options)?;
    if scheduler.properties().runs_on_other_nodes || settings.options.here {
        warn_of_cluster_mistakes(settings, run_root, warnings);
    }
    Ok(())
}

fn check_warning_time(options: &Options) -> Result<()> {
    if let Some(warning_time) = options.warn
        && let Some(limit) = options.time.and_then(|time| time.limit())
        && warning_time.0 as f64 >= limit
    {
        usage_error!(
            "--warn is not shorter than the time limit",
            hint = "shorten it; a bare number is minutes, so for seconds write 120s"
        );
    }
    Ok(())
}

/// What the job is to stage, resume from or link to is there.
fn check_inputs(options: &Options) -> Result<()> {
    for (pairs, unpack) in [(&options.stage, false), (&options.unpack, true)] {
        for pair in pairs {
            let path = pair.value.clone().into();
            Source { path, unpack }.check()?;
        }
    }
    if let Some(source) = &options.resume_from {
        let conventions = slurmline_checkpoint::Conventions::with(&options.convention);
        slurmline_checkpoint::resolve_source(source, &conventions)?;
    }
    if let Some(missing) = options.link.iter().find(|link| !link.exists()) {
        fail!(
            "--link {} does not exist",
            missing.display(),
            hint = "check the path"
        );
    }
    Ok(())
}

fn warn_of_cluster_mistakes(settings: &Settings, run_root: &Path, warnings: &mut Warnings) {
    if looks_node_local(run_root) {
        warnings.warn(&format!(
            "{} looks node-local, where other nodes cannot see it; choose a shared --run-dir",
            run_root.display()
        ));
    }
    let shape = settings.shape;
    if shape.gpus_per_node > 0
        && shape.cpus_per_task.is_none()
        && !settings.options.exclusive.is_on()
        && settings.options.script.is_none()
    {
        warnings.warn(
            "the job has GPUs but asks for no CPUs, so each task may get one; add --cpus-per-gpu",
        );
    }
}

fn looks_node_local(dir: &Path) -> bool {
    let disk = rustix::fs::statfs(paths::existing(dir));
    let is_in_memory = disk.is_ok_and(|disk| disk.f_type == TMPFS_MAGIC);
    is_in_memory || NODE_LOCAL_DIRS.iter().any(|local| dir.starts_with(local))
}
