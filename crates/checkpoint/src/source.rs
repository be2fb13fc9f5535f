//! Finding the checkpoint that `--resume-from` means.

use std::io;
use std::path::Path;

use anyhow::Result;
use slurmline_core::store::RunDir;

use crate::checkpoint::{Checked, Checkpoint};
use crate::disk::{self, name_of};
use crate::error::NoCheckpoint;
use crate::inventory::Inventory;
use crate::names;
use crate::pointer::Pointer;

/// The complete checkpoint that a `--resume-from` path is, points at or holds.
///
/// If there is none, it fails with [`NoCheckpoint::SourceGone`] or
/// [`NoCheckpoint::SourceIncomplete`].
pub fn resolve_source(path: &Path) -> Result<Checkpoint> {
    if !disk::exists(path)? {
        return Err(NoCheckpoint::SourceGone.explained(
            format!("--resume-from {} does not exist", path.display()),
            "name a checkpoint, or a pointer file such as last_checkpoint",
        ));
    }
    if let Some(pointer) = Pointer::recognize(path)? {
        let Some(target) = pointer.existing_target()? else {
            return Err(NoCheckpoint::SourceGone.explained(
                format!("{} names nothing that exists", path.display()),
                "name the checkpoint itself",
            ));
        };
        return require_complete(target);
    }
    if may_hold_checkpoints(path)? {
        let inventory = Inventory::take(path, None)?;
        if let Some(chosen) = inventory.chosen()
            && chosen.is_training_state
        {
            return Ok(chosen.clone());
        }
    }
    require_complete(path)
}

/// A directory with a number in its name is one checkpoint, unless it is a run's directory.
fn may_hold_checkpoints(path: &Path) -> io::Result<bool> {
    if names::number(&name_of(path)).is_none() {
        disk::is_dir(path)
    } else {
        disk::is_dir(&RunDir::new(path).meta())
    }
}

fn require_complete(path: &Path) -> Result<Checkpoint> {
    let checked = Checked::read(path)?;
    match checked.flaw {
        None => Ok(checked.checkpoint),
        Some(flaw) => Err(NoCheckpoint::SourceIncomplete.explained(
            format!("{} ({flaw})", path.display()),
            "`slurm-checkpoint --all DIR` lists the complete ones",
        )),
    }
}
