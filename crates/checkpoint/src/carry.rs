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
use slurmline_core::store::{CODE_DIR, META_DIR, RunDir};
use walkdir::WalkDir;

use crate::checkpoint::{Checked, Checkpoint};
use crate::copy::copy;
use crate::disk::{self, name_of, parent_of};
use crate::error::NoCheckpoint;
use crate::inventory::Inventory;
use crate::ledger::Ledger;
use crate::search::Search;
use crate::source::resolve_source;
use crate::{names, repair};

/// Copies what `--resume-from` names into the checkpoint directory, unless that has been done.
///
/// Returns false, and copies nothing, if the run has a checkpoint of its own. Fails as
/// [`resolve_source`] does.
pub fn carry_file(source: &Path, run_dir: &Path, search: &Search) -> Result<bool> {
    let mut ledger = Ledger::read(run_dir)?;
    if has_own_checkpoint(&search.inventory()?, source, &ledger) {
        return Ok(false);
    }
    let checkpoint = match resolve_source(source) {
        Ok(checkpoint) => checkpoint,
        // An earlier attempt made the copy, so the original is no longer needed.
        Err(error) if error.is::<NoCheckpoint>() && !ledger.is_empty() => return Ok(true),
        Err(_) if ledger.lists(&search.dir.join(name_of(source))) => return Ok(true),
        Err(error) => return Err(error),
    };

    let name = checkpoint.name();
    let target = search.dir.join(&name);
    if ledger.lists(&target) {
        return Ok(true);
    }
    for shard in shards_of(&checkpoint)? {
        carry(&shard, &search.dir.join(name_of(&shard)), &mut ledger)?;
    }
    carry(&checkpoint.path, &target, &mut ledger)?;
    files::replace(&search.dir.join(names::LAST_CHECKPOINT), name)?;
    ledger.write()?;
    Ok(true)
}

/// Copies the checkpoint that the run in `old_dir` would resume from, its pointers, and what the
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
    let inventory = Search::new(old_dir, options)?.inventory()?;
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
    };
    // An absolute --checkpoint-dir is the same place for both runs, and needs no copy.
    if let Some(chosen) = inventory.chosen()
        && resume.checkpoint_dir.starts_with(resume.ledger.run_dir())
    {
        resume.carry_checkpoint(chosen)?;
        resume.carry_fixed_names(chosen, &inventory)?;
        resume.write_pointers(chosen, &inventory)?;
    }
    for glob in extra_globs {
        resume.carry_matches(&Pattern::new(glob)?)?;
    }
    resume.ledger.write()
}

/// The copying from an old run to a new one.
struct Resume<'a> {
    old_dir: &'a Path,
    /// Of the new run.
    checkpoint_dir: PathBuf,
    /// Of the new run.
    ledger: Ledger,
}

impl Resume<'_> {
    fn carry_checkpoint(&mut self, checkpoint: &Checkpoint) -> Result<()> {
        for shard in &checkpoint.shards {
            carry(shard, &self.new_path(shard), &mut self.ledger)?;
        }
        let path = &checkpoint.path;
        carry(path, &self.new_path(path), &mut self.ledger)
    }

    /// A trainer may read nothing but its fixed name, so that comes along. If it is incomplete, a
    /// copy of `chosen` takes its place.
    fn carry_fixed_names(&mut self, chosen: &Checkpoint, inventory: &Inventory) -> Result<()> {
        let fixed = inventory
            .complete
            .iter()
            .find(|other| other.is_beside(chosen) && names::is_fixed(&other.name()));
        if let Some(fixed) = fixed {
            carry(&fixed.path, &self.new_path(&fixed.path), &mut self.ledger)?;
        }
        for incomplete in &inventory.incomplete {
            if repair::can_restore(incomplete, chosen)? {
                let target = self.new_path(&incomplete.path);
                carry(&chosen.path, &target, &mut self.ledger)?;
            }
        }
        Ok(())
    }

    /// Gives the new run the pointers that the old one had beside or above `chosen`, all naming
    /// the copy of it.
    fn write_pointers(&self, chosen: &Checkpoint, inventory: &Inventory) -> Result<()> {
        let copy = self.new_path(&chosen.path);
        for pointer in inventory.pointers.iter().chain(&inventory.broken_pointers) {
            let path = self.new_path(&pointer.path);
            if path != copy && copy.starts_with(parent_of(&path)) {
                pointer.write_like(&path, &copy)?;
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
    let placed = Checked::read(to)?.checkpoint;
    if from != to && placed.modified == Checked::read(from)?.checkpoint.modified {
        ledger.add(&placed);
    }
    Ok(())
}

/// Whether the run has saved a state of its own, which comes before `source`.
fn has_own_checkpoint(inventory: &Inventory, source: &Path, ledger: &Ledger) -> bool {
    inventory.complete.iter().any(|checkpoint| {
        // A kill may have come after the copy was made and before it was listed.
        let is_unlisted_copy =
            checkpoint.path.file_name() == source.file_name() && !ledger.lists(&checkpoint.path);
        checkpoint.is_training_state && !checkpoint.carried && !is_unlisted_copy
    })
}

/// The files beside `index` that are its shards.
fn shards_of(index: &Checkpoint) -> io::Result<Vec<PathBuf>> {
    let index_name = index.name();
    let mut shards = Vec::new();
    for entry in fs::read_dir(parent_of(&index.path))? {
        let path = entry?.path();
        if names::index_of_shard(&name_of(&path)).as_ref() == Some(&index_name) {
            shards.push(path);
        }
    }
    Ok(shards)
}
