//! When to make the last good copy of a checkpoint.

use super::messages::Effect;
use crate::clock::{Clock, Time};

/// A copy begins only while those before it have taken at most this part of the time: 5%.
const TIME_SHARE: u32 = 20;

/// Paces the copies of one supervisor. One runs at a time.
#[derive(Debug, Default)]
pub struct Keeping {
    /// When the copy that is under way began.
    copying_since: Option<Time>,
    /// The latest copy holds what was saved up to this time.
    covers: Option<Time>,
    /// When the time spent on copies so far is down to its share of the supervisor's age.
    next_at: Time,
}

impl Keeping {
    /// The effect that copies the checkpoint as of `saved_at`, if that is due.
    pub fn copy(&mut self, clock: &mut Clock, saved_at: Time) -> Option<Effect> {
        let is_covered = self.covers >= Some(saved_at);
        if is_covered || self.copying_since.is_some() || !clock.is_due(self.next_at) {
            return None;
        }
        self.copying_since = Some(clock.now());
        self.covers = Some(saved_at);
        Some(Effect::KeepCopy)
    }

    pub fn on_copied(&mut self, now: Time) {
        if let Some(since) = self.copying_since.take() {
            self.next_at = self.next_at + now.since(since) * TIME_SHARE;
        }
    }
}
