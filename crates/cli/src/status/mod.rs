//! `slurm-status`: what jobs are doing, and why one failed.

mod ranking;
mod table;
mod usage;

use std::io::IsTerminal;
use std::num::NonZeroUsize;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use rayon::prelude::*;
use slurmline_core::history::State;
use slurmline_core::record::Record;
use slurmline_core::units::TimeSpan;
use slurmline_core::{clock, error};
use slurmline_jobs::job_ref::JobRef;
use slurmline_jobs::listing::{self, Grouping, Query, Scope};
use slurmline_jobs::metric::Metric;
use slurmline_jobs::ranking::{Order, rank};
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
Examples:
  slurm-status --state failed,timeout --json | slurm-resume | slurm-submit
  slurm-status --name search --min metrics.csv:val_loss --top 3
  slurm-status --usage --since 7d"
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
    /// Only runs that were live in this last stretch of time, such as 7d, or since a date (UTC)
    #[arg(long, value_name = "TIME", value_parser = parse_since)]
    since: Option<f64>,

    /// Rank the runs by a number in a file of theirs, lowest first; log:KEY reads rank 0's log
    #[arg(long, value_name = "FILE:KEY", group = "ranking", value_parser = parse_metric)]
    min: Option<Metric>,

    /// The same, highest first
    #[arg(long, value_name = "FILE:KEY", group = "ranking", value_parser = parse_metric)]
    max: Option<Metric>,

    /// Only the best N of the runs that have a value
    #[arg(long, value_name = "N", requires = "ranking")]
    top: Option<NonZeroUsize>,

    /// Sum the GPU and CPU hours that were queued, starting, kept and lost
    #[arg(long, conflicts_with_all = ["ranking", "top", "get"])]
    usage: bool,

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
    let order = args.max.as_ref().or(args.min.as_ref()).map(|metric| Order {
        metric: metric.clone(),
        is_descending: args.max.is_some(),
        top: args.top.map(NonZeroUsize::get),
    });
    let query = Query {
        scope,
        states: args.state,
        name: args.name,
        since: args.since,
        needs_old_runs: args.usage || order.is_some(),
    };
    while !output::is_closed() {
        let listing = listing::list(&query, &output::Stderr)?;
        if args.watch && std::io::stdout().is_terminal() {
            output::bytes(CLEAR_SCREEN)?;
        }
        if listing.jobs.is_empty() && !args.format.wants_records() {
            note_no_match(&query.scope);
        } else if args.usage {
            print_usage(&listing.jobs, args.since, &args.format)?;
        } else if let Some(order) = &order {
            print_ranked(listing.jobs, order, &args.format)?;
        } else if args.format.wants_records() {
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

fn note_no_match(scope: &Scope) {
    match scope {
        Scope::Project => {
            output::note("no runs of this project match; --all shows every project's")
        }
        _ => output::note("no runs match"),
    }
}

fn print_usage(jobs: &[(JobRef, Status)], since: Option<f64>, format: &Format) -> Result<()> {
    let sums = slurmline_jobs::usage::sum(jobs, since);
    if format.json {
        output::line(serde_json::to_string(&sums)?)
    } else {
        usage::print(&sums)
    }
}

fn print_ranked(jobs: Vec<(JobRef, Status)>, order: &Order, format: &Format) -> Result<()> {
    let ranked = rank(jobs, order, &output::Stderr);
    if !format.wants_records() {
        return ranking::print(&ranked, &order.metric);
    }
    let records: Vec<_> = ranked
        .par_iter()
        .map(|it| it.record(&order.metric))
        .collect();
    format.print(&records)
}

fn parse_metric(text: &str) -> Result<Metric, String> {
    text.parse().map_err(|failure| error::one_line(&failure))
}

fn parse_since(text: &str) -> Result<f64, String> {
    if let Some(time) = clock::parse_date(text) {
        return Ok(time);
    }
    let span = text.parse::<TimeSpan>();
    let span =
        span.map_err(|failure| format!("{}, or a date (2026-01-31)", error::one_line(&failure)))?;
    Ok(clock::now() - span.0 as f64)
}
