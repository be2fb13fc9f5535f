//! `slurm-cancel`: stop jobs for good.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use slurmline_core::history::State;
use slurmline_core::run::Cancel;
use slurmline_core::{error, output};
use slurmline_slurm::client::Client;
use slurmline_supervise::status::{self, Job, Watch};

use crate::lookup::Selection;

/// Cancel jobs, so that nothing can bring them back, and print their ids
#[derive(clap::Parser)]
#[command(
    name = "slurm-cancel",
    version,
    after_help = "\
Example:
  slurm-cancel --save 4242"
)]
pub struct Args {
    #[command(flatten)]
    selection: Selection,
    /// Warn the trainer and wait for its checkpoint first, for as long as the job's --warn
    #[arg(long)]
    save: bool,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let jobs = args.selection.jobs()?;
    let statuses = status::of(&jobs);
    crate::status::refuse_unknown(&jobs, &statuses)?;
    let mut named = HashMap::<_, usize>::new();
    jobs.iter().filter_map(Job::run).for_each(|run| *named.entry(run.origin.submission).or_default() += 1);
    let (mut by_cluster, mut whole_arrays) = (BTreeMap::<_, BTreeSet<_>>::new(), HashMap::new());
    let (mut cancelled, mut stopping) = (Vec::new(), Vec::new());
    for (job, status) in jobs.iter().zip(statuses) {
        if !status.state.is_live() {
            output::note(format!("job {} has already ended ({})", job.label(), status.state));
            continue;
        }
        let how = if args.save && status.state == State::Running && job.run().is_some() {
            Cancel::AfterSave
        } else {
            Cancel::Now
        };
        let mut is_whole = false;
        if let Some(run) = job.run() {
            let all = || {
                !args.save
                    && run.origin.array
                    && run
                        .origin
                        .runs(run.id.whole())
                        .is_ok_and(|runs| runs.len() == named[&run.origin.submission])
            };
            let is_first = !whole_arrays.contains_key(&run.origin.submission);
            is_whole = *whole_arrays.entry(run.origin.submission).or_insert_with(all);
            match (is_first || !is_whole).then(|| run.mark_cancelled(how, is_whole)) {
                Some(Err(failure)) if job.on_slurm().is_none() || how == Cancel::AfterSave => {
                    return Err(failure);
                }
                Some(Err(failure)) => output::warn(error::one_line(&failure)),
                _ => {}
            }
        }
        match job.on_slurm().filter(|_| how == Cancel::Now) {
            Some((id, cluster)) => {
                _ = by_cluster.entry(cluster).or_default().insert(if is_whole { id.whole() } else { id })
            }
            None => stopping.push(job.clone()),
        }
        cancelled.push(job.label());
    }
    by_cluster.into_iter().try_for_each(|(cluster, ids)| Client::of(cluster).cancel(&Vec::from_iter(ids)))?;
    if args.save && !stopping.is_empty() {
        output::note(format!(
            "waiting for {} to save, for at most --warn (120s unless it was set)",
            output::count(stopping.len(), "job")
        ));
    }
    let mut watch = Watch::new(stopping);
    watch.poll();
    while !watch.live().is_empty() {
        std::thread::sleep(Duration::from_millis(100));
        watch.poll();
    }
    cancelled.iter().try_for_each(output::line).map(|()| ExitCode::SUCCESS)
}
