//! The steps from a plan to queued jobs, in order.

use std::path::PathBuf;

use anyhow::Result;
use slurmline_checkpoint::Search;
use slurmline_core::job::Job;
use slurmline_core::report::Reporter;
use slurmline_core::run::Run;

use super::after::Awaited;
use super::batch::Batch;
use super::claim::Claim;
use super::fixed_dirs::FixedDirs;
use super::once;
use super::plan::{Plan, with_distinct_settings};
use super::progress::{Observer, Progress};
use super::repeats::Repeats;
use super::{arrays, queue, resumes};
use crate::check::{CheckLevel, SnapshotChecker};
use crate::job_ref::JobRef;
use crate::planned::PlannedJob;
use crate::snapshot::SnapshotTaker;
use crate::{cargo, lookup, scheduler};

/// A submission that [`submit`] would make.
pub struct Preview<'a> {
    /// The first of its jobs.
    pub first: &'a PlannedJob,
    /// The number of its jobs.
    pub jobs: usize,
    /// Its batch script.
    pub script: String,
}

/// A plan's jobs, by whether their training is finished already. They are named by their positions.
#[derive(Default)]
struct Sorted {
    finished: Vec<(usize, PathBuf)>,
    to_queue: Vec<usize>,
}

/// Builds and copies what the jobs need, and queues them. Returns what became of each, in order.
///
/// If it fails after some jobs were queued, `observer` has been told of those, and the error's hint
/// says how to submit the others.
pub fn submit(
    mut plan: Plan,
    observer: &mut dyn Observer,
    reporter: &dyn Reporter,
) -> Result<Vec<JobRef>> {
    warn_of_ignored_variables(&plan, reporter);
    let awaited = Awaited::find(&plan, reporter)?;
    let mut repeats = Repeats::default();
    let mut claims = Vec::new();
    if plan.options.once {
        // The frozen code is part of what makes two jobs the same.
        let all = Vec::from_iter(0..plan.jobs.len());
        freeze_code(&mut plan, &all, reporter)?;
        claims.push(once::claim(&plan, &awaited, reporter)?);
        repeats = once::find(&plan, &awaited, reporter)?;
    }

    let new_jobs = without_repeats(&plan, &repeats);
    let fixed_dirs = FixedDirs::of(&new_jobs)?;
    claims.extend(fixed_dirs.claim(resumes::marks(&new_jobs)?, reporter)?);
    if !plan.is_rehearsal {
        // Another submit of the same record may have been quicker.
        resumes::refuse_second(&new_jobs)?;
    }
    let sorted = sort_out_finished(&plan.jobs, &repeats)?;
    if !plan.options.once {
        freeze_code(&mut plan, &sorted.to_queue, reporter)?;
        if plan.jobs.iter().any(cargo::needs_build) {
            fixed_dirs.check_still_free(reporter)?;
        }
    }
    check_snapshots(&plan, reporter)?;
    claims.iter().try_for_each(Claim::confirm)?;

    note_not_queued(&sorted, &repeats, reporter);
    let mut progress = Progress::new(&plan.jobs, repeats, observer);
    for (position, dir) in sorted.finished {
        lookup::mark_done(&dir)?;
        progress.set_finished(position, dir);
    }
    let groups = arrays::group(&plan.jobs, &sorted.to_queue)?;
    queue::queue_all(&plan, &groups, &awaited, progress, reporter)
}

/// The submissions that [`submit`] would make. Nothing is built or written.
pub fn preview<'a>(plan: &'a Plan, reporter: &dyn Reporter) -> Result<Vec<Preview<'a>>> {
    warn_of_ignored_variables(plan, reporter);
    let awaited = Awaited::find(plan, reporter)?;
    let mut repeats = Repeats::default();
    if plan.options.once {
        repeats = once::find(plan, &awaited, reporter)?;
        let is_to_freeze = |it: &PlannedJob| {
            cargo::needs_build(it) || (it.job.options().snapshot && it.job.spec.snapshot.is_none())
        };
        if plan.jobs.iter().any(is_to_freeze) {
            reporter.note("no code is frozen now, so --once cannot tell whether these jobs exist");
        }
    }
    FixedDirs::of(&without_repeats(plan, &repeats))?.check_free(reporter)?;
    let sorted = sort_out_finished(&plan.jobs, &repeats)?;
    check_snapshots(plan, reporter)?;
    note_not_queued(&sorted, &repeats, reporter);

    let mut previews = Vec::new();
    for group in arrays::group(&plan.jobs, &sorted.to_queue)? {
        for positions in group.chunks(arrays::MAX_ELEMENTS) {
            let after = awaited.before_call(&plan.jobs[positions[0]]);
            let mut batch = Batch::new(plan, positions, after)?;
            batch.submission.array |= group.len() > 1;
            previews.push(Preview {
                first: &plan.jobs[positions[0]],
                jobs: positions.len(),
                script: batch.script()?,
            });
        }
    }
    Ok(previews)
}

/// The run among those that [`submit`] returned which nothing will start: the caller has to run it.
pub fn foreground_run(submitted: &[JobRef]) -> Option<&Run> {
    // A plan with such a job has no other.
    let run = submitted.first()?.run()?;
    let properties = scheduler::of_submission(&run.submission).properties();
    properties.runs_in_foreground.then_some(run)
}

fn warn_of_ignored_variables(plan: &Plan, reporter: &dyn Reporter) {
    let mut backends = Vec::new();
    for planned in with_distinct_settings(&plan.jobs) {
        if backends.contains(&planned.backend) {
            continue;
        }
        backends.push(planned.backend);
        let ignored = planned.scheduler().ignored_variables();
        if !ignored.is_empty() {
            let names = ignored.join(", ");
            reporter.warn(&format!("ignoring {names}; use flags or slurmline.toml"));
        }
    }
}

/// Builds what Cargo is to build, and takes the snapshots of the jobs at `positions`.
fn freeze_code(plan: &mut Plan, positions: &[usize], reporter: &dyn Reporter) -> Result<()> {
    cargo::build_for(&mut plan.jobs)?;
    let mut snapshots = SnapshotTaker::new(reporter);
    for &position in positions {
        let planned = &mut plan.jobs[position];
        snapshots.take_for(&mut planned.job, &planned.location)?;
    }
    Ok(())
}

fn without_repeats<'a>(plan: &'a Plan, repeats: &Repeats) -> Vec<&'a PlannedJob> {
    let positions = (0..plan.jobs.len()).filter(|position| !repeats.contains(*position));
    positions.map(|position| &plan.jobs[position]).collect()
}

fn sort_out_finished(jobs: &[PlannedJob], repeats: &Repeats) -> Result<Sorted> {
    let mut sorted = Sorted::default();
    for (position, planned) in jobs.iter().enumerate() {
        if repeats.contains(position) {
            continue;
        }
        match finished_dir(&planned.job)? {
            Some(dir) => sorted.finished.push((position, dir)),
            None => sorted.to_queue.push(position),
        }
    }
    Ok(sorted)
}

/// The job's run directory, if that is known already and `--finished` or `--until` matches there.
fn finished_dir(job: &Job) -> Result<Option<PathBuf>> {
    if job.options().finished_glob().is_some()
        && let Some(dir) = job.fixed_dir()
        && Search::new(&dir, job.options())?.finished()?.is_some()
    {
        return Ok(Some(dir));
    }
    Ok(None)
}

fn note_not_queued(sorted: &Sorted, repeats: &Repeats, reporter: &dyn Reporter) {
    match Vec::from_iter(repeats.existing.values())[..] {
        [] => {}
        [(job, state)] => reporter.note(&format!(
            "the same job is {state} as {}; it is not queued again",
            job.label()
        )),
        ref several => reporter.note(&format!(
            "{} of the jobs are live or finished already, and are not queued again",
            several.len()
        )),
    }
    for (_, dir) in &sorted.finished {
        let dir = dir.display();
        reporter.note(&format!(
            "{dir} is finished already; no job is queued for it"
        ));
    }
}

fn check_snapshots(plan: &Plan, reporter: &dyn Reporter) -> Result<()> {
    if plan.options.check_level == CheckLevel::Full {
        let mut checker = SnapshotChecker::new(reporter);
        for planned in &plan.jobs {
            checker.check(&planned.job)?;
        }
    }
    Ok(())
}
