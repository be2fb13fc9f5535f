//! `slurm-wait`: wait for jobs to end.

use std::collections::HashSet;
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::Result;
use indicatif::{ProgressBar, ProgressStyle};
use slurmline_core::history::State;
use slurmline_core::output;
use slurmline_core::units::TimeSpan;
use slurmline_jobs::status::{JobRef, Status, Watch};

use crate::logs::Follower;
use crate::pipe::Format;
use crate::selection::Selection;
use crate::status;

/// Run directories are polled, because inotify misses what other NFS clients write.
const POLL: Duration = Duration::from_millis(200);

/// Wait for jobs, and print each id as its job ends
#[derive(clap::Parser)]
#[command(
    name = "slurm-wait",
    version,
    after_help = "\
Exits 0 if every job finished, with the job's exit code if one did not, and 1 if several did not.

Example:
  slurm-submit -- python train.py | slurm-wait"
)]
pub struct Args {
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    manner: Manner,
    #[command(flatten)]
    format: Format,
}

#[derive(clap::Args, Default)]
pub struct Manner {
    /// Give up after this long, with exit code 124; the jobs run on
    #[arg(long, value_name = "TIME", value_parser = seconds)]
    timeout: Option<f64>,
    /// Stop when the first job ends
    #[arg(long)]
    any: bool,
}

pub fn run(args: Args) -> Result<ExitCode> {
    until_ended(
        args.selection.jobs()?,
        &args.manner,
        Some(&args.format),
        None,
    )
}

/// Prints each job in `format`, if there is one, as it ends.
pub(crate) fn until_ended(
    jobs: Vec<JobRef>,
    manner: &Manner,
    format: Option<&Format>,
    mut follower: Option<Follower>,
) -> Result<ExitCode> {
    let interrupted = Arc::new(AtomicBool::new(false));
    signal_hook::flag::register(signal_hook::consts::SIGINT, interrupted.clone())?;
    let bar = if jobs.len() > 1 && follower.is_none() {
        ProgressBar::new(jobs.len() as u64)
    } else {
        ProgressBar::hidden()
    };
    bar.set_style(
        ProgressStyle::with_template("[{bar:30}] {pos}/{len} ended, {msg} ({elapsed})")?
            .progress_chars("=> "),
    );
    let (started, mut watch, mut failures, mut told) =
        (Instant::now(), Watch::new(jobs), Vec::new(), HashSet::new());
    loop {
        let polled = Instant::now();
        let mut ended = watch.poll(&output::Stderr);
        follower.as_mut().map(Follower::drain).transpose()?;
        ended.truncate(if manner.any { 1 } else { usize::MAX });
        for (job, status) in &ended {
            bar.suspend(|| {
                announce(
                    job,
                    status,
                    format,
                    failures.len() < 5 && follower.is_none(),
                )
            })?;
            failures.extend(status.exit_code.filter(|_| status.state != State::Finished));
        }
        bar.inc(ended.len() as u64);
        if watch.live().is_empty() || manner.any && !ended.is_empty() {
            break;
        }
        for (job, _) in watch.statuses().filter(|(_, status)| status.held) {
            let id = job
                .id()
                .map(|id| id.whole().to_string())
                .unwrap_or_default();
            if told.insert(id.clone()) {
                bar.suspend(|| {
                    output::warn(format!(
                        "job {id} is held, and will not start before `scontrol release {id}`"
                    ))
                });
            }
        }
        bar.set_message(format!(
            "{} running",
            watch
                .statuses()
                .filter(|(_, status)| status.state == State::Running)
                .count()
        ));
        let is_late = manner
            .timeout
            .is_some_and(|limit| started.elapsed().as_secs_f64() >= limit);
        if is_late || interrupted.load(Ordering::Relaxed) {
            bar.finish_and_clear();
            let left = output::some_of(watch.live().iter().map(JobRef::label));
            let why = if is_late { "timed out" } else { "interrupted" };
            output::note(format!(
                "{why}; still running or queued: {left}\nthey were not cancelled; `slurm-cancel` does that"
            ));
            return Ok(ExitCode::from(if is_late { 124 } else { 130 }));
        }
        // Many jobs must not keep a file server busy.
        std::thread::sleep(
            POLL.max(polled.elapsed() * 3)
                .min(Duration::from_secs(if ended.is_empty() { 5 } else { 1 })),
        );
    }
    bar.finish_and_clear();
    Ok(match failures[..] {
        [] => ExitCode::SUCCESS,
        [only] => only.max(1).into(),
        _ => ExitCode::FAILURE,
    })
}

/// Here 0 means one look, where to Slurm it means no limit.
fn seconds(text: &str) -> Result<f64, String> {
    let span: TimeSpan = text
        .parse()
        .map_err(|error| slurmline_core::error::one_line(&error))?;
    Ok(span.limit().unwrap_or(if text.starts_with('0') {
        0.0
    } else {
        f64::INFINITY
    }))
}

fn announce(job: &JobRef, status: &Status, format: Option<&Format>, with_log: bool) -> Result<()> {
    status::refuse_unknown(std::slice::from_ref(job), std::slice::from_ref(status))?;
    if status.state != State::Finished {
        output::note(status::detail::failure(job, status, with_log).join("\n"));
    }
    match format {
        Some(format) if format.wants_records() => {
            output::line(format.render(&slurmline_jobs::records::record_with_status(job, status))?)?
        }
        Some(_) => output::line(job.label())?,
        None => {}
    }
    output::flush()
}
