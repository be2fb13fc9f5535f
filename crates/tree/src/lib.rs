//! Walking, hashing and copying trees: snapshots of code, and staging of data.
//!
//! This crate knows nothing of Slurm. Whatever it makes appears whole or not at all.

pub mod code;
pub mod executable;
mod progress;
pub mod snapshot;
pub mod stage;

use std::path::{Component, Path, PathBuf};

/// What a copy of the link at `root/relative` must hold to reach the same place: its own target,
/// made absolute if that climbs out of `root`.
fn portable_target(root: &Path, relative: &Path) -> std::io::Result<PathBuf> {
    let link = root.join(relative);
    let target = fs_err::read_link(&link)?;
    let step = |depth: usize, part| match part {
        Component::ParentDir => depth.checked_sub(1),
        Component::Normal(_) => Some(depth + 1),
        _ => Some(depth),
    };
    let stays = target
        .components()
        .try_fold(relative.components().count() - 1, step)
        .is_some();
    Ok(if stays {
        target
    } else {
        link.with_file_name(target)
    })
}
