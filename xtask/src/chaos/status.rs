//! What the campaign reads of `slurm-status --json`.
//!
//! These types are its own, so that it checks the documented output as a user's script would.

use serde::Deserialize;

/// A job's status.
#[derive(Deserialize)]
pub struct Status {
    /// Whether it waits or runs, or how it ended.
    pub state: State,
    /// Why it waits, or why it ended.
    pub reason: Option<String>,
    /// Its attempts, the latest last.
    pub attempts: Vec<Attempt>,
}

/// The states of a job, as docs/interruptions.md lists them.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Pending,
    Running,
    Finished,
    Failed,
    Timeout,
    Cancelled,
    Lost,
}

/// One attempt of a job.
#[derive(Deserialize)]
pub struct Attempt {
    /// How it ended; `None` while it runs.
    pub end: Option<End>,
}

/// The ends of an attempt that a fault is expected to cause.
#[derive(Clone, Copy, Deserialize, PartialEq)]
#[serde(rename_all = "kebab-case")]
pub enum End {
    Timeout,
    Preempted,
    NodeFailure,
    /// Any other end.
    #[serde(other)]
    Other,
}

impl Status {
    /// How many attempts have ended.
    pub fn ended_attempts(&self) -> usize {
        let ended = self.attempts.iter().filter(|attempt| attempt.end.is_some());
        ended.count()
    }

    /// Whether the latest attempt has started and not ended.
    pub fn has_open_attempt(&self) -> bool {
        self.attempts.last().is_some_and(|last| last.end.is_none())
    }
}
