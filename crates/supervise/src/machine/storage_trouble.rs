//! When to stop waiting for a run directory that gives errors.

use crate::clock::Time;
use crate::protocol::STORAGE_RETRY_TIME;

/// One try can take long, as a large copy does. Two errors far apart are then no lasting trouble.
const MIN_ERRORS: u32 = 5;

/// The errors that the preparation of one attempt has met.
#[derive(Debug, Default)]
pub struct StorageTrouble {
    last_error: Option<String>,
    /// How many errors there were since the last success, and when the first of them came.
    errors: u32,
    failing_since: Time,
}

impl StorageTrouble {
    pub fn on_error(&mut self, now: Time, error: &str) {
        if self.errors == 0 {
            self.failing_since = now;
        }
        self.errors += 1;
        self.last_error = Some(error.to_owned());
    }

    pub fn on_success(&mut self) {
        self.errors = 0;
    }

    /// The latest error, also if there has been a success since.
    pub fn last_error(&self) -> Option<&str> {
        self.last_error.as_deref()
    }

    /// Why the job fails, once the errors have lasted too long.
    pub fn reason_to_give_up(&self, now: Time) -> Option<String> {
        if self.errors < MIN_ERRORS || now.since(self.failing_since) < STORAGE_RETRY_TIME {
            return None;
        }
        let minutes = STORAGE_RETRY_TIME.as_secs() / 60;
        let error = self.last_error()?;
        Some(format!(
            "the run directory gave errors for {minutes} minutes: {error}"
        ))
    }
}
