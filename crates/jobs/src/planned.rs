//! A job on its way to the queue.

use std::sync::Arc;

use anyhow::Result;
use slurmline_core::files;
use slurmline_core::job::Job;
use slurmline_core::options::Backend;
use slurmline_core::resolve::Location;
use slurmline_core::store::DEFAULT_RUN_ROOT;

use crate::scheduler::{self, Scheduler};

/// A job that has been resolved and checked, and has not been queued yet.
pub struct PlannedJob {
    /// What it runs.
    pub job: Job,
    /// Its project and its run root.
    pub location: Arc<Location>,
    /// Where it will run. Never [`Backend::Auto`].
    pub backend: Backend,
}

impl PlannedJob {
    /// The scheduler that will take it.
    pub fn scheduler(&self) -> Box<dyn Scheduler> {
        scheduler::for_new_job(self.backend, self.job.options())
    }

    /// Whether it runs on this machine only because sbatch was not found.
    pub fn is_local_for_lack_of_slurm(&self) -> bool {
        scheduler::is_fallback(self.job.options(), self.backend)
    }

    /// Whether the two were resolved alike, as the jobs of a sweep usually are. Then they have the
    /// same options, location and back end.
    pub(crate) fn shares_settings_with(&self, job: &Job) -> bool {
        Arc::ptr_eq(&self.job.settings, &job.settings)
    }
}

/// Makes the run root if it is the project's own `runs/`, and tells git to ignore it.
///
/// Any other run root is made along with the first file in it.
pub(crate) fn create_default_run_root(location: &Location) -> Result<()> {
    if location.run_root == location.config.project.join(DEFAULT_RUN_ROOT) {
        files::create_ignored(&location.run_root)?;
    }
    Ok(())
}
