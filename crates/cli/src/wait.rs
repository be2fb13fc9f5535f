//! `slurm-wait`: wait for jobs to end. `slurm-submit --wait` and `--follow` wait in the same way.

use std::ops::ControlFlow;
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::Result;
use indicatif::{ProgressBar, ProgressStyle};
use signal_hook::consts::SIGINT;
use slurmline_core::history::State;
use slurmline_core::report::Reporter;
use slurmline_core::units::TimeSpan;
use slurmline_core::{error, text};
use slurmline_jobs::job_ref::JobRef;
use slurmline_jobs::logs::{self, Follower};
use slurmline_jobs::records;
use slurmline_jobs::status::Status;
use slurmline_jobs::wait::{self, Observer, WaitEnd, WaitOptions};

use crate::pipe::Format;
use crate::selection::Selection;
use crate::{describe, output};

/// After this many failures, each further one gets a single line and no end of its log.
const MAX_EXPLAINED_FAILURES: usize = 5;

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
    /// Give up after this long, with exit code 124; the jobs keep running
    #[arg(long, value_name = "TIME", value_parser = parse_timeout)]
    timeout: Option<Duration>,
    /// Stop when the first job ends
    #[arg(long)]
    any: bool,
    #[command(flatten)]
    format: Format,
}

/// Runs the program.
pub fn run(args: Args) -> Result<ExitCode> {
    let jobs = args.selection.jobs()?;
    let options = WaitOptions {
        timeout: args.timeout,
        until_first_end: args.any,
    };
    let mut display = WaitDisplay::new(progress_bar(jobs.len())?)?;
    display.format = Some(args.format);
    display.wait(jobs, &options)
}

/// Waits for jobs whose ids have been printed already, and returns the code to exit with.
pub(crate) fn until_ended(jobs: Vec<JobRef>) -> Result<ExitCode> {
    let display = WaitDisplay::new(progress_bar(jobs.len())?)?;
    display.wait(jobs, &WaitOptions::default())
}

/// Like [`until_ended`], and meanwhile copies rank 0's log of each job to stderr.
pub(crate) fn follow_until_ended(jobs: Vec<JobRef>) -> Result<ExitCode> {
    let mut display = WaitDisplay::new(ProgressBar::hidden())?;
    display.follower = Some(logs::first_ranks(&jobs));
    display.wait(jobs, &WaitOptions::default())
}

/// What the user sees during a wait.
struct WaitDisplay {
    bar: ProgressBar,
    /// How to print each job on stdout when it ends, if at all.
    format: Option<Format>,
    /// The logs to copy to stderr.
    follower: Option<Follower>,
    /// How many jobs have ended without finishing.
    failures: usize,
    /// Set by Ctrl-C.
    is_interrupted: Arc<AtomicBool>,
}

impl WaitDisplay {
    fn new(bar: ProgressBar) -> Result<Self> {
        let is_interrupted = Arc::new(AtomicBool::new(false));
        signal_hook::flag::register(SIGINT, is_interrupted.clone())?;
        Ok(Self {
            bar,
            format: None,
            follower: None,
            failures: 0,
            is_interrupted,
        })
    }

    fn wait(mut self, jobs: Vec<JobRef>, options: &WaitOptions) -> Result<ExitCode> {
        let reporter = AboveBar(self.bar.clone());
        let result = wait::wait(jobs, options, &mut self, &reporter);
        self.bar.finish_and_clear();
        let end = result?;
        match &end {
            WaitEnd::JobsEnded { .. } => {}
            WaitEnd::TimedOut(live) => note_live_jobs("timed out", live),
            WaitEnd::Stopped(live) => note_live_jobs("interrupted", live),
        }
        Ok(ExitCode::from(end.exit_code()))
    }

    fn print_end(&self, job: &JobRef, status: &Status) -> Result<()> {
        if status.state != State::Finished {
            let has_shown_log = self.follower.is_some();
            if has_shown_log || self.failures >= MAX_EXPLAINED_FAILURES {
                output::note(describe::headline(job, status));
            } else {
                output::note(describe::failure(job, status).join("\n"));
            }
        } else {
            let doubts = describe::doubts(job, status);
            if !doubts.is_empty() {
                output::note(describe::headline(job, status));
                output::note(doubts.join("\n"));
            }
        }
        let Some(format) = &self.format else {
            return Ok(());
        };
        if format.wants_records() {
            output::line(format.render(&records::record_with_status(job, status))?)?;
        } else {
            output::line(job.label())?;
        }
        output::flush()
    }
}

impl Observer for WaitDisplay {
    fn on_poll(&mut self) -> Result<()> {
        let Some(follower) = &mut self.follower else {
            return Ok(());
        };
        follower.copy_new(&mut |text| {
            output::stderr_bytes(text);
            Ok(ControlFlow::Continue(()))
        })
    }

    fn on_end(&mut self, job: &JobRef, status: &Status) -> Result<()> {
        self.bar.suspend(|| self.print_end(job, status))?;
        self.bar.inc(1);
        if status.state != State::Finished {
            self.failures += 1;
        }
        Ok(())
    }

    fn on_progress(&mut self, running: usize) {
        self.bar.set_message(format!("{running} running"));
    }

    fn wants_to_stop(&self) -> bool {
        self.is_interrupted.load(Ordering::Relaxed)
    }
}

/// Prints on stderr without running into a progress bar.
struct AboveBar(ProgressBar);

impl Reporter for AboveBar {
    fn note(&self, message: &str) {
        self.0.suspend(|| output::note(message));
    }

    fn warn(&self, message: &str) {
        self.0.suspend(|| output::warn(message));
    }
}

/// A bar that counts the jobs that have ended. A single job needs none.
fn progress_bar(jobs: usize) -> Result<ProgressBar> {
    if jobs <= 1 {
        return Ok(ProgressBar::hidden());
    }
    let style = ProgressStyle::with_template("[{bar:30}] {pos}/{len} ended, {msg} ({elapsed})")?;
    Ok(ProgressBar::new(jobs as u64).with_style(style.progress_chars("=> ")))
}

fn note_live_jobs(why: &str, live: &[JobRef]) {
    let labels = text::short_list(live.iter().map(JobRef::label));
    output::note(format!("{why}; still running or queued: {labels}"));
    output::note("they were not cancelled; `slurm-cancel` does that");
}

fn parse_timeout(text: &str) -> Result<Duration, String> {
    let span: TimeSpan = text.parse().map_err(|error| error::one_line(&error))?;
    match span.limit() {
        Some(seconds) => Ok(Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX)),
        // To Slurm, 0 and `UNLIMITED` both mean no limit. Here 0 means a single look.
        None if text.starts_with('0') => Ok(Duration::ZERO),
        None => Ok(Duration::MAX),
    }
}
