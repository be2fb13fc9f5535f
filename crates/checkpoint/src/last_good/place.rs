//! Where a run's checkpoints and their copies are.

use std::io;
use std::path::{Component, Path, PathBuf};

use anyhow::Result;
use slurmline_core::glob::Pattern;
use slurmline_core::store::RunDir;

use super::file_set::{FileSet, Stats};
use super::stored::StoredCopy;
use crate::checkpoint::Checked;
use crate::inventory::Inventory;
use crate::names::{Conventions, Selection};
use crate::stored::Stored;
use crate::{ledger, scan};

/// The copies of one run's checkpoints.
#[derive(Clone, Debug)]
pub struct LastGood {
    run_dir: PathBuf,
    checkpoint_dir: PathBuf,
    pattern: Option<Pattern>,
    pub(super) conventions: Conventions,
}

impl LastGood {
    /// For the checkpoints in `dir`. Their run is in `run_dir` if that is known, else above `dir`.
    pub(crate) fn new(
        dir: &Path,
        run_dir: Option<&Path>,
        pattern: Option<Pattern>,
        conventions: &Conventions,
    ) -> Self {
        // Every scan of `dir` asks the same, and reports the error.
        let run_dir = run_dir.or_else(|| ledger::run_dir_around(dir).ok().flatten());
        Self {
            run_dir: run_dir.unwrap_or(dir).to_owned(),
            checkpoint_dir: dir.to_owned(),
            pattern,
            conventions: conventions.clone(),
        }
    }

    /// Whether the checkpoints are outside the run directory, where later jobs use them too.
    pub fn is_outside_run_dir(&self) -> bool {
        match self.checkpoint_dir.strip_prefix(&self.run_dir) {
            Ok(below) => below.components().any(|part| part == Component::ParentDir),
            Err(_) => true,
        }
    }

    pub(super) fn run_dir(&self) -> RunDir<'_> {
        RunDir::new(&self.run_dir)
    }

    /// The directory that the paths in a copy are relative to. So a run directory can be moved.
    pub(super) fn base(&self) -> &Path {
        if self.is_outside_run_dir() {
            &self.checkpoint_dir
        } else {
            &self.run_dir
        }
    }

    /// The checkpoints as they are, with no copy standing in for any.
    pub(crate) fn originals(&self) -> Result<Inventory> {
        self.take_inventory(false)
    }

    /// Like [`originals`](Self::originals), with the older ones of each family too.
    pub(super) fn all_originals(&self) -> Result<Inventory> {
        self.take_inventory(true)
    }

    /// The originals: the newest of each family, or all.
    pub(crate) fn take_inventory(&self, is_exhaustive: bool) -> Result<Inventory> {
        let stored = Stored::read(&self.checkpoint_dir, Some(&self.run_dir))?;
        let mut context = stored.context(&self.conventions, Selection::of(self.pattern.as_ref()));
        context.is_exhaustive = is_exhaustive;
        Inventory::take(&self.checkpoint_dir, context)
    }

    /// Checks the copy of a checkpoint that is at `path`.
    pub(super) fn check_copy(&self, path: &Path) -> io::Result<Checked> {
        let nothing = Stored::default();
        scan::check_one(path, nothing.context(&self.conventions, Selection::Known))
    }

    /// The latest copy of each checkpoint in the checkpoint directory.
    pub(super) fn copies(&self) -> Result<Vec<StoredCopy>> {
        let mut copies = StoredCopy::latest(self.run_dir())?;
        copies.retain(|copy| self.original(copy).starts_with(&self.checkpoint_dir));
        Ok(copies)
    }

    /// The path of the checkpoint that `copy` was made of.
    pub(super) fn original(&self, copy: &StoredCopy) -> PathBuf {
        self.base().join(copy.contents.checkpoint())
    }

    /// What is now where the files of `copy` were.
    pub(super) fn original_stats(&self, copy: &StoredCopy) -> Result<Stats> {
        Ok(FileSet::list(self.base(), &copy.contents.members)?.stats())
    }
}
