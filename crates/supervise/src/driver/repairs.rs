//! What was done to the checkpoints before an attempt, for the ranks' logs, where users look.

use std::sync::{Mutex, PoisonError};

use slurmline_core::report::Reporter;
use slurmline_core::text;

/// Passes messages on to the batch log, and remembers the notes.
pub struct Repairs<'a> {
    log: &'a dyn Reporter,
    notes: Mutex<Vec<String>>,
}

impl<'a> Repairs<'a> {
    pub fn new(log: &'a dyn Reporter) -> Self {
        Self {
            log,
            notes: Mutex::default(),
        }
    }

    /// `description` with the notes after it, on one line.
    pub fn added_to(self, description: &str) -> String {
        let notes = self
            .notes
            .into_inner()
            .unwrap_or_else(PoisonError::into_inner);
        if notes.is_empty() {
            return description.to_owned();
        }
        text::single_line(&format!("{description} ({})", notes.join("; ")))
    }
}

impl Reporter for Repairs<'_> {
    fn note(&self, message: &str) {
        self.log.note(message);
        let mut notes = self.notes.lock().unwrap_or_else(PoisonError::into_inner);
        notes.push(message.to_owned());
    }

    fn warn(&self, message: &str) {
        self.log.warn(message);
    }
}
