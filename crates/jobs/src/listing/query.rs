//! Which jobs a listing shows.

use std::collections::HashSet;
use std::path::Path;

use anyhow::Result;
use globset::Glob;
use rayon::prelude::*;
use slurmline_core::history::State;
use slurmline_core::index::{Entry, Index};
use slurmline_core::report::Reporter;
use slurmline_core::run::Run;
use slurmline_core::{error, manifest, paths};
use uuid::Uuid;

use crate::job_ref::JobRef;
use crate::lookup;
use crate::status::{self, Status};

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
        Scope::Project => project_runs(reporter)?,
        Scope::Everything => indexed_runs(&|_| true, reporter)?,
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
        if query.states.is_empty() || query.states.contains(&status.state) {
            matching.push((job, status));
        }
    }

    let has_filter = !query.states.is_empty() || query.name.is_some();
    if matches!(query.scope, Scope::Project) && !has_filter {
        keep_recent(&mut matching);
    }
    Ok(Listing {
        jobs: matching,
        has_live_job,
    })
}

/// Says of a project's root whether that project's runs are listed.
type ProjectFilter<'a> = dyn Fn(&Path) -> bool + Sync + 'a;

fn project_runs(reporter: &dyn Reporter) -> Result<Vec<JobRef>> {
    let cwd = paths::current_dir()?;
    let root = paths::project_root(&cwd);
    if root == cwd {
        // Without git or a config file, a project is wherever its jobs were submitted from, and
        // below.
        indexed_runs(&|project| cwd.starts_with(project), reporter)
    } else {
        indexed_runs(&|project| project == root, reporter)
    }
}

/// The runs in the user's index, oldest first.
fn indexed_runs(is_listed: &ProjectFilter, reporter: &dyn Reporter) -> Result<Vec<JobRef>> {
    let entries = Index::open()?.entries()?;
    let runs = entries.par_iter().rev().flat_map_iter(|entry| {
        runs_of(entry, is_listed).unwrap_or_else(|failure| {
            reporter.warn(&error::one_line(&failure));
            Vec::new()
        })
    });
    Ok(runs.map(JobRef::from).collect())
}

fn runs_of(entry: &Entry, is_listed: &ProjectFilter) -> Result<Vec<Run>> {
    match entry.submission()? {
        Some(submission) if !submission.rehearsal && is_listed(&submission.project) => {
            manifest::runs(&submission, entry.id)
        }
        _ => Ok(Vec::new()),
    }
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
