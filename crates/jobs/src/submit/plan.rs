//! Resolving and checking all the jobs of a call, before any is queued.

use std::path::PathBuf;

use anyhow::{Context, Result};
use slurmline_core::input::Input;
use slurmline_core::job::JobSpec;
use slurmline_core::options::Key;
use slurmline_core::paths;
use slurmline_core::private;
use slurmline_core::record::Record;
use slurmline_core::report::Reporter;
use slurmline_core::resolve::{Overrides, Resolved, Resolver};
use slurmline_core::submission::Submission;
use slurmline_core::usage_error;
use slurmline_slurm::allocation::Allocation;

use super::resumes;
use crate::check::{CheckLevel, Checker};
use crate::planned::PlannedJob;
use crate::{cargo, scheduler};

/// How jobs are submitted, whatever they are.
pub struct SubmitOptions {
    /// The flags, profiles and config file, which apply to every job.
    pub overrides: Overrides,
    /// How much is checked.
    pub check_level: CheckLevel,
    /// A job is not queued if the same one is live or has finished.
    pub once: bool,
    /// The `slurm-run` program. The jobs run a copy of it.
    pub supervisor: PathBuf,
    /// Whether the caller needs the true run directory of each element of an array.
    ///
    /// That costs a look at the disk for each. Without it an element has its usual directory,
    /// although an older run with the same id may be there.
    pub locate_elements: bool,
    /// Reads the jobs that `--after -` names.
    pub read_stdin: fn() -> Result<Input>,
}

/// The jobs of one call, resolved and checked.
pub struct Plan {
    pub(super) jobs: Vec<PlannedJob>,
    pub(super) options: SubmitOptions,
    pub(super) is_rehearsal: bool,
}

impl Plan {
    /// Resolves and checks a job for each record. It writes nothing.
    pub fn new(
        records: Vec<Record>,
        options: SubmitOptions,
        reporter: &dyn Reporter,
    ) -> Result<Self> {
        let jobs = plan_jobs(records, &options, reporter)?;
        refuse_several_in_foreground(&jobs)?;
        if options.once {
            check_once(&jobs)?;
        } else {
            resumes::refuse_second(&Vec::from_iter(&jobs))?;
        }
        Ok(Self {
            jobs,
            options,
            is_rehearsal: false,
        })
    }

    /// The plan that queues only `job`, as a rehearsal.
    pub(crate) fn into_rehearsal(self, job: PlannedJob) -> Self {
        Self {
            jobs: vec![job],
            options: self.options,
            is_rehearsal: true,
        }
    }

    /// The jobs, in the order of their records.
    pub fn jobs(&self) -> &[PlannedJob] {
        &self.jobs
    }
}

/// The first of each stretch of jobs that share their settings.
pub(super) fn with_distinct_settings(jobs: &[PlannedJob]) -> impl Iterator<Item = &PlannedJob> {
    let stretches = jobs.chunk_by(|first, second| first.shares_settings_with(&second.job));
    stretches.map(|stretch| &stretch[0])
}

fn plan_jobs(
    records: Vec<Record>,
    options: &SubmitOptions,
    reporter: &dyn Reporter,
) -> Result<Vec<PlannedJob>> {
    let mut resolver = Resolver::new(&options.overrides, cargo::manifest_of, reporter);
    let mut checker = Checker::new(options.check_level, reporter);
    let count = records.len();
    let mut jobs = Vec::with_capacity(count);
    let mut has_warned = false;
    let flags = &options.overrides.flags.layer;
    let here = flags.parse()?.here.then(allocation_of_shell).transpose()?;
    for (number, mut record) in (1..).zip(records) {
        if let Some(dir) = record.run_dir.clone() {
            private::restore(&mut record, &dir)?;
        }
        if !has_warned
            && let Some(flags) = record
                .submission
                .as_ref()
                .and_then(Submission::withheld_flags)
        {
            reporter.warn(&format!(
                "the record lacks {flags}, which only its job's owner may read"
            ));
            has_warned = true;
        }
        let mut spec = JobSpec::from(record);
        // A snapshot that is asked for now, or declined now, replaces the one in the record.
        if options.overrides.flags.layer.is_set(Key::Snapshot) {
            spec.snapshot = None;
        }
        if !flags.is_set(Key::After) {
            keep_earlier_job(&mut spec)?;
        }
        if let Some(allocation) = &here {
            allocation.impose_shape(&mut spec.options, flags)?;
        }
        let mut planned = plan_job(spec, jobs.last(), &mut resolver, &mut checker);
        if count > 1 {
            planned = planned.with_context(|| format!("record {number}"));
        }
        add_elements(planned?, &mut resolver, &mut jobs)?;
    }
    Ok(jobs)
}

/// Lets a resumed job take its `{after.…}` values from where the old job did.
fn keep_earlier_job(spec: &mut JobSpec) -> Result<()> {
    if let Some(dir) = spec.resume.as_ref().and_then(|it| it.after_dir.as_deref())
        && !spec.options.is_set(Key::After)
    {
        spec.options
            .set_list(Key::After, &[paths::text(dir)], &spec.cwd)?;
    }
    Ok(())
}

/// The allocation that `--here` means.
pub fn allocation_of_shell() -> Result<Allocation> {
    let Some(allocation) = Allocation::from_environment() else {
        usage_error!(
            "--here needs an allocation, and this shell is in none",
            hint = "get one with salloc, or leave --here out to queue the job"
        );
    };
    Ok(allocation)
}

/// Adds the job, or with `--array` one for each index.
fn add_elements(
    planned: PlannedJob,
    resolver: &mut Resolver,
    jobs: &mut Vec<PlannedJob>,
) -> Result<()> {
    let options = planned.job.options();
    let indices = match (&options.array, options.array_index) {
        (Some(_), Some(index)) => vec![index],
        (Some(array), None) => array.indices.clone(),
        (None, _) => {
            jobs.push(planned);
            return Ok(());
        }
    };
    for index in indices {
        jobs.push(PlannedJob {
            job: resolver.element(&planned.job, index)?,
            location: planned.location.clone(),
            backend: planned.backend,
        });
    }
    Ok(())
}

fn plan_job(
    spec: JobSpec,
    previous: Option<&PlannedJob>,
    resolver: &mut Resolver,
    checker: &mut Checker,
) -> Result<PlannedJob> {
    let Resolved { job, location } = resolver.resolve(spec)?;
    let backend = match previous {
        Some(previous) if previous.shares_settings_with(&job) => previous.backend,
        _ => {
            let backend = scheduler::choose_backend(job.options())?;
            let scheduler = scheduler::for_new_job(backend, job.options());
            checker.check_settings(&job.settings, &location.run_root, &*scheduler)?;
            backend
        }
    };
    checker.check_job(&job)?;
    Ok(PlannedJob {
        job,
        location,
        backend,
    })
}

fn refuse_several_in_foreground(jobs: &[PlannedJob]) -> Result<()> {
    if jobs.len() <= 1 {
        return Ok(());
    }
    for planned in with_distinct_settings(jobs) {
        if planned.scheduler().properties().runs_in_foreground {
            usage_error!(
                "the {} back end runs one job, and there are {}",
                planned.backend.name(),
                jobs.len(),
                hint = "pick one with `head -1` or --array-index, or use --backend local"
            );
        }
    }
    Ok(())
}

fn check_once(jobs: &[PlannedJob]) -> Result<()> {
    for planned in with_distinct_settings(jobs) {
        if planned.scheduler().properties().runs_in_foreground {
            usage_error!(
                "--once is for jobs that are queued, and this one runs in the foreground",
                hint = "leave it out, or use --backend local"
            );
        }
        if planned
            .job
            .options()
            .after
            .iter()
            .any(|word| word == "last")
        {
            usage_error!(
                "with --once, `last` would mean another job each time",
                hint = "use the id that the earlier submit prints: `… | slurm-submit --once --after - …`"
            );
        }
    }
    Ok(())
}
