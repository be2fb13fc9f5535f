//! Reading the runs in the user's index.

use anyhow::Result;
use rayon::prelude::*;
use slurmline_core::index::{Entry, Index};
use slurmline_core::report::Reporter;
use slurmline_core::run::Run;
use slurmline_core::submission::Submission;
use slurmline_core::{error, manifest, paths};

/// Says whether the runs of a submission are wanted.
pub type Filter<'a> = dyn Fn(&Submission) -> bool + Sync + 'a;

/// The wanted runs, oldest first. A rehearsal is never among them.
///
/// `reporter` is warned of submissions that cannot be read, which are left out.
pub fn runs(is_wanted: &Filter, reporter: &dyn Reporter) -> Result<Vec<Run>> {
    let entries = Index::open()?.entries()?;
    let runs = entries.par_iter().rev().flat_map_iter(|entry| {
        runs_of(entry, is_wanted).unwrap_or_else(|failure| {
            reporter.warn(&error::one_line(&failure));
            Vec::new()
        })
    });
    Ok(runs.collect())
}

/// The filter for the submissions of the working directory's project.
pub fn of_this_project() -> Result<impl Fn(&Submission) -> bool + Sync> {
    let cwd = paths::current_dir()?;
    let root = paths::project_root(&cwd);
    Ok(move |submission: &Submission| {
        if root == cwd {
            // Without git or a config file, a project is wherever its jobs were submitted from,
            // and below.
            cwd.starts_with(&submission.project)
        } else {
            submission.project == root
        }
    })
}

fn runs_of(entry: &Entry, is_wanted: &Filter) -> Result<Vec<Run>> {
    match entry.submission()? {
        Some(submission) if !submission.rehearsal && is_wanted(&submission) => {
            manifest::runs(&submission, entry.id)
        }
        _ => Ok(Vec::new()),
    }
}
