//! What `slurm-snapshot` does to records.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use slurmline_core::config::Config;
use slurmline_core::input::Budget;
use slurmline_core::paths;
use slurmline_core::record::{Record, Snapshot};
use slurmline_core::report::Reporter;
use slurmline_core::resolve::{Layering, Overrides};
use slurmline_core::sharing;
use slurmline_core::store::RunRoot;
use slurmline_tree::snapshot::Listing;

use super::recipe::Recipe;
use super::taker::SnapshotTaker;
use crate::cargo;

/// How the snapshots of records are taken.
pub struct SnapshotOptions {
    /// A directory of the project, with no symbolic link in it. By default, each record's `cwd`.
    pub dir: Option<PathBuf>,
    /// Where snapshots are kept. By default, in each record's run root.
    pub store: Option<PathBuf>,
    /// Patterns for what to leave out.
    pub exclude: Vec<String>,
    /// Patterns for what to copy, whatever would leave it out.
    pub include: Vec<String>,
    /// Where those patterns start that are relative paths.
    pub cwd: PathBuf,
    /// The profiles and the config file, and the flags, which go into the records.
    pub overrides: Overrides,
}

/// Gives each record a snapshot of its project as it is now, in place of any that it had.
pub fn add_to_records(
    records: &mut [Record],
    options: &SnapshotOptions,
    reporter: &dyn Reporter,
) -> Result<()> {
    let mut layering = Layering::new(&options.overrides, cargo::manifest_of, reporter);
    let mut taker = SnapshotTaker::new(reporter);
    let mut budget = Budget::default();
    for record in records {
        let (recipe, config) = prepare(record, options, &mut layering)?;
        record.snapshot = Some(taker.take(recipe, &config)?);
        budget.add_job(record.size())?;
    }
    Ok(())
}

/// Lists what the record's snapshot would hold and leave out. It writes nothing.
pub fn list(
    mut record: Record,
    options: &SnapshotOptions,
    reporter: &dyn Reporter,
) -> Result<Listing> {
    let mut layering = Layering::new(&options.overrides, cargo::manifest_of, reporter);
    let (recipe, config) = prepare(&mut record, options, &mut layering)?;
    recipe.request(&config).list()
}

/// Makes the record ready for a new snapshot, and works out what that has to be.
fn prepare(
    record: &mut Record,
    options: &SnapshotOptions,
    layering: &mut Layering,
) -> Result<(Recipe, Arc<Config>)> {
    let earlier = record.snapshot.take().unwrap_or_default();
    let source = paths::project_root(options.dir.as_ref().unwrap_or(&record.cwd));
    if !record.cwd.starts_with(&source) {
        let usual = options.dir.as_ref().unwrap_or(&source);
        record.cwd = same_place_in(&source, &record.cwd, &earlier).unwrap_or(usual.clone());
    }
    record.options.overlay(&options.overrides.flags.layer);
    let layered = layering.combine(&record.cwd, &record.options, record.resume.as_ref())?;

    let store = match &options.store {
        Some(store) => store.clone(),
        None => sharing::own_dir(RunRoot::new(&layered.run_root()?).snapshots()),
    };
    let mut rules = earlier.rules;
    for pattern in &options.exclude {
        rules.push(as_rule(pattern, &options.cwd, &source));
    }
    for pattern in &options.include {
        rules.push(format!("!{}", as_rule(pattern, &options.cwd, &source)));
    }
    let mut recipe = Recipe {
        source,
        store,
        rules,
    };
    recipe.leave_out_links(&layered.in_force.parse()?);
    Ok((recipe, layered.config.clone()))
}

/// The directory of the project at `source` that is what `cwd` was in the earlier snapshot's.
fn same_place_in(source: &Path, cwd: &Path, earlier: &Snapshot) -> Option<PathBuf> {
    if earlier.source.as_os_str().is_empty() {
        return None;
    }
    let relative = cwd.strip_prefix(&earlier.source).ok()?;
    Some(source.join(relative))
}

/// The pattern as a line of an ignore file at `source`. It may be a path as a shell completes it.
fn as_rule(pattern: &str, cwd: &Path, source: &Path) -> String {
    let path_starts = ["./", "../", "/"];
    if path_starts.iter().any(|start| pattern.starts_with(start))
        && let Ok(relative) = paths::absolute(pattern, cwd).strip_prefix(source)
    {
        return format!("/{}", relative.display());
    }
    pattern.to_owned()
}
