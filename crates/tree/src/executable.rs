//! Copies of programs, which a rebuild or an upgrade cannot change under a queued job.

use std::fs::Permissions;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::Result;
use fs_err as fs;
use slurmline_core::files;
use slurmline_core::store::RunRoot;

use crate::key;

const BUILD_KEY_DIGITS: usize = 16;
const READ_AND_EXECUTE: u32 = 0o555;

/// Where the copy of this build of `program` belongs in the run root `root`.
///
/// Builds are told apart by the file's size, time and inode, so the program is not read.
pub fn place(program: &Path, root: RunRoot) -> Result<PathBuf> {
    let file = fs::metadata(program)?;
    let build = format!(
        "{} {} {} {} {}",
        file.len(),
        file.mtime(),
        file.mtime_nsec(),
        file.ino(),
        env!("CARGO_PKG_VERSION")
    );
    let build_key = key::of_bytes(build.as_bytes(), BUILD_KEY_DIGITS);
    Ok(root.program(&build_key, program.file_name().unwrap_or_default()))
}

/// Copies `program` to its [`place`], unless it is there.
pub fn freeze(program: &Path, place: &Path) -> Result<()> {
    if place.exists() {
        return Ok(());
    }
    fs::create_dir_all(place.parent().unwrap_or(place))?;
    files::replace_with(place, |temporary| {
        reflink_copy::reflink_or_copy(program, temporary)?;
        fs::set_permissions(temporary, Permissions::from_mode(READ_AND_EXECUTE))?;
        Ok(())
    })
}
