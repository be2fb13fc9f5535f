//! Making the submission that `slurm-submit` would have made for a job that already runs.

use std::path::Path;

use anyhow::{Context, Result};
use slurmline_core::index::Index;
use slurmline_core::job::{Job, JobSpec};
use slurmline_core::options::Restart;
use slurmline_core::options::{Backend, Key};
use slurmline_core::report::Reporter;
use slurmline_core::resolve::{Location, Overrides, Resolved, Resolver};
use slurmline_core::run::Run;
use slurmline_core::submission::Submission;
use slurmline_core::{error, fail, manifest, paths};
use slurmline_slurm::allocation::Allocation;
use slurmline_slurm::client;
use slurmline_slurm::script::Continuation;

use crate::check::{CheckLevel, Checker};
use crate::job_ref::JobRef;
use crate::planned::create_default_run_root;
use crate::snapshot::SnapshotTaker;
use crate::{cargo, scheduler, status};

/// What Slurm has decided for a job that runs. No config file can change it.
const DECIDED_BY_ALLOCATION: [Key; 17] = [
    Key::Gres,
    Key::Gpus,
    Key::GpusPerTask,
    Key::Ntasks,
    Key::NtasksPerGpu,
    Key::Array,
    Key::Output,
    Key::Error,
    Key::Script,
    Key::Here,
    Key::GpusPerNode,
    Key::CpusPerGpu,
    Key::CpusPerTask,
    Key::MemPerGpu,
    Key::Time,
    Key::Backend,
    Key::Dependency,
];

/// What `slurm-run` was told, besides the command.
pub struct AdoptOptions {
    /// The flags, profiles and config file.
    pub overrides: Overrides,
    /// How much is checked.
    pub check_level: CheckLevel,
    /// The same line of the script has had a supervisor in this allocation, and that was killed.
    pub follows_killed_supervisor: bool,
}

/// Resolves and checks the job, and records it as submitted with `script`.
pub fn adopt(
    allocation: &Allocation,
    mut spec: JobSpec,
    script: &str,
    options: &AdoptOptions,
    reporter: &dyn Reporter,
) -> Result<Run> {
    let overrides = &options.overrides;
    add_allocation(&mut spec, allocation, overrides)?;
    let mut resolver = Resolver::new(overrides, cargo::manifest_of, reporter);
    let Resolved { mut job, location } = resolver.resolve(spec)?;
    // The record's options are those that were typed. The allocation's stay in its settings.
    job.spec.options = overrides.flags.layer.clone();

    if job.options().restart == Restart::Resubmit {
        fail!(
            "--restart resubmit does not work in a script of your own",
            hint = "use slurm-submit, or leave the flag out"
        );
    }
    if !job.options().setup.is_empty() {
        reporter.warn("--setup lines are not run here; put them in the script");
    }
    let slurm = scheduler::here(Backend::Slurm);
    let mut checker = Checker::new(options.check_level, reporter);
    checker.check_settings(&job.settings, &location.run_root, &*slurm)?;
    checker.check_job(&job)?;
    refuse_live_owner(&job, allocation, reporter)?;

    create_default_run_root(&location)?;
    SnapshotTaker::new(reporter).take_for(&mut job, &location)?;
    let submission = write_submission(&job, &location, allocation, script)?;
    Ok(Run::locate(submission, allocation.id, job.into()))
}

/// The run of the submission in `dir`, whose script has handed over to `slurm-run` with `typed`.
///
/// It keeps its id, its directory and its options. Those of `slurm-run` come on top.
pub fn join(
    dir: &Path,
    allocation: &Allocation,
    typed: JobSpec,
    options: &AdoptOptions,
    reporter: &dyn Reporter,
) -> Result<Run> {
    let id = Continuation::from_environment().map_or(allocation.id, |it| it.first);
    let run = manifest::runs(&Submission::read(dir)?, id)?.pop();
    let mut run = run.with_context(|| format!("job {id} is not in the manifest"))?;
    let mut spec = run.job.spec.clone();
    spec.options = run.job.settings_layer().clone();
    let restart = spec
        .options
        .text(Key::Restart)
        .unwrap_or_default()
        .to_owned();
    add_allocation(&mut spec, allocation, &options.overrides)?;
    spec.options.set(Key::Restart, &restart, &typed.cwd)?;
    (spec.name, spec.command, spec.cwd) = (run.job.spec.name.clone(), typed.command, typed.cwd);
    let mut job = Resolver::new(&options.overrides, cargo::manifest_of, reporter)
        .resolve(spec)?
        .job;
    job.spec.options = options.overrides.flags.layer.clone();
    job.run_id = run.job.run_id.clone().unwrap_or(job.run_id);
    run.job = job.into();
    run.submission.hand_written = true;
    Ok(run)
}

/// Gives the spec the name and the resources that the allocation has.
fn add_allocation(
    spec: &mut JobSpec,
    allocation: &Allocation,
    overrides: &Overrides,
) -> Result<()> {
    for key in DECIDED_BY_ALLOCATION {
        spec.options.unset(key);
    }
    spec.options.overlay(&allocation.options());
    // A config file that is right for slurm-submit must not stop this script.
    spec.options.unset(Key::Restart);
    if overrides.flags.layer.parse()?.per_node {
        spec.options.set(Key::NtasksPerNode, "1", &spec.cwd)?;
    }
    spec.name = paths::variable("SLURM_JOB_NAME");
    Ok(())
}

/// Fails if the job has a fixed run directory that another live job has.
fn refuse_live_owner(job: &Job, allocation: &Allocation, reporter: &dyn Reporter) -> Result<()> {
    let Some(dir) = job.fixed_dir() else {
        return Ok(());
    };
    let Some(owner) = Run::open(&dir)? else {
        return Ok(());
    };
    let id = owner.id;
    // An earlier line of the same script may have used the directory.
    if id == allocation.id {
        return Ok(());
    }
    let statuses = status::of(&[JobRef::from(owner)], reporter);
    if statuses[0].state.is_live() {
        fail!(
            "{} belongs to job {id}, which has not ended",
            dir.display(),
            hint = "wait for it, or put %j in --run-dir"
        );
    }
    Ok(())
}

fn write_submission(
    job: &Job,
    location: &Location,
    allocation: &Allocation,
    script: &str,
) -> Result<Submission> {
    let mut submission = Submission::new(
        Backend::Slurm,
        client::cluster_name().to_owned(),
        location.run_root.clone(),
        location.config.project.clone(),
    );
    submission.hand_written = true;
    submission.element = allocation.id.index;
    manifest::write(&mut submission, &[job], script)?;
    submission.claim_job_id(allocation.id)?;
    if let Err(failure) = Index::open().and_then(|index| index.add(&submission, allocation.id)) {
        fail!(
            "a restart could not find this run again: {}",
            error::one_line(&failure),
            hint = "set XDG_STATE_HOME to a shared directory that the nodes can write to"
        );
    }
    Ok(submission)
}
