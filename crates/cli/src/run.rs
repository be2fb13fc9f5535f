//! `slurm-run`: supervise a job inside its allocation.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;

use anyhow::{Context, Result};
use slurmline_core::job::JobSpec;
use slurmline_core::options::flags::JobFlags;
use slurmline_core::paths;
use slurmline_jobs::hand_written::{self, AdoptOptions, Prepared};
use slurmline_jobs::local;
use slurmline_jobs::logs::Follower;

use crate::settings::{self, SUBMISSION_HEADING, Sources};
use crate::{logs, output};

/// How often what is new in rank 0's log is copied to stdout.
const COPY_INTERVAL: Duration = Duration::from_secs(1);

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
    #[arg(long, help_heading = SUBMISSION_HEADING)]
    no_check: bool,
    /// Run the job of this submission, as its script does
    #[arg(long, hide = true)]
    submission: Option<PathBuf>,
    /// Record that a --setup line ended the script with this status
    #[arg(long, hide = true, requires = "submission")]
    setup_failed: Option<u8>,
    /// Be a hand-written script's supervisor, after this many were killed
    #[arg(long, hide = true)]
    guarded: Option<u32>,
    /// Be the local back end's queue for these submissions
    #[arg(long, hide = true, num_args = 1..)]
    queue: Vec<PathBuf>,
}

/// Runs `slurm-run`.
pub fn run(args: Args) -> Result<ExitCode> {
    if !args.queue.is_empty() {
        local::run_queue(&args.queue, &output::Stderr)?;
        return Ok(ExitCode::SUCCESS);
    }
    match (&args.submission, args.guarded) {
        (Some(dir), _) => run_submission(dir, &args),
        (None, Some(killed)) => run_hand_written(args, killed > 0),
        (None, None) => guard_hand_written(),
    }
}

/// Guards the batch script of a submitted job. `command` runs that script.
pub fn guard_script(mut command: impl Iterator<Item = OsString>) -> Result<ExitCode> {
    let program = command.next().context("there is no command to guard")?;
    let arguments: Vec<_> = command.collect();
    let script = |_| {
        let mut script = Command::new(&program);
        script.args(&arguments);
        script
    };
    Ok(slurmline_supervise::guard(script, &output::Stderr)?.into())
}

/// Starts this program again with the same arguments, and guards it.
fn guard_hand_written() -> Result<ExitCode> {
    hand_written::current_allocation()?;
    hand_written::warn_unless_executed(&output::Stderr);
    let program = std::env::current_exe()?;
    let supervisor = |killed| {
        let mut supervisor = Command::new(&program);
        supervisor.arg(format!("--guarded={killed}"));
        supervisor.args(std::env::args_os().skip(1));
        supervisor
    };
    Ok(slurmline_supervise::guard(supervisor, &output::Stderr)?.into())
}

fn run_submission(dir: &Path, args: &Args) -> Result<ExitCode> {
    let code =
        slurmline_supervise::run_submission(dir, args.setup_failed, Arc::new(output::Stderr))?;
    Ok(code.into())
}

fn run_hand_written(args: Args, follows_killed_supervisor: bool) -> Result<ExitCode> {
    let allocation = hand_written::current_allocation()?;
    let cwd = paths::current_dir()?;
    let options = AdoptOptions {
        overrides: args.sources.overrides(args.flags.check(&cwd)?),
        check_level: settings::check_level(args.no_check),
        follows_killed_supervisor,
    };
    let spec = JobSpec::new(args.command, cwd);
    let program = std::env::current_exe()?;
    let Prepared { run, wrapper } =
        hand_written::prepare(&allocation, spec, &options, &program, &output::Stderr)?;
    output::note(format!("slurmline: run directory: {}", run.dir.display()));

    let follower = Follower::from_end(&run.files().rank_log(0));
    let (running, ended) = mpsc::channel();
    let copier = std::thread::spawn(move || copy_log(follower, &ended));
    let log = Arc::new(output::Stderr);
    let code = slurmline_supervise::supervise_hand_written(run, allocation, &wrapper, log);
    drop(running);
    // The log is complete in the run directory even if its copy on stdout is not.
    let _ = copier.join();
    Ok(code?.into())
}

/// Copies the log to stdout as it grows, until the sender of `ended` is dropped.
fn copy_log(mut follower: Follower, ended: &Receiver<()>) -> Result<()> {
    while ended.recv_timeout(COPY_INTERVAL) == Err(RecvTimeoutError::Timeout) {
        if logs::print_new(&mut follower).is_err() {
            break;
        }
    }
    logs::print_new(&mut follower)
}
