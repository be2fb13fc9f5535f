//! Finding the checkpoint that `--resume-from` means.

use std::io;
use std::path::Path;

use anyhow::Result;
use slurmline_core::store::RunDir;

use crate::checkpoint::Checkpoint;
use crate::disk::{self, name_of};
use crate::error::NoCheckpoint;
use crate::inventory::Inventory;
use crate::last_good::LastGood;
use crate::names::{Conventions, Name, Selection, Tier};
use crate::pointer::Pointer;
use crate::scan::{self, Context};
use crate::stored::Stored;

/// The complete checkpoint that a `--resume-from` path is, points at or holds.
///
/// If there is none, it fails with [`NoCheckpoint::SourceGone`] or
/// [`NoCheckpoint::SourceIncomplete`].
pub fn resolve_source(path: &Path, conventions: &Conventions) -> Result<Checkpoint> {
    if !disk::exists(path)? {
        return Err(NoCheckpoint::SourceGone.explained(
            format!("--resume-from {} does not exist", path.display()),
            "name a checkpoint, or a pointer file such as last_checkpoint",
        ));
    }
    let stored = Stored::read(path, None)?;
    let context = stored.context(conventions, Selection::Known);
    if let Some(pointer) = Pointer::recognize(path, conventions)? {
        let Some(target) = pointer.existing_target()? else {
            return Err(NoCheckpoint::SourceGone.explained(
                format!("{} names nothing that exists", path.display()),
                "name the checkpoint itself",
            ));
        };
        return require_complete(target, context);
    }
    if may_hold_checkpoints(path, conventions)? {
        let mut inventory = Inventory::take(path, context)?;
        LastGood::new(path, None, None, conventions).stand_in(&mut inventory)?;
        // A model and its optimizer are the pieces of the directory that they are in.
        let is_piece = |one: &Checkpoint| one.tier == Tier::Possible && one.number.is_none();
        if let Some(chosen) = inventory.chosen()
            && chosen.is_training_state
            && (!is_piece(chosen) || chosen.path.starts_with(RunDir::new(path).last_good()))
        {
            return Ok(chosen.clone());
        }
    }
    require_complete(path, context)
}

/// A directory with a number in its name is one checkpoint, unless it is a run's directory.
fn may_hold_checkpoints(path: &Path, conventions: &Conventions) -> io::Result<bool> {
    if disk::is_dir(&RunDir::new(path).meta())? {
        return Ok(true);
    }
    let is_numbered = Name::parse(&name_of(path), conventions).number().is_some();
    Ok(!is_numbered && disk::is_dir(path)? && !scan::is_one_checkpoint(path, conventions)?)
}

fn require_complete(path: &Path, context: Context) -> Result<Checkpoint> {
    let checked = scan::check_one(path, context)?;
    match checked.flaw {
        None => Ok(checked.checkpoint),
        Some(flaw) => Err(NoCheckpoint::SourceIncomplete.explained(
            format!("{} ({flaw})", path.display()),
            "`slurm-checkpoint --all DIR` lists the complete ones",
        )),
    }
}
