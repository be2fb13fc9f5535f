//! Whether the trainer has opened a checkpoint to read it.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use crate::clock::{Clock, Time};

/// A file that stays open this long and is not changed is being read, perhaps through `mmap`.
const READING_TIME: Duration = Duration::from_secs(2);

/// What happens to a file that the trainer may resume from.
///
/// The reads themselves are left out: they may be those of our own copy, which has opened the file
/// before the attempt.
#[derive(Clone, Copy, Debug)]
pub enum ReadEvent {
    /// It was opened. The event does not say whether for reading or for writing.
    Opened,
    /// It was written to or truncated.
    Changed,
    /// It was closed.
    Closed,
}

/// Follows the files that the trainer may resume from, each by a number.
#[derive(Debug, Default)]
pub struct Loads {
    opened_at: BTreeMap<i32, Time>,
    changed: BTreeSet<i32>,
    is_loaded: bool,
}

impl Loads {
    pub fn on_event(&mut self, now: Time, file: i32, event: ReadEvent) {
        match event {
            ReadEvent::Opened if self.changed.contains(&file) => {}
            ReadEvent::Opened => {
                self.opened_at.entry(file).or_insert(now);
            }
            ReadEvent::Changed => {
                self.opened_at.remove(&file);
                self.changed.insert(file);
            }
            ReadEvent::Closed => self.is_loaded |= self.opened_at.remove(&file).is_some(),
        }
    }

    /// Takes the files that are still open to have been read. No more events will come.
    pub fn conclude(&mut self) {
        self.is_loaded |= self.is_undecided();
    }

    pub fn is_loaded(&mut self, clock: &mut Clock) -> bool {
        if !self.is_loaded
            && let Some(first) = self.opened_at.values().min()
        {
            self.is_loaded = clock.is_due(*first + READING_TIME);
        }
        self.is_loaded
    }

    /// Whether a file is open, and it has yet to show what for.
    pub fn is_undecided(&self) -> bool {
        !self.opened_at.is_empty()
    }
}
