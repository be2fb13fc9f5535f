//! Multiplying jobs by rows of parameters.

use std::collections::HashSet;

use anyhow::Result;

use crate::input::MAX_JOBS;
use crate::job::JobSpec;
use crate::params::Params;
use crate::text::suggest;
use crate::{placeholder, usage_error};

/// Each of `specs` with each combination of one row from every factor. The last factor varies
/// fastest.
pub fn multiply(specs: Vec<JobSpec>, factors: &[Vec<Params>]) -> Result<Vec<JobSpec>> {
    let mut job_count = specs.len() as u128;
    for rows in factors {
        job_count = job_count.saturating_mul(rows.len() as u128);
    }
    check_job_count(job_count)?;

    let combinations = combinations(factors)?;
    let mut jobs = Vec::with_capacity(specs.len() * combinations.len());
    for spec in specs {
        for combination in &combinations {
            jobs.push(JobSpec {
                params: joined(&spec.params, combination)?,
                ..spec.clone()
            });
        }
    }
    Ok(jobs)
}

/// Fails if one of `params` is named in none of `texts`, since its jobs would all be the same.
pub fn check_used<'a>(params: &Params, texts: impl IntoIterator<Item = &'a str>) -> Result<()> {
    let used: HashSet<&str> = texts.into_iter().flat_map(placeholder::names).collect();
    if used.contains("params") {
        return Ok(());
    }
    for name in params.keys() {
        if !used.contains(name.as_str()) {
            let otherwise = format!("put {{{name}}} or {{params}} in the command");
            let hint = suggest(name, used, &otherwise);
            usage_error!("nothing uses the parameter `{name}`", hint = "{hint}");
        }
    }
    Ok(())
}

/// Fails if a sweep of `jobs` jobs is too large. Call it before building them.
pub(super) fn check_job_count(jobs: u128) -> Result<()> {
    if jobs > MAX_JOBS as u128 {
        usage_error!(
            "the sweep has {jobs} jobs, and the limit is {MAX_JOBS}",
            hint = "sweep fewer values at a time"
        );
    }
    Ok(())
}

fn combinations(factors: &[Vec<Params>]) -> Result<Vec<Params>> {
    let mut combinations = vec![Params::new()];
    for rows in factors {
        let mut extended = Vec::new();
        for combination in &combinations {
            for row in rows {
                extended.push(joined(combination, row)?);
            }
        }
        combinations = extended;
    }
    Ok(combinations)
}

fn joined(first: &Params, second: &Params) -> Result<Params> {
    let mut joined = Params::with_capacity(first.len() + second.len());
    for (name, value) in first.iter().chain(second) {
        if joined.insert(name.clone(), value.clone()).is_some() {
            usage_error!(
                "the parameter `{name}` is swept twice",
                hint = "give all of its values in one place"
            );
        }
    }
    Ok(joined)
}
