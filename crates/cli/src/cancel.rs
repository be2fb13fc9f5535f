//! `slurm-cancel`: stop jobs for good.

use std::collections::{BTreeSet, HashSet};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use slurmline_core::history::State;
use slurmline_core::run::Cancel;
use slurmline_core::{error, output};
use slurmline_jobs::scheduler;
use slurmline_jobs::status::{self, Watch};

use crate::selection::Selection;
use slurmline_jobs::lookup;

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
    let statuses = status::of(&jobs, &output::Stderr);
    crate::status::refuse_unknown(&jobs, &statuses)?;
    let arrays = if args.save {
        HashSet::new()
    } else {
        lookup::complete_arrays(&jobs)
    };
    let (mut to_cancel, mut marked_arrays) = (Vec::new(), HashSet::new());
    let (mut cancelled, mut stopping) = (Vec::new(), Vec::new());
    for (job, status) in jobs.iter().zip(statuses) {
        if !status.state.is_live() {
            output::note(format!(
                "job {} has already ended ({})",
                job.label(),
                status.state
            ));
            continue;
        }
        let how = if args.save && status.state == State::Running && job.run().is_some() {
            Cancel::AfterSave
        } else {
            Cancel::Now
        };
        let cancels_without_mark = scheduler::of_job(job)
            .is_some_and(|scheduler| scheduler.properties().cancels_without_mark);
        let is_whole = job
            .run()
            .is_some_and(|run| arrays.contains(&run.submission.uuid));
        let unmarked = job
            .run()
            .filter(|run| !is_whole || marked_arrays.insert(run.submission.uuid));
        match unmarked.map_or(Ok(()), |run| {
            if is_whole {
                run.mark_array_cancelled(how)
            } else {
                run.mark_cancelled(how)
            }
        }) {
            Err(failure) if !cancels_without_mark || how == Cancel::AfterSave => {
                return Err(failure);
            }
            // scancel still ends it.
            Err(failure) => output::warn(error::one_line(&failure)),
            Ok(()) => {}
        }
        match job.id() {
            Some(id) if cancels_without_mark && how == Cancel::Now => {
                to_cancel.push((job, if is_whole { id.whole() } else { id }))
            }
            _ => stopping.push(job.clone()),
        }
        cancelled.push(job.label());
    }
    for group in scheduler::group(to_cancel) {
        group
            .scheduler
            .cancel(&Vec::from_iter(BTreeSet::from_iter(group.items)))?;
    }
    if args.save && !stopping.is_empty() {
        output::note(format!(
            "waiting for {} to save, for at most --warn (120s unless it was set)",
            output::count(stopping.len(), "job")
        ));
    }
    let mut watch = Watch::new(stopping);
    watch.poll(&output::Stderr);
    while !watch.live().is_empty() {
        std::thread::sleep(Duration::from_millis(100));
        watch.poll(&output::Stderr);
    }
    cancelled
        .iter()
        .try_for_each(output::line)
        .map(|()| ExitCode::SUCCESS)
}
