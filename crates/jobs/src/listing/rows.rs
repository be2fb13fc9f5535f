//! The facts on one line of a table of jobs.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use rayon::prelude::*;
use slurmline_core::history::State;
use slurmline_core::run::Run;
use uuid::Uuid;

use crate::checkpoints;
use crate::job_ref::JobRef;
use crate::status::Status;

/// How many elements of an array are searched for the newest checkpoint.
const MAX_SCANNED_RUNS: usize = 16;

/// Which jobs share a row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Grouping {
    /// None do.
    EachJob,
    /// The elements of an array do.
    ByArray,
}

/// One job, or the sum of the elements of an array.
#[derive(Clone, Debug)]
pub struct Row<'a> {
    /// The label of the job, or the id of the array.
    pub label: String,
    /// The job's name. If the elements' names differ, their common start and a `*`.
    pub name: String,
    /// How many jobs it stands for.
    pub jobs: usize,
    /// How many of them are in each state.
    pub states: BTreeMap<State, usize>,
    /// Why a live job waits, or what is unusual about it.
    pub reason: Option<&'a str>,
    /// How many attempts there have been.
    pub attempts: usize,
    /// How many seconds they ran.
    pub seconds: f64,
    /// When the newest checkpoint was written, in seconds since the epoch.
    pub checkpoint_time: Option<f64>,
}

/// The rows for `jobs`, in order. It scans their checkpoints, in parallel.
pub fn rows(jobs: &[(JobRef, Status)], grouping: Grouping) -> Vec<Row<'_>> {
    let groups: Vec<_> = jobs
        .chunk_by(|(first, _), (second, _)| share_row(first, second, grouping))
        .collect();
    groups.into_par_iter().map(sum_up).collect()
}

fn share_row(first: &JobRef, second: &JobRef, grouping: Grouping) -> bool {
    let array = array_of(first);
    grouping == Grouping::ByArray && array.is_some() && array == array_of(second)
}

fn array_of(job: &JobRef) -> Option<Uuid> {
    let submission = &job.run()?.submission;
    submission.array.then_some(submission.uuid)
}

/// The row of one or more jobs.
fn sum_up(group: &[(JobRef, Status)]) -> Row<'_> {
    let (first, _) = &group[0];
    let label = match first.whole_label() {
        Some(array) if group.len() > 1 => array.to_string(),
        _ => first.label(),
    };
    let mut row = Row {
        label,
        name: common_name(group),
        jobs: group.len(),
        states: BTreeMap::new(),
        reason: None,
        attempts: 0,
        seconds: 0.0,
        checkpoint_time: newest_checkpoint_time(group),
    };
    for (_, status) in group {
        *row.states.entry(status.state).or_default() += 1;
        if row.reason.is_none() && status.state.is_live() {
            row.reason = status.reason.as_deref();
        }
        row.attempts += status.attempts.len();
        for attempt in &status.attempts {
            row.seconds += status.duration_of(attempt).unwrap_or(0.0);
        }
    }
    row
}

fn common_name(group: &[(JobRef, Status)]) -> String {
    let mut names = group.iter().map(|(job, _)| job.run().map_or("", Run::name));
    let first = names.next().unwrap_or_default();
    let common = names.clone().fold(first, common_start);
    if names.all(|name| name == first) {
        first.to_owned()
    } else {
        format!("{common}*")
    }
}

fn common_start<'a>(text: &'a str, other: &str) -> &'a str {
    let mut length = 0;
    for (character, other_character) in text.chars().zip(other.chars()) {
        if character != other_character {
            break;
        }
        length += character.len_utf8();
    }
    &text[..length]
}

fn newest_checkpoint_time(group: &[(JobRef, Status)]) -> Option<f64> {
    let mut started = Vec::new();
    for (job, status) in group {
        if let Some(run) = job.run()
            && let Some(last_attempt) = status.attempts.last()
        {
            let priority = (status.state.is_live(), last_attempt.started as u64);
            started.push((priority, run));
        }
    }
    // In a large sweep the newest checkpoint is that of a job which is live or started late.
    started.sort_by_key(|(priority, _)| Reverse(*priority));
    started.truncate(MAX_SCANNED_RUNS);
    started
        .into_iter()
        .filter_map(|(_, run)| checkpoints::to_resume_from(run))
        .map(|checkpoint| checkpoint.time())
        .reduce(f64::max)
}
