//! The checkpoints of a directory in order, and what they say about a job's progress.

use std::io;
use std::path::Path;

use anyhow::{Context, Result};
use slurmline_core::glob::Pattern;
use slurmline_core::history::ProgressMark;

use crate::checkpoint::Checkpoint;
use crate::disk::{self, name_of};
use crate::flaw::{PassedOver, Reason};
use crate::follow::{self, Target};
use crate::ledger::Ledger;
use crate::order;
use crate::pointer::Pointer;
use crate::scan::{self, Found, Incomplete};

/// What a search found.
#[derive(Debug, Default)]
pub struct Inventory {
    /// The checkpoint to resume from, then the other complete ones from newest to oldest.
    pub complete: Vec<Checkpoint>,
    /// What was found and cannot be used, ordered by path.
    pub passed_over: Vec<PassedOver>,
    pub(crate) incomplete: Vec<Checkpoint>,
    /// The pointers that name a complete checkpoint.
    pub(crate) pointers: Vec<Pointer>,
    /// The pointers that name an incomplete checkpoint, or nothing.
    pub(crate) broken_pointers: Vec<Pointer>,
}

impl Inventory {
    /// The checkpoint to resume from.
    pub fn chosen(&self) -> Option<&Checkpoint> {
        self.complete.first()
    }

    /// How far the training has come, for a later call of [`Self::advanced_since`].
    pub fn mark(&self) -> Option<ProgressMark> {
        // The newest and not the chosen one: a pointer may stay on the best checkpoint while the
        // training moves on.
        let checkpoints = order::newest_first(self.complete.clone());
        let newest = checkpoints.first()?;
        Some(ProgressMark {
            family: newest.family(),
            number: newest.number,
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
        if now.family == before.family && now.number.is_some() {
            now.number > before.number
        } else {
            now.modified > before.modified
        }
    }

    /// When anything was last saved, complete or not, in seconds since the epoch.
    pub fn last_write(&self) -> Option<f64> {
        let all = self.complete.iter().chain(&self.incomplete);
        all.map(Checkpoint::time).reduce(f64::max)
    }

    /// Searches `dir` for what `pattern` matches, or else by the known conventions.
    pub(crate) fn take(dir: &Path, pattern: Option<&Pattern>) -> Result<Self> {
        let mut found = scan::scan(dir, pattern).context("cannot look for checkpoints")?;
        let ledger = if found.complete.is_empty() && found.pointers.is_empty() {
            Ledger::default()
        } else {
            Ledger::read(dir)?
        };

        let mut inventory = Self::default();
        for pointer in std::mem::take(&mut found.pointers) {
            let target = match follow::follow(&pointer, &found)? {
                Target::Complete(checkpoint) => Ok(checkpoint.clone()),
                Target::Incomplete => Err(Reason::NamesIncomplete),
                Target::Missing => Err(Reason::NamesNothing),
                // The user's pattern says what the checkpoints are, and a text file does not add
                // to them. The one that names a carried checkpoint is ours, and does.
                Target::Other(path)
                    if pattern.is_some() && !pointer.is_link && !ledger.lists(path) =>
                {
                    continue;
                }
                Target::Other(path) => match follow::adopt(path)? {
                    Some(checkpoint) => {
                        found.complete.push(checkpoint.clone());
                        Ok(checkpoint)
                    }
                    None => Err(Reason::NamesIncomplete),
                },
            };
            match target {
                Ok(checkpoint) => inventory.add_pointer(pointer, checkpoint, &mut found)?,
                Err(reason) => {
                    inventory.pass_over(&pointer.path, reason);
                    inventory.broken_pointers.push(pointer);
                }
            }
        }

        for Incomplete { checkpoint, flaw } in found.incomplete {
            inventory.pass_over(&checkpoint.path, Reason::Incomplete(flaw));
            inventory.incomplete.push(checkpoint);
        }
        inventory.passed_over.sort_by(|a, b| a.path.cmp(&b.path));

        for checkpoint in &mut found.complete {
            checkpoint.carried = ledger.is_unchanged_copy(checkpoint);
        }
        inventory.complete = order::newest_first(found.complete);
        order::obey_latest_pointer(&mut inventory.complete, &inventory.pointers);
        Ok(inventory)
    }

    /// Notes a pointer to the complete checkpoint `target`. If the pointer is what ends a save,
    /// the checkpoints after `target` are taken out of `found`.
    fn add_pointer(
        &mut self,
        mut pointer: Pointer,
        target: Checkpoint,
        found: &mut Found,
    ) -> io::Result<()> {
        if pointer.commits() && disk::is_dir(&target.path)? {
            let family = target.family();
            let uncommitted = found.complete.extract_if(.., |other| {
                other.family() == family && other.number > target.number
            });
            for checkpoint in uncommitted {
                let pointer = name_of(&pointer.path);
                self.pass_over(&checkpoint.path, Reason::NotCommitted { pointer });
            }
        }
        // A pointer to a fixed name is written once, and is renewed by each save to that name.
        pointer.modified = pointer.modified.max(target.modified);
        pointer.target = Some(target.path);
        self.pointers.push(pointer);
        Ok(())
    }

    fn pass_over(&mut self, path: &Path, reason: Reason) {
        let path = path.to_owned();
        self.passed_over.push(PassedOver { path, reason });
    }
}
