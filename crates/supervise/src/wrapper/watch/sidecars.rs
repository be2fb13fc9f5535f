//! Telling the small files of a save from those that the trainer writes all the time.

use std::collections::BTreeSet;

/// More files than this between two checkpoints are results or data.
const MAX_SIDECARS: usize = 8;

/// The files whose names do not say whether they belong to a save, by their slots.
#[derive(Debug, Default)]
pub struct Sidecars {
    since_checkpoint: BTreeSet<String>,
    /// They were written twice with no checkpoint in between.
    unrelated: BTreeSet<String>,
}

impl Sidecars {
    pub fn on_checkpoint(&mut self) {
        self.since_checkpoint.clear();
    }

    /// Notes that the trainer begins to write the file in `slot`.
    pub fn may_be_in_save(&mut self, slot: &str) -> bool {
        if self.unrelated.contains(slot) {
            return false;
        }
        if self.since_checkpoint.remove(slot) {
            self.unrelated.insert(slot.to_owned());
            return false;
        }
        self.since_checkpoint.len() < MAX_SIDECARS && self.since_checkpoint.insert(slot.to_owned())
    }
}
