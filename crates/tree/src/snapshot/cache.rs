//! The hashes of the files in a project's last snapshot, so that unchanged ones are not read again.
//!
//! It only saves time: a missing, stale or damaged cache gives the same snapshot.
//!
//! The file is a [`Header`] and a [`Row`] for each file, in postcard's encoding, and a checksum.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anyhow::Result;
use blake3::Hash;
use serde::{Deserialize, Serialize, Serializer};
use slurmline_core::record::Git;

use super::listing::{Entry, Kind, NANOSECONDS, Stat};

/// Goes into the checksum, so that releases with different formats each take the other's cache for
/// a damaged one. Change it whenever the format changes.
const FORMAT: &str = "slurmline snapshot cache 3";

/// In nanoseconds, the longest tick of a file system's clock that counts whole seconds.
const COARSE_TICK: u64 = 2 * NANOSECONDS;
/// In nanoseconds, the longest tick of any other, which follows the kernel's timer.
const FINE_TICK: u64 = 20_000_000;

/// What a cache says about the snapshot as a whole.
#[derive(Deserialize, Serialize)]
pub struct Header<'a> {
    /// The snapshot that holds the files.
    pub snapshot_id: &'a str,
    /// When the listing of the project began, in nanoseconds since the epoch.
    pub listed_at: u64,
    /// How many rows follow.
    pub file_count: u64,
    /// What git said of the project.
    pub git: Option<Git>,
}

#[derive(Deserialize, Serialize)]
struct Row<'a> {
    #[serde(serialize_with = "as_bytes")]
    path: &'a [u8],
    stat: Stat,
    #[serde(serialize_with = "as_bytes")]
    hash: &'a [u8],
}

/// Serde would otherwise write a slice one byte at a time.
fn as_bytes<S: Serializer>(bytes: &&[u8], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_bytes(bytes)
}

/// A file as it was at the last snapshot.
pub struct CachedFile {
    /// Of the project's file, not of its copy.
    pub stat: Stat,
    /// Of its contents.
    pub hash: Hash,
}

/// A cache, which borrows its paths from the bytes that were read.
pub struct Cache<'a> {
    /// Which snapshot it is of.
    pub header: Header<'a>,
    /// By their paths relative to the project.
    pub files: HashMap<&'a OsStr, CachedFile>,
}

impl<'a> Cache<'a> {
    /// `None` if `bytes` are damaged or in another format.
    pub fn decode(bytes: &'a [u8]) -> Option<Self> {
        let (body, stored_checksum) = bytes.split_last_chunk()?;
        if checksum(body) != *stored_checksum {
            return None;
        }
        let (header, mut rest) = postcard::take_from_bytes::<Header>(body).ok()?;
        let mut files = HashMap::with_capacity(rest.len().min(header.file_count as usize));
        while !rest.is_empty() {
            let (row, after_row) = postcard::take_from_bytes::<Row>(rest).ok()?;
            let file = CachedFile {
                stat: row.stat,
                hash: Hash::from_slice(row.hash).ok()?,
            };
            files.insert(OsStr::from_bytes(row.path), file);
            rest = after_row;
        }
        Some(Self { header, files })
    }

    /// The hash of the file at `path`, if its `stat` proves that it has not changed.
    pub fn hash(&self, path: &Path, stat: &Stat) -> Option<Hash> {
        let cached = self.files.get(path.as_os_str())?;
        if cached.stat != *stat {
            return None;
        }
        // A second edit within the same tick of the file system's clock leaves the same stat. So
        // the tick must have been over when the file was listed.
        let tick = if stat.changed.is_multiple_of(NANOSECONDS) {
            COARSE_TICK
        } else {
            FINE_TICK
        };
        if stat.changed.saturating_add(tick) >= self.header.listed_at {
            return None;
        }
        Some(cached.hash)
    }
}

/// The bytes of a cache. `hashes` has an item for each of `entries`.
pub fn encode(header: &Header, entries: &[Entry], hashes: &[Option<Hash>]) -> Result<Vec<u8>> {
    let mut bytes = postcard::to_stdvec(header)?;
    for (entry, hash) in entries.iter().zip(hashes) {
        if let Kind::File(stat) = entry.kind
            && let Some(hash) = hash
        {
            let row = Row {
                path: entry.path.as_os_str().as_bytes(),
                stat,
                hash: hash.as_bytes(),
            };
            postcard::to_io(&row, &mut bytes)?;
        }
    }
    let checksum = checksum(&bytes);
    bytes.extend(checksum);
    Ok(bytes)
}

fn checksum(body: &[u8]) -> [u8; blake3::OUT_LEN] {
    blake3::derive_key(FORMAT, body)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const LISTED_AT: u64 = 1000 * NANOSECONDS;

    fn stat_changed_at(changed: u64) -> Stat {
        Stat {
            size: 3,
            modified: changed,
            changed,
            inode: 7,
            mode: 0o444,
        }
    }

    /// A cache of one file.
    fn encoded(path: &Path, stat: Stat) -> Vec<u8> {
        let header = Header {
            snapshot_id: "id",
            listed_at: LISTED_AT,
            file_count: 1,
            git: None,
        };
        let entry = Entry {
            path: path.to_owned(),
            kind: Kind::File(stat),
        };
        encode(&header, &[entry], &[Some(blake3::hash(b"abc"))]).unwrap()
    }

    #[test]
    fn a_file_that_changed_just_before_the_listing_is_read_again() {
        let path = Path::new("a.py");
        for (age, is_trusted) in [
            (FINE_TICK / 2, false),
            (FINE_TICK * 2, true),
            (NANOSECONDS, false),
            (3 * NANOSECONDS, true),
        ] {
            let stat = stat_changed_at(LISTED_AT - age);
            let bytes = encoded(path, stat);
            let hash = Cache::decode(&bytes).unwrap().hash(path, &stat);
            assert_eq!(hash.is_some(), is_trusted, "{age}");
        }
    }

    #[test]
    fn this_format_and_the_first_do_not_accept_each_others_checksum() {
        // The first format ends with a plain hash of its body.
        let bytes = encoded(Path::new("a.py"), stat_changed_at(1));
        let (body, stored_checksum) = bytes.split_last_chunk().unwrap();
        let plain = blake3::hash(body);
        assert_ne!(plain.as_bytes(), stored_checksum);
        assert!(Cache::decode(&[body, plain.as_bytes()].concat()).is_none());
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(7),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn any_path_comes_back_and_any_damage_is_a_miss(name: Vec<u8>, place: prop::sample::Index) {
            let path = Path::new(OsStr::from_bytes(&name));
            let stat = stat_changed_at(1);
            let mut bytes = encoded(path, stat);
            let cache = Cache::decode(&bytes).unwrap();
            prop_assert_eq!(cache.hash(path, &stat), Some(blake3::hash(b"abc")));
            prop_assert_eq!(cache.hash(path, &stat_changed_at(2)), None);

            let place = place.index(bytes.len());
            prop_assert!(Cache::decode(&bytes[..place]).is_none());
            bytes[place] ^= 1;
            prop_assert!(Cache::decode(&bytes).is_none());
        }
    }
}
