//! Making a checkpoint directory safe for a trainer that picks its own checkpoint.

use std::path::Path;

use anyhow::Result;
use fs_err as fs;

use super::carry::copy;
use super::scan::name_of;
use super::{Checkpoint, Inventory, Search, names};
use slurmline_core::{fail, files, output};

/// Torn checkpoints go here, beside where they were, so that a rename suffices.
const ASIDE: &str = ".slurmline-torn";

impl Search {
    /// Moves torn checkpoints aside and mends what named them. Tells `say` of each change.
    ///
    /// With nothing good it changes nothing, so that no later start can take the run for a new one.
    pub fn repair(&self, mut say: impl FnMut(String)) -> Result<Inventory> {
        let inventory = self.inventory()?;
        let has_state =
            inventory.good.iter().any(|good| good.is_state) || !inventory.pointers.is_empty();
        let lost_all = inventory.good.is_empty()
            && !(inventory.torn.is_empty() && inventory.broken_pointers.is_empty());
        if lost_all || !has_state && inventory.torn.iter().any(|torn| torn.is_state) {
            let reasons = inventory
                .passed_over
                .iter()
                .map(|(path, why)| format!("{} ({why})", path.display()));
            fail!("there are only torn checkpoints: {}", output::some_of(reasons);
                "put a good one in {}, or move these away to start from zero", self.dir.display());
        }
        for torn in inventory.torn.iter().filter(|torn| torn.is_state) {
            let aside = torn
                .path
                .with_file_name(ASIDE)
                .join(uuid::Uuid::now_v7().to_string());
            fs::create_dir_all(&aside)?;
            let source = restorer(torn, &inventory.good);
            // The copy is made first, so that a kill leaves the fixed name missing for an instant at most.
            let restored = source.map(|source| {
                let temporary = files::sibling(&torn.path);
                copy(&source.path, &temporary)
                    .inspect_err(|_| drop(files::remove(&temporary)))
                    .map(|()| temporary)
            });
            let restored = restored.transpose()?;
            for path in std::iter::once(&torn.path).chain(&torn.shards) {
                fs::rename(path, aside.join(name_of(path)))?;
            }
            say(format!(
                "moved the torn checkpoint {} to {}",
                torn.path.display(),
                aside.display()
            ));
            if let Some((temporary, source)) = restored.zip(source) {
                fs::rename(temporary, &torn.path)?;
                say(format!(
                    "restored {} from {}",
                    torn.path.display(),
                    name_of(&source.path)
                ));
            }
        }
        for pointer in &inventory.broken_pointers {
            let beside = |good: &&Checkpoint| {
                good.path
                    .starts_with(pointer.path.parent().unwrap_or(Path::new("/")))
            };
            if let Some(good) = inventory.good.iter().find(beside) {
                pointer.write_like(&pointer.path, &good.path)?;
                say(format!(
                    "pointed {} at {}",
                    pointer.path.display(),
                    name_of(&good.path)
                ));
            }
        }
        if inventory.passed_over.is_empty() {
            Ok(inventory)
        } else {
            self.inventory()
        }
    }
}

/// The newest good sibling of a torn file with a fixed name.
pub(super) fn restorer<'a>(torn: &Checkpoint, good: &'a [Checkpoint]) -> Option<&'a Checkpoint> {
    let name = name_of(&torn.path);
    let is_sibling = |good: &&Checkpoint| {
        good.path.parent() == torn.path.parent()
            && good.is_state
            && good.path.is_file()
            && good.path.extension() == torn.path.extension()
            && names::extension(&name_of(&good.path)) == names::extension(&name)
    };
    good.iter()
        .find(is_sibling)
        .filter(|_| names::is_fixed(&name) && torn.path.is_file())
}
