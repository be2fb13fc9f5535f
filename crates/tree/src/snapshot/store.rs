//! Putting a listed project into the store, unless it is there already.

use std::io;
use std::path::{Path, PathBuf};
use std::thread;
use std::time::Duration;

use anyhow::Result;
use blake3::Hash;
use fs_err as fs;
use rayon::prelude::*;
use slurmline_core::record::Git;
use slurmline_core::report::Reporter;
use slurmline_core::store::{self, SnapshotStore};
use slurmline_core::{files, sharing};

use super::access;
use super::build::{self, Previous};
use super::cache::{self, Cache, Header};
use super::hash::{hash_file, snapshot_id};
use super::listing::{Kind, Listing};
use crate::key;
use crate::progress::Progress;

const PROJECT_KEY_DIGITS: usize = 16;
/// A half-built snapshot of this age belongs to no running process.
const ABANDONED_AFTER: Duration = Duration::from_secs(24 * 60 * 60);

/// A snapshot in the store.
pub struct Placed {
    /// Its name there.
    pub id: String,
    /// It was not there before.
    pub is_new: bool,
    /// What git says of the project.
    pub git: Option<Git>,
}

/// Finds or builds the snapshot of the project at `source`. `listed_at` is when its `listing`
/// began, in nanoseconds since the epoch.
///
/// `ask_git` is given its last answer if the project has not changed since.
pub fn put(
    source: &Path,
    listing: &Listing,
    listed_at: u64,
    store: SnapshotStore,
    ask_git: impl FnOnce(Option<Git>) -> Option<Git> + Send,
    reporter: &dyn Reporter,
) -> Result<Placed> {
    let mut project = Project {
        source,
        listing,
        listed_at,
        store,
        cache_path: store.cache(&key::of_path(source, PROJECT_KEY_DIGITS)),
        hashes: vec![None; listing.entries.len()],
    };
    let cache_bytes = fs::read(&project.cache_path).unwrap_or_default();
    let cache = Cache::decode(&cache_bytes);

    // With no cache, the files are hashed while they are copied, so that each is read only once.
    let mut previous = None;
    if let Some(cache) = &cache {
        let files_read = project.fill_hashes(cache)?;
        let id = snapshot_id(&listing.entries, &project.hashes);
        files::mark_used(&store.snapshot(&id));
        if store.snapshot(&id).is_dir() {
            let is_unchanged = id == cache.header.snapshot_id;
            let git = ask_git(if is_unchanged {
                cache.header.git.clone()
            } else {
                None
            });
            let placed = Placed {
                id,
                is_new: false,
                git,
            };
            if files_read > 0 || !is_unchanged || placed.git != cache.header.git {
                project.write_cache(&placed)?;
            }
            access::restrict_dirs(source, &store.snapshot(&placed.id), &listing.entries)?;
            return Ok(placed);
        }
        previous = Previous::open(&store.snapshot(cache.header.snapshot_id), cache);
    }

    if let Some(parent) = store.path().parent()
        && parent.ends_with(store::STORE_DIR)
    {
        files::create_ignored(parent)?;
        sharing::share_like_parent(parent);
    }
    files::create_ignored(store.path())?;
    remove_stale(store.path());
    let temporary = store::temporary_sibling(&project.cache_path);
    let (built, git) = thread::scope(|scope| {
        let asking = scope.spawn(|| ask_git(None));
        let built = project.build_and_rename(&temporary, previous, reporter);
        (built, asking.join().expect("asking git does not panic"))
    });
    files::remove(&temporary)?;
    let (id, is_new) = built?;
    let placed = Placed { id, is_new, git };
    project.write_cache(&placed)?;
    Ok(placed)
}

/// A listed project on its way into the store.
struct Project<'a> {
    source: &'a Path,
    listing: &'a Listing,
    listed_at: u64,
    store: SnapshotStore<'a>,
    cache_path: PathBuf,
    /// For each entry of the listing, its hash if it is a file and that is known.
    hashes: Vec<Option<Hash>>,
}

impl Project<'_> {
    /// Takes each file's hash from `cache`, or else reads the file. Returns how many were read.
    fn fill_hashes(&mut self, cache: &Cache) -> io::Result<usize> {
        let mut unknown = Vec::new();
        for (entry, hash) in self.listing.entries.iter().zip(&mut self.hashes) {
            if let Kind::File(stat) = &entry.kind {
                *hash = cache.hash(&entry.path, stat);
                if hash.is_none() {
                    unknown.push((entry, hash));
                }
            }
        }
        let count = unknown.len();
        unknown.into_par_iter().try_for_each(|(entry, hash)| {
            *hash = Some(hash_file(&self.source.join(&entry.path))?);
            io::Result::Ok(())
        })?;
        Ok(count)
    }

    /// Builds the snapshot in `temporary`, and renames that to its id. Returns the id, and whether it
    /// is new to the store.
    fn build_and_rename(
        &mut self,
        temporary: &Path,
        previous: Option<Previous>,
        reporter: &dyn Reporter,
    ) -> Result<(String, bool)> {
        let entries = &self.listing.entries;
        let activity = format!("copying {}", self.source.display());
        let progress = Progress::start(&activity, self.listing.bytes, reporter);
        build::build(
            self.source,
            temporary,
            entries,
            &mut self.hashes,
            previous,
            &progress,
        )?;

        let id = snapshot_id(entries, &self.hashes);
        let path = self.store.snapshot(&id);
        files::mark_used(&path);
        match fs::rename(temporary, &path) {
            Ok(()) => Ok((id, true)),
            // Another process was faster, or the snapshot was there and its cache was not.
            Err(_) if path.is_dir() => {
                access::restrict_dirs(self.source, &path, entries)?;
                Ok((id, false))
            }
            Err(error) => Err(error.into()),
        }
    }

    fn write_cache(&self, placed: &Placed) -> Result<()> {
        let header = Header {
            snapshot_id: &placed.id,
            git: placed.git.clone(),
            listed_at: self.listed_at,
            file_count: self.listing.files,
        };
        let bytes = cache::encode(&header, &self.listing.entries, &self.hashes)?;
        files::replace_private(&self.cache_path, bytes)
    }
}

/// Removes what killed processes left half-built. What cannot be removed now is tried next time.
fn remove_stale(store: &Path) {
    let Ok(entries) = fs::read_dir(store) else {
        return;
    };
    for entry in entries.flatten() {
        if store::is_temporary_name(&entry.file_name()) && age(&entry) > Some(ABANDONED_AFTER) {
            let _ = files::remove(&entry.path());
        }
    }
}

fn age(entry: &fs::DirEntry) -> Option<Duration> {
    let modified = entry.metadata().ok()?.modified().ok()?;
    modified.elapsed().ok()
}
