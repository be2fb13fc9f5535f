//! Copying a checkpoint into a new run.
//!
//! Each copy appears complete or not at all, and the [`Ledger`] is written last. So after a kill
//! or an error, calling again goes on where it stopped, and after a success it copies nothing.

use std::io;
use std::path::{Path, PathBuf};

use anyhow::Result;
use fs_err as fs;
use slurmline_core::files;
use slurmline_core::glob::Pattern;
use slurmline_core::options::Options;
use slurmline_core::report::Silent;
use slurmline_core::store::{CODE_DIR, META_DIR, RunDir};
use walkdir::WalkDir;

use crate::checkpoint::Checkpoint;
use crate::copy::copy;
use crate::disk::{self, name_of, parent_of};
use crate::error::NoCheckpoint;
use crate::inventory::Inventory;
use crate::last_good::Replacements;
use crate::ledger::Ledger;
use crate::names::Tier;
use crate::pointer::Pointer;
use crate::repair;
use crate::scan::Contents;
use crate::search::Search;
use crate::source::resolve_source;

/// Copies what `--resume-from` names into the checkpoint directory, unless that has been done.
///
/// Returns false, and copies nothing, if the run has a checkpoint of its own. Fails as
/// [`resolve_source`] does.
pub fn carry_file(source: &Path, run_dir: &Path, search: &Search) -> Result<bool> {
    let mut ledger = Ledger::read(run_dir)?;
    if has_own_checkpoint(&search.inventory()?, source, &ledger) {
        return Ok(false);
    }
    let checkpoint = match resolve_source(source, &search.conventions) {
        Ok(checkpoint) => checkpoint,
        // An earlier attempt made the copy, so the original is no longer needed.
        Err(error) if error.is::<NoCheckpoint>() && !ledger.is_empty() => return Ok(true),
        Err(_) if ledger.lists(&search.dir.join(name_of(source))) => return Ok(true),
        Err(error) => return Err(error),
    };

    let target = search.dir.join(checkpoint.name());
    if ledger.lists(&target) {
        return Ok(true);
    }
    // The checkpoint's own path comes last, so that it never appears without its parts.
    for path in checkpoint.files().iter().rev() {
        carry(path, &search.dir.join(name_of(path)), &mut ledger)?;
    }
    let conventions = &search.conventions;
    let pointer = search.dir.join(&conventions.special().carried_pointer);
    Pointer::blank(&pointer).write_like(&pointer, &target, conventions)?;
    ledger.write()?;
    Ok(true)
}

/// Copies the newest usable checkpoint of each family in `old_dir`, their pointers, and what the
/// `extra_globs` match, to the same places in `run_dir`, unless that has been done.
///
/// `had_checkpoint` says that the old run had a checkpoint when this one was submitted. If it has
/// none now, that is [`NoCheckpoint::SourceGone`].
pub fn carry_run(
    old_dir: &Path,
    run_dir: &Path,
    options: &Options,
    extra_globs: &[String],
    had_checkpoint: bool,
) -> Result<()> {
    if disk::exists(&RunDir::new(run_dir).carried())? {
        return Ok(());
    }
    let last_good = Search::new(old_dir, options)?.last_good();
    // Only the old run knows of the copies, and the new one will use the same directory.
    if last_good.is_outside_run_dir() {
        last_good.put_back(&Silent)?;
        last_good.restore(&Silent)?;
    }
    let mut inventory = last_good.originals()?;
    let replacements = last_good.as_if_restored(&mut inventory)?;
    if had_checkpoint && inventory.chosen().is_none() {
        return Err(NoCheckpoint::SourceGone.explained(
            format!("{} has no complete checkpoint", old_dir.display()),
            "restore it, or resume with --fresh",
        ));
    }

    let mut resume = Resume {
        old_dir,
        checkpoint_dir: Search::new(run_dir, options)?.dir,
        ledger: Ledger::read(run_dir)?,
        replacements: &replacements,
    };
    // An absolute --checkpoint-dir is the same place for both runs, and needs no copy.
    if let Some(chosen) = inventory.chosen()
        && resume.checkpoint_dir.starts_with(resume.ledger.run_dir())
    {
        for damaged in replacements.keys() {
            resume.carry_as(damaged, damaged)?;
        }
        let mut carried = inventory.heads();
        carried.retain(|one| belongs_with(one, chosen, old_dir, &inventory));
        for checkpoint in &carried {
            resume.carry_checkpoint(checkpoint)?;
        }
        resume.restore_fixed_names(chosen, &inventory)?;
        resume.write_pointers(&carried, &inventory)?;
    }
    for glob in extra_globs {
        resume.carry_matches(&Pattern::new(glob)?)?;
    }
    resume.ledger.write()
}

/// Whether a resume from `chosen` takes `other` along.
fn belongs_with(
    other: &Checkpoint,
    chosen: &Checkpoint,
    old_dir: &Path,
    inventory: &Inventory,
) -> bool {
    if other.path == chosen.path {
        return true;
    }
    if !other.path.starts_with(old_dir) {
        return false;
    }
    if inventory.is_pointed_at(other) {
        return true;
    }
    // What the old run was itself given is outdated once that run has saved the same thing. Best
    // weights are not: it may never have done better.
    let is_outdated = other.carried && !chosen.carried;
    let words = inventory.conventions.words();
    match other.tier {
        Tier::Named | Tier::Possible => !is_outdated,
        Tier::Extra => {
            let mut own = inventory.complete.iter().filter(|one| !one.carried);
            !is_outdated || !own.any(|one| one.is_beside(other) && one.series == other.series)
        }
        // A file of tensors with no word for a model in its name is probably data.
        Tier::Weights => {
            let is_like_chosen = chosen.tier <= Tier::Weights && other.is_beside(chosen);
            other.parsed.says_model(words) || is_like_chosen
        }
        Tier::Doubtful => chosen.tier == Tier::Doubtful && other.is_beside(chosen),
    }
}

/// The copying from an old run to a new one.
struct Resume<'a> {
    old_dir: &'a Path,
    /// Of the new run.
    checkpoint_dir: PathBuf,
    /// Of the new run.
    ledger: Ledger,
    /// What stands in for the damaged checkpoints of the old run.
    replacements: &'a Replacements,
}

impl Resume<'_> {
    /// Carries `source`, or what stands in for it, to the place of `path`. Both are the old run's.
    fn carry_as(&mut self, source: &Path, path: &Path) -> Result<()> {
        let source = self.replacements.get(source).map_or(source, |it| it);
        carry(source, &self.new_path(path), &mut self.ledger)
    }

    fn carry_checkpoint(&mut self, checkpoint: &Checkpoint) -> Result<()> {
        for path in checkpoint.files().iter().rev() {
            self.carry_as(path, path)?;
        }
        Ok(())
    }

    /// A trainer may read nothing but its fixed name. If that is incomplete, a copy of `chosen`
    /// takes its place.
    fn restore_fixed_names(&mut self, chosen: &Checkpoint, inventory: &Inventory) -> Result<()> {
        for incomplete in &inventory.incomplete {
            if repair::can_restore(incomplete, chosen, &inventory.conventions) {
                self.carry_as(&chosen.path, &incomplete.path)?;
            }
        }
        Ok(())
    }

    /// Gives the new run the pointers of the old one. `carried` starts with the chosen checkpoint.
    fn write_pointers(&self, carried: &[&Checkpoint], inventory: &Inventory) -> Result<()> {
        let conventions = &inventory.conventions;
        let chosen = carried[0];
        for pointer in inventory.pointers.iter().chain(&inventory.broken_pointers) {
            let is_target = |one: &&Checkpoint| Some(&one.path) == pointer.target.as_ref();
            let mut target = carried.iter().copied().find(is_target);
            // A trainer resumes from what its text pointer names, so that is the chosen one. Links
            // and pointers that end a save stay with their own kind of checkpoint.
            let follows_chosen = match target {
                None => true,
                Some(_) if pointer.is_to_best(conventions) => false,
                Some(target) if target.series == chosen.series => true,
                Some(_) => !pointer.is_link && !pointer.commits(conventions),
            };
            if follows_chosen && pointer.can_name(chosen, conventions) {
                target = Some(chosen);
            }
            let Some(target) = target else {
                continue;
            };
            let path = self.new_path(&pointer.path);
            let copy = self.new_path(&target.path);
            if path == copy {
                continue;
            }
            fs::create_dir_all(parent_of(&path))?;
            pointer.write_like(&path, &copy, conventions)?;
            // The latest pointer is obeyed, which has to stay the same one.
            if target.path != chosen.path {
                disk::set_modified(&path, pointer.modified)?;
            }
        }
        Ok(())
    }

    /// Carries what a `--carry` glob matches.
    fn carry_matches(&mut self, pattern: &Pattern) -> Result<()> {
        let mut walk = WalkDir::new(self.old_dir).min_depth(1).into_iter();
        while let Some(entry) = walk.next() {
            let entry = entry.map_err(io::Error::from)?;
            let path = entry.path();
            let relative = path.strip_prefix(self.old_dir)?;
            if relative != Path::new(META_DIR) {
                // The view of a snapshot is never carried as a whole, but files in it may be.
                if relative == Path::new(CODE_DIR) || !pattern.matches(relative) {
                    continue;
                }
                // The links in that view lead to the snapshot, and links to directories to inputs.
                if entry.path_is_symlink()
                    && (relative.starts_with(CODE_DIR) || !disk::is_file(path)?)
                {
                    continue;
                }
                carry(path, &self.new_path(path), &mut self.ledger)?;
            }
            if entry.file_type().is_dir() {
                walk.skip_current_dir();
            }
        }
        Ok(())
    }

    /// Where a path of the old run belongs in the new one.
    fn new_path(&self, old_path: &Path) -> PathBuf {
        match old_path.strip_prefix(self.old_dir) {
            Ok(relative) => self.ledger.run_dir().join(relative),
            Err(_) => self.checkpoint_dir.join(name_of(old_path)),
        }
    }
}

/// Copies `from` to `to`, and lists the copy in `ledger`.
fn carry(from: &Path, to: &Path, ledger: &mut Ledger) -> Result<()> {
    // It exists if an attempt that was killed got this far.
    if !disk::exists(to)? {
        fs::create_dir_all(parent_of(to))?;
        files::replace_with(to, |temporary| copy(from, temporary))?;
    }
    // If it has another time than the original, it is the run's own and no copy.
    let modified = last_written(to)?;
    if from != to && modified == last_written(from)? {
        ledger.add(to, modified);
    }
    Ok(())
}

/// The time of a file, or of the newest file in a directory.
fn last_written(path: &Path) -> io::Result<i64> {
    let metadata = fs::metadata(path)?;
    if metadata.is_dir() {
        Ok(Contents::read(path)?.modified)
    } else {
        Ok(disk::modified(&metadata))
    }
}

/// Whether the run has saved a state of its own, which comes before `source`.
fn has_own_checkpoint(inventory: &Inventory, source: &Path, ledger: &Ledger) -> bool {
    inventory.complete.iter().any(|checkpoint| {
        // A kill may have come after the copy was made and before it was listed.
        let original = source.with_file_name(checkpoint.name());
        let has_original_time = match (last_written(&original), last_written(&checkpoint.path)) {
            (Ok(original), Ok(time)) => original == time,
            _ => false,
        };
        let is_unlisted_copy = !ledger.lists(&checkpoint.path)
            && (checkpoint.path.file_name() == source.file_name() || has_original_time);
        checkpoint.is_training_state && !checkpoint.carried && !is_unlisted_copy
    })
}
