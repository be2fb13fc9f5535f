//! Telling by its size that a numbered file was cut, where its format cannot show it.

use anyhow::Result;

use super::place::LastGood;
use crate::checkpoint::{CheckedFile, Checkpoint};
use crate::disk::name_of;
use crate::flaw::Flaw;
use crate::integrity::{Checker, Finding};
use crate::names::{self, Mask};

impl LastGood {
    /// Stores the verdict on the files of the latest save that are shorter than in the saves
    /// before it, given that the trainer was killed in a save.
    pub(super) fn note_short_numbered_files(&self) -> Result<()> {
        let inventory = self.originals()?;
        let Some(latest) = inventory.complete.iter().max_by_key(|it| it.modified) else {
            return Ok(());
        };
        let mut unchecked = latest.checked.clone();
        unchecked.retain(|file| file.finding == Finding::Unknown);
        let is_new_name = !latest.is_fixed && !latest.carried;
        if !is_new_name || unchecked.is_empty() || inventory.latest_save_is_cut() {
            return Ok(());
        }
        let mut earlier = self.all_originals()?.complete;
        earlier.retain(|it| it.is_beside(latest) && it.series == latest.series);
        earlier.retain(|it| it.path != latest.path);
        earlier.sort_by_key(|it| it.modified);
        for file in unchecked {
            let sizes = earlier.iter().rev().map_while(|it| self.size_in(it, &file));
            if is_clearly_shorter(file.stat.size, sizes) {
                let mut checker = Checker::of_run(self.run_dir().path())?;
                checker.add(&file.path, file.stat, Finding::Incomplete(Flaw::Shorter))?;
            }
        }
        Ok(())
    }

    /// The size of what `file` is to the `earlier` save, if just one of its files has such a name.
    fn size_in(&self, earlier: &Checkpoint, file: &CheckedFile) -> Option<u64> {
        let slot = |file: &CheckedFile| {
            names::mask_step(&name_of(&file.path), Mask::AllButRanks, &self.conventions)
        };
        let own = slot(file);
        let mut same = earlier.checked.iter().filter(|it| slot(it) == own);
        match (same.next(), same.next()) {
            (Some(only), None) => Some(only.stat.size),
            _ => None,
        }
    }
}

/// `earlier` has the sizes in the saves before, the latest first.
fn is_clearly_shorter(size: u64, mut earlier: impl Iterator<Item = u64>) -> bool {
    let Some(previous) = earlier.next() else {
        return false;
    };
    // Compressed data and text vary a little from save to save.
    let is_constant = earlier.next() == Some(previous);
    let variation = if is_constant { 0 } else { previous / 10 };
    size < previous - variation
}
