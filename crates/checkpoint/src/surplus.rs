//! The older checkpoints of an ended training, which nothing in its own directory needs.

use std::collections::{HashMap, HashSet};
use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::Result;
use fs_err as fs;
use slurmline_core::paths;

use crate::best::BestNotes;
use crate::checkpoint::Checkpoint;
use crate::disk;
use crate::inventory::Inventory;
use crate::names::Name;
use crate::search::Search;

impl Search {
    /// The numbered checkpoints that have at least `keep` usable ones after them in their family.
    ///
    /// One that may be the best or the final one is never among them, nor one that a pointer or a
    /// link names. Each is given as the paths that are only its own, its main one first.
    pub fn surplus(&self, keep: NonZeroUsize) -> Result<Vec<Vec<PathBuf>>> {
        let inventory = self.full_inventory()?;
        let mut counts = HashMap::new();
        let mut older = Vec::new();
        let mut kept = Vec::new();
        for checkpoint in &inventory.complete {
            let newer = counts.entry(checkpoint.family()).or_insert(0);
            if *newer >= keep.get() && self.is_routine(checkpoint, &inventory) {
                older.push(checkpoint);
            } else {
                kept.push(checkpoint);
            }
            *newer += 1;
        }
        if older.is_empty() {
            return Ok(Vec::new());
        }
        let notes = BestNotes::read(&inventory)?;
        let mut needed = link_targets(&inventory)?;
        needed.extend(self.finished()?);
        let kept_files: HashSet<_> = kept.iter().flat_map(|it| it.files()).collect();
        let mut surplus = Vec::new();
        for checkpoint in older {
            let mut paths = checkpoint.saved_files();
            let is_needed = |path: &PathBuf| {
                let real = paths::real(path);
                needed
                    .iter()
                    .any(|it| it.starts_with(path) || it.starts_with(&real))
            };
            if !paths.iter().any(is_needed)
                && !kept_files.contains(&checkpoint.path)
                && !notes.mention(checkpoint)
            {
                paths.retain(|path| !kept_files.contains(path));
                surplus.push(paths);
            }
        }
        Ok(surplus)
    }

    /// Whether it is one of a trainer's periodic saves, and nothing more.
    fn is_routine(&self, checkpoint: &Checkpoint, inventory: &Inventory) -> bool {
        let words = self.conventions.words();
        let relative = disk::relative_to(&checkpoint.path, &self.dir);
        let is_special = |part: &std::ffi::OsStr| {
            let name = Name::parse(&part.to_string_lossy(), &self.conventions);
            name.has(&words.extra) || name.has(&words.r#final)
        };
        self.is_numbered_by_step(checkpoint, inventory) && checkpoint.is_training_state
            && checkpoint.number.is_some()
            && !checkpoint.is_fixed
            // Such files are the best few, and not the latest.
            && !checkpoint.parsed.has_metric
            && !relative.iter().any(is_special)
            && !self.finished.as_ref().is_some_and(|it| it.matches(relative))
            && !inventory.is_pointed_at(checkpoint)
    }

    /// A number may also be that of a shard, a layer or a member of an ensemble.
    fn is_numbered_by_step(&self, checkpoint: &Checkpoint, inventory: &Inventory) -> bool {
        let words = self.conventions.words();
        let name = &checkpoint.parsed;
        if name.has(&words.counter) || name.has(&words.checkpoint) {
            return true;
        }
        // `model_500.pt` and `model_1000.pt`, but not `agent_0.pt` and `agent_1.pt`.
        let family = checkpoint.family();
        let numbers = inventory
            .complete
            .iter()
            .filter(|it| it.family() == family)
            .flat_map(|it| it.number);
        let numbers: HashSet<_> = numbers.collect();
        name.has_only(&[&words.network, &words.state])
            && numbers
                .iter()
                .all(|it| !numbers.contains(&it.wrapping_add(1)))
    }
}

/// What the links in the searched directories lead to.
fn link_targets(inventory: &Inventory) -> Result<Vec<PathBuf>> {
    let mut targets = Vec::new();
    for dir in &inventory.directories {
        for entry in fs::read_dir(dir)? {
            let entry = entry?;
            if entry.file_type()?.is_symlink() {
                targets.extend(disk::real_path(&entry.path())?);
            }
        }
    }
    Ok(targets)
}
