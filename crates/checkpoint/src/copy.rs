//! Copying a checkpoint.

use std::fs::{Metadata, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;

use anyhow::{Context, Result};
use fs_err as fs;
use slurmline_core::audience::Audience;
use slurmline_core::files;
use slurmline_core::fresh;
use walkdir::WalkDir;

const OWNER_MAY_WRITE: u32 = 0o200;
const OTHERS_AND_GROUP_MAY_WRITE: u32 = 0o022;

/// Copies a file or a tree to the new path `to`, with what its links lead to.
///
/// The copies are writable, and have the times of the originals. They are never hard links, since
/// trainers overwrite their checkpoints in place. Nobody can read them who cannot read `from`.
pub fn copy(from: &Path, to: &Path) -> Result<()> {
    copy_tree(from, to).with_context(|| format!("cannot copy {}", from.display()))
}

fn copy_tree(from: &Path, to: &Path) -> Result<()> {
    fresh::refresh(from);
    for entry in WalkDir::new(from).follow_links(true) {
        let entry = entry.map_err(io::Error::from)?;
        let mut target = to.to_owned();
        target.extend(entry.path().strip_prefix(from)?);
        let metadata = fresh::metadata(entry.path())?;
        let audience = if entry.depth() == 0 || entry.path_is_symlink() {
            Audience::for_copy(entry.path(), &target)?
        } else {
            Audience::of_entry(entry.path())?
        };
        if metadata.is_dir() {
            fs::create_dir(&target)?;
            audience.restrict(&target)?;
        } else {
            copy_file(entry.path(), &metadata, &target, audience)?;
        }
    }
    Ok(())
}

fn copy_file(from: &Path, metadata: &Metadata, to: &Path, audience: Audience) -> io::Result<()> {
    // Opening a named pipe would wait for ever.
    if !metadata.is_file() {
        let message = format!("{} is not a regular file", from.display());
        return Err(io::Error::new(io::ErrorKind::InvalidInput, message));
    }
    // `reflink_or_copy` would report a source that gives ESTALE as invalid input.
    if reflink_copy::reflink(from, to).is_err() {
        let mut original = fs::File::open(from)?.into_file();
        io::copy(&mut original, &mut files::create_private(to)?.into_file())?;
    }
    let copy = fs::metadata(to)?;
    let mut mode = audience.narrow(metadata.mode(), copy.gid()) | OWNER_MAY_WRITE;
    // Whom another user lets write has no say in this user's run.
    if copy.uid() != metadata.uid() || copy.gid() != metadata.gid() {
        mode &= !OTHERS_AND_GROUP_MAY_WRITE;
    }
    fs::set_permissions(to, Permissions::from_mode(mode))?;
    let file = fs::OpenOptions::new().write(true).open(to)?;
    file.file().set_modified(metadata.modified()?)?;
    file.sync_all()
}
