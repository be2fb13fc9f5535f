//! The questions that can be asked about a job's checkpoints.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use slurmline_core::glob::Pattern;
use slurmline_core::options::Options;
use slurmline_core::report::Reporter;

use crate::inventory::Inventory;
use crate::last_good::LastGood;
use crate::names::{Conventions, Selection};
use crate::stored::Stored;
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
    /// The built-in conventions and the user's.
    pub conventions: Conventions,
    /// The directory of the run, if it is known.
    pub run_dir: Option<PathBuf>,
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
            conventions: Conventions::with(&options.convention),
            run_dir: Some(run_dir.components().collect()),
        })
    }

    /// The search in a directory that is not a run's.
    pub fn in_directory(dir: PathBuf, conventions: Conventions) -> Self {
        Self {
            dir,
            pattern: None,
            finished: None,
            conventions,
            run_dir: None,
        }
    }

    /// Finds the newest usable checkpoint of each family, and all that is newer. Changes nothing.
    ///
    /// A damaged checkpoint that has a last good copy is passed over, and the copy is listed.
    pub fn inventory(&self) -> Result<Inventory> {
        self.take(false)
    }

    /// Finds and checks every checkpoint, however old. Changes nothing.
    pub fn full_inventory(&self) -> Result<Inventory> {
        self.take(true)
    }

    /// Stores what `inventory` found in the files that the next attempt may load. From then on, no
    /// search opens one of them while it is unchanged, so whoever does is the trainer.
    ///
    /// It writes nothing if there is no checkpoint.
    pub fn remember_loadable(&self, inventory: &Inventory) -> Result<()> {
        let loadable = inventory.loadable();
        if loadable.is_empty() || self.run_dir.is_none() {
            return Ok(());
        }
        let found = loadable
            .into_iter()
            .map(|file| (file.path.as_path(), file.stat, file.finding.clone()));
        self.stored()?.checker.store(found)
    }

    /// The complete file or directory that `--finished` matches, if there is one.
    pub fn finished(&self) -> Result<Option<PathBuf>> {
        let Some(pattern) = &self.finished else {
            return Ok(None);
        };
        let stored = self.stored()?;
        let context = stored.context(&self.conventions, Selection::Glob(pattern));
        finished::find(&self.dir, context).context("cannot look for the finished file")
    }

    /// Makes the directory safe for a trainer that picks its own checkpoint, and returns what it
    /// holds afterwards. Incomplete checkpoints are moved aside, fixed names are restored, and
    /// broken pointers are rewritten. Each change is reported.
    ///
    /// If no checkpoint is complete, it fails with [`crate::NoCheckpoint::OnlyIncomplete`] and
    /// changes nothing, so that no later start can take the run for a new one.
    pub fn repair(&self, reporter: &dyn Reporter) -> Result<Inventory> {
        let last_good = self.last_good();
        last_good.put_back(reporter)?;
        last_good.restore(reporter)?;
        let inventory = self.inventory()?;
        if inventory.passed_over.is_empty() {
            return Ok(inventory);
        }
        repair::repair(&self.dir, &inventory, reporter)?;
        self.inventory()
    }

    /// Moves all the incomplete checkpoints and broken pointers aside, so that the run is new.
    pub fn start_over(&self, reporter: &dyn Reporter) -> Result<()> {
        repair::move_all_aside(&self.full_inventory()?, reporter)
    }

    /// The last good copies of these checkpoints.
    pub fn last_good(&self) -> LastGood {
        let run_dir = self.run_dir.as_deref();
        LastGood::new(&self.dir, run_dir, self.pattern.clone(), &self.conventions)
    }

    fn take(&self, is_exhaustive: bool) -> Result<Inventory> {
        let last_good = self.last_good();
        let mut inventory = last_good.take_inventory(is_exhaustive)?;
        last_good.stand_in(&mut inventory)?;
        Ok(inventory)
    }

    fn stored(&self) -> Result<Stored> {
        Stored::read(&self.dir, self.run_dir.as_deref())
    }
}
