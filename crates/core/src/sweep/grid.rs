//! Multiplying jobs by rows of parameters.

use std::collections::HashSet;

use anyhow::Result;

use crate::input::{Budget, MAX_JOBS};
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

    let mut budget = Budget::default();
    let mut jobs = Vec::with_capacity(job_count as usize);
    for spec in &specs {
        for number in 0..job_count as usize / specs.len() {
            let mut job = spec.clone();
            add_combination(&mut job.params, factors, number)?;
            budget.add_job(job.size())?;
            jobs.push(job);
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

/// Adds one row from every factor. The digits of `number` say which.
fn add_combination(params: &mut Params, factors: &[Vec<Params>], number: usize) -> Result<()> {
    let mut digit_value: usize = factors.iter().map(Vec::len).product();
    for rows in factors {
        digit_value /= rows.len();
        for (name, value) in &rows[number / digit_value % rows.len()] {
            if params.insert(name.clone(), value.clone()).is_some() {
                usage_error!(
                    "the parameter `{name}` is swept twice",
                    hint = "give all of its values in one place"
                );
            }
        }
    }
    Ok(())
}
