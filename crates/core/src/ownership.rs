//! Whose a run is: that user's whose files it has.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use crate::index::Index;
use crate::run::Run;
use crate::submission::Submission;

/// The number of the user who made `submission`, if that is known to be another user.
pub fn other_owner(submission: &Submission) -> Option<u32> {
    let owner = other_owner_of(&submission.dir())?;
    // Some file systems show one owner for all files, or number their users differently.
    (!is_in_own_index(submission)).then_some(owner)
}

/// Whether another user submitted `run`.
pub fn is_someone_elses(run: &Run) -> bool {
    if run.submission.dir().exists() {
        return other_owner(&run.submission).is_some();
    }
    other_owner_of(&run.files().record()).is_some()
}

fn other_owner_of(path: &Path) -> Option<u32> {
    let owner = path.metadata().ok()?.uid();
    (owner != rustix::process::geteuid().as_raw()).then_some(owner)
}

fn is_in_own_index(submission: &Submission) -> bool {
    let (Ok(index), Some(id)) = (Index::open(), submission.job_id()) else {
        return false;
    };
    index.files().job(id, submission.uuid).is_symlink()
}
