//! `slurm-logs`: show or follow a job's output.

use std::ops::ControlFlow;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use slurmline_core::history::State;
use slurmline_jobs::job_ref::JobRef;
use slurmline_jobs::logs::{self, Follower, LogRequest, Ranks};
use slurmline_jobs::status::Status;
use slurmline_jobs::wait::{self, Observer, WaitOptions};

use crate::selection::Selection;
use crate::{describe, output};

/// Print a job's log
#[derive(clap::Parser)]
#[command(
    name = "slurm-logs",
    version,
    after_help = "\
Example:
  slurm-logs -f last"
)]
pub struct Args {
    #[command(flatten)]
    selection: Selection,
    /// The rank whose log to show
    #[arg(long, value_name = "N", default_value_t = 0, conflicts_with = "all")]
    rank: u32,
    /// Show every rank, each line after its rank
    #[arg(long)]
    all: bool,
    /// Show one attempt, counting from 0
    #[arg(long, value_name = "N", conflicts_with = "follow")]
    attempt: Option<u32>,
    /// Show only the last N lines
    #[arg(short = 'n', long, value_name = "N")]
    lines: Option<usize>,
    /// Wait for the start, follow across restarts, and end with the job
    #[arg(short, long)]
    follow: bool,
}

/// Runs the program.
pub fn run(args: Args) -> Result<ExitCode> {
    let jobs = args.selection.jobs()?;
    let request = LogRequest {
        ranks: if args.all {
            Ranks::All
        } else {
            Ranks::One(args.rank)
        },
        attempt: args.attempt,
        last_lines: args.lines,
    };
    let mut follower = logs::requested(&jobs, &request)?;
    if !args.follow
        && !follower.has_log()
        && let Some(job) = jobs.first()
    {
        return Err(logs::no_log_error(job, &output::Stderr));
    }
    print_new(&mut follower)?;
    if args.follow {
        let mut printer = LogPrinter(follower);
        wait::wait(jobs, &WaitOptions::default(), &mut printer, &output::Stderr)?;
    }
    Ok(ExitCode::SUCCESS)
}

/// Copies what is new in the logs to stdout.
pub(crate) fn print_new(follower: &mut Follower) -> Result<()> {
    follower.copy_new(&mut |text| {
        output::bytes(text)?;
        if output::is_closed() {
            Ok(ControlFlow::Break(()))
        } else {
            Ok(ControlFlow::Continue(()))
        }
    })?;
    output::flush()
}

/// Prints the logs while their jobs are waited for, for as long as someone reads them.
struct LogPrinter(Follower);

impl Observer for LogPrinter {
    fn on_poll(&mut self) -> Result<()> {
        print_new(&mut self.0)
    }

    fn on_end(&mut self, job: &JobRef, status: &Status) -> Result<()> {
        if status.state != State::Finished {
            output::note(describe::headline(job, status));
        }
        Ok(())
    }

    fn wants_to_stop(&self) -> bool {
        output::is_closed()
    }

    fn pause(&mut self, duration: Duration) {
        output::sleep_unless_closed(duration);
    }
}
