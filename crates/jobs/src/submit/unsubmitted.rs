//! Saving the jobs that a call could not queue.
//!
//! Once some jobs are queued, running the same pipeline again would queue those twice.

use std::path::Path;

use anyhow::Result;
use slurmline_core::options::Key;
use slurmline_core::record::Record;
use slurmline_core::{error, files, text};
use uuid::Uuid;

use super::after::Awaited;
use super::plan::Plan;
use super::progress::Progress;
use crate::planned::PlannedJob;
use crate::shell;

/// If only some jobs were queued, saves the others, and gives `failure` a hint on submitting them.
pub fn save(
    failure: anyhow::Error,
    progress: &Progress,
    plan: &Plan,
    awaited: &Awaited,
) -> anyhow::Error {
    let Some(run) = progress.first_run() else {
        return failure;
    };
    let jobs = progress.not_queued();
    if jobs.is_empty() {
        return failure;
    }
    let path = run.submission.run_root().unsubmitted(Uuid::new_v4());
    let count = text::count(jobs.len(), "job");
    let mut command = "slurm-submit".to_owned();
    if plan.options.once {
        command += " --once";
    }
    // The records hold the flags and the profiles, and nothing else of the config files.
    if let Some(config) = &plan.options.overrides.config_file {
        let config = std::path::absolute(config).unwrap_or_else(|_| config.clone());
        command += &format!(" --config {}", shell::quoted(&config));
    }
    let hint = match write_records(&path, &jobs, awaited) {
        Ok(()) => format!(
            "the printed ids are queued; submit the other {count} with: {command} - < {}",
            shell::quoted(&path)
        ),
        Err(unwritten) => format!("the printed ids are queued and {count} are not ({unwritten:#})"),
    };
    error::failure(format!("{failure:#}"), hint)
}

fn write_records(path: &Path, jobs: &[&PlannedJob], awaited: &Awaited) -> Result<()> {
    let mut lines = String::new();
    for planned in jobs {
        let mut spec = planned.job.to_spec();
        if spec.options.is_set(Key::After) {
            let words = awaited.lasting_words(planned);
            spec.options.set_list(Key::After, &words, &spec.cwd)?;
        }
        lines += &Record::from(spec).to_line()?;
        lines.push('\n');
    }
    files::replace_private(path, lines)
}
