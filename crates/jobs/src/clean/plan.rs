//! Putting together all that can go.

use std::collections::{BTreeSet, HashSet};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use anyhow::Result;
use rayon::prelude::*;
use slurmline_core::config::Config;
use slurmline_core::index::{Entry, Index};
use slurmline_core::report::Reporter;
use slurmline_core::run::Run;
use slurmline_core::store::RunRoot;
use slurmline_core::submission::Submission;
use slurmline_core::{error, fail, ownership, paths};
use slurmline_tree::executable;
use uuid::Uuid;

use super::census::{self, Census};
use super::in_runs;
use super::in_stores::{self, Needs};
use super::item::{self, Item};
use super::named::Named;
use crate::indexed;
use crate::job_ref::JobRef;
use crate::label::Label;
use crate::status::{self, Status};

/// Where to clean.
pub enum Scope {
    /// In the run roots and the runs of the working directory's project.
    Project,
    /// In all of the user's.
    Everything,
    /// Only in the directories of these jobs.
    Named(Vec<JobRef>),
}

/// The run roots that the user's index knows. All are real paths.
#[derive(Default)]
struct Roots {
    all: BTreeSet<PathBuf>,
    to_clean: BTreeSet<PathBuf>,
    /// The submissions in those whose directories have been removed.
    removed: HashSet<Uuid>,
}

/// All that can go, in an order in which it can be removed. Nothing is changed.
///
/// `supervisor` is the installed `slurm-run`.
pub fn find(
    scope: &Scope,
    keep: Option<NonZeroUsize>,
    supervisor: &Path,
    reporter: &dyn Reporter,
) -> Result<Vec<Item>> {
    let is_of_project = indexed::of_this_project()?;
    let is_in_scope = |submission: &Submission| match scope {
        Scope::Project => is_of_project(submission),
        Scope::Everything => true,
        Scope::Named(_) => false,
    };
    let roots = Roots::find(scope, &is_in_scope, reporter)?;
    let mut code = Vec::new();
    for root in &roots.to_clean {
        code.push((root, in_stores::frozen_code(root)?));
    }
    let census = Census::take(&roots.all, reporter);

    let named_statuses;
    let runs = if let Scope::Named(jobs) = scope {
        named_statuses = status::of(jobs, reporter);
        named_runs(jobs, &named_statuses, reporter)?
    } else {
        Vec::from_iter(
            census
                .runs()
                .filter(|(run, _)| is_in_scope(&run.submission)),
        )
    };
    let mut items = in_run_dirs(&runs, keep, &Named::by(&census), reporter);

    let needs = Needs::of(&census, &roots.to_clean, &is_in_scope);
    items.extend(needs.spare_submissions(&census, roots.removed.clone())?);
    for (root, mut code) in code {
        let supervisor = executable::place(supervisor, RunRoot::new(root))?;
        code.retain(|item| needs.is_spare(item, root, &supervisor));
        items.extend(code);
    }
    item::measure(&mut items);
    Ok(items)
}

impl Roots {
    fn find(scope: &Scope, is_in_scope: &indexed::Filter, reporter: &dyn Reporter) -> Result<Self> {
        let index = Index::open()?;
        let config = Config::load(&paths::current_dir()?, None, reporter)?;
        let mut roots = Self::default();
        match scope {
            Scope::Named(jobs) => {
                let runs = jobs.iter().filter_map(JobRef::run);
                roots
                    .all
                    .extend(runs.map(|run| paths::real(&run.submission.root)));
            }
            _ => roots.to_clean.extend([paths::real(&config.run_root()?)]),
        }
        let mut removed = Vec::new();
        let entries = index.entries()?;
        let read: Vec<_> = entries
            .par_iter()
            .map(|it| (it.uuid, it.dir(), Entry::submission(it).ok().flatten()))
            .collect();
        for (uuid, dir, submission) in read {
            let Some(root) = dir.as_deref().and_then(RunRoot::of_submission) else {
                continue;
            };
            let root = paths::real(root.path());
            if submission.is_some_and(|it| is_in_scope(&it) && !it.rehearsal) {
                roots.to_clean.insert(root.clone());
            } else if dir.is_some_and(|dir| in_stores::was_removed(&dir, &index)) {
                removed.push((uuid, root.clone()));
            }
            roots.all.insert(root);
        }
        for (uuid, root) in removed {
            let is_wanted = match scope {
                Scope::Project => {
                    roots.to_clean.contains(&root) || root.starts_with(&config.project)
                }
                Scope::Everything => true,
                Scope::Named(_) => false,
            };
            roots.removed.extend(is_wanted.then_some(uuid));
        }
        roots.all.extend(roots.to_clean.iter().cloned());
        Ok(roots)
    }
}

fn named_runs<'a>(
    jobs: &'a [JobRef],
    statuses: &'a [Status],
    reporter: &dyn Reporter,
) -> Result<Vec<(&'a Run, &'a Status)>> {
    let mut runs = Vec::new();
    for (job, status) in jobs.iter().zip(statuses) {
        let id = job.label();
        let Some(run) = job.run().filter(|run| !ownership::is_someone_elses(run)) else {
            fail!(
                "{id} is no run of yours",
                hint = "`slurm-status --all` lists those"
            );
        };
        if census::may_be_live(status) {
            reporter.note(&format!("job {id} has not ended, so all of it stays"));
        }
        runs.push((run, status));
    }
    Ok(runs)
}

fn in_run_dirs(
    runs: &[(&Run, &Status)],
    keep: Option<NonZeroUsize>,
    named: &Named,
    reporter: &dyn Reporter,
) -> Vec<Item> {
    let ended = runs.par_iter().filter(|(run, status)| {
        !census::may_be_live(status) && !ownership::is_someone_elses(run) && run.owns_dir()
    });
    let items = ended.flat_map_iter(|(run, status)| {
        in_runs::spare(run, status.state, keep, named).unwrap_or_else(|failure| {
            reporter.warn(&format!(
                "all of job {} stays: {}",
                Label::of(run),
                error::one_line(&failure)
            ));
            Vec::new()
        })
    });
    items.collect()
}
