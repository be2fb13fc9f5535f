//! The queue of what is still to happen.

use std::collections::BTreeMap;

/// Events in order of time. Those at the same time keep the order in which they were added.
#[derive(Debug)]
pub struct Agenda<T> {
    /// By nanosecond, and then by serial number.
    events: BTreeMap<(u64, u64), T>,
    added: u64,
}

impl<T> Default for Agenda<T> {
    fn default() -> Self {
        Self {
            events: BTreeMap::new(),
            added: 0,
        }
    }
}

impl<T> Agenda<T> {
    /// `time` is in seconds.
    pub fn add(&mut self, time: f64, event: T) {
        self.events
            .insert(((time * 1e9).ceil() as u64, self.added), event);
        self.added += 1;
    }

    /// Drops the events that `keep` does not want.
    pub fn retain(&mut self, keep: impl Fn(&T) -> bool) {
        self.events.retain(|_, event| keep(event));
    }

    /// Takes out the earliest event, with its time.
    pub fn take_next(&mut self) -> Option<(f64, T)> {
        let ((nanoseconds, _), event) = self.events.pop_first()?;
        Some((nanoseconds as f64 / 1e9, event))
    }
}
