//! Staging data for a script that calls `slurm-stage` itself.

use std::path::{Path, PathBuf};

use anyhow::Result;
use slurmline_core::report::Reporter;
use slurmline_tree::stage::{Scratch, Source};

use crate::owner::{self, Owner};

/// Owns what is staged outside any job. It never dies, so only [`Stager::clean`] removes its copies.
const OWNER_OUTSIDE_JOBS: &str = "by-hand";

/// Stages data on this node, for the job that this process runs in or outside any job.
pub struct Stager {
    scratch: Scratch,
    owner_name: String,
    is_in_job: bool,
}

impl Stager {
    /// A stager that copies to `stage_dir`, or else to the node's usual disk.
    pub fn new(stage_dir: Option<&Path>) -> Self {
        let job = Owner::current();
        let owner_name = match &job {
            Some(job) => job.to_string(),
            None => OWNER_OUTSIDE_JOBS.to_owned(),
        };
        Self {
            scratch: Scratch::new(stage_dir, &owner_name),
            owner_name,
            is_in_job: job.is_some(),
        }
    }

    /// The path of this node's copy of `source`, which is made unless it exists.
    ///
    /// What jobs that are gone have left on the disk is removed first.
    pub fn stage(&self, source: &Source, reporter: &dyn Reporter) -> Result<PathBuf> {
        source.check()?;
        if let Some(base) = self.scratch.base() {
            owner::remove_stale(base, &self.owner_name);
        }
        // A job's data holds still for as long as the job. Any other copy may be months old.
        if !self.is_in_job && self.scratch.is_outdated(source) {
            self.scratch.clean(source)?;
        }
        self.scratch.stage(source, reporter)
    }

    /// Removes the copies of `path`, unpacked or not. False if there was none.
    pub fn clean(&self, path: &Path) -> Result<bool> {
        let mut had_copy = false;
        for unpack in [false, true] {
            let path = path.to_owned();
            had_copy |= self.scratch.clean(&Source { path, unpack })?;
        }
        Ok(had_copy)
    }
}
