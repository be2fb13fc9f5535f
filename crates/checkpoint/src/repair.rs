//! Making a checkpoint directory safe for a trainer that picks its own checkpoint.

use std::path::Path;

use anyhow::Result;
use fs_err as fs;
use slurmline_core::report::Reporter;
use slurmline_core::{files, store, text};

use crate::checkpoint::Checkpoint;
use crate::copy::copy;
use crate::disk::name_of;
use crate::error::NoCheckpoint;
use crate::integrity::Finding;
use crate::inventory::Inventory;
use crate::names::{Conventions, Tier};
use crate::pointer::Pointer;

/// Moves the incomplete checkpoints of `dir` aside, and fixes what named them. Deletes nothing.
pub fn repair(dir: &Path, inventory: &Inventory, reporter: &dyn Reporter) -> Result<()> {
    if has_only_incomplete(inventory) {
        return Err(only_incomplete_error(dir, inventory));
    }
    for incomplete in &inventory.incomplete {
        if incomplete.is_training_state {
            replace_incomplete(incomplete, inventory, reporter)?;
        }
    }
    for pointer in &inventory.broken_pointers {
        fix_pointer(pointer, inventory, reporter)?;
    }
    Ok(())
}

/// Moves every incomplete checkpoint and every broken pointer aside. Deletes nothing.
pub fn move_all_aside(inventory: &Inventory, reporter: &dyn Reporter) -> Result<()> {
    for incomplete in &inventory.incomplete {
        move_aside(incomplete, reporter)?;
    }
    for pointer in &inventory.broken_pointers {
        let aside = store::incomplete_checkpoint_dir(&pointer.path);
        fs::create_dir_all(&aside)?;
        fs::rename(&pointer.path, aside.join(name_of(&pointer.path)))?;
    }
    Ok(())
}

/// Whether `incomplete` has a fixed name, under which a copy of `complete` could stand in for it.
pub fn can_restore(
    incomplete: &Checkpoint,
    complete: &Checkpoint,
    conventions: &Conventions,
) -> bool {
    let is_one_file = |one: &Checkpoint| !one.is_directory && one.parts.is_empty();
    let is_same_format =
        conventions.split(&complete.name()).1 == conventions.split(&incomplete.name()).1;
    incomplete.is_fixed
        && incomplete.tier == Tier::Named
        && complete.tier >= Tier::Possible
        && complete.is_beside(incomplete)
        && is_same_format
        && is_one_file(complete)
        && is_one_file(incomplete)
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
    inventory: &Inventory,
    reporter: &dyn Reporter,
) -> Result<()> {
    for source in &inventory.complete {
        if !can_restore(incomplete, source, &inventory.conventions) {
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
    // The file that shows the flaw goes last. After a kill, the rest would else pass for complete.
    let is_cut = |path: &Path| {
        let mut files = incomplete.checked.iter();
        files.any(|file| file.path == path && matches!(file.finding, Finding::Incomplete(_)))
    };
    let mut paths = incomplete.saved_files();
    paths.sort_by_cached_key(|path| (is_cut(path), *path == incomplete.path));
    for path in paths {
        fs::rename(&path, aside.join(name_of(&path)))?;
    }
    reporter.note(&format!(
        "moved the incomplete checkpoint {} to {}",
        incomplete.path.display(),
        aside.display()
    ));
    Ok(())
}

/// Points `pointer` at the first usable checkpoint that it can name, if there is one.
fn fix_pointer(pointer: &Pointer, inventory: &Inventory, reporter: &dyn Reporter) -> Result<()> {
    let conventions = &inventory.conventions;
    let mut usable = inventory.complete.iter();
    if let Some(target) = usable.find(|one| pointer.can_name(one, conventions)) {
        pointer.write_like(&pointer.path, &target.path, conventions)?;
        let path = pointer.path.display();
        reporter.note(&format!("pointed {path} at {}", target.name()));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use slurmline_core::report::Silent;

    use super::*;
    use crate::names::Selection;
    use crate::stored::Stored;

    #[test]
    fn a_move_that_stops_half_way_leaves_nothing_that_looks_usable() {
        for cut in [0, 2] {
            let dir = tempfile::tempdir().unwrap();
            let path = |rank| dir.path().join(format!("ckpt_5_rank{rank}.pt"));
            for rank in 0..4 {
                fs::write(path(rank), if rank == cut { "" } else { "weights" }).unwrap();
            }
            let stored = Stored::default();
            let conventions = Conventions::default();
            let context = stored.context(&conventions, Selection::Known);
            let inventory = Inventory::take(dir.path(), context).unwrap();
            // Its rename fails, which stops the move as a kill would.
            fs::remove_file(path(1)).unwrap();
            move_all_aside(&inventory, &Silent).unwrap_err();
            let inventory = Inventory::take(dir.path(), context).unwrap();
            assert!(inventory.chosen().is_none(), "{cut}");
        }
    }
}
