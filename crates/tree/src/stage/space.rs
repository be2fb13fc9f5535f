//! Checking for free space before a copy.

use std::path::Path;

use anyhow::Result;
use indicatif::HumanBytes;
use slurmline_core::{fail, paths};

/// Fails if the disk that `target` will be on has less than `bytes` free.
pub fn require(target: &Path, bytes: u64) -> Result<()> {
    let dir = paths::existing(target);
    let disk = rustix::fs::statvfs(dir)?;
    let free = disk.f_bavail.saturating_mul(disk.f_frsize);
    // A file system with no fixed size reports that it has no blocks at all.
    let has_fixed_size = disk.f_blocks > 0;
    if has_fixed_size && bytes > free {
        let needed = HumanBytes(bytes);
        fail!(
            "it needs {needed} of space, and {} has {} free",
            dir.display(),
            HumanBytes(free),
            hint = "choose a larger disk with --stage-dir, or read the data where it is"
        );
    }
    Ok(())
}
