//! The submissions whose jobs must not be queued a second time: those that have fixed run
//! directories, resume a run, or are being submitted with `--once`.
//!
//! The index marks them before sbatch is called, so they are found even if their submit is killed.

use anyhow::Result;
use slurmline_core::index::Index;
use slurmline_core::manifest;
use slurmline_core::run::Run;
use slurmline_core::submission::Submission;

use super::claim::Claim;
use crate::scheduler;

/// One of the user's earlier submissions that may have live jobs.
pub struct Marked {
    submission: Submission,
    pub runs: Vec<Run>,
}

/// The submissions that the user's index marks.
pub fn all(index: &Index) -> Result<Vec<Marked>> {
    let mut marked = Vec::new();
    for submission in index.unique()? {
        let runs = runs_of(&submission)?;
        marked.push(Marked { submission, runs });
    }
    Ok(marked)
}

/// Unmarks the submissions that have no job left, so that later submits need not read them.
pub fn unmark_ended(marked: &[Marked], claim: &Claim, index: &Index) -> Result<()> {
    for Marked { submission, runs } in marked {
        let is_over = if runs.is_empty() {
            // Another submit may be about to queue it. The id is read again because that submit
            // may just have ended.
            claim.is_alone()? && submission.job_id().is_none()
        } else {
            runs.iter().all(has_recorded_end)
        };
        if is_over {
            index.unmark_unique(submission);
        }
    }
    Ok(())
}

fn has_recorded_end(run: &Run) -> bool {
    run.history().is_ok_and(|history| history.outcome.is_some())
}

fn runs_of(submission: &Submission) -> Result<Vec<Run>> {
    match scheduler::job_id_of(submission)? {
        Some(id) => manifest::runs(submission, id),
        None => Ok(Vec::new()),
    }
}
