//! Comparing a snapshot with the working tree.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use slurmline_core::config::Config;
use slurmline_core::record::Snapshot;
use slurmline_core::report::Reporter;
use slurmline_core::{fail, paths};
use slurmline_tree::snapshot::Change;

use super::recipe::Recipe;
use crate::lookup::Finder;

/// How a working tree differs from a job's snapshot.
pub struct Differences {
    /// Where the snapshot is.
    pub snapshot: PathBuf,
    /// The files that differ, relative to the project.
    pub changes: BTreeMap<PathBuf, Change>,
}

/// Compares the snapshot of the job that `word` names with the project that `dir` belongs to.
///
/// By default, that is the project which the snapshot was taken of.
pub fn differences(word: &str, dir: Option<&Path>, reporter: &dyn Reporter) -> Result<Differences> {
    let snapshot = snapshot_of(word, reporter)?;
    let recipe = Recipe {
        source: dir.map_or(snapshot.source, paths::project_root),
        store: snapshot.path.parent().unwrap_or(&snapshot.path).to_owned(),
        rules: snapshot.rules,
    };
    let config = Config::load(&recipe.source, None, reporter)?;
    Ok(Differences {
        changes: recipe.request(&config).differences(&snapshot.path)?,
        snapshot: snapshot.path,
    })
}

fn snapshot_of(word: &str, reporter: &dyn Reporter) -> Result<Snapshot> {
    let jobs = Finder::new(reporter).find(word)?;
    if let Some(run) = jobs.first().and_then(|job| job.run())
        && let Some(snapshot) = &run.job.spec.snapshot
    {
        return Ok(snapshot.clone());
    }
    fail!(
        "job {word} has no snapshot",
        hint = "its code was not copied; submit with --snapshot next time"
    );
}
