//! Taking each snapshot once, however many jobs need it.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;

use anyhow::Result;
use indicatif::HumanBytes;
use slurmline_core::config::Config;
use slurmline_core::job::Job;
use slurmline_core::record::Snapshot;
use slurmline_core::report::Reporter;
use slurmline_core::resolve::Location;
use slurmline_core::sharing;
use slurmline_core::store::{DEFAULT_RUN_ROOT, RunRoot};
use slurmline_core::{files, text};
use slurmline_tree::snapshot::Stored;

use super::recipe::Recipe;

/// Takes snapshots, and remembers them.
pub struct SnapshotTaker<'a> {
    reporter: &'a dyn Reporter,
    taken: HashMap<Recipe, Snapshot>,
    /// The snapshots that jobs came with.
    reused: HashSet<PathBuf>,
}

impl<'a> SnapshotTaker<'a> {
    /// `reporter` is told of each snapshot.
    pub fn new(reporter: &'a dyn Reporter) -> Self {
        Self {
            reporter,
            taken: HashMap::new(),
            reused: HashSet::new(),
        }
    }

    /// Gives the job a snapshot, if it asks for one and has none.
    pub fn take_for(&mut self, job: &mut Job, location: &Location) -> Result<()> {
        if let Some(snapshot) = &job.spec.snapshot
            && self.reused.insert(snapshot.path.clone())
        {
            files::mark_used(&snapshot.path);
        }
        if !job.options().snapshot || job.spec.snapshot.is_some() {
            return Ok(());
        }
        let mut recipe = Recipe {
            source: location.config.project.clone(),
            store: sharing::own_dir(RunRoot::new(&location.run_root).snapshots()),
            rules: Vec::new(),
        };
        recipe.leave_out_links(job.options());
        job.spec.snapshot = Some(self.take(recipe, &location.config)?);
        Ok(())
    }

    pub(super) fn take(&mut self, recipe: Recipe, config: &Config) -> Result<Snapshot> {
        if let Some(snapshot) = self.taken.get(&recipe) {
            return Ok(snapshot.clone());
        }
        // The project's own `runs/` is kept out of git by whoever makes it.
        let runs = config.project.join(DEFAULT_RUN_ROOT);
        let makes_runs = recipe.store.starts_with(&runs) && !runs.exists();
        let stored = recipe.request(config).take(self.reporter)?;
        if makes_runs {
            files::hide_from_git(&runs)?;
        }
        self.reporter.note(&describe(&stored));
        self.taken.insert(recipe, stored.snapshot.clone());
        Ok(stored.snapshot)
    }
}

fn describe(stored: &Stored) -> String {
    format!(
        "snapshot {} ({}): {}, {}",
        stored.snapshot.id,
        if stored.is_new { "new" } else { "unchanged" },
        text::count(stored.files as usize, "file"),
        HumanBytes(stored.bytes)
    )
}
