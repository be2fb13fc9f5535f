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
    /// More about that end.
    pub detail: Option<String>,
    /// Whether it was seen to open a checkpoint; `None` if that is unknown.
    pub loaded: Option<bool>,
    /// How many saves it was seen to complete; `None` if that is unknown.
    pub saves: Option<usize>,
}

/// The ends of an attempt, as docs/interruptions.md lists them.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq)]
#[serde(rename_all = "kebab-case")]
pub enum End {
    Finished,
    Timeout,
    Preempted,
    NodeFailure,
    Requeued,
    Infrastructure,
    BadNode,
    Crashed,
    Stalled,
    Cancelled,
}

impl Status {
    /// Whether the job waits or runs.
    pub fn is_live(&self) -> bool {
        matches!(self.state, State::Pending | State::Running)
    }

    /// How many attempts have ended.
    pub fn ended_attempts(&self) -> usize {
        let ended = self.attempts.iter().filter(|attempt| attempt.end.is_some());
        ended.count()
    }

    /// How many attempts ended in a way that may take the job through the queue again.
    pub fn restarts(&self) -> usize {
        let stays = |end| matches!(end, End::Finished | End::Cancelled);
        self.attempts
            .iter()
            .filter(|it| !it.end.is_some_and(stays))
            .count()
    }

    /// How many attempts have crashed.
    pub fn crashes(&self) -> usize {
        self.attempts
            .iter()
            .filter(|it| it.end == Some(End::Crashed))
            .count()
    }

    /// Whether the latest attempt has started and not ended.
    pub fn has_open_attempt(&self) -> bool {
        self.attempts.last().is_some_and(|last| last.end.is_none())
    }
}

impl Attempt {
    /// Whether Slurm kept its step from starting, as when another trial restarts the controller.
    pub fn got_no_step(&self) -> bool {
        let detail = self.detail.as_deref().unwrap_or_default();
        detail.contains("would start no step") || detail.contains("Unable to confirm allocation")
    }
}
