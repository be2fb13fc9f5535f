//! The hashes of files, and the id of a snapshot.

use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use blake3::{Hash, Hasher};

use super::listing::{Entry, Kind};
use crate::key;

const ID_DIGITS: usize = 20;

/// The hash of a file's contents.
pub fn hash_file(path: &Path) -> io::Result<Hash> {
    let mut hasher = Hasher::new();
    hasher.update_reader(fs_err::File::open(path)?)?;
    Ok(hasher.finalize())
}

/// The id of the snapshot that holds `entries`. `hashes` has an item for each, `None` unless it is
/// a file.
///
/// Every release must give the same project the same id, so the hashed text must never change.
pub fn snapshot_id(entries: &[Entry], hashes: &[Option<Hash>]) -> String {
    let mut text = Vec::new();
    for (entry, hash) in entries.iter().zip(hashes) {
        text.extend(entry.path.as_os_str().as_bytes());
        match &entry.kind {
            Kind::Dir => text.extend(b"\0d"),
            Kind::Link(target) => {
                text.extend(b"\0l");
                text.extend(target.as_os_str().as_bytes());
                text.push(0);
            }
            Kind::File(stat) => {
                text.extend(b"\0f");
                text.extend(u64::from(stat.mode).to_le_bytes());
            }
        }
        if let Some(hash) = hash {
            text.extend(hash.as_bytes());
        }
    }
    key::of_bytes(&text, ID_DIGITS)
}
