//! Telling that a checkpoint has been damaged since it was copied, and what takes its place.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::Result;

use super::compare;
use super::place::LastGood;
use super::stored::{self, Note, StoredCopy};
use crate::checkpoint::Checkpoint;
use crate::flaw::{Flaw, PassedOver, Reason};
use crate::inventory::Inventory;
use crate::ledger::Ledger;
use crate::{disk, order, repair};

/// For each path that a restore would replace, what it would be copied from.
pub type Replacements = BTreeMap<PathBuf, PathBuf>;

/// A checkpoint that is to be restored.
pub(super) struct Damaged {
    pub copy: StoredCopy,
    /// The copy as a checkpoint, with the paths of the original.
    pub restored: Checkpoint,
    /// A numbered checkpoint that is newer than the copy, and can stand under the same name.
    pub twin: Option<PathBuf>,
}

impl LastGood {
    /// Notes which checkpoints the trainer has left cut, given that it was killed in a save. Their
    /// own bytes may not show it, and whoever looks at them later does not know of the kill.
    pub fn note_killed_while_writing(&self) -> Result<()> {
        for copy in self.copies()? {
            let now = self.original_stats(&copy)?;
            if compare::has_shorter_unchecked_file(&copy, &now)?
                || compare::is_out_of_order(&copy.contents, &now)
            {
                copy.set_note(&Note::Cut(now))?;
            }
        }
        self.note_short_numbered_files()
    }

    /// Notes which checkpoints are whole, now that no trainer will write to them. One of those
    /// that is missing later was removed on purpose, and is not brought back.
    pub fn note_job_ended(&self) -> Result<()> {
        let copies = self.copies()?;
        if copies.is_empty() {
            return Ok(());
        }
        let inventory = self.originals()?;
        for copy in copies {
            if !self.is_damaged(&copy, &inventory)? {
                copy.set_note(&Note::WholeAtEnd)?;
            }
        }
        Ok(())
    }

    /// Undoes [`note_job_ended`](Self::note_job_ended) for a job that continues in the directory.
    /// A copy of something that the user has changed is of no more use.
    pub(super) fn reopen(&self) -> Result<()> {
        for copy in self.copies()? {
            if copy.note()? != Some(Note::WholeAtEnd) {
                continue;
            }
            if self.original_stats(&copy)? == copy.contents.stats() {
                copy.remove_note()?;
            } else {
                stored::discard(&copy.dir)?;
            }
        }
        Ok(())
    }

    /// Makes `inventory` say where the last good state is, for a reader that changes no file.
    pub(crate) fn stand_in(&self, inventory: &mut Inventory) -> Result<()> {
        let replacements = self.as_if_restored(inventory)?;
        for checkpoint in &mut inventory.complete {
            for path in checkpoint.parts.iter_mut().chain([&mut checkpoint.path]) {
                if let Some(source) = replacements.get(path) {
                    path.clone_from(source);
                }
            }
        }
        Ok(())
    }

    /// Passes over each damaged checkpoint of `inventory`, and lists its copy under its name unless
    /// a twin is newer. It changes no file.
    pub(crate) fn as_if_restored(&self, inventory: &mut Inventory) -> Result<Replacements> {
        let mut replacements = Replacements::new();
        for mut damaged in self.damaged(inventory)? {
            let original = damaged.restored.path.clone();
            pass_over(&damaged.restored, inventory);
            if let Some(twin) = damaged.twin {
                replacements.insert(original, twin);
                continue;
            }
            for member in &damaged.copy.contents.members {
                replacements.insert(self.base().join(member), damaged.copy.root().join(member));
            }
            if let Some(cut) = inventory.incomplete.iter().find(|it| it.path == original) {
                damaged.restored.companions.clone_from(&cut.companions);
            }
            let mut usable = std::mem::take(&mut inventory.complete);
            usable.push(damaged.restored);
            usable = order::newest_first(usable, &self.conventions);
            order::obey_latest_pointer(&mut usable, &inventory.pointers, &self.conventions);
            inventory.complete = usable;
        }
        Ok(replacements)
    }

    /// The damaged checkpoints that have a copy. `inventory` is of the originals.
    pub(super) fn damaged(&self, inventory: &Inventory) -> Result<Vec<Damaged>> {
        let mut damaged = Vec::new();
        for copy in self.copies()? {
            if self.is_damaged(&copy, inventory)?
                && is_intact(&copy)?
                && let Some(restored) = self.as_restored(&copy)?
            {
                let twin = self.newer_twin(&restored, inventory);
                damaged.push(Damaged {
                    copy,
                    restored,
                    twin,
                });
            }
        }
        Ok(damaged)
    }

    fn is_damaged(&self, copy: &StoredCopy, inventory: &Inventory) -> Result<bool> {
        let now = self.original_stats(copy)?;
        if now == copy.contents.stats() {
            return Ok(false);
        }
        let original = self.original(copy);
        if inventory.incomplete.iter().any(|it| it.path == original) {
            return Ok(true);
        }
        let earlier = match copy.note()? {
            Some(Note::WholeAtEnd) => return Ok(false),
            Some(Note::Restoring(before)) if compare::is_mix_of(&before, &copy.contents, &now) => {
                return Ok(true);
            }
            Some(Note::Cut(stats)) if stats == now => return Ok(true),
            Some(Note::Doubted(stats)) => Some(stats),
            Some(Note::Cut(_) | Note::Restoring(_)) | None => None,
        };
        Ok(!disk::exists(&original)?
            || compare::is_partly_new(&copy.contents, &now, earlier.as_ref())
            || compare::is_new_disorder(&copy.contents, &now, earlier.as_ref()))
    }

    fn newer_twin(&self, restored: &Checkpoint, inventory: &Inventory) -> Option<PathBuf> {
        let size = |it: &Checkpoint| it.checked.iter().map(|file| file.stat.size).sum::<u64>();
        // Many trainers number only their weights. An optimizer's state is at least as large again.
        let least_size = size(restored) / 4 * 3;
        let usable = inventory.complete.iter();
        usable
            .filter(|it| it.number.is_some() && it.modified > restored.modified)
            .filter(|it| size(it) >= least_size)
            .find(|it| repair::can_restore(restored, it, &self.conventions))
            .map(|twin| twin.path.clone())
    }

    /// What the checkpoint would be after a restore from `copy`. `None` if the copy is not usable,
    /// or a running job has just replaced it.
    fn as_restored(&self, copy: &StoredCopy) -> Result<Option<Checkpoint>> {
        let path = copy.root().join(copy.contents.checkpoint());
        let mut checkpoint = match disk::if_present(self.check_copy(&path))? {
            Some(checked) if checked.flaw.is_none() => checked.checkpoint,
            _ => return Ok(None),
        };
        checkpoint.path = self.original(copy);
        let parts = copy.contents.members[1..].iter();
        checkpoint.parts = parts.map(|part| self.base().join(part)).collect();
        checkpoint.companions.clear();
        let modified = match copy.contents.files.get(copy.contents.checkpoint()) {
            Some(file) => file.stat.modified,
            None => checkpoint.modified,
        };
        checkpoint.carried =
            Ledger::read(self.run_dir().path())?.is_copy(&checkpoint.path, modified);
        Ok(Some(checkpoint))
    }
}

/// Makes all that is left at the paths of `damaged` incomplete.
fn pass_over(damaged: &Checkpoint, inventory: &mut Inventory) {
    let paths = damaged.saved_files();
    let usable = &mut inventory.complete;
    let left = usable.extract_if(.., |it| paths.contains(&it.path));
    inventory.incomplete.extend(left);
    if !inventory
        .passed_over
        .iter()
        .any(|it| it.path == damaged.path)
    {
        inventory.passed_over.push(PassedOver {
            path: damaged.path.clone(),
            reason: Reason::Incomplete(Flaw::CutSave),
        });
    }
}

/// Whether the copy still has all its files. A purge of old files may have taken some, since they
/// have the times of the originals. Those are not compared, as `cp -r` of a run changes them.
fn is_intact(copy: &StoredCopy) -> Result<bool> {
    let present = copy.file_set()?.stats();
    let mut listed = copy.contents.files.iter();
    Ok(listed.all(|(path, file)| {
        present
            .get(path)
            .is_some_and(|it| it.size == file.stat.size)
    }))
}
