//! The list of the files that were carried into a run.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use anyhow::Result;
use slurmline_core::files;
use slurmline_core::store::RunDir;

use crate::disk;

/// How many directories, from the checkpoint directory up, may be the run directory.
const MAX_LEVELS: usize = 6;

/// What was copied into a run, so that it is not taken for the run's own work.
#[derive(Default)]
pub struct Ledger {
    run_dir: PathBuf,
    /// For each path, relative to the run directory, the time that its copy had.
    times: BTreeMap<PathBuf, i64>,
}

/// The directory of the run that `dir` is in.
pub fn run_dir_around(dir: &Path) -> io::Result<Option<&Path>> {
    for run_dir in dir.ancestors().take(MAX_LEVELS) {
        if disk::is_dir(&RunDir::new(run_dir).meta())? {
            return Ok(Some(run_dir));
        }
    }
    Ok(None)
}

impl Ledger {
    /// The ledger of the run that `dir` is in. It is empty if there is no such run.
    pub fn read(dir: &Path) -> Result<Self> {
        let Some(run_dir) = run_dir_around(dir)? else {
            return Ok(Self::default());
        };
        let times = files::read_json(&RunDir::new(run_dir).carried())?;
        Ok(Self {
            run_dir: run_dir.to_owned(),
            times: times.unwrap_or_default(),
        })
    }

    /// Stores it in its run. That marks the carrying as done.
    pub fn write(&self) -> Result<()> {
        let json = serde_json::to_vec(&self.times)?;
        files::replace(&RunDir::new(&self.run_dir).carried(), json)
    }

    /// The directory of its run.
    pub fn run_dir(&self) -> &Path {
        &self.run_dir
    }

    /// Whether nothing was carried.
    pub fn is_empty(&self) -> bool {
        self.times.is_empty()
    }

    /// Notes that `path` was carried, and was last written at `modified`.
    pub fn add(&mut self, path: &Path, modified: i64) {
        self.times.insert(self.key(path).to_owned(), modified);
    }

    /// Whether something was carried to `path`. It may have been overwritten since.
    pub fn lists(&self, path: &Path) -> bool {
        self.times.contains_key(self.key(path))
    }

    /// Whether `path`, which was last written at `modified`, was carried and not written since.
    pub fn is_copy(&self, path: &Path, modified: i64) -> bool {
        self.times.get(self.key(path)) == Some(&modified)
    }

    fn key<'a>(&self, path: &'a Path) -> &'a Path {
        disk::relative_to(path, &self.run_dir)
    }
}
