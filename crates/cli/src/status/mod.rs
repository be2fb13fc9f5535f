//! `slurm-status`: what jobs are doing, and why one failed.

mod table;

use std::io::IsTerminal;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use rayon::prelude::*;
use slurmline_core::history::State;
use slurmline_core::record::Record;
use slurmline_jobs::job_ref::JobRef;
use slurmline_jobs::listing::{self, Grouping, Query, Scope};
use slurmline_jobs::records;
use slurmline_jobs::status::Status;

use crate::pipe::Format;
use crate::selection::Selection;
use crate::{describe, output};

const WATCH_INTERVAL: Duration = Duration::from_secs(5);
const CLEAR_SCREEN: &[u8] = b"\x1b[H\x1b[2J";

/// Show this project's recent runs, or the details of the jobs that are named
#[derive(clap::Parser)]
#[command(
    name = "slurm-status",
    version,
    after_help = "\
Example:
  slurm-status --state failed,timeout --json | slurm-resume | slurm-submit"
)]
pub struct Args {
    #[command(flatten)]
    selection: Selection,
    /// Every run of yours, in any project
    #[arg(long, conflicts_with = "jobs")]
    all: bool,
    /// Only runs in these states
    #[arg(long, value_name = "STATE", value_delimiter = ',', ignore_case = true)]
    state: Vec<State>,
    /// Only runs whose name contains this text, or matches this glob
    #[arg(long, value_name = "TEXT")]
    name: Option<String>,
    /// Show it again every few seconds, until no job is left running
    #[arg(long, conflicts_with_all = ["json", "get"])]
    watch: bool,
    #[command(flatten)]
    format: Format,
}

/// Runs the program.
pub fn run(args: Args) -> Result<ExitCode> {
    let scope = if !args.selection.jobs.is_empty() {
        Scope::Named(args.selection.jobs()?)
    } else if args.all {
        Scope::Everything
    } else {
        Scope::Project
    };
    let query = Query {
        scope,
        states: args.state,
        name: args.name,
    };
    while !output::is_closed() {
        let listing = listing::list(&query, &output::Stderr)?;
        if args.watch && std::io::stdout().is_terminal() {
            output::bytes(CLEAR_SCREEN)?;
        }
        if args.format.wants_records() {
            print_records(&listing.jobs, &args.format)?;
        } else {
            print_for_people(&listing.jobs, &query.scope)?;
        }
        output::flush()?;
        if !args.watch || !listing.has_live_job {
            break;
        }
        output::sleep_unless_closed(WATCH_INTERVAL);
    }
    Ok(ExitCode::SUCCESS)
}

fn print_records(jobs: &[(JobRef, Status)], format: &Format) -> Result<()> {
    let records: Vec<Record> = jobs
        .par_iter()
        .map(|(job, status)| records::record_with_status(job, status))
        .collect();
    format.print(&records)
}

fn print_for_people(jobs: &[(JobRef, Status)], scope: &Scope) -> Result<()> {
    match (jobs, scope) {
        ([], Scope::Project) => {
            output::note("no runs of this project match; --all shows every project's");
        }
        ([], _) => output::note("no runs match"),
        ([(job, status)], Scope::Named(_)) => {
            for line in describe::in_full(job, status) {
                output::line(line)?;
            }
        }
        (_, Scope::Named(_)) => table::print(&listing::rows(jobs, Grouping::EachJob))?,
        _ => table::print(&listing::rows(jobs, Grouping::ByArray))?,
    }
    Ok(())
}
