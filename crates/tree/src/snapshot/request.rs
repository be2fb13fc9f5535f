//! What can be done with a project: list it, take a snapshot of it, or compare it with one.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::thread;

use anyhow::Result;
use slurmline_core::clock;
use slurmline_core::record::{Git, Snapshot};
use slurmline_core::report::Reporter;
use slurmline_core::store::SnapshotStore;

use super::diff::{self, Change};
use super::git::{self, Tracked};
use super::limits::Limits;
use super::listing::{Kind, Listing, NANOSECONDS};
use super::rules::Rules;
use super::{store, walk};

/// All that decides a snapshot.
pub struct Request<'a> {
    /// The project's directory.
    pub source: &'a Path,
    /// The directory that snapshots are kept in.
    pub store: &'a Path,
    /// `--exclude` and `--include`, as lines of an ignore file. They outrank every other rule.
    pub rules: &'a [String],
    /// The most that the snapshot may hold.
    pub limits: Limits,
}

/// A snapshot that is in the store.
pub struct Stored {
    /// What a job's record says about it.
    pub snapshot: Snapshot,
    /// How many regular files it holds.
    pub files: u64,
    /// Their size.
    pub bytes: u64,
    /// It was not in the store before.
    pub is_new: bool,
}

impl Request<'_> {
    /// What a snapshot would hold and leave out. Writes nothing.
    pub fn list(&self) -> Result<Listing> {
        let tracked = OnceLock::from(Tracked::of(self.source));
        let rules = Rules::new(self.source, self.store, self.rules, &tracked)?;
        walk::list(&rules, self.limits)
    }

    /// Takes the snapshot. If the store has one with the same contents, that one is used.
    pub fn take(&self, reporter: &dyn Reporter) -> Result<Stored> {
        let tracked = OnceLock::new();
        let rules = Rules::new(self.source, self.store, self.rules, &tracked)?;
        thread::scope(|scope| {
            scope.spawn(|| tracked.set(Tracked::of(self.source)));

            let listed_at = (clock::now() * NANOSECONDS as f64) as u64;
            let listing = walk::list(&rules, self.limits)?;
            let store = SnapshotStore::new(self.store);
            let describe = |earlier| self.describe(earlier, &listing, &tracked);
            let placed = store::put(self.source, &listing, listed_at, store, describe, reporter)?;
            let snapshot = Snapshot {
                path: store.snapshot(&placed.id),
                id: placed.id,
                source: self.source.to_owned(),
                git: placed.git,
                links: linked_paths(&listing),
                rules: self.rules.to_vec(),
                ..Snapshot::default()
            };
            Ok(Stored {
                snapshot,
                files: listing.files,
                bytes: listing.bytes,
                is_new: placed.is_new,
            })
        })
    }

    /// What git says of the project. `earlier` is what it said when the project last had these
    /// contents. That holds while the commit is the same, which spares a second `stat` of each file.
    fn describe(
        &self,
        earlier: Option<Git>,
        listing: &Listing,
        tracked: &OnceLock<Tracked>,
    ) -> Option<Git> {
        if let Some(earlier) = earlier
            && !leaves_out_tracked_file(listing, tracked.wait())
            && git::is_still_at(self.source, &earlier)
        {
            return Some(earlier);
        }
        let mut git = git::describe(self.source)?;
        git.dirty = git.dirty || has_untracked_file(listing, tracked.wait());
        Some(git)
    }

    /// The files in which the project now differs from the snapshot in the directory `snapshot`.
    pub fn differences(&self, snapshot: &Path) -> Result<BTreeMap<PathBuf, Change>> {
        diff::differences(self.source, self.list()?, snapshot)
    }
}

fn has_untracked_file(listing: &Listing, tracked: &Tracked) -> bool {
    let mut entries = listing.entries.iter();
    entries.any(|entry| !matches!(entry.kind, Kind::Dir) && !tracked.has(&entry.path))
}

/// An edit of such a file changes git's answer, and not the snapshot.
fn leaves_out_tracked_file(listing: &Listing, tracked: &Tracked) -> bool {
    listing.left_out.iter().any(|out| tracked.has(&out.path))
}

/// What the job reaches through links to the originals.
fn linked_paths(listing: &Listing) -> Vec<PathBuf> {
    let linked = listing.left_out.iter().filter(|out| out.exclusion.linked);
    linked.map(|out| out.path.clone()).collect()
}
