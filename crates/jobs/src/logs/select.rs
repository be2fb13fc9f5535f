//! Which logs to show, and which part of each.

use std::ops::Range;

use anyhow::Result;
use slurmline_core::fresh;
use slurmline_core::report::Reporter;
use slurmline_core::run::Run;
use slurmline_core::{error, fail, text};

use super::follower::{Follower, Log};
use super::section::{self, ENTIRE_LOG};
use super::tail;
use crate::job_ref::JobRef;
use crate::label::Label;
use crate::status;

/// What to show of each job's logs.
#[derive(Clone, Copy, Debug)]
pub struct LogRequest {
    /// Whose logs.
    pub ranks: Ranks,
    /// Only the output of this attempt.
    pub attempt: Option<u32>,
    /// Only this many of the last lines.
    pub last_lines: Option<usize>,
}

/// The ranks whose logs are shown.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ranks {
    /// This one.
    One(u32),
    /// Every rank, each line after its rank.
    All,
}

/// A follower of the logs that `request` asks for. It fails if a job lacks that rank or attempt.
pub fn requested(jobs: &[JobRef], request: &LogRequest) -> Result<Follower> {
    let mut logs = Vec::new();
    for job in jobs {
        let Some(run) = job.run() else {
            fail!(
                "job {} has no logs of ours",
                job.label(),
                hint = "it was not started by slurm-submit or slurm-run"
            );
        };
        let ranks = rank_numbers(run, request.ranks)?;
        if let Some(attempt) = request.attempt {
            check_has_attempt(run, attempt)?;
        }
        for rank in ranks {
            let path = run.files().rank_log(rank);
            let mut unread = section::of(run, rank, request.attempt)?;
            if let Some(lines) = request.last_lines {
                unread.start = tail::start_of_last_lines(&path, &unread, lines);
            }
            logs.push(Log {
                path,
                prefix: prefix(run, rank, jobs.len(), request.ranks),
                unread,
            });
        }
    }
    Ok(Follower::new(logs))
}

/// A follower of rank 0 of each job that has logs.
pub fn first_ranks(jobs: &[JobRef]) -> Follower {
    let mut logs = Vec::new();
    for run in jobs.iter().filter_map(JobRef::run) {
        logs.push(Log {
            path: run.files().rank_log(0),
            prefix: prefix(run, 0, jobs.len(), Ranks::One(0)),
            unread: section::of(run, 0, None).unwrap_or(ENTIRE_LOG),
        });
    }
    Follower::new(logs)
}

/// The error for a job that has written no log. It says what state the job is in.
pub fn no_log_error(job: &JobRef, reporter: &dyn Reporter) -> anyhow::Error {
    let state = status::of(std::slice::from_ref(job), reporter)[0].state;
    let program = if state.is_live() {
        "slurm-logs -f"
    } else {
        "slurm-status"
    };
    let label = job.label();
    error::failure(
        format!("job {label} has no log: it is {state}"),
        format!("try `{program} {}`", job.quoted_label()),
    )
}

fn rank_numbers(run: &Run, ranks: Ranks) -> Result<Range<u32>> {
    let settings = run.settings()?;
    let mut tasks = settings.task_count();
    // The allocation may have had room for more.
    while !settings.shape.is_fixed && fresh::exists(&run.files().rank_log(tasks)) {
        tasks += 1;
    }
    match ranks {
        Ranks::All => Ok(0..tasks),
        Ranks::One(rank) if rank < tasks => Ok(rank..rank + 1),
        Ranks::One(rank) => fail!(
            "job {} has no rank {rank}",
            Label::of(run),
            hint = "its ranks are 0 to {}",
            tasks - 1
        ),
    }
}

fn check_has_attempt(run: &Run, attempt: u32) -> Result<()> {
    let attempts = run.history()?.attempts.len();
    if attempt as usize >= attempts {
        fail!(
            "job {} has no attempt {attempt}",
            Label::of(run),
            hint = "it has had {}, counted from 0",
            text::count(attempts, "attempt")
        );
    }
    Ok(())
}

/// Names the job if several are shown, and the rank if all are.
fn prefix(run: &Run, rank: u32, jobs_shown: usize, ranks_shown: Ranks) -> String {
    let mut labels = Vec::new();
    if jobs_shown > 1 {
        labels.push(Label::of(run).to_string());
    }
    if ranks_shown == Ranks::All {
        labels.push(format!("rank {rank}"));
    }
    if labels.is_empty() {
        String::new()
    } else {
        format!("[{}] ", labels.join(" "))
    }
}
