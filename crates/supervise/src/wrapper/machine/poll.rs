//! A request that is repeated at intervals, but never while the last one is unanswered.

use std::time::Duration;

use crate::clock::{Clock, Time};

/// The timing of such a request. The first is due at once.
#[derive(Debug, Default)]
pub struct Poll {
    is_pending: bool,
    next_at: Time,
}

impl Poll {
    /// Whether to send the request now. If so, the next one is due after `interval`.
    pub fn begin(&mut self, clock: &mut Clock, interval: Duration) -> bool {
        if self.is_pending || !clock.is_due(self.next_at) {
            return false;
        }
        self.is_pending = true;
        self.next_at = clock.now() + interval;
        true
    }

    pub fn on_answer(&mut self) {
        self.is_pending = false;
    }

    pub fn set_next(&mut self, time: Time) {
        self.next_at = time;
    }
}
