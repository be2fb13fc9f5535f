//! Saving the jobs that a call could not queue.
//!
//! Once some jobs are queued, running the same pipeline again would queue those twice.

use std::path::Path;

use anyhow::Result;
use slurmline_core::record::Record;
use slurmline_core::{error, files, text};

use super::progress::Progress;
use crate::planned::PlannedJob;
use crate::shell;

/// If only some jobs were queued, saves the others, and gives `failure` a hint on submitting them.
pub fn save(failure: anyhow::Error, progress: &Progress) -> anyhow::Error {
    let Some(run) = progress.first_run() else {
        return failure;
    };
    let jobs = progress.not_queued();
    if jobs.is_empty() {
        return failure;
    }
    let path = run.submission.run_root().unsubmitted(run.submission.call);
    let count = text::count(jobs.len(), "job");
    let hint = match write_records(&path, &jobs) {
        Ok(()) => format!(
            "the printed ids are queued; submit the other {count} with: slurm-submit - < {}",
            shell::quoted(&path)
        ),
        Err(unwritten) => format!("the printed ids are queued and {count} are not ({unwritten:#})"),
    };
    error::failure(format!("{failure:#}"), hint)
}

fn write_records(path: &Path, jobs: &[&PlannedJob]) -> Result<()> {
    let mut lines = String::new();
    for planned in jobs {
        lines += &Record::from(planned.job.to_spec()).to_line()?;
        lines.push('\n');
    }
    files::replace(path, lines)
}
