//! The run roots that a clean looks at, and what their stores hold.

use std::collections::{BTreeSet, HashSet};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use rayon::prelude::*;
use slurmline_core::config::Config;
use slurmline_core::index::{Entry, Index};
use slurmline_core::report::Reporter;
use slurmline_core::store::RunRoot;
use slurmline_core::{files, fresh, paths, sharing};
use uuid::Uuid;

use super::item::{self, Item, Kind};
use crate::indexed;
use crate::job_ref::JobRef;

/// Anything in a store with a shorter name is not ours.
const MIN_HASH_DIGITS: usize = 16;

/// Where to clean.
pub enum Scope {
    /// In the run roots and the runs of the working directory's project.
    Project,
    /// In all of the user's.
    Everything,
    /// Only in the directories of these jobs.
    Named(Vec<JobRef>),
}

/// The run roots that the user's index knows. All are real paths.
#[derive(Default)]
pub struct Roots {
    pub all: BTreeSet<PathBuf>,
    pub to_clean: BTreeSet<PathBuf>,
    /// The submissions in those whose directories have been removed.
    pub removed: HashSet<Uuid>,
}

impl Roots {
    pub fn find(
        scope: &Scope,
        is_in_scope: &indexed::Filter,
        reporter: &dyn Reporter,
    ) -> Result<Self> {
        let index = Index::open()?;
        let config = Config::load(&paths::current_dir()?, None, reporter)?;
        let mut roots = Self::default();
        match scope {
            Scope::Named(jobs) => {
                let runs = jobs.iter().filter_map(JobRef::run);
                roots
                    .all
                    .extend(runs.map(|run| paths::real(&run.submission.root)));
            }
            _ => roots.to_clean.extend([paths::real(&config.run_root()?)]),
        }
        let mut removed = Vec::new();
        let entries = index.entries()?;
        let read: Vec<_> = entries
            .par_iter()
            .map(|it| (it.uuid, it.dir(), Entry::submission(it).ok().flatten()))
            .collect();
        for (uuid, dir, submission) in read {
            let Some(root) = dir.as_deref().and_then(RunRoot::of_submission) else {
                continue;
            };
            let root = paths::real(root.path());
            if submission.is_some_and(|it| is_in_scope(&it) && !it.rehearsal) {
                roots.to_clean.insert(root.clone());
            } else if dir.is_some_and(|dir| was_removed(&dir, &index)) {
                removed.push((uuid, root.clone()));
            }
            roots.all.insert(root);
        }
        for (uuid, root) in removed {
            let is_wanted = match scope {
                Scope::Project => {
                    roots.to_clean.contains(&root) || root.starts_with(&config.project)
                }
                Scope::Everything => true,
                Scope::Named(_) => false,
            };
            if is_wanted {
                roots.removed.insert(uuid);
            }
        }
        roots.all.extend(roots.to_clean.iter().cloned());
        Ok(roots)
    }
}

/// The user's snapshots and program copies in `root`, needed or not.
///
/// They are listed before the jobs are read. So one that a submit takes up meanwhile is either
/// seen to be needed, or is marked as used later than this.
pub fn frozen_code(root: &Path) -> Result<Vec<Item>> {
    let root = RunRoot::new(root);
    let mut items = Vec::new();
    for (kind, dir) in [
        (Kind::Snapshot, root.snapshots()),
        (Kind::Program, root.programs()),
    ] {
        for path in files::list(&sharing::own_dir(dir))? {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            let is_hash =
                name.len() >= MIN_HASH_DIGITS && name.chars().all(|it| it.is_ascii_hexdigit());
            if is_hash && path.is_dir() && !path.is_symlink() {
                items.push(Item {
                    used_at: item::last_use(&path),
                    ..Item::new(kind, path)
                });
            }
        }
    }
    Ok(items)
}

/// Whether the submission directory `dir` has been removed, and is not merely on a file system that
/// this host has not mounted.
fn was_removed(dir: &Path, index: &Index) -> bool {
    let device = |path: &Path| path.metadata().ok().map(|it| it.dev());
    let nearest = paths::existing(dir);
    matches!(files::optional(fresh::symlink_metadata(dir)), Ok(None))
        && (Some(nearest) == dir.parent() || device(nearest) == device(index.files().path()))
}
