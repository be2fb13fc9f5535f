//! Listing a project.
//!
//! The walk is written by hand because it sets the speed of an unchanged snapshot. It runs in
//! parallel, makes one `stat` for each file that is in and none for the others, and finds ignore
//! files and environments in a directory's listing where a library would ask for each by name.

use std::ffi::{OsStr, OsString};
use std::fs::{self, DirEntry};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, PoisonError};

use anyhow::{Context, Result};
use rayon::prelude::*;
use slurmline_core::files::optional;

use super::ignore_files::IgnoreFiles;
use super::limits::Limits;
use super::listing::{Entry, Exclusion, Kind, LeftOut, Listing, Reason, Stat};
use super::rules::{Item, Rules, Verdict};
use crate::link;

/// Lists the project that `rules` are for. Fails as soon as it is over a limit.
pub fn list(rules: &Rules, limits: Limits) -> Result<Listing> {
    let walk = Walk {
        rules,
        limits,
        files: AtomicU64::new(0),
        bytes: AtomicU64::new(0),
        left_out: Mutex::default(),
    };
    let root = Dir {
        path: PathBuf::new(),
        exclusion: None,
    };
    let entries = walk.directory(&root, &IgnoreFiles::of_repository(rules.root)?)?;

    let left_out = walk.left_out.into_inner();
    let mut left_out = left_out.unwrap_or_else(PoisonError::into_inner);
    left_out.sort_by(|a, b| a.path.cmp(&b.path));
    let listing = Listing {
        entries,
        left_out,
        files: walk.files.into_inner(),
        bytes: walk.bytes.into_inner(),
    };
    limits.check(rules.root, &listing)?;
    Ok(listing)
}

/// What the threads of a walk share.
struct Walk<'a> {
    rules: &'a Rules<'a>,
    limits: Limits,
    files: AtomicU64,
    bytes: AtomicU64,
    left_out: Mutex<Vec<LeftOut>>,
}

/// A directory that is to be listed.
struct Dir {
    /// Relative to the project.
    path: PathBuf,
    /// Why it is partly out, if it is.
    exclusion: Option<Exclusion>,
}

/// The entries of one directory, ordered by name.
#[derive(Default)]
struct Children(Vec<(OsString, DirEntry)>);

impl Children {
    fn read(dir: &Path) -> io::Result<Self> {
        let mut children = Vec::new();
        for entry in fs::read_dir(dir)? {
            let entry = entry?;
            children.push((entry.file_name(), entry));
        }
        children.sort_unstable_by(|(a, _), (b, _)| a.cmp(b));
        Ok(Self(children))
    }

    fn has(&self, name: &str) -> bool {
        self.0
            .binary_search_by(|(child, _)| child.as_os_str().cmp(OsStr::new(name)))
            .is_ok()
    }
}

impl Walk<'_> {
    /// The entry of `dir` itself and those of all that is in it. Nothing if all of that is out.
    fn directory(&self, dir: &Dir, outer: &IgnoreFiles) -> Result<Vec<Entry>> {
        let is_root = dir.path.as_os_str().is_empty();
        let absolute = self.rules.root.join(&dir.path);
        let children = optional(Children::read(&absolute))
            .with_context(|| {
                format!(
                    "cannot read {}; --exclude leaves it out",
                    absolute.display()
                )
            })?
            .unwrap_or_default();
        let was_empty = children.0.is_empty();

        let mut entries = Vec::new();
        if !is_root {
            let by_contents = self
                .rules
                .judge_contents(&dir.path, |name| children.has(name));
            if let Some(exclusion) = by_contents {
                self.leave_out(dir.path.clone(), exclusion);
                return Ok(Vec::new());
            }
            entries.push(Entry {
                path: dir.path.clone(),
                kind: Kind::Dir,
            });
        }
        let ignore_files = outer.enter(self.rules.root, &dir.path, |name| children.has(name))?;
        let subdirs = self.add_files(dir, children, &ignore_files, &mut entries)?;
        let below: Vec<Vec<Entry>> = subdirs
            .par_iter()
            .map(|subdir| self.directory(subdir, &ignore_files))
            .collect::<Result<_>>()?;
        entries.extend(below.into_iter().flatten());

        // A directory with nothing but what is left out comes and goes with runs and caches, and
        // must not change the snapshot's id.
        if !is_root && entries.len() == 1 && !was_empty {
            entries.clear();
        }
        Ok(entries)
    }

    /// Adds the files and links of `dir` that are in to `entries`, and returns the subdirectories
    /// to list. It takes `children` so that the directory is closed before those are opened.
    fn add_files(
        &self,
        dir: &Dir,
        children: Children,
        ignore_files: &IgnoreFiles,
        entries: &mut Vec<Entry>,
    ) -> io::Result<Vec<Dir>> {
        let mut subdirs = Vec::new();
        for (name, child) in children.0 {
            if self.is_over_limit() {
                break;
            }
            let path = dir.path.join(&name);
            let file_type = child.file_type()?;
            let item = Item {
                path: &path,
                name: &name.to_string_lossy(),
                is_dir: file_type.is_dir(),
            };
            match self.rules.judge(&item, ignore_files, dir.exclusion) {
                Verdict::Out(exclusion) => self.leave_out(path, exclusion),
                Verdict::PartlyOut(exclusion) => subdirs.push(Dir {
                    path,
                    exclusion: Some(exclusion),
                }),
                Verdict::In if file_type.is_dir() => subdirs.push(Dir {
                    path,
                    exclusion: None,
                }),
                Verdict::In if file_type.is_symlink() => {
                    let kind = Kind::Link(link::portable_target(self.rules.root, &path)?);
                    entries.push(Entry { path, kind });
                }
                Verdict::In if file_type.is_file() => {
                    // An editor's temporary file may be gone already.
                    if let Some(metadata) = optional(child.metadata())? {
                        self.files.fetch_add(1, Ordering::Relaxed);
                        self.bytes.fetch_add(metadata.len(), Ordering::Relaxed);
                        let kind = Kind::File(Stat::from(&metadata));
                        entries.push(Entry { path, kind });
                    }
                }
                Verdict::In => self.leave_out(path, Exclusion::hidden(Reason::SpecialFile)),
            }
        }
        Ok(subdirs)
    }

    fn is_over_limit(&self) -> bool {
        self.files.load(Ordering::Relaxed) > self.limits.files
            || self.bytes.load(Ordering::Relaxed) > self.limits.bytes
    }

    fn leave_out(&self, path: PathBuf, exclusion: Exclusion) {
        let mut left_out = self.left_out.lock().unwrap_or_else(PoisonError::into_inner);
        left_out.push(LeftOut { path, exclusion });
    }
}
