//! `--after`: which jobs a new one still has to wait for.

use std::collections::HashMap;

use anyhow::Result;
use slurmline_core::fail;
use slurmline_core::history::State;
use slurmline_jobs::scheduler::{self, Prerequisites};
use slurmline_jobs::status::{self, JobRef};

use super::Planned;
use slurmline_jobs::lookup::{self, Finder};

/// For each distinct `--after` list, its jobs.
pub type Awaited = HashMap<Vec<String>, Prerequisites>;

pub fn resolve(jobs: &[Planned]) -> Result<Awaited> {
    let (mut awaited, mut finder) = (Awaited::new(), Finder::new(&slurmline_core::output::Stderr));
    for job in jobs {
        let words = &job.job.settings.options.after;
        if !awaited.contains_key(words) {
            let all = finder
                .find_all(words, &|| crate::pipe::stdin(false))?
                .into_iter()
                .map(|found| found.job)
                .collect();
            awaited.insert(words.clone(), unfinished(all)?);
        }
        let cannot_wait = |live: &&JobRef| !scheduler::here(job.backend).can_wait_for(live);
        if let Some(live) = awaited[words].live.iter().find(cannot_wait) {
            fail!("a {} job cannot wait for job {}", job.backend.name(), live.label();
                "run `slurm-wait {}` first", live.label());
        }
    }
    Ok(awaited)
}

fn unfinished(all: Vec<JobRef>) -> Result<Prerequisites> {
    let (mut live, complete_arrays) = (Vec::new(), lookup::complete_arrays(&all));
    for (status, job) in status::of(&all, &slurmline_core::output::Stderr)
        .into_iter()
        .zip(all)
    {
        match status.state {
            State::Finished => continue,
            State::Lost if job.run().is_none() => {
                fail!("--after {0}: Slurm knows no job {0}", job.label(); "check the id")
            }
            state if !state.is_live() => {
                fail!("--after {}: that job ended as {state}, so this one could never start", job.label();
                "continue it with `slurm-resume {} | slurm-submit`, and wait for the new job", job.label())
            }
            _ => {}
        }
        live.push(job);
    }
    Ok(Prerequisites {
        live,
        complete_arrays,
    })
}
