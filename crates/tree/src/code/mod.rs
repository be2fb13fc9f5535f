//! `RUN/code`: a run's own view of a snapshot, in which it can write without touching other runs.
//!
//! Directories are real down to the working directory. Everything else is a link into the
//! snapshot, so the work does not grow with the number of files.

mod layout;
mod plan;
mod python;

use std::path::{Path, PathBuf};

use anyhow::Result;
use slurmline_core::paths;
use slurmline_core::record::Snapshot;
use slurmline_core::store::RunDir;

/// One run's view of a snapshot.
pub struct Code<'a> {
    /// The snapshot that the run sees.
    pub snapshot: &'a Snapshot,
    /// Where it sees it: `RUN/code`.
    pub dir: PathBuf,
    run_dir: PathBuf,
}

impl<'a> Code<'a> {
    /// The view in `run_dir`. It exists only after [`Self::lay_out`].
    pub fn new(snapshot: &'a Snapshot, run_dir: &Path) -> Self {
        Self {
            snapshot,
            dir: RunDir::new(run_dir).code(),
            run_dir: run_dir.to_owned(),
        }
    }

    /// Where a path of the project is in the view. Any other path stays as it is.
    pub fn map(&self, path: &Path) -> PathBuf {
        match path.strip_prefix(&self.snapshot.source) {
            // Collecting drops the trailing slash that joining an empty path leaves.
            Ok(relative) => self.dir.join(relative).components().collect(),
            Err(_) => path.to_owned(),
        }
    }

    /// Redirects an argument of the form `/PATH` or `KEY=/PATH` that names a file of the snapshot
    /// by its place in the project. Returns the text before the path, and the path in the view.
    pub fn redirect(&self, argument: &str) -> Option<(String, PathBuf)> {
        let path_start = if argument.starts_with('/') {
            0
        } else {
            argument.find("=/")? + 1
        };
        let (before, path) = argument.split_at(path_start);
        let mut path = PathBuf::from(path);
        if !path.starts_with(&self.snapshot.source) {
            // The shell's $PWD may reach the project through a link.
            path = path.parent()?.canonicalize().ok()?.join(path.file_name()?);
        }
        let relative = path.strip_prefix(&self.snapshot.source).ok()?;
        if !self.snapshot.path.join(relative).is_file() {
            return None;
        }
        Some((before.to_owned(), self.dir.join(relative)))
    }

    /// Makes the view, or moves it to this snapshot. What the run wrote in it stays.
    ///
    /// The `working_dirs` become real directories, and the `extra_links` lead to the originals.
    /// Both are paths in the project.
    pub fn lay_out(
        &self,
        working_dirs: &[&Path],
        scripts: &[PathBuf],
        extra_links: &[PathBuf],
    ) -> Result<()> {
        let run_dir = RunDir::new(&self.run_dir);
        layout::lay_out(self.snapshot, run_dir, working_dirs, scripts, extra_links)
    }

    /// A `PYTHONPATH` under which the snapshot comes before an editable install of the project.
    pub fn python_path(&self, inherited: &str) -> String {
        let mut entries = Vec::new();
        for mut dir in python::import_dirs(self.snapshot, inherited) {
            if self.is_in_snapshot(&dir) {
                dir = self.map(&dir);
            }
            let entry = paths::text(&dir);
            if !entries.contains(&entry) {
                entries.push(entry);
            }
        }
        entries.join(":")
    }

    /// Whether the snapshot has a copy of this path of the project.
    fn is_in_snapshot(&self, path: &Path) -> bool {
        path.strip_prefix(&self.snapshot.source)
            .is_ok_and(|relative| self.snapshot.path.join(relative).exists())
    }
}
