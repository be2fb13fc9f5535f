//! Which jobs a listing shows.

use std::collections::HashSet;

use anyhow::Result;
use globset::Glob;
use slurmline_core::history::{Attempt, State};
use slurmline_core::report::Reporter;
use slurmline_core::run::Run;
use uuid::Uuid;

use crate::job_ref::JobRef;
use crate::status::{self, Status};
use crate::{indexed, lookup};

/// How many of the latest submissions count as recent.
const RECENT_SUBMISSIONS: usize = 20;

/// Which jobs to list.
#[derive(Clone, Debug)]
pub struct Query {
    /// The jobs to choose from.
    pub scope: Scope,
    /// Only jobs in these states. Empty means any state.
    pub states: Vec<State>,
    /// Only runs whose name holds this text, or matches it as a glob.
    pub name: Option<String>,
    /// Only jobs that were live at or after this time, in seconds since the epoch.
    pub since: Option<f64>,
    /// The listing is summed or ranked, so it must have old runs too.
    pub needs_old_runs: bool,
}

/// The jobs that a [`Query`] chooses from.
#[derive(Clone, Debug)]
pub enum Scope {
    /// The runs of the working directory's project. With no filter, only recent and live ones.
    Project,
    /// Every run of the user's.
    Everything,
    /// These jobs.
    Named(Vec<JobRef>),
}

/// The answer to a [`Query`].
#[derive(Clone, Debug)]
pub struct Listing {
    /// The jobs that match, oldest first or in the order in which they were named.
    pub jobs: Vec<(JobRef, Status)>,
    /// Whether the answer can still change: some job is live, be it one that its state left out.
    pub has_live_job: bool,
}

/// Finds the jobs and their states. It fails if a named job does not exist.
///
/// `reporter` is warned of submissions that cannot be read, which are left out.
pub fn list(query: &Query, reporter: &dyn Reporter) -> Result<Listing> {
    let mut jobs = match &query.scope {
        Scope::Project => indexed_jobs(&indexed::of_this_project()?, reporter)?,
        Scope::Everything => indexed_jobs(&|_| true, reporter)?,
        Scope::Named(jobs) => jobs.clone(),
    };
    if let Some(name) = &query.name {
        keep_matching_name(&mut jobs, name);
    }

    let statuses = status::of(&jobs, reporter);
    let has_live_job = statuses.iter().any(|status| status.state.is_live());
    let mut matching = Vec::with_capacity(jobs.len());
    for (job, status) in jobs.into_iter().zip(statuses) {
        lookup::check_exists(&job, &status)?;
        let has_state = query.states.is_empty() || query.states.contains(&status.state);
        if has_state
            && query
                .since
                .is_none_or(|time| was_live_since(time, &job, &status))
        {
            matching.push((job, status));
        }
    }

    let has_filter = !query.states.is_empty() || query.name.is_some() || query.since.is_some();
    if matches!(query.scope, Scope::Project) && !has_filter && !query.needs_old_runs {
        keep_recent(&mut matching);
    }
    Ok(Listing {
        jobs: matching,
        has_live_job,
    })
}

fn indexed_jobs(is_wanted: &indexed::Filter, reporter: &dyn Reporter) -> Result<Vec<JobRef>> {
    let runs = indexed::runs(is_wanted, reporter)?;
    Ok(runs.into_iter().map(JobRef::from).collect())
}

fn was_live_since(time: f64, job: &JobRef, status: &Status) -> bool {
    let last_sign = match status.attempts.last() {
        Some(Attempt {
            ended: Some((end, _)),
            ..
        }) => Some(*end),
        Some(attempt) => attempt.last_saved.or(Some(attempt.started)),
        None => job.run().map(|run| run.submission.time),
    };
    status.state.is_live() || last_sign.is_some_and(|sign| sign >= time)
}

fn keep_matching_name(jobs: &mut Vec<JobRef>, wanted: &str) {
    // Text that is no valid glob can still be part of a name.
    let glob = Glob::new(wanted).ok().map(|glob| glob.compile_matcher());
    jobs.retain(|job| {
        let Some(name) = job.run().map(Run::name) else {
            return false;
        };
        name.contains(wanted) || glob.as_ref().is_some_and(|glob| glob.is_match(name))
    });
}

/// Keeps the latest submissions, and older ones that still have a live job.
fn keep_recent(jobs: &mut Vec<(JobRef, Status)>) {
    let mut kept = HashSet::new();
    for (job, status) in jobs.iter().rev() {
        if kept.len() < RECENT_SUBMISSIONS || status.state.is_live() {
            kept.insert(submission_of(job));
        }
    }
    jobs.retain(|(job, _)| kept.contains(&submission_of(job)));
}

fn submission_of(job: &JobRef) -> Option<Uuid> {
    job.run().map(|run| run.submission.uuid)
}
