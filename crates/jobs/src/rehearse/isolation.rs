//! Whether a job can run somewhere else than in its own run directory.
//!
//! A checkpoint of a rehearsal must never replace a real one, nor be what the real job resumes.

use std::path::{Component, Path, PathBuf};

use anyhow::Result;
use slurmline_checkpoint::Search;
use slurmline_core::job::Job;
use slurmline_core::{fail, paths, placeholder};

/// Fails if the trainer would write to the real job's checkpoints whatever its run directory is.
pub fn check(job: &Job) -> Result<()> {
    if let Some(dir) = &job.options().checkpoint_dir
        && (dir.is_absolute() || dir.components().any(|part| part == Component::ParentDir))
    {
        fail!(
            "--checkpoint-dir {} is outside the run directory, where a rehearsal would write too",
            dir.display(),
            hint = "make it the --run-dir, and give the trainer {{run_dir}} in its place"
        );
    }
    match job.fixed_dir() {
        Some(dir) => check_fixed_dir(job, &dir),
        None => Ok(()),
    }
}

fn check_fixed_dir(job: &Job, dir: &Path) -> Result<()> {
    let real_dir = paths::real(dir);
    let is_inside = |path: &Path| paths::real(path).starts_with(&real_dir);
    if working_dir(job).is_some_and(|cwd| is_inside(&cwd)) {
        fail!(
            "the trainer starts in its --run-dir {}, where a rehearsal would write too",
            dir.display(),
            hint = "use a --run-dir of its own, and give the trainer {{run_dir}} as its output directory"
        );
    }
    if let Some(path) = named_paths(job).iter().find(|path| is_inside(path)) {
        fail!(
            "the job names {} in its --run-dir, where a rehearsal would write too",
            path.display(),
            hint = "write {{run_dir}} in place of the run directory's path"
        );
    }
    // The path may be in a config file of the trainer's, which we cannot see.
    let texts = job.options().texts(&job.spec.command);
    let is_told = texts.flat_map(placeholder::names).any(|it| it == "run_dir");
    if !is_told
        && Search::new(dir, job.options())?
            .inventory()?
            .chosen()
            .is_some()
    {
        fail!(
            "{} has checkpoints, and nothing tells the trainer to write elsewhere in a rehearsal",
            dir.display(),
            hint = "give the trainer {{run_dir}} as its output directory"
        );
    }
    Ok(())
}

/// Where the trainer starts. `None` if that depends on its run directory.
pub fn working_dir(job: &Job) -> Option<PathBuf> {
    match &job.options().chdir {
        Some(dir) => Some(job.spec.cwd.join(filled_in(job, dir)?)),
        None => Some(job.spec.cwd.clone()),
    }
}

/// Every word of the job's command and variables that may be a path, made absolute. Those that
/// depend on the run directory are left out.
pub fn named_paths(job: &Job) -> Vec<PathBuf> {
    let base = working_dir(job);
    let mut named = Vec::new();
    for text in job.options().texts(&job.spec.command) {
        // A path may hold spaces, and the string of `sh -c` holds many words.
        for word in [text].into_iter().chain(text.split_whitespace()) {
            for part in [word].into_iter().chain(word.split('=').skip(1)) {
                let Some(path) = filled_in(job, part.trim_matches(['\'', '"', ';', '>'])) else {
                    continue;
                };
                match &base {
                    _ if path.is_empty() => {}
                    Some(base) => named.push(paths::absolute(&path, base)),
                    None if path.starts_with('/') => named.push(path.into()),
                    None => {}
                }
            }
        }
    }
    named
}

/// `text` with the placeholders that the real job and its rehearsal share. `None` if it has others.
fn filled_in(job: &Job, text: &str) -> Option<String> {
    let value_of = |name: &str| match name {
        "name" => Some(job.name.clone()),
        "code_dir" => Some(paths::text(&job.spec.cwd)),
        "resumed_dir" => Some(paths::text(job.spec.resume.as_ref()?.dir.as_ref()?)),
        _ => job.spec.param(name).map(str::to_owned),
    };
    let mut names = placeholder::names(text);
    if names.any(|name| placeholder::is_reserved(name) && value_of(name).is_none()) {
        return None;
    }
    Some(placeholder::expand(text, value_of))
}
