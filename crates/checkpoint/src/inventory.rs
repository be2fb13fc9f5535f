//! The checkpoints of a directory in order, and what they say about a job's progress.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result};
use slurmline_core::convention::Commit;
use slurmline_core::history::ProgressMark;

use crate::checkpoint::{CheckedFile, Checkpoint};
use crate::disk::{self, name_of};
use crate::flaw::{PassedOver, Reason};
use crate::follow::{self, Target};
use crate::names::{Conventions, Name, Tier};
use crate::order;
use crate::pointer::Pointer;
use crate::scan::{self, Context, Found, Incomplete};

/// How many files of one checkpoint count as loadable, and of all together.
const MAX_LOADABLE_OF_ONE: usize = 1024;
const MAX_LOADABLE: usize = 2048;
/// Of the directories that differ only in their numbers, so many count as families of their own.
const MAX_NUMBERED_DIRECTORIES: usize = 3;

/// What a search found.
#[derive(Debug, Default)]
pub struct Inventory {
    /// The checkpoint to resume from, then the other usable ones from newest to oldest. Unless the
    /// inventory is a full one, those are each family's newest and what pointers name.
    pub complete: Vec<Checkpoint>,
    /// What was found and cannot be used, ordered by path.
    pub passed_over: Vec<PassedOver>,
    pub(crate) incomplete: Vec<Checkpoint>,
    /// The pointers that name a usable checkpoint.
    pub(crate) pointers: Vec<Pointer>,
    /// The pointers that name an incomplete checkpoint, or nothing.
    pub(crate) broken_pointers: Vec<Pointer>,
    /// The directories that were searched and are not for data, each before those below it.
    pub(crate) directories: Vec<PathBuf>,
    pub(crate) conventions: Conventions,
    last_other_write: Option<i64>,
}

impl Inventory {
    /// The checkpoint to resume from.
    pub fn chosen(&self) -> Option<&Checkpoint> {
        self.complete.first()
    }

    /// The checkpoints with proof that their save was interrupted.
    pub fn incomplete(&self) -> &[Checkpoint] {
        &self.incomplete
    }

    /// How far the training has come, for a later call of [`Self::advanced_since`].
    pub fn mark(&self) -> Option<ProgressMark> {
        // The newest and not the chosen one: a pointer may stay on the best checkpoint while the
        // training moves on.
        let checkpoints = order::newest_first(self.complete.clone(), &self.conventions);
        let newest = checkpoints.first()?;
        Some(ProgressMark {
            family: newest.stored_family(),
            number: if newest.parsed.by_time {
                None
            } else {
                newest.number
            },
            modified: newest.modified,
        })
    }

    /// Whether there is a checkpoint with a higher number than `before`, or a newer one where the
    /// numbers cannot be compared.
    pub fn advanced_since(&self, before: Option<&ProgressMark>) -> bool {
        let Some(now) = self.mark() else {
            return false;
        };
        let Some(before) = before else {
            return true;
        };
        if now.family == before.family && now.number.is_some() && before.number.is_some() {
            now.number > before.number
        } else {
            now.modified > before.modified
        }
    }

    /// When anything was last saved, complete or not, in seconds since the epoch.
    pub fn last_write(&self) -> Option<f64> {
        let all = self.complete.iter().chain(&self.incomplete);
        let latest = all.map(|one| one.modified).max().max(self.last_other_write);
        latest.map(|time| time as f64 / disk::NANOSECONDS as f64)
    }

    /// Whether the checkpoint that was written last is incomplete: a save is under way, or was cut.
    pub fn latest_save_is_cut(&self) -> bool {
        let latest = |all: &[Checkpoint]| all.iter().map(|one| one.modified).max();
        // A directory that is still empty has no time, and is the beginning of a save.
        let has_just_begun = self.incomplete.iter().any(|one| one.modified == 0);
        let cut = latest(&self.incomplete);
        has_just_begun || (cut.is_some() && cut >= latest(&self.complete))
    }

    /// The newest usable checkpoint of each family, and what the pointers name. The chosen one is
    /// the first.
    pub(crate) fn heads(&self) -> Vec<&Checkpoint> {
        let mut families = HashSet::new();
        let mut counts = HashMap::new();
        let mut heads = Vec::new();
        for checkpoint in &self.complete {
            let mut is_head = families.insert(checkpoint.family());
            // `save_100/model.pt` and `save_200/model.pt` are two families, and there may be
            // hundreds. Their directories may also be experiments, so several count.
            let dir = disk::parent_of(&checkpoint.path);
            let name = Name::parse(&name_of(dir), &self.conventions);
            if is_head && name.number().is_some() && !name.words.is_empty() {
                let key = (dir.parent(), name.series, &checkpoint.series);
                let count = counts.entry(key).or_insert(0);
                *count += 1;
                is_head = *count <= MAX_NUMBERED_DIRECTORIES;
            }
            if is_head || self.is_pointed_at(checkpoint) {
                heads.push(checkpoint);
            }
        }
        heads
    }

    /// Whether a pointer names `checkpoint`.
    pub(crate) fn is_pointed_at(&self, checkpoint: &Checkpoint) -> bool {
        let mut targets = self.pointers.iter().flat_map(|pointer| &pointer.target);
        targets.any(|target| *target == checkpoint.path)
    }

    /// The files that a trainer may open to resume, those of the chosen checkpoint first.
    pub(crate) fn loadable(&self) -> Vec<&CheckedFile> {
        let mut files = Vec::new();
        for (index, checkpoint) in self.heads().into_iter().enumerate() {
            if index == 0 || checkpoint.tier >= Tier::Possible || self.is_pointed_at(checkpoint) {
                files.extend(checkpoint.checked.iter().take(MAX_LOADABLE_OF_ONE));
            }
        }
        files.truncate(MAX_LOADABLE);
        files
    }

    /// Searches `dir`.
    pub(crate) fn take(dir: &Path, context: Context) -> Result<Self> {
        let conventions = context.rules.conventions;
        let mut found = scan::scan(dir, context).context("cannot look for checkpoints")?;
        let mut inventory = Self {
            conventions: conventions.clone(),
            directories: std::mem::take(&mut found.directories),
            last_other_write: found.last_other_write,
            ..Self::default()
        };
        let pointers = std::mem::take(&mut found.pointers);
        inventory.pass_over_first_uncommitted(&pointers, &mut found);
        for pointer in pointers {
            match follow::follow(&pointer, &mut found, context)? {
                Target::Usable(checkpoint) => {
                    inventory.add_pointer(pointer, &checkpoint, &mut found)
                }
                // No other checkpoint can stand in for the best one.
                Target::Broken(_) if pointer.is_to_best(conventions) => {}
                Target::Broken(reason) => {
                    inventory.pass_over(&pointer.path, reason);
                    inventory.broken_pointers.push(pointer);
                }
                Target::Unrelated => {}
            }
        }

        for Incomplete { checkpoint, flaw } in found.incomplete {
            inventory.pass_over(&checkpoint.path, Reason::Incomplete(flaw));
            inventory.incomplete.push(checkpoint);
        }
        inventory.passed_over.sort_by(|a, b| a.path.cmp(&b.path));
        inventory.complete = order::newest_first(found.complete, conventions);
        order::obey_latest_pointer(&mut inventory.complete, &inventory.pointers, conventions);
        Ok(inventory)
    }

    /// Notes a pointer to the usable checkpoint `target`. If the pointer is what ends a save, the
    /// checkpoints after `target` are taken out of `found`.
    fn add_pointer(&mut self, mut pointer: Pointer, target: &Checkpoint, found: &mut Found) {
        let is_users = self.conventions.users().any(|one| one.pointer.is_some());
        if pointer.commits(&self.conventions) && (target.is_directory || is_users) {
            let family = target.family();
            let uncommitted = found.complete.extract_if(.., |other| {
                other.family() == family && other.number > target.number
            });
            for checkpoint in uncommitted {
                self.pass_over_uncommitted(&checkpoint, name_of(&pointer.path));
            }
        }
        // A pointer to a fixed name is written once, and is renewed by each save to that name.
        pointer.modified = pointer.modified.max(target.modified);
        pointer.target = Some(target.path.clone());
        self.pointers.push(pointer);
    }

    /// Takes a first save out of `found` if its trainer always ends one with a pointer, and there
    /// is none. Several saves with no pointer were put there by someone else.
    fn pass_over_first_uncommitted(&mut self, pointers: &[Pointer], found: &mut Found) {
        let conventions = self.conventions.clone();
        found.complete.retain(|checkpoint| {
            let files = checkpoint.checked.iter();
            let inside = files.flat_map(|file| disk::relative_to(&file.path, &checkpoint.path));
            let inside: Vec<_> = inside.flat_map(|name| name.to_str()).collect();
            let name = checkpoint.name();
            let mut entries = conventions.of_directory(&name, &inside);
            entries.extend(conventions.of_file(&name));
            entries.retain(|entry| entry.pointer_commits == Commit::Always);
            let Some(pointer) = entries.first().and_then(|entry| entry.pointer.clone()) else {
                return true;
            };
            let path = checkpoint.path.with_file_name(&pointer);
            let is_kept = checkpoint.carried
                || !checkpoint.is_first
                || pointers.iter().any(|found| found.path == path);
            if !is_kept {
                self.pass_over_uncommitted(checkpoint, pointer);
            }
            is_kept
        });
    }

    fn pass_over_uncommitted(&mut self, checkpoint: &Checkpoint, pointer: String) {
        self.last_other_write = self.last_other_write.max(Some(checkpoint.modified));
        self.pass_over(&checkpoint.path, Reason::NotCommitted { pointer });
    }

    fn pass_over(&mut self, path: &Path, reason: Reason) {
        let path = path.to_owned();
        self.passed_over.push(PassedOver { path, reason });
    }
}
