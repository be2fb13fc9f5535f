//! `--after`: which jobs a new one still has to wait for.

use std::collections::{BTreeSet, HashMap};

use anyhow::Result;
use slurmline_core::fail;
use slurmline_core::history::State;
use slurmline_core::options::Backend;
use slurmline_jobs::status::{self, Job};

use super::Planned;
use crate::lookup::{self, Finder};

/// For each distinct `--after` list, its jobs.
pub type Awaited = HashMap<Vec<String>, Prerequisites>;

#[derive(Default)]
pub struct Prerequisites {
    /// Those that have not finished. Slurm forgets ended jobs, and refuses a dependency on one.
    pub live: Vec<Job>,
    /// The same as Slurm's dependency.
    pub dependency: Option<String>,
}

pub fn resolve(jobs: &[Planned]) -> Result<Awaited> {
    let (mut awaited, mut finder) = (Awaited::new(), Finder::default());
    for job in jobs {
        let words = &job.job.settings.options.after;
        if !awaited.contains_key(words) {
            let all = finder
                .find_all(words, false)?
                .into_iter()
                .map(|found| found.job)
                .collect();
            awaited.insert(words.clone(), unfinished(all)?);
        }
        let cannot_wait = |live: &&Job| {
            job.backend == Backend::Debug
                || job.backend == Backend::Slurm && live.on_slurm().is_none()
        };
        if let Some(live) = awaited[words].live.iter().find(cannot_wait) {
            fail!("a {} job cannot wait for job {}", job.backend.name(), live.label();
                "run `slurm-wait {}` first", live.label());
        }
    }
    Ok(awaited)
}

fn unfinished(all: Vec<Job>) -> Result<Prerequisites> {
    let (mut live, mut ids, arrays) = (Vec::new(), BTreeSet::new(), lookup::whole_arrays(&all));
    for (status, job) in status::of(&all).into_iter().zip(all) {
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
        // One id for a whole array keeps the dependency within Slurm's limit on its length.
        let whole = job
            .run()
            .is_some_and(|run| arrays.contains(&run.submission.uuid));
        ids.extend(
            job.on_slurm()
                .map(|(id, _)| if whole { id.whole() } else { id }),
        );
        live.push(job);
    }
    let dependency = (!ids.is_empty()).then(|| {
        ids.iter()
            .fold("afterok".to_owned(), |text, id| format!("{text}:{id}"))
    });
    Ok(Prerequisites { live, dependency })
}
