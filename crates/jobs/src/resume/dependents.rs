//! `--with-dependents`: the jobs that never started, because one that they waited for did not finish.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use anyhow::Result;
use slurmline_core::error;
use slurmline_core::options::Key;
use slurmline_core::record::Record;
use slurmline_core::report::Reporter;
use slurmline_core::run::Run;

use super::options::ResumeOptions;
use super::record;
use crate::job_ref::JobRef;
use crate::label::Label;
use crate::status::{self, Watch};
use crate::{continuation, indexed, prerequisites};

/// How long the scheduler gets to cancel a dependent that has to give up its run directory.
const MAX_CANCEL_WAIT: Duration = Duration::from_secs(30);
const POLL_INTERVAL: Duration = Duration::from_millis(250);

/// Jobs of one submission that never started, and what they still lack.
struct Waiting {
    runs: Vec<Run>,
    unfinished: Vec<Unfinished>,
}

/// A job that was waited for and has not finished.
struct Unfinished {
    /// The unique name of the job that was named.
    named: String,
    /// That job, or the latest that continues it.
    latest: JobRef,
    has_stopped: bool,
}

/// A record for each job that waited for one in `chain`, or for another such job. Each comes after
/// those that it waits for.
///
/// Both sets hold unique names. `resumed` has those of the jobs that this call resumes.
pub fn records(
    mut chain: HashSet<String>,
    mut resumed: HashSet<String>,
    options: &ResumeOptions,
    reporter: &dyn Reporter,
) -> Result<Vec<Record>> {
    let mut waiting = all_waiting(&resumed, options, reporter)?;
    let mut records = Vec::new();
    while let Some(position) = waiting
        .iter()
        .position(|it| it.is_in(&chain) && it.obstacle(&resumed).is_none())
    {
        let next = waiting.remove(position);
        let after: Vec<_> = next.unfinished.iter().map(|it| it.latest.label()).collect();
        for run in &next.runs {
            records.push(record::repeating(run, &after, options)?);
            chain.insert(run.key());
            resumed.insert(run.key());
        }
        wait_for_fixed_dirs(next.runs, reporter);
    }
    for left in waiting.iter().filter(|it| it.is_in(&chain)) {
        if let Some(other) = left.obstacle(&resumed) {
            reporter.warn(&format!(
                "job {} is not brought back: it also waits for job {}, which did not finish; name that one too",
                Label::of(&left.runs[0]).whole(),
                other.label()
            ));
        }
    }
    Ok(records)
}

impl Waiting {
    fn is_in(&self, chain: &HashSet<String>) -> bool {
        let mut unfinished = self.unfinished.iter();
        unfinished.any(|it| chain.contains(&it.named) || chain.contains(&it.latest.unique_name()))
    }

    /// A job that would keep these from starting once more.
    fn obstacle(&self, resumed: &HashSet<String>) -> Option<&JobRef> {
        let stopped = self.unfinished.iter().filter(|it| it.has_stopped);
        stopped
            .map(|it| &it.latest)
            .find(|job| !resumed.contains(&job.unique_name()))
    }
}

/// All of the user's jobs that wait in vain, or did, oldest first.
fn all_waiting(
    resumed: &HashSet<String>,
    options: &ResumeOptions,
    reporter: &dyn Reporter,
) -> Result<Vec<Waiting>> {
    let mut runs = indexed::runs(&|_| true, reporter)?;
    runs.retain(|run| {
        run.job.settings_layer().is_set(Key::After)
            && !resumed.contains(&run.key())
            && (options.force || continuation::id_of(run).is_none())
    });
    let jobs: Vec<_> = runs.iter().cloned().map(JobRef::from).collect();
    let mut never_started = Vec::new();
    for (run, status) in runs.into_iter().zip(status::of(&jobs, reporter)) {
        if prerequisites::has_only_waited(&run, &status) {
            never_started.push(run);
        }
    }
    let mut all = Vec::new();
    // The scheduler may not have cancelled them yet, but it will.
    let mut doomed = HashSet::new();
    for group in never_started.chunk_by(|a, b| a.submission.uuid == b.submission.uuid) {
        match unfinished_before(&group[0], &doomed, options, reporter) {
            Ok(Some(unfinished)) => {
                let runs = group.to_vec();
                doomed.extend(runs.iter().map(Run::key));
                all.push(Waiting { runs, unfinished });
            }
            Ok(None) => {}
            Err(failure) => reporter.warn(&error::one_line(&failure)),
        }
    }
    Ok(all)
}

/// What `run` would have to wait for now. `None` unless a job that it waited for has stopped.
fn unfinished_before(
    run: &Run,
    doomed: &HashSet<String>,
    options: &ResumeOptions,
    reporter: &dyn Reporter,
) -> Result<Option<Vec<Unfinished>>> {
    let named = prerequisites::of(run)?;
    let mut unfinished = Vec::new();
    let mut waits_in_vain = false;
    for (job, status) in named.iter().zip(status::of(&named, reporter)) {
        let mut latest = job.clone();
        let mut has_stopped = status.has_stopped() || doomed.contains(&job.unique_name());
        if has_stopped {
            waits_in_vain = true;
            // A forced resume makes a branch of its own, which its dependents are to follow.
            if !options.force {
                latest = continuation::latest(latest, reporter);
            }
        } else if !status.state.is_live() {
            continue;
        }
        if latest.unique_name() != job.unique_name() {
            has_stopped = status::of(std::slice::from_ref(&latest), reporter)[0].has_stopped();
        }
        unfinished.push(Unfinished {
            named: job.unique_name(),
            latest,
            has_stopped,
        });
    }
    Ok(waits_in_vain.then_some(unfinished))
}

/// A submit refuses a fixed directory while its old job is still in the queue.
fn wait_for_fixed_dirs(mut runs: Vec<Run>, reporter: &dyn Reporter) {
    runs.retain(|run| run.job.has_fixed_dir());
    let watch = Watch::new(runs.into_iter().map(JobRef::from).collect());
    watch.until_ended(
        POLL_INTERVAL,
        Some(Instant::now() + MAX_CANCEL_WAIT),
        reporter,
    );
}
