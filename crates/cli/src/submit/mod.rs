//! `slurm-submit`: check every job, then queue them.

mod after;
mod arrays;
pub(crate) mod cargo;
pub(crate) mod check;
mod fixed;
mod queue;
mod summary;

use std::collections::HashSet;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context, Result};
use slurmline_checkpoint::Search;
use slurmline_core::index::Index;
use slurmline_core::job::{self, JobSpec};
use slurmline_core::options::flags::JobFlags;
use slurmline_core::options::{Backend, Key};
use slurmline_core::record::Record;
use slurmline_core::resolve::{Location, Resolved, Resolver};
use slurmline_core::{fail, output, paths, usage_error};
use slurmline_jobs::status::JobRef;
use slurmline_slurm::environment;
use slurmline_supervise::debug;

pub(crate) use queue::create_root;

use crate::pipe::{self, Format};
use crate::settings::Sources;
use crate::{logs, resume, snapshot, wait};

/// Queue jobs, on Slurm or on this machine, and print an id for each
#[derive(clap::Parser)]
#[command(
    name = "slurm-submit",
    version,
    args_override_self = true,
    after_help = "\
Example:
  slurm-submit -J dino -N 2 --gpus-per-node 8 -t 2d -- python main_dino.py --output_dir {run_dir}"
)]
pub struct Args {
    /// Read records from stdin even though there is a command
    #[arg(value_name = "-", value_parser = dash)]
    input: Vec<String>,
    /// The training command; takes placeholders such as {run_dir}
    #[arg(last = true)]
    command: Vec<String>,
    #[command(flatten)]
    call: Call,
    /// Do nothing if stdin is empty, rather than fail
    #[arg(long, hide_short_help = true, help_heading = "Of the call")]
    allow_empty: bool,
    /// What --bin does anyway, for fingers that know Cargo
    #[arg(long, hide = true, conflicts_with = "debug")]
    release: bool,
    #[arg(long, hide = true, value_name = "JOB", conflicts_with = "input")]
    resume_job: Option<String>,
}

/// How jobs are submitted, whatever they are.
#[derive(clap::Args, Default)]
pub struct Call {
    #[command(flatten)]
    pub flags: JobFlags,
    #[command(flatten)]
    pub sources: Sources,
    /// Print the batch script and write nothing
    #[arg(long, help_heading = "Of the call")]
    pub dry_run: bool,
    /// Skip the checks of the command, its files and the run root
    #[arg(long, hide_short_help = true, help_heading = "Of the call")]
    pub no_check: bool,
    /// Wait for the jobs, and exit as slurm-wait does
    #[arg(long, help_heading = "Of the call")]
    pub wait: bool,
    /// As --wait, with rank 0's log on stderr
    #[arg(long, help_heading = "Of the call")]
    pub follow: bool,
    #[command(flatten)]
    pub format: Format,
}

/// A job that is ready to be queued.
pub(crate) struct Planned {
    pub job: job::Job,
    pub location: Arc<Location>,
    pub backend: Backend,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let has_program =
        !args.command.is_empty() || cargo::is_wanted(&args.call.flags.check(".".as_ref())?.layer);
    let records = match &args.resume_job {
        Some(job) => resume::records_for(job, &args.command)?,
        None if args.input.is_empty() && !has_program && !pipe::stdin_is_piped() => {
            usage_error!("there is nothing to submit";
                "put the command after --, as in: slurm-submit -- python train.py")
        }
        None => pipe::records(
            !args.input.is_empty() || !has_program,
            &args.command,
            args.allow_empty,
        )?,
    };
    submit(records, &args.call)
}

pub(crate) fn submit(records: Vec<Record>, call: &Call) -> Result<ExitCode> {
    let mut jobs = plan(records, call)?;
    if jobs.iter().any(|job| job.backend == Backend::Slurm) && !environment::ignored().is_empty() {
        output::warn(format!(
            "ignoring {}; use flags or slurmline.toml",
            environment::ignored().join(", ")
        ));
    }
    let after = after::resolve(&jobs)?;
    let claim = fixed::claim(&jobs, call.dry_run)?;
    let finished = jobs.iter().map(is_finished).collect::<Result<Vec<_>>>()?;
    if !call.dry_run {
        cargo::build(&mut jobs)?;
        snapshot::freeze_for(
            jobs.iter_mut()
                .zip(&finished)
                .filter(|(_, finished)| !**finished)
                .map(|(job, _)| job),
        )?;
    }
    if !call.no_check {
        check::Checks::default().frozen_code(&jobs)?;
    }
    let queued = queue::all(&jobs, &finished, &after, call)?;
    drop(claim);
    output::flush()?;
    let mut debugged = queued
        .iter()
        .filter_map(JobRef::run)
        .filter(|run| run.submission.backend == Backend::Debug);
    match debugged.next() {
        Some(run) => debug::run(run.clone()).map(ExitCode::from),
        None if call.dry_run || !(call.wait || call.follow) => Ok(ExitCode::SUCCESS),
        None => {
            let follower = call.follow.then(|| logs::Follower::on_stderr(&queued));
            wait::until_ended(queued, &wait::Manner::default(), None, follower)
        }
    }
}

/// Resolves and checks every job, and changes nothing.
fn plan(records: Vec<Record>, call: &Call) -> Result<Vec<Planned>> {
    let overrides = call
        .sources
        .overrides(call.flags.check(&paths::current_dir()?)?);
    let mut resolver = Resolver::new(&overrides, cargo::manifest_of, &output::Stderr);
    let (count, mut checks) = (records.len(), check::Checks::default());
    let mut jobs: Vec<Planned> = Vec::with_capacity(count);
    for (number, record) in (1..).zip(records) {
        let mut spec = JobSpec::from(record);
        // A snapshot that is asked for now, or declined now, beats the one in the record.
        if overrides.flags.layer.is_set(Key::Snapshot) {
            spec.snapshot = None;
        }
        let plan_one = || {
            let Resolved { job, location } = resolver.resolve(spec)?;
            let backend = match jobs.last() {
                Some(previous) if Arc::ptr_eq(&previous.job.settings, &job.settings) => {
                    previous.backend
                }
                _ => {
                    let backend = slurmline_jobs::scheduler::choose_backend(job.options())?;
                    checks.options(&job.settings, &location.run_root, backend, !call.no_check)?;
                    backend
                }
            };
            checks.job(&job, job.name_pattern(), !call.no_check)?;
            anyhow::Ok(Planned {
                job,
                location,
                backend,
            })
        };
        let planned = if count == 1 {
            plan_one()?
        } else {
            plan_one().with_context(|| format!("record {number}"))?
        };
        jobs.push(planned);
    }
    if count > 1 && jobs.iter().any(|job| job.backend == Backend::Debug) {
        usage_error!("the debug back end runs one job, and there are {count}";
            "pick one with `head -1`, or use --backend local");
    }
    refuse_doubles(&jobs)?;
    // A field that no record has is a mistake to be told of before anything is queued.
    let is_added = |key: &str| {
        ["id", "run_dir", "run-dir", "origin", "snapshot"]
            .contains(&key.split('.').next().unwrap_or(key))
    };
    if call.format.get.as_deref().is_some_and(|key| !is_added(key)) {
        jobs.iter()
            .try_for_each(|job| call.format.render(&job.job.to_record()).map(drop))?;
    }
    Ok(jobs)
}

/// A record of `slurm-resume` may have been saved, and be submitted again.
fn refuse_doubles(jobs: &[Planned]) -> Result<()> {
    let mut seen = HashSet::new();
    for Planned { job, .. } in jobs {
        let record = &job.spec;
        let Some(resume) = record.resume.as_ref().filter(|resume| !resume.forced) else {
            continue;
        };
        if !seen.insert((&resume.key, &record.params))
            || Index::open()?.resumed_as(&resume.key).is_some()
        {
            fail!("job {} would be resumed twice", record.resumed_from.as_deref().unwrap_or_default();
                "for a second branch, make the record with `slurm-resume --force`");
        }
    }
    Ok(())
}

/// Whether the job's directory is known already, and `--finished` matches there.
fn is_finished(job: &Planned) -> Result<bool> {
    let options = job.job.options();
    if options.finished.is_some()
        && let Some(dir) = job.job.fixed_dir()
    {
        return Ok(Search::new(&dir, options)?.finished()?.is_some());
    }
    Ok(false)
}

fn dash(word: &str) -> Result<String, String> {
    if word == "-" {
        Ok(word.to_owned())
    } else {
        Err(format!(
            "put the command after --, as in: slurm-submit -- {word} ..."
        ))
    }
}
