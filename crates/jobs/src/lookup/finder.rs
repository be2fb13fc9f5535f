//! The jobs that a command line names.

use std::collections::HashSet;

use anyhow::Result;
use slurmline_core::id::JobId;
use slurmline_core::input::{Budget, Input};
use slurmline_core::report::Reporter;

use super::by_id::IdLookup;
use super::piped::{Found, StreamReader};
use super::words;
use crate::job_ref::JobRef;

/// Finds jobs. It keeps what it has read, so use one for many look-ups.
pub struct Finder<'a> {
    ids: IdLookup,
    reporter: &'a dyn Reporter,
}

impl<'a> Finder<'a> {
    /// `reporter` is warned of mistakes in the records and config files that are read on the way.
    pub fn new(reporter: &'a dyn Reporter) -> Self {
        Self {
            ids: IdLookup::default(),
            reporter,
        }
    }

    /// The jobs that `word` names: `last`, an id as sbatch prints it, several ids, or a run
    /// directory. The id of an array names all of its elements.
    pub fn find(&mut self, word: &str) -> Result<Vec<JobRef>> {
        words::find(word, &mut self.ids, &mut Budget::default(), self.reporter)
    }

    /// The jobs that `words` name, each once, in the order in which they are first named.
    ///
    /// The word `-` stands for the ids and records in what `read_stdin` returns.
    pub fn find_all(
        &mut self,
        words: &[String],
        read_stdin: &dyn Fn() -> Result<Input>,
    ) -> Result<Vec<Found>> {
        let mut found = Vec::new();
        let mut budget = Budget::default();
        for word in words {
            if word == "-" {
                let mut reader = StreamReader {
                    ids: &mut self.ids,
                    reporter: self.reporter,
                    found: &mut found,
                    budget: &mut budget,
                };
                reader.read(&read_stdin()?)?;
                continue;
            }
            let jobs = words::find(word, &mut self.ids, &mut budget, self.reporter)?;
            let is_named = names_single_job(word, &jobs);
            for job in jobs {
                found.push(Found {
                    job,
                    is_named,
                    piped: None,
                });
            }
        }
        let mut seen = HashSet::new();
        found.retain(|found| seen.insert(found.job.unique_name()));
        Ok(found)
    }
}

/// Whether `word` names just one job. The id of an array does not, even if it has one element.
fn names_single_job(word: &str, jobs: &[JobRef]) -> bool {
    let [job] = jobs else {
        return false;
    };
    let is_element = job.run().is_some_and(|run| run.submission.array);
    let is_id_without_index = JobId::parse_printed(word).is_some_and(|(id, _)| id.index.is_none());
    !(is_element && is_id_without_index)
}
