//! Copying a listed project into a new directory.

use std::collections::HashMap;
use std::io::{self, Read, Write};
use std::path::Path;

use anyhow::{Context, Result};
use blake3::{Hash, Hasher};
use fs_err as fs;
use rayon::prelude::*;

use super::access;
use super::cache::Cache;
use super::listing::{Entry, Kind, Stat};
use crate::dir_handle::DirHandle;
use crate::progress::Progress;

const BUFFER_SIZE: usize = 1 << 17;
/// Each batch of entries allocates a buffer, so a batch should not be smaller than this.
const MIN_BATCH: usize = 64;

/// The project's last snapshot, whose files a new one can share.
pub struct Previous<'a> {
    dir: DirHandle,
    /// Where it has a file with these contents and this mode. Hard links share their mode.
    paths: HashMap<(&'a Hash, u32), &'a Path>,
}

impl<'a> Previous<'a> {
    /// The snapshot in `dir`, which `cache` describes. `None` if it has been removed.
    pub fn open(dir: &Path, cache: &'a Cache) -> Option<Self> {
        let dir = DirHandle::open(dir).ok()?;
        let mut paths = HashMap::with_capacity(cache.files.len());
        for (path, file) in &cache.files {
            paths.insert((&file.hash, file.stat.mode), Path::new(*path));
        }
        Some(Self { dir, paths })
    }
}

/// Copies `entries` from `source` into the new directory `target`.
///
/// `hashes` has an item for each entry. A file whose hash is known, and which `previous` has too,
/// becomes a hard link to that copy. Any other file is copied, and its hash is set to that of the
/// bytes that were written, so that an edit in the meantime cannot give a snapshot the wrong id.
pub fn build(
    source: &Path,
    target: &Path,
    entries: &[Entry],
    hashes: &mut [Option<Hash>],
    previous: Option<Previous>,
    progress: &Progress,
) -> Result<()> {
    fs::create_dir(target)?;
    let builder = Builder {
        source: DirHandle::open(source)?,
        target: DirHandle::open(target)?,
        previous,
        progress,
    };
    for entry in entries {
        if matches!(entry.kind, Kind::Dir) {
            let created = builder.target.create_dir(&entry.path);
            created.with_context(|| format!("cannot write in {}", target.display()))?;
        }
    }
    access::restrict_dirs(source, target, entries)?;
    let work = entries.par_iter().zip(hashes).with_min_len(MIN_BATCH);
    work.try_for_each_init(
        || vec![0; BUFFER_SIZE],
        |buffer, (entry, hash)| {
            builder
                .add(entry, hash, buffer)
                .and_then(|()| match &entry.kind {
                    Kind::File(stat) => access::restrict_file(source, target, &entry.path, stat),
                    Kind::Dir | Kind::Link(_) => Ok(()),
                })
                .with_context(|| format!("cannot copy {} into the snapshot", entry.path.display()))
        },
    )
}

struct Builder<'a> {
    source: DirHandle,
    target: DirHandle,
    previous: Option<Previous<'a>>,
    progress: &'a Progress<'a>,
}

impl Builder<'_> {
    /// Adds a file or a link. The directories have been made.
    fn add(&self, entry: &Entry, hash: &mut Option<Hash>, buffer: &mut [u8]) -> io::Result<()> {
        match &entry.kind {
            Kind::Dir => {}
            Kind::Link(target) => self.target.create_symlink(&entry.path, target)?,
            Kind::File(stat) => {
                let is_shared = hash.is_some_and(|hash| self.share(&entry.path, stat, &hash));
                if !is_shared {
                    *hash = Some(self.copy(&entry.path, stat, buffer)?);
                }
                self.progress.add(stat.size);
            }
        }
        Ok(())
    }

    /// Tries to make `path` a hard link to an equal file of the previous snapshot.
    fn share(&self, path: &Path, stat: &Stat, hash: &Hash) -> bool {
        let Some(previous) = &self.previous else {
            return false;
        };
        let Some(equal) = previous.paths.get(&(hash, stat.mode)) else {
            return false;
        };
        self.target
            .create_hard_link(path, &previous.dir, equal)
            .is_ok()
    }

    /// Copies one file, and returns the hash of the copy.
    fn copy(&self, path: &Path, stat: &Stat, buffer: &mut [u8]) -> io::Result<Hash> {
        let mut reader = self.source.open_file(path)?;
        let mut writer = self.target.create_file(path, stat.mode)?;
        let mut hasher = Hasher::new();
        loop {
            let length = reader.read(buffer)?;
            writer.write_all(&buffer[..length])?;
            hasher.update(&buffer[..length]);
            // A short read that reaches the listed size is the end. Another read to prove it would
            // be a round trip on a network file system.
            let is_at_listed_end = length < buffer.len() && hasher.count() == stat.size;
            if length == 0 || is_at_listed_end {
                return Ok(hasher.finalize());
            }
        }
    }
}
