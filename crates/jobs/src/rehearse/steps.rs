//! The steps of a rehearsal, in order.

use std::time::Duration;

use anyhow::{Context, Result};
use slurmline_core::job::JobSpec;
use slurmline_core::options::{Backend, Key};
use slurmline_core::record::Record;
use slurmline_core::report::{Reporter, Silent};
use slurmline_core::resolve::{Overrides, Resolver};
use slurmline_core::run::Run;
use slurmline_core::units::TimeSpan;
use slurmline_core::{clock, usage_error};

use super::proof::Proof;
use super::scratch::Scratch;
use super::{isolation, short_job, verdict};
use crate::cargo;
use crate::planned::PlannedJob;
use crate::status::{Status, Watch};
use crate::submit::{self, Observer, Plan, SubmitOptions, Submitted};

const POLL_INTERVAL: Duration = Duration::from_millis(200);

/// How a job is rehearsed.
pub struct RehearseOptions {
    /// As for submitting the real job.
    pub submit: SubmitOptions,
    /// `--rehearsal-time`: the time limit of the rehearsal's job.
    pub time: Option<TimeSpan>,
}

/// The program that waits for a rehearsal.
pub trait Caller {
    /// Passes the time until the next poll. It may return early.
    fn pause(&self, duration: Duration);

    /// Whether to give the rehearsal up.
    fn wants_to_stop(&self) -> bool;
}

/// A rehearsal that has succeeded.
pub struct Rehearsed {
    /// What it showed.
    pub proof: Proof,
    /// The real jobs, ready for `slurm-submit`.
    pub records: Vec<Record>,
}

/// Checks all the jobs as submitting would, and rehearses the first. It fails, with the likely
/// cause, unless that one resumes. `None` if `caller` stopped it.
///
/// However it ends, the rehearsal's job is over and its files are gone.
pub fn rehearse(
    records: Vec<Record>,
    mut options: RehearseOptions,
    caller: &dyn Caller,
    reporter: &dyn Reporter,
) -> Result<Option<Rehearsed>> {
    let overrides = options.submit.overrides.clone();
    // The local back end refuses these, and a job that has them may still be rehearsed there.
    for key in [Key::Hold, Key::Dependency] {
        options.submit.overrides.flags.layer.unset(key);
    }
    let plan = Plan::new(records.clone(), options.submit, reporter)?;
    let records = records_to_pass_on(records, overrides)?;
    let real = plan.jobs().first().context("there is no job to rehearse")?;
    refuse_foreground(real)?;
    isolation::check(&real.job)?;
    if records.len() > 1 {
        reporter.note(&format!(
            "rehearsing the first of {} jobs; all are passed on if it resumes",
            records.len()
        ));
    }

    let real_job = real.job.clone();
    let time = short_job::time_limit(real_job.options(), options.time);
    let mut scratch = Scratch::create(real, reporter)?;
    let short_job = short_job::of(real, scratch.path(), time)?;
    submit::submit(plan.into_rehearsal(short_job), &mut scratch, reporter)?;
    let run = scratch.run().context("no job was queued")?;
    reporter.note(&format!(
        "rehearsing as job {}, for at most {}; `slurm-logs -f {0}` shows its output",
        run.id,
        clock::brief(time.0 as f64)
    ));

    let Some(status) = follow(run, caller, reporter) else {
        return Ok(None);
    };
    let proof = verdict::judge(&real_job, run, &status, time)?;
    Ok(Some(Rehearsed { proof, records }))
}

/// The records with the flags and profiles in them, since `slurm-submit` will not be given those.
fn records_to_pass_on(records: Vec<Record>, mut overrides: Overrides) -> Result<Vec<Record>> {
    let flags = &mut overrides.flags.layer;
    // It says where to rehearse. Left in, it would start the long run on a login node.
    if flags.parse()?.backend == Backend::Local {
        flags.remove(Key::Backend);
    }
    let mut resolver = Resolver::new(&overrides, cargo::manifest_of, &Silent);
    let mut passed_on = Vec::with_capacity(records.len());
    for record in records {
        let mut spec = resolver.resolve(JobSpec::from(record))?.job.spec;
        overrides.flags.apply_vram(&mut spec.options);
        // As when submitting, a snapshot that is asked for now replaces the one in the record.
        if overrides.flags.layer.is_set(Key::Snapshot) {
            spec.snapshot = None;
        }
        passed_on.push(spec.into());
    }
    Ok(passed_on)
}

fn refuse_foreground(real: &PlannedJob) -> Result<()> {
    if real.scheduler().properties().runs_in_foreground {
        usage_error!(
            "the {} back end never restarts a trainer, so it cannot rehearse",
            real.backend.name(),
            hint = "use --backend local"
        );
    }
    Ok(())
}

/// The job's final status. `None` if `caller` stopped waiting for it.
fn follow(run: &Run, caller: &dyn Caller, reporter: &dyn Reporter) -> Option<Status> {
    let mut watch = Watch::new(vec![run.clone().into()]);
    let mut last_news = None;
    while !caller.wants_to_stop() {
        if let Some((_, status)) = watch.poll(reporter).pop() {
            return Some(status);
        }
        let news = watch.statuses().find_map(|(_, status)| news_of(status));
        if let Some(text) = &news
            && news != last_news
        {
            reporter.note(text);
            last_news = news;
        }
        caller.pause(POLL_INTERVAL);
    }
    None
}

fn news_of(status: &Status) -> Option<String> {
    let text = match status.attempts.as_slice() {
        [] => return Some(format!("waiting to start: {}", status.reason.as_ref()?)),
        [_] => "started; waiting for a save",
        [earlier @ .., _] if earlier.iter().any(verdict::has_saved) => {
            "saved, and started again; waiting for the load"
        }
        _ => "the warning brought no save; started again, to wait for a save of its own",
    };
    Some(text.to_owned())
}

impl Observer for Scratch<'_> {
    fn submission_queued(&mut self, _first: &PlannedJob, run: &Run, _jobs: usize) {
        self.set_run(run.clone());
    }

    fn jobs_submitted(&mut self, _jobs: &[Submitted]) {}
}
