//! The jobs that a submitted run waits or waited for, with `--after`.

use anyhow::Result;
use slurmline_core::history::State;
use slurmline_core::id::JobId;
use slurmline_core::options::{Backend, Key};
use slurmline_core::report::Silent;
use slurmline_core::run::Run;

use crate::job_ref::JobRef;
use crate::lookup::Finder;
use crate::status::{self, Status};
use crate::{awaited, local};

/// The jobs that `run` waits for. Those that had finished when it was submitted may be left out.
pub fn of(run: &Run) -> Result<Vec<JobRef>> {
    if !run.job.settings_layer().is_set(Key::After) {
        return Ok(Vec::new());
    }
    if run.submission.backend != Backend::Slurm {
        return local::after::read(&run.submission);
    }
    let mut jobs = Vec::new();
    for awaited in awaited::read(&run.submission.files())? {
        jobs.extend(awaited.jobs()?);
    }
    if jobs.is_empty() {
        // The first release stored only the words. Of those, an id still means the same job.
        let mut finder = Finder::new(&Silent);
        for word in &run.options()?.after {
            if JobId::parse_printed(word).is_some() {
                jobs.extend(finder.find(word)?);
            }
        }
    }
    Ok(jobs)
}

/// Whether `run` has never started, and not because `slurm-cancel` was used on it.
pub fn has_only_waited(run: &Run, status: &Status) -> bool {
    let may_have_waited = matches!(
        status.state,
        State::Cancelled | State::Lost | State::Pending
    );
    may_have_waited && status.attempts.is_empty() && run.cancellation().is_none()
}

/// The job at the head of a chain whose end has kept `run` from starting, if there is one.
pub fn first_failure(run: &Run, status: &Status) -> Option<Run> {
    if !has_only_waited(run, status) {
        return None;
    }
    let jobs = of(run).ok()?;
    for (job, status) in jobs.iter().zip(status::of(&jobs, &Silent)) {
        if let Some(earlier) = job.run()
            && earlier.submission.uuid < run.submission.uuid
            && status.has_stopped()
        {
            return first_failure(earlier, &status).or_else(|| Some(earlier.clone()));
        }
    }
    None
}
