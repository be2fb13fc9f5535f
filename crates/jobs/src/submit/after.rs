//! `--after`: which jobs a new one still has to wait for.

use std::collections::HashMap;

use crate::shell;
use anyhow::Result;
use slurmline_core::fail;
use slurmline_core::history::State;
use slurmline_core::report::Reporter;

use super::plan::{Plan, with_distinct_settings};
use crate::details::{self, Details};
use crate::job_ref::JobRef;
use crate::lookup::{self, Finder};
use crate::planned::PlannedJob;
use crate::scheduler::Prerequisites;
use crate::status::{self, Status};

/// What each distinct `--after` list of a plan amounts to.
pub struct Awaited(HashMap<Vec<String>, Prerequisites>);

impl Awaited {
    /// Looks up the jobs, and fails if a job of the plan could never start because of one.
    pub fn find(plan: &Plan, reporter: &dyn Reporter) -> Result<Self> {
        let mut finder = Finder::new(reporter);
        let mut by_words = HashMap::new();
        for planned in with_distinct_settings(&plan.jobs) {
            let words = &planned.job.options().after;
            if !by_words.contains_key(words) {
                let found = finder.find_all(words, &plan.options.read_stdin)?;
                let named = found.into_iter().map(|found| found.job).collect();
                by_words.insert(words.clone(), prerequisites(named, reporter)?);
            }
            check_can_wait(planned, &by_words[words])?;
        }
        Ok(Self(by_words))
    }

    /// What one of the plan's jobs has to wait for.
    pub fn by(&self, planned: &PlannedJob) -> &Prerequisites {
        &self.0[&planned.job.options().after]
    }
}

fn prerequisites(named: Vec<JobRef>, reporter: &dyn Reporter) -> Result<Prerequisites> {
    let complete_arrays = lookup::complete_arrays(&named);
    let statuses = status::of(&named, reporter);
    let mut live = Vec::new();
    for (job, status) in named.into_iter().zip(statuses) {
        if status.state.is_live() {
            live.push(job);
        } else {
            check_finished(&job, &status)?;
        }
    }
    Ok(Prerequisites {
        live,
        complete_arrays,
    })
}

fn check_finished(job: &JobRef, status: &Status) -> Result<()> {
    let id = job.label();
    let state = status.state;
    match state {
        State::Finished => Ok(()),
        State::Lost if status.is_unexplained => fail!(
            "--after {id}: {}",
            status.reason.as_deref().unwrap_or_default(),
            hint = "try again later, or leave it out if you know that the job has finished"
        ),
        State::Lost if job.run().is_none() => fail!(
            "--after {id}: Slurm knows no job {id}",
            hint = "check the id"
        ),
        _ if let Some(next) = job.run().and_then(details::continued_as) => fail!(
            "--after {id}: that job ended as {state}, and was resumed as job {next}",
            hint = "wait for that one: --after {}",
            shell::quoted_text(&next)
        ),
        _ => fail!(
            "--after {id}: that job ended as {state}, so this one could never start",
            hint = "continue it with `{}`, and wait for the new job",
            match job.run() {
                Some(run) => Details::read(run, status).next_step.to_string(),
                None => format!(
                    "slurm-resume {} --from DIR -- COMMAND | slurm-submit",
                    job.quoted_label()
                ),
            }
        ),
    }
}

fn check_can_wait(planned: &PlannedJob, prerequisites: &Prerequisites) -> Result<()> {
    let scheduler = planned.scheduler();
    for other in &prerequisites.live {
        if !scheduler.can_wait_for(other) {
            let cluster = scheduler.cluster();
            let is_on_cluster = scheduler.properties().runs_on_other_nodes && !cluster.is_empty();
            let place = if is_on_cluster {
                format!(" on the cluster {cluster}")
            } else {
                String::new()
            };
            fail!(
                "a {} job{place} cannot wait for job {}",
                planned.backend.name(),
                other.label(),
                hint = "run `slurm-wait {}` first",
                other.quoted_label()
            );
        }
    }
    Ok(())
}
