//! The job that a run was resumed as.

use std::collections::HashSet;

use slurmline_core::index::Index;
use slurmline_core::report::{Reporter, Silent};
use slurmline_core::run::Run;

use crate::job_ref::JobRef;
use crate::lookup::Finder;
use crate::status;

/// The id of the job that `run` was resumed as.
pub fn id_of(run: &Run) -> Option<String> {
    Index::open().ok()?.resumed_as(&run.key())
}

/// The job that does the work of `job` now: that one itself, unless it stopped and was resumed.
pub fn latest(mut job: JobRef, reporter: &dyn Reporter) -> JobRef {
    // Ids repeat, so one could lead back to an earlier run.
    let mut seen = HashSet::new();
    while let Some(run) = job.run()
        && seen.insert(run.key())
        && let Some(next) = next(run)
        && status::of(std::slice::from_ref(&job), reporter)[0].has_stopped()
    {
        job = next.into();
    }
    job
}

fn next(run: &Run) -> Option<Run> {
    let found = Finder::new(&Silent).find(&id_of(run)?).ok()?;
    let next = found.first()?.run()?;
    (next.job.spec.resume.as_ref()?.key == run.key()).then(|| next.clone())
}
