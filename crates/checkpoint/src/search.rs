//! The questions that can be asked about a job's checkpoints.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use slurmline_core::glob::Pattern;
use slurmline_core::options::Options;
use slurmline_core::report::Reporter;

use crate::inventory::Inventory;
use crate::{finished, repair};

/// Where a job's checkpoints are, and what they are called.
#[derive(Clone, Debug)]
pub struct Search {
    /// The directory to search, with those below it.
    pub dir: PathBuf,
    /// `--checkpoint`. Without it, the conventions of known trainers apply.
    pub pattern: Option<Pattern>,
    /// `--finished`: the file that the trainer writes when it has finished.
    pub finished: Option<Pattern>,
}

impl Search {
    /// The search for the job with these options that runs in `run_dir`.
    pub fn new(run_dir: &Path, options: &Options) -> Result<Self> {
        let dir = match &options.checkpoint_dir {
            Some(dir) => run_dir.join(dir),
            None => run_dir.to_owned(),
        };
        let pattern = options.checkpoint.as_deref().map(Pattern::new);
        let finished = options.finished_glob().map(Pattern::new);
        Ok(Self {
            // This drops any `.` and trailing slash, which would show in every path that is found.
            dir: dir.components().collect(),
            pattern: pattern.transpose()?,
            finished: finished.transpose()?,
        })
    }

    /// Finds the checkpoints, and changes nothing.
    pub fn inventory(&self) -> Result<Inventory> {
        Inventory::take(&self.dir, self.pattern.as_ref())
    }

    /// The complete file or directory that `--finished` matches, if there is one.
    pub fn finished(&self) -> Result<Option<PathBuf>> {
        let Some(pattern) = &self.finished else {
            return Ok(None);
        };
        finished::find(&self.dir, pattern).context("cannot look for the finished file")
    }

    /// Makes the directory safe for a trainer that picks its own checkpoint, and returns what it
    /// holds afterwards. Incomplete checkpoints are moved aside, fixed names are restored, and
    /// broken pointers are rewritten. Each change is reported.
    ///
    /// If no checkpoint is complete, it fails with [`crate::NoCheckpoint::OnlyIncomplete`] and
    /// changes nothing, so that no later start can take the run for a new one.
    pub fn repair(&self, reporter: &dyn Reporter) -> Result<Inventory> {
        let inventory = self.inventory()?;
        if inventory.passed_over.is_empty() {
            return Ok(inventory);
        }
        repair::repair(&self.dir, &inventory, reporter)?;
        self.inventory()
    }
}
