//! When to make the last good copy of a checkpoint.

use super::messages::Effect;
use crate::clock::{Clock, Time};

/// After a copy comes a pause of this many times its length, so copying takes 5% of the time.
const PAUSE_PER_COPY: u32 = 19;

/// Paces the copies of one supervisor. One runs at a time.
#[derive(Debug, Default)]
pub struct Keeping {
    /// When the copy that is under way began.
    copying_since: Option<Time>,
    /// The latest copy holds what was saved up to this time.
    covers: Option<Time>,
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
            self.next_at = now + now.since(since) * PAUSE_PER_COPY;
        }
    }
}
