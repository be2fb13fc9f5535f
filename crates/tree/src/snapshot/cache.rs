//! The hashes of a working tree's last snapshot, so that unchanged files are not read again.
//!
//! It only saves time: a missing, stale or damaged cache gives the same snapshot.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use blake3::Hash;
use slurmline_core::files;

use super::walk::{Entry, Kind, Stat};

pub struct Cache<'a> {
    /// The snapshot that holds these files.
    pub id: &'a str,
    pub files: HashMap<&'a OsStr, (Stat, Hash)>,
    /// When the tree began to be listed, in nanoseconds since the epoch.
    listed: u64,
}

pub fn path(store: &Path, source: &Path) -> PathBuf {
    store.join(format!(
        ".cache-{}",
        &blake3::hash(source.as_os_str().as_bytes()).to_hex()[..16]
    ))
}

impl<'a> Cache<'a> {
    pub fn parse(bytes: &'a [u8]) -> Option<Self> {
        let (mut rest, checksum) = bytes.split_last_chunk::<32>()?;
        (blake3::hash(rest) == *checksum).then_some(())?;
        let (id, listed) = (
            std::str::from_utf8(take_name(&mut rest)?).ok()?,
            take_number(&mut rest)?,
        );
        let mut files = HashMap::with_capacity(rest.len() / 100);
        while !rest.is_empty() {
            let path = OsStr::from_bytes(take_name(&mut rest)?);
            let [size, modified, changed, inode, mode] = [(); 5].map(|()| take_number(&mut rest));
            let stat = Stat {
                size: size?,
                modified: modified?,
                changed: changed?,
                inode: inode?,
                mode: mode?,
            };
            files.insert(path, (stat, Hash::from_slice(rest.split_off(..32)?).ok()?));
        }
        Some(Self { id, files, listed })
    }

    /// The hash of a file that cannot have changed.
    pub fn hash(&self, path: &Path, stat: &Stat) -> Option<Hash> {
        // An edit in the same tick of the file system's clock as the listing leaves no trace in the stat.
        let tick = if stat.changed.is_multiple_of(1_000_000_000) {
            2_000_000_000
        } else {
            20_000_000
        };
        let (known, hash) = self.files.get(path.as_os_str())?;
        (known == stat && stat.changed.saturating_add(tick) < self.listed).then_some(*hash)
    }
}

pub fn write(
    path: &Path,
    id: &str,
    listed: u64,
    entries: &[Entry],
    hashes: &[Option<Hash>],
) -> Result<()> {
    let mut bytes = [id.as_bytes(), &[0], &listed.to_le_bytes()].concat();
    for (entry, hash) in entries.iter().zip(hashes) {
        if let (Kind::File(stat), Some(hash)) = (&entry.kind, hash) {
            bytes.extend(entry.path.as_os_str().as_bytes());
            bytes.push(0);
            bytes.extend(
                [
                    stat.size,
                    stat.modified,
                    stat.changed,
                    stat.inode,
                    stat.mode,
                ]
                .map(u64::to_le_bytes)
                .as_flattened(),
            );
            bytes.extend(hash.as_bytes());
        }
    }
    bytes.extend(*blake3::hash(&bytes).as_bytes());
    files::replace(path, bytes)
}

fn take_name<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let end = bytes.iter().position(|byte| *byte == 0)?;
    Some(&bytes.split_off(..=end)?[..end])
}

fn take_number(bytes: &mut &[u8]) -> Option<u64> {
    Some(u64::from_le_bytes(bytes.split_off(..8)?.try_into().ok()?))
}
