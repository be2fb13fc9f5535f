//! `slurm-run`: supervise a job inside its allocation.

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::mpsc;
use std::time::Duration;

use anyhow::Result;
use slurmline_core::history::{Outcome, State};
use slurmline_core::index::Index;
use slurmline_core::job::{JobSpec, Program};
use slurmline_core::options::flags::JobFlags;
use slurmline_core::options::{Backend, Key};
use slurmline_core::resolve::{Resolved, Resolver};
use slurmline_core::run::Run;
use slurmline_core::submission::Submission;
use slurmline_core::{error, fail, manifest, output, paths, usage_error};
use slurmline_jobs::local;
use slurmline_jobs::status::{self, JobRef};
use slurmline_slurm::allocation::Allocation;
use slurmline_slurm::client;
use slurmline_supervise::{Host, supervisor};
use slurmline_tree::executable;

use crate::logs::Follower;
use crate::settings::Sources;
use crate::submit::{self, Planned};

/// Run a command in a hand-written sbatch script, and keep it alive as slurm-submit would
#[derive(clap::Parser)]
#[command(
    name = "slurm-run",
    version,
    args_override_self = true,
    after_help = "\
Nodes, tasks and time are the allocation's. Rank 0's output is copied to stdout.

Example, as the last line of an sbatch script:
  exec slurm-run --resume-arg=--resume -- python train.py --out {run_dir}"
)]
pub struct Args {
    /// The training command; takes placeholders such as {run_dir}
    #[arg(last = true, required_unless_present_any = ["submission", "queue"])]
    command: Vec<String>,
    #[command(flatten)]
    flags: JobFlags,
    #[command(flatten)]
    sources: Sources,
    /// Skip the checks of the command and its files
    #[arg(long, help_heading = "Of the call")]
    no_check: bool,
    /// Run the job of this submission, as its script does
    #[arg(long, hide = true)]
    submission: Option<PathBuf>,
    /// JobSpec that a --setup line ended the script with this status
    #[arg(long, hide = true, requires = "submission")]
    setup_failed: Option<u8>,
    /// Be the local back end's queue for these submissions
    #[arg(long, hide = true, num_args = 1..)]
    queue: Vec<PathBuf>,
}

pub fn run(args: Args) -> Result<ExitCode> {
    if !args.queue.is_empty() {
        return local::run_queue(&args.queue, &output::Stderr).map(|()| ExitCode::SUCCESS);
    }
    let Some(dir) = &args.submission else {
        return hand_written(args);
    };
    let Some((run, host)) = supervisor::claim(dir)? else {
        return Ok(ExitCode::FAILURE);
    };
    let code = match args.setup_failed {
        Some(status) => {
            let reason = format!(
                "a --setup line ended the job with status {status}; see {}",
                run.batch_log().display()
            );
            slurmline_jobs::end::abandon(
                run,
                Outcome {
                    exit_code: status.max(1),
                    ..Outcome::new(State::Failed, reason)
                },
                &output::Stderr,
            )?
        }
        None => supervisor::supervise(run, host, &std::env::current_exe()?)?,
    };
    Ok(code.into())
}

fn hand_written(args: Args) -> Result<ExitCode> {
    let Some(allocation) = Allocation::from_environment() else {
        usage_error!("slurm-run works inside an sbatch script"; "outside one, use `slurm-submit -- COMMAND`");
    };
    if paths::variable("SLURM_STEP_ID")
        .is_some_and(|step| step.parse::<i32>().is_ok_and(|step| step >= 0))
    {
        usage_error!("slurm-run starts srun itself"; "remove the `srun` before it");
    }
    let script = allocation.script().unwrap_or_default();
    advise(&allocation, &script);
    let record = JobSpec::new(args.command.clone(), paths::current_dir()?);
    let run = match earlier(&allocation, &record)? {
        Some(run) => run,
        None => adopt(&allocation, record, &script, &args)?,
    };
    output::note(format!("slurmline: run directory: {}", run.dir.display()));
    // A container needs only the run root mounted, and an upgrade cannot reach a running job.
    let own = std::env::current_exe()?;
    let wrapper = executable::place(&own, run.submission.run_root())?;
    executable::freeze(&own, &wrapper)?;
    let mut follower = Follower::from_end(&run.files().rank_log(0));
    let (running, ended) = mpsc::channel::<()>();
    let copier = std::thread::spawn(move || {
        while ended.recv_timeout(Duration::from_secs(1)) == Err(mpsc::RecvTimeoutError::Timeout)
            && follower.drain().is_ok()
        {}
        follower.drain()
    });
    let code = supervisor::supervise(run, Host::Slurm(allocation), &wrapper);
    drop(running);
    // The log is whole in the run directory even if its copy on stdout is not.
    let _ = copier.join();
    code.map(ExitCode::from)
}

fn advise(allocation: &Allocation, script: &str) {
    let missing = allocation.missing_directives(script).unwrap_or_default();
    if !missing.is_empty() && !script.is_empty() {
        output::warn(format!("the script lacks:\n{}", missing.join("\n")));
    }
    let parent = std::fs::read(format!(
        "/proc/{}/cmdline",
        std::os::unix::process::parent_id()
    ))
    .unwrap_or_default();
    if String::from_utf8_lossy(&parent).contains("slurm_script") {
        output::warn(
            "write `exec slurm-run …`, or Slurm's signals end the script's shell and never reach slurm-run",
        );
    }
}

/// The run that this line of the script made before the job was requeued.
///
/// A script may call us several times, so the command tells the runs apart. It may also differ from
/// one start to the next, by a port or a date, and then the unfinished run of the same script is meant.
fn earlier(allocation: &Allocation, record: &JobSpec) -> Result<Option<Run>> {
    let entries = if allocation.restart == 0 {
        Vec::new()
    } else {
        Index::open()?.entries()?
    };
    let is_ours = |origin: &Submission| {
        origin.hand_written
            && origin.element == allocation.id.index
            && origin.cluster == client::cluster_name()
    };
    let mut runs = Vec::new();
    for entry in entries
        .iter()
        .filter(|entry| entry.id == allocation.id.whole())
    {
        runs.extend(
            entry
                .submission()?
                .filter(is_ours)
                .map(|origin| manifest::runs(&origin, allocation.id))
                .transpose()?
                .unwrap_or_default(),
        );
    }
    let is_unfinished = |run: &&Run| {
        let is_alike = run.job.spec.command.len() == record.command.len()
            && Program::of(&run.job.spec.command).default_name()
                == Program::of(&record.command).default_name();
        is_alike
            && run.history().is_ok_and(|history| {
                history
                    .outcome
                    .is_none_or(|outcome| outcome.state != State::Finished)
            })
    };
    let same = runs
        .iter()
        .find(|run| run.job.spec.command == record.command && run.job.spec.cwd == record.cwd);
    let mut run = same.or_else(|| runs.iter().find(is_unfinished)).cloned();
    run.iter_mut()
        .for_each(|run| run.job.spec.command.clone_from(&record.command));
    Ok(run)
}

/// Makes the submission that `slurm-submit` would have made.
fn adopt(allocation: &Allocation, mut record: JobSpec, script: &str, args: &Args) -> Result<Run> {
    let overrides = args
        .sources
        .overrides(args.flags.check(&paths::current_dir()?)?);
    let mut resolver = Resolver::new(&overrides, submit::cargo::manifest_of, &output::Stderr);
    // What Slurm granted is a fact that no config file can change.
    for key in [
        Key::Gres,
        Key::GpusPerNode,
        Key::CpusPerGpu,
        Key::CpusPerTask,
        Key::MemPerGpu,
        Key::Time,
        Key::Backend,
        Key::Dependency,
    ] {
        record.options.unset(key);
    }
    record.options.overlay(&allocation.options());
    if overrides.flags.layer.parse()?.per_node {
        record.options.set(Key::NtasksPerNode, "1", &record.cwd)?;
    }
    record.name = paths::variable("SLURM_JOB_NAME");
    let Resolved { mut job, location } = resolver.resolve(record)?;
    if !job.options().setup.is_empty() {
        output::warn("--setup lines are not run here; put them in the script");
    }
    let mut checks = submit::check::Checks::default();
    checks.options(
        &job.settings,
        &location.run_root,
        Backend::Slurm,
        !args.no_check,
    )?;
    checks.job(&job, None, !args.no_check)?;
    job.spec.options = overrides.flags.layer.clone();
    refuse_live_owner(&job)?;
    let mut job = Planned {
        job,
        location: location.clone(),
        backend: Backend::Slurm,
    };
    submit::create_root(&location)?;
    crate::snapshot::freeze_for([&mut job].into_iter())?;
    let origin = Submission::new(
        Backend::Slurm,
        client::cluster_name().into(),
        location.run_root.clone(),
        location.config.project.clone(),
    );
    let origin = Submission {
        hand_written: true,
        element: allocation.id.index,
        ..origin
    };
    manifest::write(&origin, &[&job.job], script)?;
    origin.claim_job_id(allocation.id)?;
    if let Err(failure) = Index::open().and_then(|index| index.add(&origin, allocation.id)) {
        fail!("a restart could not find this run again: {}", error::one_line(&failure);
            "set XDG_STATE_HOME to a shared directory that the nodes can write to");
    }
    Ok(Run::locate(origin, allocation.id, job.job.into()))
}

fn refuse_live_owner(job: &slurmline_core::job::Job) -> Result<()> {
    let dir = &job.run_dir("");
    let owner = if job.settings.run_dir.is_fixed() {
        Run::open(dir)?
    } else {
        None
    };
    let owner = Vec::from_iter(owner.map(|run| JobRef::Run(Box::new(run))));
    let this = Allocation::from_environment().map(|allocation| allocation.id.to_string());
    if owner.first().is_some_and(|job| Some(job.label()) != this)
        && status::of(&owner, &output::Stderr)[0].state.is_live()
    {
        fail!("{} belongs to job {}, which has not ended", dir.display(), owner[0].label();
            "wait for it, or put %j in --run-dir");
    }
    Ok(())
}
