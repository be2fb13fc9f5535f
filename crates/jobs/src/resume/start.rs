//! What a resumed job starts from.

use std::path::{Path, PathBuf};

use anyhow::Result;
use slurmline_checkpoint::Search;
use slurmline_core::job::JobSpec;
use slurmline_core::options::Key;
use slurmline_core::record::Resume;
use slurmline_core::report::Reporter;
use slurmline_core::{fail, paths, usage_error};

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
        && !dir.is_dir()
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
        return Ok(Start::OldResumeFrom(source));
    }
    if let Some(run) = old.run()
        && let Some(earlier) = &run.job.spec.resume
        && earlier.checkpoint.as_deref().is_some_and(Path::exists)
    {
        return Ok(Start::OldResume(earlier));
    }
    if options.fresh {
        return Ok(Start::AsOptionsSay);
    }
    fail!(
        "job {} left no checkpoint in {}",
        old.label,
        old_dir.map(|dir| paths::text(dir)).unwrap_or_default(),
        hint = "name it with `--checkpoint GLOB`, or start again with `--fresh`"
    );
}

fn newest_checkpoint(
    dir: &Path,
    spec: &JobSpec,
    reporter: &dyn Reporter,
) -> Result<Option<PathBuf>> {
    let search = Search::new(dir, &spec.options.parse()?)?;
    let inventory = checkpoints::inventory(&search, reporter)?;
    Ok(inventory.chosen().map(|chosen| chosen.path.clone()))
}
