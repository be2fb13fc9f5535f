//! What a resumed job starts from.

use std::path::{Path, PathBuf};

use anyhow::Result;
use slurmline_checkpoint::{Checkpoint, Search};
use slurmline_core::job::JobSpec;
use slurmline_core::options::Key;
use slurmline_core::record::Resume;
use slurmline_core::report::Reporter;
use slurmline_core::{clock, fail, fresh, paths, usage_error};

use super::old_job::OldJob;
use super::options::ResumeOptions;
use crate::checkpoints;

/// Where the new job's first checkpoint comes from.
pub enum Start<'a> {
    /// The newest complete checkpoint that the old job left.
    Checkpoint(PathBuf),
    /// The old job's `--resume-from`.
    OldResumeFrom(String),
    /// The checkpoint that the old job was itself resumed from.
    OldResume(&'a Resume),
    /// The new job's own `--resume-from`, or else nowhere.
    AsOptionsSay,
}

/// Chooses for the job `new`, which continues `old`. The old checkpoints are in `old_dir`.
pub fn choose<'a>(
    old: &'a OldJob,
    new: &JobSpec,
    old_dir: Option<&PathBuf>,
    old_resume_from: Option<String>,
    options: &ResumeOptions,
    reporter: &dyn Reporter,
) -> Result<Start<'a>> {
    if let Some(dir) = &options.from
        && !fresh::is_dir(dir)
    {
        usage_error!(
            "--from {} is not a directory",
            dir.display(),
            hint = "name the directory that the old job saved in"
        );
    }
    if let Some(dir) = old_dir
        && let Some(checkpoint) = newest_checkpoint(dir, new, reporter)?
    {
        return Ok(Start::Checkpoint(checkpoint));
    }
    if new.options.is_set(Key::ResumeFrom) {
        return Ok(Start::AsOptionsSay);
    }
    // A job that ended before it could copy its first checkpoint passes that on.
    if let Some(source) = old_resume_from
        && !source.is_empty()
    {
        note_inherited(old, reporter);
        return Ok(Start::OldResumeFrom(source));
    }
    if let Some(run) = old.run()
        && let Some(earlier) = &run.job.spec.resume
        && earlier.checkpoint.as_deref().is_some_and(fresh::exists)
        // A job that continued in place has no older directory to fall back on.
        && earlier.dir.as_ref() != Some(&run.dir)
    {
        note_inherited(old, reporter);
        return Ok(Start::OldResume(earlier));
    }
    if options.fresh {
        return Ok(Start::AsOptionsSay);
    }
    fail!(
        "job {} left no checkpoint in {}",
        old.label,
        old_dir.map(|dir| paths::text(dir)).unwrap_or_default(),
        hint = "`slurm-checkpoint {}` says what was passed over; name another with `--checkpoint GLOB`, \
                or start again with `--fresh`",
        old.found.job.quoted_label()
    );
}

fn newest_checkpoint(
    dir: &Path,
    spec: &JobSpec,
    reporter: &dyn Reporter,
) -> Result<Option<PathBuf>> {
    let search = Search::new(dir, &spec.options.parse()?)?;
    let inventory = checkpoints::inventory(&search, reporter)?;
    let Some(chosen) = inventory.chosen() else {
        return Ok(None);
    };
    if !inventory.passed_over.is_empty() {
        reporter.note(&format!("taking {}", with_age(chosen)));
    }
    Ok(Some(chosen.path.clone()))
}

/// All the work of the old job is lost, which the user has to know.
fn note_inherited(old: &OldJob, reporter: &dyn Reporter) {
    if let Some(checkpoint) = old.run().and_then(checkpoints::inherited) {
        reporter.note(&format!(
            "job {} left no complete checkpoint; taking the one that it was given: {}",
            old.label,
            with_age(&checkpoint)
        ));
    }
}

fn with_age(checkpoint: &Checkpoint) -> String {
    let age = clock::brief(clock::now() - checkpoint.time());
    format!("{}, saved {age} ago", checkpoint.path.display())
}
