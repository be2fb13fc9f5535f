//! Resuming the jobs of one call.

use std::collections::HashSet;

use anyhow::Result;
use slurmline_checkpoint::Pattern;
use slurmline_core::error::{self, HintedError};
use slurmline_core::history::State;
use slurmline_core::input::Budget;
use slurmline_core::options::Key;
use slurmline_core::record::Record;
use slurmline_core::report::Reporter;
use slurmline_core::{fail, text};

use super::old_job::OldJob;
use super::options::ResumeOptions;
use super::{dependents, fitness, record};
use crate::continuation;
use crate::lookup::Found;

/// Makes the records of the jobs that continue ended ones. It writes nothing.
pub struct Resumer<'a> {
    options: ResumeOptions,
    reporter: &'a dyn Reporter,
}

impl<'a> Resumer<'a> {
    /// Checks the options. `reporter` is told of jobs and checkpoints that are passed over.
    pub fn new(options: ResumeOptions, reporter: &'a dyn Reporter) -> Result<Self> {
        for glob in &options.carry {
            Pattern::new(glob)?;
        }
        Ok(Self { options, reporter })
    }

    /// A record for each job, in order.
    ///
    /// A job that cannot be resumed is an error only if it was named by itself. One from a pipe or
    /// an array is skipped, so that a pipeline which is run again passes over what it has done.
    pub fn records(&self, jobs: Vec<Found>) -> Result<Vec<Record>> {
        let mut records = Vec::new();
        let mut budget = Budget::default();
        let named: HashSet<_> = jobs.iter().map(|it| it.job.unique_name()).collect();
        for old in OldJob::all(jobs, self.reporter) {
            let Some(state) = old.state else {
                fail!(
                    "there is no job {}",
                    old.label,
                    hint = "check the id; a run directory works in place of one"
                );
            };
            if self.options.with_dependents
                && !self.options.force
                && let Some(next) = old.run().and_then(continuation::id_of)
            {
                self.reporter.note(&format!(
                    "job {} has been resumed as job {next}; only its dependents are left",
                    old.label
                ));
                continue;
            }
            match self.record(&old, state) {
                Ok(record) => {
                    budget.add_job(record.size())?;
                    records.push(record);
                }
                Err(failure) if !old.found.is_named && is_about_the_job(&failure) => {
                    let reason = error::one_line(&failure);
                    self.reporter.warn(&format!("skipped: {reason}"));
                }
                Err(failure) => return Err(failure),
            }
        }
        if !self.options.name_only {
            note_which_code(&records, self.reporter);
        }
        if self.options.with_dependents {
            for record in self.dependents(named, &records)? {
                budget.add_job(record.size())?;
                records.push(record);
            }
        }
        Ok(records)
    }

    fn dependents(&self, named: HashSet<String>, records: &[Record]) -> Result<Vec<Record>> {
        let resumes = records.iter().flat_map(|record| &record.resume);
        let resumed = resumes.map(|resume| resume.key.clone()).collect();
        let dependents = dependents::records(named, resumed, &self.options, self.reporter)?;
        let ids = dependents.iter().flat_map(|record| &record.resumed_from);
        self.reporter.note(&match dependents.len() {
            0 => "there is no dependent to bring back".to_owned(),
            count => format!(
                "bringing back {}: {}",
                text::count(count, "dependent"),
                text::short_list(ids)
            ),
        });
        Ok(dependents)
    }

    fn record(&self, old: &OldJob, state: State) -> Result<Record> {
        // The name of a job that we did not submit may be asked for while it still runs.
        let needs_only_a_name = self.options.name_only && old.run().is_none();
        if !needs_only_a_name {
            fitness::check(old, state, &self.options)?;
        }
        record::continuing(old, &self.options, self.reporter)
    }
}

/// Whether `failure` refuses one job. A wrong call or an unreadable file stops them all.
fn is_about_the_job(failure: &anyhow::Error) -> bool {
    let hinted = failure.downcast_ref::<HintedError>();
    hinted.is_some_and(|hinted| !hinted.usage)
}

/// The code may have changed since the old jobs ran, which is easy to forget.
fn note_which_code(records: &[Record], reporter: &dyn Reporter) {
    for same in records.chunk_by(|first, second| describe_code(first) == describe_code(second)) {
        let old_ids = same.iter().flat_map(|record| &record.resumed_from);
        let old_ids = text::short_list(old_ids);
        let code = describe_code(&same[0]);
        reporter.note(&format!("resuming {old_ids} with {code}"));
    }
}

fn describe_code(record: &Record) -> String {
    match &record.snapshot {
        // Of the old job's options, this one is not inherited.
        _ if record.options.is_set(Key::Snapshot) => {
            let copied = record.options.parse().is_ok_and(|options| options.snapshot);
            let how = if copied { "a new copy of " } else { "" };
            format!("{how}the code in {} as it is now", record.cwd.display())
        }
        Some(snapshot) => format!("the copy of the code in snapshot {}", snapshot.id),
        None => format!(
            "the code in {} as it is now: it was not copied",
            record.cwd.display()
        ),
    }
}
