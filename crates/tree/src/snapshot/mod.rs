//! Freezing a working tree.

mod cache;
mod git;
mod rules;
mod store;
mod walk;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use anyhow::Result;
use fs_err as fs;
use slurmline_core::clock;
use slurmline_core::record::Snapshot;

use git::Tracked;
use rules::Rules;
pub use rules::is_output;
pub use walk::{Entry, Kind, Listing};

#[derive(Clone, Copy)]
pub struct Limits {
    pub bytes: u64,
    pub files: u64,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            bytes: 2 << 30,
            files: 200_000,
        }
    }
}

pub struct Request<'a> {
    pub source: &'a Path,
    pub store: &'a Path,
    /// Lines as in an ignore file, which outrank every other rule.
    pub rules: &'a [String],
    pub limits: Limits,
}

pub struct Frozen {
    pub snapshot: Snapshot,
    pub files: u64,
    pub bytes: u64,
    pub is_new: bool,
}

impl Request<'_> {
    /// What would be in and out. Writes nothing.
    pub fn list(&self) -> Result<Listing> {
        let tracked = OnceLock::from(Tracked::of(self.source));
        walk::list(
            &Rules::new(self.source, self.store, self.rules, &tracked)?,
            self.limits,
        )
    }

    pub fn freeze(&self) -> Result<Frozen> {
        let tracked = OnceLock::new();
        let rules = Rules::new(self.source, self.store, self.rules, &tracked)?;
        std::thread::scope(|scope| {
            let git = scope.spawn(|| git::describe(self.source));
            scope.spawn(|| tracked.set(Tracked::of(self.source)));
            let listed = (clock::now() * 1e9) as u64;
            let listing = walk::list(&rules, self.limits)?;
            let (id, is_new) = store::put(self.source, &listing, listed, self.store)?;
            let mut git = git.join().expect("describing does not panic");
            if let Some(git) = &mut git {
                let is_untracked = |entry: &Entry| {
                    !matches!(entry.kind, Kind::Dir) && !tracked.wait().has(&entry.path)
                };
                git.dirty |= listing.entries.iter().any(is_untracked);
            }
            let links = listing
                .left_out
                .into_iter()
                .filter(|(_, out)| out.linked)
                .map(|(path, _)| path)
                .collect();
            let (path, source, rules) = (
                self.store.join(&id),
                self.source.to_owned(),
                self.rules.to_vec(),
            );
            let snapshot = Snapshot {
                id,
                path,
                source,
                git,
                links,
                rules,
                ..Snapshot::default()
            };
            Ok(Frozen {
                snapshot,
                files: listing.files,
                bytes: listing.bytes,
                is_new,
            })
        })
    }

    /// How the working tree differs from the snapshot in `frozen`: `A`dded, `D`eleted or `M`odified.
    pub fn differences(&self, frozen: &Path) -> Result<BTreeMap<PathBuf, char>> {
        let mut differences = BTreeMap::new();
        mark_all_deleted(frozen, Path::new(""), &mut differences)?;
        for Entry { path, kind } in self.list()?.entries {
            let (then, now) = (frozen.join(&path), self.source.join(&path));
            let was_there = differences.remove(&path).is_some();
            let is_same = match kind {
                Kind::Dir => !was_there,
                Kind::Link(target) => std::fs::read_link(then).is_ok_and(|old| old == target),
                Kind::File(stat) => {
                    let mode = |file: &std::fs::Metadata| {
                        u64::from(std::os::unix::fs::MetadataExt::mode(file))
                    };
                    then.symlink_metadata()
                        .is_ok_and(|file| file.is_file() && (mode(&file) ^ stat.mode) & 0o100 == 0)
                        && store::hash_file(&then)? == store::hash_file(&now)?
                }
            };
            if !is_same {
                differences.insert(path, if was_there { 'M' } else { 'A' });
            }
        }
        Ok(differences)
    }
}

fn mark_all_deleted(
    root: &Path,
    dir: &Path,
    differences: &mut BTreeMap<PathBuf, char>,
) -> Result<()> {
    for entry in fs::read_dir(root.join(dir))? {
        let entry = entry?;
        if !entry.file_type()?.is_dir() {
            differences.insert(dir.join(entry.file_name()), 'D');
        } else if entry.file_name() != "__pycache__" {
            mark_all_deleted(root, &dir.join(entry.file_name()), differences)?;
        }
    }
    Ok(())
}
