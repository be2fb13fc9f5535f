//! The history entries that are still to be written.

use std::collections::VecDeque;
use std::time::Duration;

use slurmline_core::history::Event;

use super::messages::Effect;
use crate::clock::{Clock, Time};

const RETRY_PAUSE: Duration = Duration::from_millis(500);

/// Writes entries one at a time and in order, and tries again while the file system gives errors.
///
/// Adding an entry never waits, so a full disk cannot keep a job from being stopped or requeued.
#[derive(Debug, Default)]
pub struct Journal {
    /// Each with its time in seconds since the epoch.
    unwritten: VecDeque<(f64, Event)>,
    is_writing: bool,
    next_try: Time,
    error: Option<String>,
}

impl Journal {
    pub fn add(&mut self, clock: &Clock, event: Event) {
        self.unwritten.push_back((clock.wall(), event));
    }

    /// Forgets all that is not written yet.
    pub fn discard(&mut self) {
        self.unwritten.clear();
    }

    pub fn is_written(&self) -> bool {
        self.unwritten.is_empty()
    }

    /// Why the latest write failed, if it did.
    pub fn error(&self) -> Option<&str> {
        self.error.as_deref()
    }

    /// Takes the result of the write that is under way.
    pub fn on_result(&mut self, clock: &Clock, result: Result<(), String>) -> Option<Effect> {
        self.is_writing = false;
        let Err(error) = result else {
            self.unwritten.pop_front();
            self.error = None;
            return None;
        };
        self.next_try = clock.now() + RETRY_PAUSE;
        let message = format!("cannot write the history, and will try again: {error}");
        match self.error.replace(error) {
            None => Some(Effect::Log(message)),
            Some(_) => None,
        }
    }

    /// The write to start now, if any.
    pub fn next_write(&mut self, clock: &mut Clock) -> Option<Effect> {
        let (time, event) = self.unwritten.front()?;
        if self.is_writing || !clock.is_due(self.next_try) {
            return None;
        }
        self.is_writing = true;
        Some(Effect::Record {
            time: *time,
            event: event.clone(),
        })
    }
}
