//! Making and removing the copies.

use std::path::Path;

use anyhow::{Context, Result, bail};
use fs_err as fs;
use slurmline_core::files;
use slurmline_core::store::CopyDir;

use super::compare;
use super::file_set::{FileSet, Stats, create_private_dir};
use super::place::LastGood;
use super::stored::{self, Contents, Note, StoredCopy};
use crate::checkpoint::Checkpoint;
use crate::disk;
use crate::inventory::Inventory;
use crate::names::Tier;
use crate::pointer::Pointer;

/// How many files are held open for one attempt. Most systems allow a process 1024.
pub const MAX_HELD_FILES: usize = 512;

/// What an attempt was offered, with its files open.
///
/// To open a checkpoint is what shows that a trainer loads it, and a watcher cannot tell who did.
/// So we open the files before the trainer starts, and later read only through the descriptors.
pub struct Offered {
    /// Those that the trainer overwrites.
    pub(super) in_place: Vec<FileSet>,
    /// The chosen one, if each save has a name of its own.
    pub(super) numbered: Option<FileSet>,
    pub(super) pointers: Vec<Pointer>,
    /// When the latest checkpoint was written, in nanoseconds since the epoch.
    pub(super) last_write: i64,
}

impl Offered {
    /// Whether a file that is held open has been written since. The trainer has then begun to save.
    pub fn is_being_overwritten(&self) -> bool {
        let mut held = self.in_place.iter().filter(|set| set.is_held());
        held.any(|set| set.is_unchanged().is_ok_and(|is_unchanged| !is_unchanged))
    }
}

impl LastGood {
    /// Opens the checkpoints of `inventory` that an attempt may resume from. It is called before
    /// the attempt is launched.
    pub fn offer(&self, inventory: &Inventory) -> Result<Offered> {
        let mut in_place = self.list_in_place(inventory)?;
        let mut numbered = match inventory.chosen() {
            Some(chosen) if !chosen.has_fixed_name() => self.list(chosen)?,
            _ => None,
        };
        let mut allowance = MAX_HELD_FILES;
        for set in in_place.iter_mut().chain(&mut numbered) {
            if set.file_count() <= allowance {
                allowance -= set.file_count();
                set.hold()?;
            }
        }
        let times = inventory.complete.iter().map(|it| it.modified);
        Ok(Offered {
            in_place,
            numbered,
            pointers: inventory.pointers.clone(),
            last_write: times.max().unwrap_or(0),
        })
    }

    /// Copies what is `offered` and will be overwritten, without opening any of its files. One
    /// that has too many files to hold open gets its copy after the next save.
    pub fn keep_offered(&self, offered: &Offered, should_stop: &dyn Fn() -> bool) -> Result<()> {
        let held = offered.in_place.iter().filter(|set| set.is_held());
        self.keep_each(held, should_stop)
    }

    /// Copies each complete checkpoint that is overwritten in place, unless its copy is current.
    ///
    /// After an error, or once `should_stop` is true, the earlier copy stays as it was.
    pub fn keep_latest(&self, should_stop: &dyn Fn() -> bool) -> Result<()> {
        let inventory = self.originals()?;
        self.keep_each(self.list_in_place(&inventory)?.iter(), should_stop)?;
        // The trainer has gone on to another name, and removed the old one.
        for copy in self.copies()? {
            let is_older = |chosen: &Checkpoint| copy.contents.modified() < chosen.modified;
            if inventory.chosen().is_some_and(is_older) && !disk::exists(&self.original(&copy))? {
                stored::discard(&copy.dir)?;
            }
        }
        Ok(())
    }

    /// Whether there are copies, and each is just like its original.
    pub fn is_redundant(&self) -> Result<bool> {
        let copies = StoredCopy::latest(self.run_dir())?;
        for copy in &copies {
            if self.original_stats(copy)? != copy.contents.stats() {
                return Ok(false);
            }
        }
        Ok(!copies.is_empty())
    }

    /// Removes all the copies.
    pub fn remove(&self) -> Result<()> {
        stored::discard(&self.run_dir().last_good())
    }

    fn list_in_place(&self, inventory: &Inventory) -> Result<Vec<FileSet>> {
        let mut sets = Vec::new();
        for (position, checkpoint) in inventory.complete.iter().enumerate() {
            let may_be_loaded = position == 0 || checkpoint.tier >= Tier::Possible;
            if checkpoint.has_fixed_name() && may_be_loaded {
                sets.extend(self.list(checkpoint)?);
            }
        }
        Ok(sets)
    }

    /// `None` for a checkpoint that a pointer names somewhere else, which is not this run's.
    fn list(&self, checkpoint: &Checkpoint) -> Result<Option<FileSet>> {
        let mut members = Vec::new();
        for path in checkpoint.saved_files() {
            match path.strip_prefix(self.base()) {
                Ok(relative) if relative != Path::new("") => members.push(relative.to_owned()),
                _ => return Ok(None),
            }
        }
        FileSet::list(self.base(), &members).map(Some)
    }

    /// One that fails does not keep the others from being copied.
    fn keep_each<'a>(
        &self,
        sets: impl Iterator<Item = &'a FileSet>,
        should_stop: &dyn Fn() -> bool,
    ) -> Result<()> {
        stored::remove_stale(self.run_dir())?;
        let mut result = Ok(());
        for set in sets {
            let original = self.base().join(&set.members()[0]);
            let kept = self.keep(set, should_stop);
            result = result.and(kept.with_context(|| original.display().to_string()));
        }
        result
    }

    fn keep(&self, set: &FileSet, should_stop: &dyn Fn() -> bool) -> Result<()> {
        let now = set.stats();
        let previous = self.copy_of(set)?;
        if let Some(previous) = &previous {
            if previous.contents.stats() == now {
                return Ok(());
            }
            // Files are held from before the launch, when no save was under way.
            if !set.is_held() && may_be_in_a_save(previous, &now)? {
                return previous.set_note(&Note::Doubted(now));
            }
        }
        let previous = previous.map(|copy| copy.contents);
        let contents = Contents {
            serial: previous.as_ref().map_or(0, |old| old.serial + 1),
            members: set.members().to_owned(),
            files: compare::learn(previous.as_ref(), &now),
        };

        fs::create_dir_all(self.run_dir().last_good())?;
        check_room(&self.run_dir().meta(), set.size())?;
        files::replace_with(&self.run_dir().new_last_good_copy(), |dir| {
            let copy = CopyDir::new(dir);
            create_private_dir(dir)?;
            fs::create_dir(copy.files())?;
            set.copy_to(&copy.files(), should_stop)?;
            if let Some(flaw) = self
                .check_copy(&copy.files().join(contents.checkpoint()))?
                .flaw
            {
                bail!("its copy is incomplete: {flaw}");
            }
            fs::write(copy.contents(), serde_json::to_vec(&contents)?)?;
            // The old copy goes next, so a power cut must not lose this one.
            Ok(fs::File::open(copy.contents())?.sync_all()?)
        })?;
        stored::remove_stale(self.run_dir())
    }

    /// The latest copy of the checkpoint that `set` lists.
    pub(super) fn copy_of(&self, set: &FileSet) -> Result<Option<StoredCopy>> {
        let mut copies = self.copies()?.into_iter();
        Ok(copies.find(|copy| copy.contents.checkpoint() == set.members()[0]))
    }
}

/// Whether the files `now` look as they would in the middle of a save, although each passes
/// its check. If the next save looks the same, that is just how the trainer saves.
fn may_be_in_a_save(previous: &StoredCopy, now: &Stats) -> Result<bool> {
    let earlier = match previous.note()? {
        Some(Note::Doubted(stats)) => Some(stats),
        _ => None,
    };
    if earlier.is_none() && compare::has_shorter_unchecked_file(previous, now)? {
        return Ok(true);
    }
    if compare::is_new_disorder(&previous.contents, now, earlier.as_ref()) {
        return Ok(true);
    }
    // Only files that were seen in every save count, or nothing could be learnt of the others.
    let mut known = previous.contents.clone();
    for file in known.files.values_mut() {
        file.in_every_save.get_or_insert(false);
    }
    Ok(compare::is_partly_new(&known, now, earlier.as_ref()))
}

/// Fails unless the disk of `dir` has room for a copy of `size` bytes, and then for one more save.
pub(super) fn check_room(dir: &Path, size: u64) -> Result<()> {
    let disk = rustix::fs::statvfs(dir).map_err(std::io::Error::from)?;
    // Some FUSE file systems report no size at all.
    if disk.f_blocks > 0 && disk.f_bavail.saturating_mul(disk.f_frsize) / 2 < size {
        bail!("the disk has no room for both a copy and the next save");
    }
    Ok(())
}
