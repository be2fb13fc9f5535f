//! Finding out what a pointer leads to.

use std::io;
use std::path::Path;

use crate::checkpoint::{Checked, Checkpoint};
use crate::disk;
use crate::pointer::Pointer;
use crate::scan::Found;

/// What a pointer leads to.
pub enum Target<'a> {
    /// A complete checkpoint that the scan found.
    Complete(&'a Checkpoint),
    /// An incomplete checkpoint that the scan found.
    Incomplete,
    /// Something that exists, and that the scan did not take for a checkpoint.
    Other(&'a Path),
    /// Nothing that exists.
    Missing,
}

/// Looks for the target of `pointer` among what a scan found.
pub fn follow<'a>(pointer: &'a Pointer, found: &'a Found) -> io::Result<Target<'a>> {
    let Some(target) = &pointer.target else {
        return Ok(Target::Missing);
    };
    let Some(real_target) = disk::real_path(target)? else {
        return Ok(Target::Missing);
    };
    for checkpoint in &found.complete {
        if is_at(checkpoint, &real_target)? {
            return Ok(Target::Complete(checkpoint));
        }
    }
    for incomplete in &found.incomplete {
        if is_at(&incomplete.checkpoint, &real_target)? {
            return Ok(Target::Incomplete);
        }
    }
    Ok(Target::Other(target))
}

/// `path` as a checkpoint, if it is complete. A pointer makes a checkpoint of whatever it names.
pub fn adopt(path: &Path) -> io::Result<Option<Checkpoint>> {
    let mut checked = Checked::read(path)?;
    if checked.flaw.is_some() {
        return Ok(None);
    }
    checked.checkpoint.is_training_state = true;
    Ok(Some(checked.checkpoint))
}

fn is_at(checkpoint: &Checkpoint, real_path: &Path) -> io::Result<bool> {
    // Comparing the names first saves resolving the path of every checkpoint.
    if checkpoint.path.file_name() != real_path.file_name() {
        return Ok(false);
    }
    Ok(disk::real_path(&checkpoint.path)?.as_deref() == Some(real_path))
}
