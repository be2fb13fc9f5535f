//! Printing a line for each job, as soon as it is queued.

use anyhow::Result;
use slurmline_core::run::Run;
use slurmline_jobs::records;
use slurmline_jobs::submit::{Observer, PlannedJob, Submitted};

use super::summary;
use crate::output;
use crate::pipe::Format;

/// The keys that a record may have only once it is submitted.
const ADDED_BY_SUBMITTING: [&str; 5] = ["id", "run_dir", "run-dir", "origin", "snapshot"];

/// Prints summaries on stderr, and ids or records on stdout.
pub struct Printer<'a> {
    format: &'a Format,
    /// The first error. It is kept for later, so that the remaining jobs are still queued.
    result: Result<()>,
}

impl<'a> Printer<'a> {
    /// Prints ids, unless `format` asks for something else.
    pub fn new(format: &'a Format) -> Self {
        Self {
            format,
            result: Ok(()),
        }
    }

    /// Fails if something could not be printed.
    pub fn finish(self) -> Result<()> {
        self.result
    }

    fn print(&self, jobs: &[Submitted]) -> Result<()> {
        for submitted in jobs {
            output::line(self.line(submitted)?)?;
        }
        output::flush()
    }

    fn line(&self, Submitted { planned, job }: &Submitted) -> Result<String> {
        if !self.format.wants_records() {
            return Ok(job.label());
        }
        let record = match job.run() {
            Some(_) => records::record_of(job, None),
            None => records::record_of(job, Some(&planned.job.to_record())),
        };
        self.format.render(&record)
    }
}

impl Observer for Printer<'_> {
    fn submission_queued(&mut self, first: &PlannedJob, first_run: &Run, jobs: usize) {
        if !first.job.options().passes("quiet") {
            summary::print_queued(first, first_run, jobs);
        }
    }

    fn jobs_submitted(&mut self, jobs: &[Submitted]) {
        if self.result.is_ok() {
            self.result = self.print(jobs);
        }
    }
}

/// Fails if `--get` names a field that a job's record will lack. Later, the jobs would be queued
/// and their ids lost.
pub fn check_field(format: &Format, jobs: &[PlannedJob]) -> Result<()> {
    let mut known_now = format.clone();
    known_now
        .get
        .retain(|field| !ADDED_BY_SUBMITTING.contains(&field.split('.').next().unwrap_or(field)));
    if !known_now.get.is_empty() {
        for planned in jobs {
            known_now.render(&planned.job.to_record())?;
        }
    }
    Ok(())
}
