//! Listing a working tree in parallel, with one `stat` for each file that is in.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use anyhow::{Context, Result};
use indicatif::HumanBytes;
use rayon::prelude::*;
use slurmline_core::{fail, files, output};

use super::Limits;
use super::rules::{Ignores, Item, Out, Rules, Verdict};

pub struct Entry {
    pub path: PathBuf,
    pub kind: Kind,
}

pub enum Kind {
    Dir,
    Link(PathBuf),
    File(Stat),
}

/// Enough to see any edit: nothing can set a file's change time back.
#[derive(Clone, Copy, PartialEq)]
pub struct Stat {
    pub size: u64,
    pub modified: u64,
    pub changed: u64,
    pub inode: u64,
    pub mode: u64,
}

pub struct Listing {
    /// Sorted, each directory before what it holds.
    pub entries: Vec<Entry>,
    pub left_out: Vec<(PathBuf, Out)>,
    pub files: u64,
    pub bytes: u64,
}

struct Walk<'a> {
    rules: &'a Rules<'a>,
    limits: Limits,
    files: AtomicU64,
    bytes: AtomicU64,
    left_out: Mutex<Vec<(PathBuf, Out)>>,
}

/// Fails as soon as the tree is over a limit.
pub fn list(rules: &Rules, limits: Limits) -> Result<Listing> {
    let walk = Walk {
        rules,
        limits,
        files: 0.into(),
        bytes: 0.into(),
        left_out: Mutex::default(),
    };
    let entries = walk.directory(Path::new(""), &Ignores::outermost(rules.root)?, None)?;
    if walk.is_over() {
        fail!("{} has more than {} or {} files to freeze; the largest parts so far: {}",
            rules.root.display(), HumanBytes(limits.bytes), limits.files, largest(&entries, limits);
            "list them in .slurmlineignore and reach them with --link, or raise snapshot-max-size and snapshot-max-files");
    }
    let mut left_out = walk
        .left_out
        .into_inner()
        .expect("no holder of the lock panics");
    left_out.sort_by(|a, b| a.0.cmp(&b.0));
    Ok(Listing {
        entries,
        left_out,
        files: walk.files.into_inner(),
        bytes: walk.bytes.into_inner(),
    })
}

impl Walk<'_> {
    /// The directory's own entry and all under it; nothing if all that it holds is out.
    fn directory(
        &self,
        relative: &Path,
        ignores: &Ignores,
        sifting: Option<Out>,
    ) -> Result<Vec<Entry>> {
        let (dir, is_root) = (
            self.rules.root.join(relative),
            relative.as_os_str().is_empty(),
        );
        let named = |entry: std::io::Result<std::fs::DirEntry>| {
            entry.map(|entry| (entry.file_name(), entry))
        };
        let children = std::fs::read_dir(&dir)
            .and_then(|entries| entries.map(named).collect::<Result<Vec<_>, _>>());
        let children = files::optional(children)
            .with_context(|| format!("cannot read {}; --exclude leaves it out", dir.display()))?;
        let mut children = children.unwrap_or_default();
        children.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        let has = |name: &str| {
            children
                .binary_search_by(|(held, _)| held.as_os_str().cmp(name.as_ref()))
                .is_ok()
        };
        if let Some(out) = self
            .rules
            .judge_contents(relative, has)
            .filter(|_| !is_root)
        {
            self.leave_out(relative.to_owned(), out);
            return Ok(Vec::new());
        }
        let ignores = ignores.within(self.rules.root, relative, has)?;
        let mut entries = Vec::from_iter((!is_root).then(|| Entry {
            path: relative.to_owned(),
            kind: Kind::Dir,
        }));
        let mut below = Vec::new();
        for (name, child) in children.iter().take_while(|_| !self.is_over()) {
            let (path, file_type) = (relative.join(name), child.file_type()?);
            let item = Item {
                relative: &path,
                name: &name.to_string_lossy(),
                is_dir: file_type.is_dir(),
            };
            match self.rules.judge(&item, &ignores, sifting) {
                Verdict::Out(out) => self.leave_out(path, out),
                Verdict::Sift(out) => below.push((path, Some(out))),
                Verdict::In if file_type.is_dir() => below.push((path, None)),
                Verdict::In if file_type.is_symlink() => {
                    entries.push(Entry {
                        kind: Kind::Link(crate::portable_target(self.rules.root, &path)?),
                        path,
                    });
                }
                Verdict::In if file_type.is_file() => {
                    // An editor's temporary file may be gone already.
                    entries.extend(files::optional(child.metadata())?.map(|file| Entry {
                        path,
                        kind: self.count(&file),
                    }));
                }
                Verdict::In => self.leave_out(
                    path,
                    Out {
                        why: "not a regular file",
                        linked: false,
                    },
                ),
            }
        }
        let was_empty = children.is_empty();
        drop(children);
        let below = below
            .par_iter()
            .map(|(path, sifting)| self.directory(path, &ignores, *sifting));
        entries.extend(below.collect::<Result<Vec<_>>>()?.into_iter().flatten());
        // Such a directory comes and goes with runs and caches, and must not change the snapshot's name.
        if !is_root && entries.len() == 1 && !was_empty {
            entries.clear();
        }
        Ok(entries)
    }

    fn count(&self, file: &std::fs::Metadata) -> Kind {
        self.files.fetch_add(1, Relaxed);
        self.bytes.fetch_add(file.len(), Relaxed);
        let nanoseconds =
            |seconds: i64, rest: i64| seconds.wrapping_mul(1_000_000_000).wrapping_add(rest) as u64;
        Kind::File(Stat {
            size: file.len(),
            modified: nanoseconds(file.mtime(), file.mtime_nsec()),
            changed: nanoseconds(file.ctime(), file.ctime_nsec()),
            inode: file.ino(),
            mode: u64::from(file.mode() & 0o555 | 0o400),
        })
    }

    fn is_over(&self) -> bool {
        self.files.load(Relaxed) > self.limits.files || self.bytes.load(Relaxed) > self.limits.bytes
    }

    fn leave_out(&self, path: PathBuf, out: Out) {
        self.left_out
            .lock()
            .expect("no holder of the lock panics")
            .push((path, out));
    }
}

/// The top-level entries that use most of either limit.
fn largest(entries: &[Entry], limits: Limits) -> String {
    let mut totals = std::collections::HashMap::<_, (u64, u64)>::new();
    for entry in entries {
        if let Kind::File(stat) = entry.kind {
            let total = totals
                .entry(entry.path.iter().next().unwrap_or_default())
                .or_default();
            *total = (total.0 + 1, total.1 + stat.size);
        }
    }
    let share = |(files, bytes): (u64, u64)| {
        f64::max(
            files as f64 / limits.files as f64,
            bytes as f64 / limits.bytes as f64,
        )
    };
    let mut totals: Vec<_> = totals.into_iter().collect();
    totals.sort_by(|a, b| share(b.1).total_cmp(&share(a.1)));
    let describe = |(name, (files, bytes)): &(&std::ffi::OsStr, (u64, u64))| {
        format!(
            "{} ({}, {})",
            name.display(),
            output::count(*files as usize, "file"),
            HumanBytes(*bytes)
        )
    };
    totals
        .iter()
        .take(5)
        .map(describe)
        .collect::<Vec<_>>()
        .join(", ")
}
