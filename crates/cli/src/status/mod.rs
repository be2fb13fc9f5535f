//! `slurm-status`: what jobs are doing, and why one died.

pub(crate) mod detail;
mod table;

use std::io::IsTerminal;
use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use rayon::prelude::*;
use serde_json::{Value, json};
use slurmline_core::history::{Attempt, State};
use slurmline_core::index::{Entry, Index};
use slurmline_core::record::Record;
use slurmline_core::{clock, error, fail, output, paths};
use slurmline_jobs::status::{self, JobRef, Status};

use crate::lookup::Selection;
use crate::pipe::Format;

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
                        .map(|(job, status)| record_with(job, status))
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
        std::thread::sleep(Duration::from_secs(5));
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

/// A job's record. One that is no run of ours has only what `described` says.
pub(crate) fn record_of(job: &JobRef, described: Option<&Record>) -> Record {
    let run_dir = match job {
        JobRef::Run(run) => return run.to_record(),
        JobRef::Foreign(..) => None,
        JobRef::Done(dir) => Some(dir.clone()),
    };
    Record {
        id: Some(job.label()),
        run_dir,
        ..described.cloned().unwrap_or_default()
    }
}

pub(crate) fn record_with(job: &JobRef, status: &Status) -> Record {
    let attempt = |attempt: &Attempt| {
        let ending = attempt.ending();
        json!({
            "attempt": attempt.start.attempt,
            "end": status.end_of(attempt),
            "started": clock::stamp(attempt.started),
            "seconds": attempt.ended.as_ref().map(|(time, _)| ((time - attempt.started) * 1000.0).round() / 1000.0),
            "nodes": attempt.start.nodes,
            "checkpoint": attempt.start.checkpoint,
            "failure": ending.and_then(|ending| ending.failure.as_ref()),
            "detail": ending.and_then(|ending| ending.detail.as_ref()),
        })
    };
    let mut record = record_of(job, None);
    let attempts: Value = status.attempts.iter().map(attempt).collect();
    let values = [
        json!(status.state),
        json!(status.exit_code),
        attempts,
        json!(status.reason),
    ];
    record.extra.extend(
        slurmline_core::record::STATUS_KEYS
            .into_iter()
            .map(String::from)
            .zip(values),
    );
    record
}

/// A path as it has to be typed.
pub(crate) fn quoted(path: &Path) -> String {
    let text = paths::text(path);
    shlex::try_quote(&text).map_or(text.clone(), Into::into)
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
