//! Whether a job that runs a snapshot will find what its command names.

use std::collections::HashSet;
use std::path::Path;

use anyhow::Result;
use slurmline_core::job::{Job, Program};
use slurmline_core::record::Snapshot;
use slurmline_core::report::Reporter;
use slurmline_core::{fail, paths, placeholder, usage_error};
use slurmline_tree::snapshot::is_output;

use super::program::{ProgramChecker, as_seen_by};
use super::warnings::Warnings;

const CONFIG_EXTENSIONS: [&str; 7] = ["yaml", "yml", "json", "toml", "gin", "cfg", "ini"];

/// What may stand between the paths inside one argument, such as the string of `bash -c`.
const PATH_SEPARATORS: [char; 6] = [' ', '=', ';', '"', '\'', '\n'];

/// Checks one job after another, once their snapshots have been taken.
pub struct SnapshotChecker<'a> {
    warnings: Warnings<'a>,
    programs: ProgramChecker,
    /// The values of the arguments that have been looked at.
    values: HashSet<String>,
}

/// A word of a command, taken as the name of a file.
struct Argument<'a> {
    word: &'a str,
    /// What follows the `=` of `--name=value`, or else all of the word.
    value: &'a str,
    /// The value as an absolute path.
    path: &'a Path,
}

impl<'a> SnapshotChecker<'a> {
    /// Warnings go to `reporter`.
    pub fn new(reporter: &'a dyn Reporter) -> Self {
        Self {
            warnings: Warnings::new(reporter),
            programs: ProgramChecker::default(),
            values: HashSet::new(),
        }
    }

    /// Checks the job against its snapshot, if it has one.
    pub fn check(&mut self, job: &Job) -> Result<()> {
        let Some(snapshot) = &job.spec.snapshot else {
            return Ok(());
        };
        check_fits(job, snapshot)?;
        if job.options().cargo_target().is_none() && job.options().script.is_none() {
            self.programs.check(job, &Program::of(&job.spec.command))?;
        }
        for word in job.spec.command.iter().skip(1) {
            let word = placeholder::expand(word, |name| job.spec.param(name).map(String::from));
            self.check_argument(&word, job, snapshot);
        }
        Ok(())
    }

    fn check_argument(&mut self, word: &str, job: &Job, snapshot: &Snapshot) {
        let value = word.split_once('=').map_or(word, |(_, value)| value);
        if value.is_empty() || !self.values.insert(value.to_owned()) {
            return;
        }
        let path = &paths::absolute(value, &job.spec.cwd);
        let argument = Argument { word, value, path };
        if let Some(relative) = argument.original_that_it_names(snapshot) {
            self.warnings.warn(&format!(
                "{} is the original and not the snapshot's copy; use a relative path or \
                 {{code_dir}}",
                snapshot.source.join(relative).display()
            ));
        } else if path.exists() && !argument.is_seen_by(job, snapshot) && !is_output_dir(path) {
            self.warnings.warn(&format!(
                "the job will not see `{value}`, which is not in the snapshot; use --link or an \
                 absolute path"
            ));
        } else if is_config_file(path) && relative_if_copied(path, snapshot).is_none() {
            self.warnings.warn(&format!(
                "the config `{value}` is not in the snapshot: an edit to it will reach the job"
            ));
        }
    }
}

impl<'a> Argument<'a> {
    /// An absolute path in the argument that leads to the working tree, although the snapshot has
    /// a copy. It is returned relative to the project.
    fn original_that_it_names(&self, snapshot: &Snapshot) -> Option<&'a Path> {
        for piece in self.word.split(PATH_SEPARATORS) {
            // A file's path is changed to its copy's when the job starts, but only if the path is
            // all of the value.
            if piece == self.value && self.path.is_file() {
                continue;
            }
            if let Some(relative) = relative_if_copied(Path::new(piece), snapshot) {
                return Some(relative);
            }
        }
        None
    }

    fn is_seen_by(&self, job: &Job, snapshot: &Snapshot) -> bool {
        if self.value.starts_with('/') {
            return true;
        }
        self.path.starts_with(&snapshot.source) && as_seen_by(job, self.path).exists()
    }
}

/// The snapshot exists, and is of the project that the job's paths are in.
fn check_fits(job: &Job, snapshot: &Snapshot) -> Result<()> {
    if !snapshot.path.is_dir() {
        fail!(
            "the snapshot {} does not exist",
            snapshot.path.display(),
            hint = "pipe the record through `slurm-snapshot -` to copy today's code"
        );
    }
    if !job.spec.cwd.starts_with(&snapshot.source) {
        fail!(
            "the job starts in {}, but its snapshot is of {}",
            job.spec.cwd.display(),
            snapshot.source.display(),
            hint = "take the snapshot from inside the project"
        );
    }
    for link in &job.options().link {
        if !link.starts_with(&snapshot.source) {
            usage_error!(
                "--link {} is outside the project",
                link.display(),
                hint = "name it by its absolute path, which needs no link"
            );
        }
    }
    Ok(())
}

/// `path` relative to the project, if the snapshot has a copy of it.
fn relative_if_copied<'a>(path: &'a Path, snapshot: &Snapshot) -> Option<&'a Path> {
    let relative = path.strip_prefix(&snapshot.source).ok()?;
    snapshot.path.join(relative).exists().then_some(relative)
}

/// A trainer makes its output directory itself, so the job does not need the original.
fn is_output_dir(path: &Path) -> bool {
    path.file_name().is_some_and(is_output) && path.is_dir()
}

fn is_config_file(path: &Path) -> bool {
    let extension = path.extension().unwrap_or_default();
    CONFIG_EXTENSIONS.iter().any(|known| extension == *known) && path.is_file()
}
