//! Putting together all that can go.

use std::collections::BTreeSet;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::Result;
use rayon::prelude::*;
use slurmline_core::index::Index;
use slurmline_core::report::{Reporter, Silent};
use slurmline_core::run::Run;
use slurmline_core::store::RunRoot;
use slurmline_core::submission::Submission;
use slurmline_core::{error, fail, ownership};
use slurmline_tree::executable;

use super::census::{self, Census};
use super::in_runs;
use super::in_use::InUse;
use super::item::{self, Item};
use super::needs::Needs;
use super::roots::{self, Roots, Scope};
use crate::indexed;
use crate::job_ref::JobRef;
use crate::label::Label;
use crate::status::{self, Status};

/// What a clean has found, and what it needs to remove that safely.
pub struct Plan {
    roots: BTreeSet<PathBuf>,
    in_use: InUse,
    /// The [`submit_times`] from before `in_use` was read.
    known_submits: Vec<Option<SystemTime>>,
}

impl Plan {
    /// Finds all that can go, in an order in which it can be removed. Nothing is changed.
    ///
    /// `supervisor` is the installed `slurm-run`.
    pub fn new(
        scope: &Scope,
        keep: Option<NonZeroUsize>,
        supervisor: &Path,
        reporter: &dyn Reporter,
    ) -> Result<(Self, Vec<Item>)> {
        let is_of_project = indexed::of_this_project()?;
        let is_in_scope = |submission: &Submission| match scope {
            Scope::Project => is_of_project(submission),
            Scope::Everything => true,
            Scope::Named(_) => false,
        };
        let roots = Roots::find(scope, &is_in_scope, reporter)?;
        let mut code = Vec::new();
        for root in &roots.to_clean {
            code.push((root, roots::frozen_code(root)?));
        }
        let known_submits = submit_times(&roots.all)?;
        let census = Census::take(&roots.all, reporter);
        let in_use = InUse::by(&census);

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
        let mut items = in_run_dirs(&runs, keep, reporter);
        items.retain(|item| !in_use.includes(item));

        let needs = Needs::of(&census, &roots.to_clean, &is_in_scope);
        items.extend(needs.spare_submissions(&census, roots.removed.clone())?);
        for (root, mut code) in code {
            let supervisor = executable::place(supervisor, RunRoot::new(root))?;
            code.retain(|item| needs.is_spare(item, root, &supervisor));
            items.extend(code);
        }
        item::measure(&mut items);
        Ok((
            Self {
                roots: roots.all,
                in_use,
                known_submits,
            },
            items,
        ))
    }

    /// Removes one of its items. False if a job has begun to use that since it was found.
    pub fn remove(&mut self, item: &Item) -> Result<bool> {
        if item.run_dir.is_some() && submit_times(&self.roots)? != self.known_submits {
            self.roots
                .extend(Roots::find(&Scope::Everything, &|_| false, &Silent)?.all);
            self.known_submits = submit_times(&self.roots)?;
            self.in_use = InUse::by(&Census::take(&self.roots, &Silent));
        }
        Ok(!self.in_use.includes(item) && item.remove()?)
    }
}

/// Times that change whenever the user submits a job, or anyone does in `roots`.
fn submit_times(roots: &BTreeSet<PathBuf>) -> Result<Vec<Option<SystemTime>>> {
    let stores = roots.iter().map(|root| RunRoot::new(root).store());
    let dirs = stores.chain([Index::open()?.files().jobs()]);
    Ok(dirs.map(|dir| item::last_use(&dir)).collect())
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

    reporter: &dyn Reporter,
) -> Vec<Item> {
    let ended = runs.par_iter().filter(|(run, status)| {
        !census::may_be_live(status) && !ownership::is_someone_elses(run) && run.owns_dir()
    });
    let items = ended.flat_map_iter(|(run, status)| {
        in_runs::spare(run, status.state, keep).unwrap_or_else(|failure| {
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
