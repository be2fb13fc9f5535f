//! Copying symbolic links.

use std::io;
use std::path::{Component, Path, PathBuf};

/// What a copy of the link at `root/relative` must hold to reach the same place: its own target,
/// made absolute if that climbs out of `root`.
pub fn portable_target(root: &Path, relative: &Path) -> io::Result<PathBuf> {
    let link = root.join(relative);
    let target = fs_err::read_link(&link)?;
    let mut depth = relative.components().count() - 1;
    for component in target.components() {
        match component {
            Component::ParentDir if depth == 0 => return Ok(link.with_file_name(&target)),
            Component::ParentDir => depth -= 1,
            Component::Normal(_) => depth += 1,
            _ => {}
        }
    }
    Ok(target)
}
