//! Copies of programs that a rebuild or an upgrade cannot change under a queued job.

use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::Result;
use fs_err as fs;
use slurmline_core::files;

/// Where the copy of this build of `program` belongs under `store`. Reads none of it.
pub fn place(program: &Path, store: &Path) -> Result<PathBuf> {
    let file = fs::metadata(program)?;
    let build = format!(
        "{} {} {} {} {}",
        file.len(),
        file.mtime(),
        file.mtime_nsec(),
        file.ino(),
        env!("CARGO_PKG_VERSION")
    );
    let key = blake3::hash(build.as_bytes()).to_hex();
    Ok(store
        .join("bin")
        .join(&key[..16])
        .join(program.file_name().unwrap_or_default()))
}

/// Copies `program` to its [`place`], unless it is there.
pub fn freeze(program: &Path, place: &Path) -> Result<()> {
    if place.exists() {
        return Ok(());
    }
    fs::create_dir_all(place.parent().unwrap_or(place))?;
    files::replace_with(place, |temporary| {
        reflink_copy::reflink_or_copy(program, temporary)?;
        Ok(fs::set_permissions(
            temporary,
            PermissionsExt::from_mode(0o555),
        )?)
    })
}
