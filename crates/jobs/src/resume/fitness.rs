//! Which jobs may be resumed.

use std::path::{Path, PathBuf};

use anyhow::Result;
use slurmline_core::history::State;
use slurmline_core::index::Index;
use slurmline_core::run::Run;
use slurmline_core::{fail, paths, submission};

use super::old_job::OldJob;
use super::options::ResumeOptions;
use crate::job_ref::JobRef;
use crate::label::Label;

/// Fails if resuming the job, which is in `state`, is impossible or probably a mistake.
pub fn check(old: &OldJob, state: State, options: &ResumeOptions) -> Result<()> {
    let id = &old.label;
    if state.is_live() {
        fail!(
            "job {id} is still {state}",
            hint = "wait for it, or end it with `slurm-cancel --save {}`",
            old.found.job.quoted_label()
        );
    }
    if matches!(old.found.job, JobRef::Done(_)) {
        fail!(
            "{id} was finished before it was submitted",
            hint = "to go on training there, submit it without --finished or --until"
        );
    }
    if options.force {
        return Ok(());
    }
    if state == State::Finished {
        fail!(
            "job {id} has finished",
            hint = "--force continues it anyway"
        );
    }
    if let Some(run) = old.run()
        && !options.name_only
    {
        check_environment(run)?;
    }
    if let Some(successor) = successor_of(old) {
        fail!(
            "job {id} has already been resumed as job {successor}",
            hint = "resume that one, or make a second branch with --force"
        );
    }
    Ok(())
}

/// The new job gets its Python environment from this shell, even if a hand-written script
/// activated the old job's.
fn check_environment(run: &Run) -> Result<()> {
    let old = run.submission.environment.as_deref();
    let active = submission::active_environment();
    let active = active.as_deref();
    if old.map(real_path) != active.map(real_path) {
        fail!(
            "job {} had the Python environment {}, and the active one is {}",
            Label::of(run),
            name_of_environment(old),
            name_of_environment(active),
            hint = "activate the same one, or pass --force"
        );
    }
    Ok(())
}

fn real_path(dir: &Path) -> PathBuf {
    dir.canonicalize().unwrap_or_else(|_| dir.to_owned())
}

fn name_of_environment(dir: Option<&Path>) -> String {
    dir.map_or("none".to_owned(), paths::text)
}

/// The id of a job that continues this one already.
fn successor_of(old: &OldJob) -> Option<String> {
    let key = old.key();
    if let Ok(index) = Index::open()
        && let Some(id) = index.resumed_as(&key)
    {
        return Some(id);
    }
    // A fixed directory may also have been continued by submitting to it again.
    match Run::open(&old.run()?.dir) {
        Ok(Some(owner)) if owner.key() != key => Some(Label::of(&owner).to_string()),
        _ => None,
    }
}
