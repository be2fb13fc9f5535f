//! The keeper of a local submission: the process whose death would leave its jobs lost.
//!
//! That is the queue, or for the debug back end the submitter.

use std::path::PathBuf;

use anyhow::Result;
use slurmline_core::submission::Submission;
use slurmline_core::{clock, files};

use crate::owner::Owner;

/// Seconds after which a submission that still has no keeper will never get one.
const MAX_TIME_WITHOUT_KEEPER: f64 = 60.0;

/// Makes the process `pid` the submission's keeper, unless it has one.
pub fn set(submission: &Submission, pid: u32) -> Result<()> {
    files::claim(&path(submission), &Owner::process(pid).to_string())?;
    Ok(())
}

/// Whether it is known that nothing will start the submission's jobs or record their ends.
pub(crate) fn is_gone(submission: &Submission) -> bool {
    let claim = files::claimed(&path(submission));
    match claim.as_deref().and_then(Owner::parse) {
        Some(keeper) => keeper.is_dead_process(),
        None => clock::now() > submission.time + MAX_TIME_WITHOUT_KEEPER,
    }
}

fn path(submission: &Submission) -> PathBuf {
    submission.files().keeper()
}
