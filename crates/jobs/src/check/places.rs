//! Whether the places outside its run directory that a job writes to can serve it.

use std::collections::HashSet;
use std::path::PathBuf;

use anyhow::Result;
use slurmline_core::job::Job;
use slurmline_core::{paths, usage_error};

use super::warnings::Warnings;

/// Remembers the places of the jobs before.
#[derive(Default)]
pub struct PlaceChecker {
    logs: HashSet<PathBuf>,
    checkpoint_dirs: HashSet<PathBuf>,
}

impl PlaceChecker {
    pub fn check(&mut self, job: &Job, warnings: &mut Warnings) -> Result<()> {
        let options = job.options();
        for log in [&options.output, &options.error].into_iter().flatten() {
            let path = job.spec.cwd.join(log);
            if self.logs.insert(path.clone()) && (log.ends_with('/') || path.is_dir()) {
                usage_error!(
                    "the log `{log}` is a directory",
                    hint = "name a file in it, such as %j.out"
                );
            }
        }
        if let Some(dir) = &options.checkpoint_dir
            && dir.is_absolute()
            && !paths::text(dir).contains("%a")
            && !self.checkpoint_dirs.insert(dir.clone())
        {
            warnings.warn(&format!(
                "several jobs save in {}, and would take each other's checkpoints for their own; \
                 give each record its own checkpoint-dir, or save in the run directory",
                dir.display()
            ));
        }
        Ok(())
    }
}
