//! How large a snapshot may be.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::path::Path;

use anyhow::Result;
use indicatif::HumanBytes;
use slurmline_core::{fail, text};

use super::listing::{Kind, Listing};

/// How many of the largest parts of a project the error names.
const MAX_PARTS_NAMED: usize = 5;

/// The most that a snapshot may hold. A project over it probably has data in it.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// `snapshot-max-size`.
    pub bytes: u64,
    /// `snapshot-max-files`.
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

/// The files under one top-level entry of a project.
#[derive(Default)]
struct Part {
    files: u64,
    bytes: u64,
}

impl Limits {
    /// Fails if the project at `root` is over a limit, and names its largest parts.
    pub(super) fn check(self, root: &Path, listing: &Listing) -> Result<()> {
        if listing.files <= self.files && listing.bytes <= self.bytes {
            return Ok(());
        }
        let max_size = HumanBytes(self.bytes);
        let max_files = self.files;
        let largest = self.largest_parts(listing);
        fail!(
            "{} has more than {max_size} or {max_files} files to copy; the largest parts so \
            far: {largest}",
            root.display(),
            hint = "list them in .slurmlineignore and reach them with --link, or raise \
            snapshot-max-size and snapshot-max-files"
        );
    }

    /// Describes the top-level entries that use most of either limit.
    fn largest_parts(self, listing: &Listing) -> String {
        let mut parts: BTreeMap<&OsStr, Part> = BTreeMap::new();
        for entry in &listing.entries {
            if let Kind::File(stat) = &entry.kind {
                let top = entry.path.iter().next().unwrap_or_default();
                let part = parts.entry(top).or_default();
                part.files += 1;
                part.bytes += stat.size;
            }
        }
        let mut parts = Vec::from_iter(parts);
        parts.sort_by(|(_, a), (_, b)| self.share_of(b).total_cmp(&self.share_of(a)));

        let mut described = Vec::new();
        for (name, part) in parts.iter().take(MAX_PARTS_NAMED) {
            let files = text::count(part.files as usize, "file");
            let size = HumanBytes(part.bytes);
            described.push(format!("{} ({files}, {size})", name.display()));
        }
        described.join(", ")
    }

    fn share_of(self, part: &Part) -> f64 {
        let of_files = part.files as f64 / self.files as f64;
        let of_bytes = part.bytes as f64 / self.bytes as f64;
        of_files.max(of_bytes)
    }
}
