//! Checking files without opening those that a running attempt may load.
//!
//! inotify does not say who opened a file, so a look by one of our programs would count as the
//! trainer's load. What was found before the attempt is stored, and holds while a file is unchanged.

use std::collections::BTreeMap;
use std::fs::Metadata;
use std::io;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use slurmline_core::store::RunDir;
use slurmline_core::{files, fresh, paths};

use super::file::check_file;
use super::open_file::Finding;
use crate::disk;

/// What shows whether a file has changed.
#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize, PartialEq, Eq)]
pub struct Stat {
    pub size: u64,
    /// In nanoseconds since the epoch.
    pub modified: i64,
}

#[derive(Deserialize, Serialize)]
struct Stored {
    #[serde(flatten)]
    stat: Stat,
    verdict: Finding,
}

/// Checks the files of one run.
#[derive(Default)]
pub struct Checker {
    run_dir: PathBuf,
    /// By path, relative to the run directory if it is in there.
    stored: BTreeMap<String, Stored>,
}

impl From<&Metadata> for Stat {
    fn from(metadata: &Metadata) -> Self {
        Self {
            size: metadata.len(),
            modified: disk::modified(metadata),
        }
    }
}

impl Checker {
    /// Reads what is stored in `run_dir`. If that is damaged, the files are opened again.
    pub fn of_run(run_dir: &Path) -> io::Result<Self> {
        let json = disk::if_present(fresh::read(&RunDir::new(run_dir).checked()))?;
        let stored = json.and_then(|json| serde_json::from_slice(&json).ok());
        Ok(Self {
            run_dir: run_dir.to_owned(),
            stored: stored.unwrap_or_default(),
        })
    }

    /// Checks the regular file at `path`, which has `stat`.
    pub fn check(&self, path: &Path, stat: Stat) -> io::Result<Finding> {
        match self.stored.get(&self.key(path)) {
            Some(stored) if stored.stat == stat => Ok(stored.verdict.clone()),
            _ => check_file(path),
        }
    }

    /// Stores what was found in these files, in place of all that was stored before.
    pub fn store<'a>(&self, found: impl Iterator<Item = (&'a Path, Stat, Finding)>) -> Result<()> {
        let mut all = BTreeMap::new();
        for (path, stat, verdict) in found {
            all.insert(self.key(path), Stored { stat, verdict });
        }
        let path = RunDir::new(&self.run_dir).checked();
        files::replace(&path, serde_json::to_vec(&all)?)
    }

    /// Stores a verdict that the file's own bytes do not show. It holds while the file has `stat`.
    pub fn add(&mut self, path: &Path, stat: Stat, verdict: Finding) -> Result<()> {
        self.stored.insert(self.key(path), Stored { stat, verdict });
        let path = RunDir::new(&self.run_dir).checked();
        files::replace(&path, serde_json::to_vec(&self.stored)?)
    }

    fn key(&self, path: &Path) -> String {
        paths::text(disk::relative_to(path, &self.run_dir))
    }
}
