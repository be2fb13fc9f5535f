//! `slurm-status`: what jobs are doing, and why one died.

pub(crate) mod detail;
mod table;

use std::io::IsTerminal;
use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use rayon::prelude::*;
use slurmline_core::history::State;
use slurmline_core::index::{Entry, Index};
use slurmline_core::{error, fail, output, paths};
use slurmline_jobs::status::{self, JobRef, Status};

use crate::pipe::Format;
use crate::selection::Selection;

/// How many ended submissions count as recent.
const RECENT: usize = 20;

/// Show this project's recent runs, or all about the jobs that are named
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
    /// Only runs whose name holds this text, or matches this glob
    #[arg(long, value_name = "TEXT")]
    name: Option<String>,
    /// Show it again every few seconds, until no job is left running
    #[arg(long, conflicts_with_all = ["json", "get"])]
    watch: bool,
    #[command(flatten)]
    format: Format,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let named = (!args.selection.jobs.is_empty())
        .then(|| args.selection.jobs())
        .transpose()?;
    loop {
        let mut jobs = named.clone().map_or_else(|| listed(args.all), Ok)?;
        if let Some(text) = &args.name {
            let glob = globset::Glob::new(text)
                .ok()
                .map(|glob| glob.compile_matcher());
            let matches = |name: &str| {
                name.contains(text) || glob.as_ref().is_some_and(|glob| glob.is_match(name))
            };
            jobs.retain(|job| job.run().is_some_and(|run| matches(run.name())));
        }
        let statuses = status::of(&jobs, &output::Stderr);
        refuse_unknown(&jobs, &statuses)?;
        let is_live = statuses.iter().any(|status| status.state.is_live());
        let mut shown: Vec<_> = jobs.into_iter().zip(statuses).collect();
        shown.retain(|(_, status)| args.state.is_empty() || args.state.contains(&status.state));
        if named.is_none() && !args.all && args.state.is_empty() && args.name.is_none() {
            keep_recent(&mut shown);
        }
        if args.watch && std::io::stdout().is_terminal() {
            output::bytes(b"\x1b[H\x1b[2J")?;
        }
        match &shown[..] {
            _ if args.format.wants_records() => {
                args.format.print(
                    &shown
                        .par_iter()
                        .map(|(job, status)| {
                            slurmline_jobs::records::record_with_status(job, status)
                        })
                        .collect::<Vec<_>>(),
                )?;
            }
            [] => output::note(if args.all || named.is_some() {
                "no runs match"
            } else {
                "no runs of this project match; --all shows every project's"
            }),
            [(job, status)] if named.is_some() => detail::whole(job, status)
                .iter()
                .try_for_each(output::line)?,
            _ => table::render(&shown, named.is_none())
                .lines()
                .try_for_each(output::line)?,
        }
        output::flush()?;
        if !args.watch || !is_live {
            return Ok(ExitCode::SUCCESS);
        }
        output::sleep_unless_closed(Duration::from_secs(5));
        if output::is_closed() {
            return Ok(ExitCode::SUCCESS);
        }
    }
}

/// An id that neither we nor Slurm know is a mistake, and not a lost job.
pub(crate) fn refuse_unknown(jobs: &[JobRef], statuses: &[Status]) -> Result<()> {
    match jobs
        .iter()
        .zip(statuses)
        .find(|(job, status)| matches!(job, JobRef::Foreign(..)) && status.state == State::Lost)
    {
        Some((job, _)) => {
            fail!("there is no job {}", job.label();
                "`slurm-status --all` lists yours; a run directory works in place of an id")
        }
        None => Ok(()),
    }
}

/// The runs in the user's index, oldest first.
fn listed(all: bool) -> Result<Vec<JobRef>> {
    let cwd = paths::current_dir()?;
    let project = paths::project_root(&cwd);
    // Without git or a config file, a project is wherever its jobs were submitted from, and below.
    let is_ours = |of: &Path| all || of == project || project == cwd && cwd.starts_with(of);
    let runs = |entry: &Entry| {
        let runs = entry.submission().and_then(|origin| {
            origin
                .filter(|origin| is_ours(&origin.project))
                .map(|origin| slurmline_core::manifest::runs(&origin, entry.id))
                .transpose()
        });
        runs.inspect_err(|failure| output::warn(error::one_line(failure)))
            .unwrap_or_default()
            .unwrap_or_default()
    };
    Ok(Index::open()?
        .entries()?
        .par_iter()
        .rev()
        .flat_map_iter(runs)
        .map(|run| JobRef::Run(Box::new(run)))
        .collect())
}

/// Keeps the latest submissions, and older ones that still have a live job.
fn keep_recent(shown: &mut Vec<(JobRef, Status)>) {
    let submission = |job: &JobRef| job.run().map(|run| run.submission.uuid);
    let mut kept: Vec<_> = shown.iter().rev().map(|(job, _)| submission(job)).collect();
    kept.dedup();
    kept.truncate(RECENT);
    let live = shown
        .iter()
        .filter(|(_, status)| status.state.is_live())
        .map(|(job, _)| submission(job));
    let kept: std::collections::HashSet<_> = kept.into_iter().chain(live).collect();
    shown.retain(|(job, _)| kept.contains(&submission(job)));
}
