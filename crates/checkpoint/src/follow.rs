//! Finding out what a pointer leads to.

use std::io;
use std::path::Path;

use crate::checkpoint::Checkpoint;
use crate::disk::{self, name_of, parent_of};
use crate::flaw::Reason;
use crate::names::{self, DirectoryKind, Extension, Place, Selection, Tier};
use crate::pointer::Pointer;
use crate::scan::{self, Contents, Context, Found};

/// What a pointer leads to.
pub enum Target {
    /// A checkpoint that can be used.
    Usable(Box<Checkpoint>),
    /// Nothing that can be used.
    Broken(Reason),
    /// Something else: it is no pointer to a checkpoint after all.
    Unrelated,
}

/// Follows `pointer`. A checkpoint that only the pointer shows to be one is added to `found`.
pub fn follow(pointer: &Pointer, found: &mut Found, context: Context) -> io::Result<Target> {
    let real_target = match &pointer.target {
        Some(target) => disk::real_path(target)?,
        None => None,
    };
    let (Some(target), Some(real_target)) = (&pointer.target, real_target) else {
        if is_meant_as_pointer(pointer, found, context) {
            return Ok(Target::Broken(Reason::NamesNothing));
        }
        return Ok(Target::Unrelated);
    };
    for checkpoint in &found.complete {
        if is_at(checkpoint, &real_target)? {
            return Ok(Target::Usable(checkpoint.clone().into()));
        }
    }
    for incomplete in &found.incomplete {
        if is_at(&incomplete.checkpoint, &real_target)? {
            return Ok(Target::Broken(Reason::NamesIncomplete));
        }
    }
    if !can_adopt(pointer, target, found, context)? {
        return Ok(Target::Unrelated);
    }

    let checked = scan::check_one(target, context)?;
    if checked.flaw.is_some() {
        return Ok(Target::Broken(Reason::NamesIncomplete));
    }
    let mut checkpoint = checked.checkpoint;
    let is_best = pointer.is_to_best(context.rules.conventions);
    checkpoint.tier = if is_best { Tier::Extra } else { Tier::Named };
    checkpoint.is_training_state = !is_best;
    // What the scan found inside it are its pieces.
    found.complete.retain(|one| !one.path.starts_with(target));
    found.complete.push(checkpoint.clone());
    Ok(Target::Usable(checkpoint.into()))
}

/// Whether a pointer that names nothing was meant to name a checkpoint.
fn is_meant_as_pointer(pointer: &Pointer, found: &Found, context: Context) -> bool {
    let mut rules = context.rules;
    rules.selection = Selection::Known;
    let conventions = rules.conventions;
    if !pointer.has_plain_name(conventions) {
        return true;
    }
    let incomplete = found.incomplete.iter().map(|one| &one.checkpoint);
    let all = found.complete.iter().chain(incomplete);
    let mut beside = all.filter(|one| parent_of(&one.path) == parent_of(&pointer.path));
    let Some(target) = &pointer.target else {
        // It is empty, as after a kill between its trainer's opening and writing it.
        let name = name_of(&pointer.path);
        return beside.any(|checkpoint| {
            let mut entries = conventions.of_pointer(&name);
            entries.any(|entry| entry.directories.matches(&checkpoint.name()))
        });
    };
    let name = name_of(target);
    let nowhere = Path::new("");
    let (kind, _) = rules.directory(nowhere, &name, Place::Plain);
    let mask = names::mask_numbers;
    let has_checkpoint_name =
        kind != DirectoryKind::Other || rules.file(nowhere, &name, Place::Plain).is_some();
    (has_checkpoint_name && !name.contains(' '))
        || beside.any(|checkpoint| mask(&checkpoint.name()) == mask(&name))
}

/// Whether `target`, which the scan did not take for a checkpoint, is one because of `pointer`.
fn can_adopt(
    pointer: &Pointer,
    target: &Path,
    found: &Found,
    context: Context,
) -> io::Result<bool> {
    let rules = context.rules;
    // The user's pattern says what the checkpoints are, and a text file does not add to them. The
    // one that names a carried checkpoint is ours, and does.
    if rules.is_users_choice() && !pointer.is_link && !context.ledger.lists(target) {
        return Ok(false);
    }
    let is_plain = pointer.has_plain_name(rules.conventions);
    if disk::is_file(target)? {
        let extension = rules.conventions.extension(&name_of(target));
        return Ok(!is_plain || !matches!(extension, Extension::Report | Extension::Settings));
    }
    if !disk::is_dir(target)? || pointer.path.starts_with(target) {
        return Ok(false);
    }
    if !is_plain {
        return Ok(true);
    }
    // A link called `latest` often leads to the directory of the latest run, or of its logs.
    let is_inside = |one: &Checkpoint| one.path.starts_with(target) && one.tier == Tier::Named;
    if pointer.is_link && found.complete.iter().any(is_inside) {
        return Ok(false);
    }
    Ok(Contents::read(target)?.has_state(rules))
}

fn is_at(checkpoint: &Checkpoint, real_path: &Path) -> io::Result<bool> {
    for path in std::iter::once(&checkpoint.path).chain(&checkpoint.parts) {
        // Comparing the names first saves resolving the path of every checkpoint.
        if path.file_name() == real_path.file_name()
            && disk::real_path(path)?.as_deref() == Some(real_path)
        {
            return Ok(true);
        }
    }
    Ok(false)
}
