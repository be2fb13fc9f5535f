//! Making a checkpoint directory safe for a trainer that picks its own checkpoint.

use std::io;
use std::path::Path;

use anyhow::Result;
use fs_err as fs;
use slurmline_core::report::Reporter;
use slurmline_core::{files, store, text};

use crate::checkpoint::Checkpoint;
use crate::copy::copy;
use crate::disk::{self, name_of, parent_of};
use crate::error::NoCheckpoint;
use crate::inventory::Inventory;
use crate::names;
use crate::pointer::Pointer;

/// Moves the incomplete checkpoints of `dir` aside, and fixes what named them. Deletes nothing.
pub fn repair(dir: &Path, inventory: &Inventory, reporter: &dyn Reporter) -> Result<()> {
    if has_only_incomplete(inventory) {
        return Err(only_incomplete_error(dir, inventory));
    }
    for incomplete in &inventory.incomplete {
        if incomplete.is_training_state {
            replace_incomplete(incomplete, &inventory.complete, reporter)?;
        }
    }
    for pointer in &inventory.broken_pointers {
        fix_pointer(pointer, &inventory.complete, reporter)?;
    }
    Ok(())
}

/// Whether `incomplete` has a fixed name, under which a copy of `complete` could stand in for it.
pub fn can_restore(incomplete: &Checkpoint, complete: &Checkpoint) -> io::Result<bool> {
    let name = incomplete.name();
    // Both are needed: `.pth.tar` is two extensions, and a user's pattern may match any other.
    let is_same_format = complete.path.extension() == incomplete.path.extension()
        && names::extension(&complete.name()) == names::extension(&name);
    Ok(names::is_fixed(&name)
        && complete.is_training_state
        && complete.is_beside(incomplete)
        && is_same_format
        && disk::is_file(&complete.path)?
        && disk::is_file(&incomplete.path)?)
}

/// Whether the run has saved before, and yet has nothing to resume from.
fn has_only_incomplete(inventory: &Inventory) -> bool {
    if inventory.complete.is_empty() {
        return !inventory.incomplete.is_empty() || !inventory.broken_pointers.is_empty();
    }
    let can_resume = any_training_state(&inventory.complete) || !inventory.pointers.is_empty();
    !can_resume && any_training_state(&inventory.incomplete)
}

fn any_training_state(checkpoints: &[Checkpoint]) -> bool {
    checkpoints.iter().any(|one| one.is_training_state)
}

fn only_incomplete_error(dir: &Path, inventory: &Inventory) -> anyhow::Error {
    let reasons = inventory
        .passed_over
        .iter()
        .map(|unused| format!("{} ({})", unused.path.display(), unused.reason));
    let hint = format!(
        "put a complete one in {}, or move these away to start from zero",
        dir.display()
    );
    NoCheckpoint::OnlyIncomplete.explained(text::short_list(reasons), &hint)
}

/// Moves `incomplete` aside. A fixed name is then restored from the newest checkpoint that fits.
fn replace_incomplete(
    incomplete: &Checkpoint,
    complete: &[Checkpoint],
    reporter: &dyn Reporter,
) -> Result<()> {
    for source in complete {
        if !can_restore(incomplete, source)? {
            continue;
        }
        // The copy is made first, so that a kill leaves the fixed name missing only if it comes
        // between two renames.
        files::replace_with(&incomplete.path, |temporary| {
            copy(&source.path, temporary)?;
            move_aside(incomplete, reporter)
        })?;
        let path = incomplete.path.display();
        reporter.note(&format!("restored {path} from {}", source.name()));
        return Ok(());
    }
    move_aside(incomplete, reporter)
}

fn move_aside(incomplete: &Checkpoint, reporter: &dyn Reporter) -> Result<()> {
    let aside = store::incomplete_checkpoint_dir(&incomplete.path);
    fs::create_dir_all(&aside)?;
    fs::rename(&incomplete.path, aside.join(incomplete.name()))?;
    for shard in &incomplete.shards {
        fs::rename(shard, aside.join(name_of(shard)))?;
    }
    reporter.note(&format!(
        "moved the incomplete checkpoint {} to {}",
        incomplete.path.display(),
        aside.display()
    ));
    Ok(())
}

/// Points `pointer` at the first complete checkpoint in or below its directory, if there is one.
fn fix_pointer(pointer: &Pointer, complete: &[Checkpoint], reporter: &dyn Reporter) -> Result<()> {
    let dir = parent_of(&pointer.path);
    if let Some(target) = complete.iter().find(|one| one.path.starts_with(dir)) {
        pointer.write_like(&pointer.path, &target.path)?;
        let path = pointer.path.display();
        reporter.note(&format!("pointed {path} at {}", target.name()));
    }
    Ok(())
}
