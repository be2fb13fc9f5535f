//! The errors that are facts about a run's checkpoints, and not failures to read them.

use slurmline_core::error;

/// Why a job has no checkpoint to resume from, although it should have one.
///
/// Test for it with [`anyhow::Error::is`] or [`anyhow::Error::downcast_ref`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum NoCheckpoint {
    /// The run has saved, but none of its saves is complete.
    #[error("there are only incomplete checkpoints")]
    OnlyIncomplete,
    /// The checkpoint that was to be carried into the run does not exist.
    #[error("the checkpoint to resume from is gone")]
    SourceGone,
    /// The checkpoint that `--resume-from` names is incomplete.
    #[error("the checkpoint to resume from is incomplete")]
    SourceIncomplete,
}

impl NoCheckpoint {
    /// This as an error, followed by the files that it is about and by what to try.
    pub(crate) fn explained(self, details: String, hint: &str) -> anyhow::Error {
        error::failure(details, hint).context(self)
    }
}
