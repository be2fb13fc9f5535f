//! Putting a listed tree into the store, under the name of its content.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use blake3::{Hash, Hasher};
use fs_err as fs;
use rayon::prelude::*;
use rustix::fs::{AtFlags, Mode, OFlags};
use slurmline_core::files;

use super::cache::{self, Cache};
use super::walk::{Entry, Kind, Listing, Stat};
use crate::progress::Progress;

const BUFFER: usize = 1 << 17;
/// A half-built snapshot this old belongs to no living process.
const ABANDONED: Duration = Duration::from_secs(86_400);

/// Returns the snapshot's id, and whether it is new. `listed` is when the listing began.
pub fn put(source: &Path, listing: &Listing, listed: u64, store: &Path) -> Result<(String, bool)> {
    let (entries, cache_path) = (&listing.entries, cache::path(store, source));
    let bytes = std::fs::read(&cache_path).unwrap_or_default();
    let cache = Cache::parse(&bytes);
    let mut hashes = vec![None; entries.len()];
    if let Some(cache) = &cache {
        let unread = learn_hashes(source, entries, cache, &mut hashes)?;
        let id = name(entries, &hashes);
        if store.join(&id).is_dir() {
            if !unread || id != cache.id {
                cache::write(&cache_path, &id, listed, entries, &hashes)?;
            }
            return Ok((id, false));
        }
    }
    files::create_ignored(store)?;
    sweep(store);
    let building = files::sibling(&cache_path);
    let built = build(
        source,
        listing,
        &building,
        cache.as_ref().map(|cache| (cache, store.join(cache.id))),
        &mut hashes,
    );
    let id = name(entries, &hashes);
    let placed = built.and_then(|()| match fs::rename(&building, store.join(&id)) {
        // Another process has frozen the same tree.
        Err(_) if store.join(&id).is_dir() => Ok(false),
        other => Ok(other.map(|()| true)?),
    });
    files::remove(&building)?;
    let is_new = placed?;
    cache::write(&cache_path, &id, listed, entries, &hashes)?;
    Ok((id, is_new))
}

pub fn hash_file(path: &Path) -> io::Result<Hash> {
    Ok(Hasher::new()
        .update_reader(fs::File::open(path)?)?
        .finalize())
}

/// Fills in every file's hash. True if no file had to be read.
fn learn_hashes(
    source: &Path,
    entries: &[Entry],
    cache: &Cache,
    hashes: &mut [Option<Hash>],
) -> Result<bool> {
    let mut unknown = Vec::new();
    for (entry, hash) in entries.iter().zip(hashes) {
        if let Kind::File(stat) = &entry.kind {
            *hash = cache.hash(&entry.path, stat);
            if hash.is_none() {
                unknown.push((entry, hash));
            }
        }
    }
    let unread = unknown.is_empty();
    unknown.into_par_iter().try_for_each(|(entry, hash)| {
        hash_file(&source.join(&entry.path)).map(|read| *hash = Some(read))
    })?;
    Ok(unread)
}

/// Makes the tree in `target`. A file that the previous snapshot has is a hard link to that copy;
/// any other is copied, and its hash is of the bytes that were written.
fn build(
    source: &Path,
    listing: &Listing,
    target: &Path,
    previous: Option<(&Cache, std::path::PathBuf)>,
    hashes: &mut [Option<Hash>],
) -> Result<()> {
    fs::create_dir(target)?;
    let (from, to) = (File::open(source)?, File::open(target)?);
    let earlier = previous.as_ref().and_then(|(_, dir)| File::open(dir).ok());
    let held = previous.iter().flat_map(|(cache, _)| &cache.files);
    let held: HashMap<_, _> = held
        .map(|(path, (stat, hash))| ((hash, stat.mode), *path))
        .collect();
    for entry in listing
        .entries
        .iter()
        .filter(|entry| matches!(entry.kind, Kind::Dir))
    {
        rustix::fs::mkdirat(&to, &entry.path, Mode::from(0o777))
            .with_context(|| format!("cannot write in {}", target.display()))?;
    }
    let progress = Progress::new(format!("freezing {}", source.display()), listing.bytes);
    let place = |buffer: &mut Vec<u8>, entry: &Entry, hash: &mut Option<Hash>| -> io::Result<()> {
        match &entry.kind {
            Kind::Dir => {}
            Kind::Link(points_to) => rustix::fs::symlinkat(points_to, &to, &entry.path)?,
            Kind::File(stat) => {
                let twin = hash
                    .as_ref()
                    .and_then(|hash| held.get(&(hash, stat.mode)))
                    .zip(earlier.as_ref());
                let link = |(path, dir)| {
                    rustix::fs::linkat(dir, Path::new(path), &to, &entry.path, AtFlags::empty())
                };
                if twin.is_none_or(|twin| link(twin).is_err()) {
                    *hash = Some(copy(&from, &to, &entry.path, stat, buffer)?);
                }
                progress.add(stat.size);
            }
        }
        Ok(())
    };
    let work = listing.entries.par_iter().zip(hashes).with_min_len(64);
    work.try_for_each_init(
        || vec![0; BUFFER],
        |buffer, (entry, hash)| {
            place(buffer, entry, hash)
                .with_context(|| format!("cannot freeze {}", entry.path.display()))
        },
    )
}

fn copy(from: &File, to: &File, path: &Path, stat: &Stat, buffer: &mut [u8]) -> io::Result<Hash> {
    let mut reader = File::from(rustix::fs::openat(
        from,
        path,
        OFlags::RDONLY | OFlags::CLOEXEC,
        Mode::empty(),
    )?);
    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
    let mut writer = File::from(rustix::fs::openat(
        to,
        path,
        flags,
        Mode::from(stat.mode as u32),
    )?);
    let mut hasher = Hasher::new();
    loop {
        let length = reader.read(buffer)?;
        writer.write_all(&buffer[..length])?;
        hasher.update(&buffer[..length]);
        // A short read that reaches the listed size is the end, and saves a round trip to prove it.
        if length == 0 || length < buffer.len() && hasher.count() == stat.size {
            return Ok(hasher.finalize());
        }
    }
}

fn name(entries: &[Entry], hashes: &[Option<Hash>]) -> String {
    let mut text = Vec::new();
    for (entry, hash) in entries.iter().zip(hashes) {
        text.extend(entry.path.as_os_str().as_bytes());
        match &entry.kind {
            Kind::Dir => text.extend(b"\0d"),
            Kind::Link(target) => {
                text.extend([b"\0l", target.as_os_str().as_bytes(), b"\0"].concat())
            }
            Kind::File(stat) => text.extend(b"\0f".iter().chain(&stat.mode.to_le_bytes())),
        }
        text.extend(hash.iter().flat_map(Hash::as_bytes));
    }
    blake3::hash(&text).to_hex()[..20].to_owned()
}

fn sweep(store: &Path) {
    for entry in std::fs::read_dir(store).into_iter().flatten().flatten() {
        let age = || entry.metadata().ok()?.modified().ok()?.elapsed().ok();
        if files::is_sibling(&entry.file_name()) && age().is_some_and(|age| age > ABANDONED) {
            let _ = files::remove(&entry.path());
        }
    }
}
