//! The jobs that a stream names: one on each line, as JSON, or both mixed.

use std::path::Path;

use anyhow::{Context, Result};
use serde_json::value::RawValue;
use slurmline_core::id::JobId;
use slurmline_core::input::{self, Budget, ENTRY_LIMIT, Input, MAX_JOBS};
use slurmline_core::record::Record;
use slurmline_core::report::Reporter;
use slurmline_core::{fail, paths};

use super::by_id::IdLookup;
use super::words;
use crate::job_ref::JobRef;

/// A job, and how it was named.
pub struct Found {
    /// The job.
    pub job: JobRef,
    /// It was typed by itself, and did not come from a pipe or an array.
    pub is_named: bool,
    /// The record that named it, which a filter may have edited.
    pub piped: Option<Record>,
}

/// Collects the jobs of a stream.
pub(super) struct StreamReader<'a> {
    pub ids: &'a mut IdLookup,
    pub reporter: &'a dyn Reporter,
    pub found: &'a mut Vec<Found>,
    pub budget: &'a mut Budget,
}

impl StreamReader<'_> {
    /// Adds the jobs that `input` names.
    pub(super) fn read(&mut self, input: &Input) -> Result<()> {
        if is_all_json(input) {
            self.read_json(input)
        } else {
            self.read_lines(input)
        }
    }

    fn read_lines(&mut self, input: &Input) -> Result<()> {
        input.check_entry_count(input.lines().take(MAX_JOBS + 1).count())?;
        for (number, line) in input.lines() {
            let place = || format!("{}:{number}", input.name);
            if starts_like_json(line) {
                self.read_json(&Input {
                    name: place(),
                    text: line.to_owned(),
                })?;
            } else {
                input::check_size("the line", line.len() as u64, ENTRY_LIMIT)
                    .with_context(place)?;
                let jobs = self.find(without_comment(line)).with_context(place)?;
                self.add(jobs, None);
            }
        }
        Ok(())
    }

    fn read_json(&mut self, input: &Input) -> Result<()> {
        let cwd = paths::current_dir()?;
        for value in input.json_values()? {
            self.read_value(value, &cwd)
                .with_context(|| input.place_of(value))?;
        }
        Ok(())
    }

    /// An object is a record. Any other value is taken as if it had been typed.
    fn read_value(&mut self, value: &RawValue, cwd: &Path) -> Result<()> {
        if value.get().starts_with('{') {
            let record = Record::read_one(value, cwd, self.reporter)?;
            let jobs = self.jobs_of(&record)?;
            if record.submission.is_none() {
                // Each element of an array gets a copy.
                self.budget
                    .add(jobs.len() * (record.size() - input::size::JOB))?;
            }
            self.add(jobs, Some(&record));
        } else {
            let jobs = self.find(&input::as_typed(value))?;
            self.add(jobs, None);
        }
        Ok(())
    }

    fn jobs_of(&mut self, record: &Record) -> Result<Vec<JobRef>> {
        if record.submission.is_some()
            && let Some(job) = JobRef::from_record(record.clone())
        {
            return words::counted(vec![job], self.budget);
        }
        if let Some(id) = &record.id {
            return self.find(id);
        }
        if let Some(dir) = &record.run_dir {
            return self.find(&paths::text(dir));
        }
        fail!(
            "the record has not been submitted",
            hint = "pipe it through slurm-submit first"
        )
    }

    fn find(&mut self, word: &str) -> Result<Vec<JobRef>> {
        words::find(word, self.ids, self.budget, self.reporter)
    }

    fn add(&mut self, jobs: Vec<JobRef>, record: Option<&Record>) {
        for job in jobs {
            self.found.push(Found {
                job,
                is_named: false,
                piped: record.cloned(),
            });
        }
    }
}

/// Whether to read `input` as JSON, whose values may span lines. That includes broken JSON, so that
/// the error says what is wrong with it, but not records that are mixed with ids.
fn is_all_json(input: &Input) -> bool {
    let Some((_, first_line)) = input.lines().next() else {
        return false;
    };
    if !starts_like_json(first_line) {
        return false;
    }
    let has_id_line = input
        .lines()
        .any(|(_, line)| JobId::parse_printed(line).is_some());
    !has_id_line || input.json_values().is_ok()
}

fn starts_like_json(line: &str) -> bool {
    line.starts_with(['{', '[', '"'])
}

fn without_comment(line: &str) -> &str {
    match line.split_once(" #") {
        Some((before, _comment)) => before.trim_end(),
        None => line,
    }
}
