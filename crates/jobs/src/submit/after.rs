//! `--after`: which jobs a new one still has to wait for.

use std::collections::HashMap;
use std::path::PathBuf;

use anyhow::Result;
use slurmline_core::history::State;
use slurmline_core::report::Reporter;
use slurmline_core::{fail, text, usage_error};

use super::plan::Plan;
use super::progress::Progress;
use crate::details::Details;
use crate::job_ref::JobRef;
use crate::lookup::{self, Finder};
use crate::planned::PlannedJob;
use crate::scheduler::Prerequisites;
use crate::status::{self, Status};
use crate::{continuation, shell};

/// How many hex digits of the hash make [`After::key`].
const KEY_DIGITS: usize = 32;

/// What each distinct `--after` list of a plan amounts to.
pub struct Awaited(HashMap<Vec<String>, AfterList>);

/// The jobs that one `--after` list names.
struct AfterList {
    /// The jobs that were submitted before this call.
    existing: Vec<JobRef>,
    /// What follows from those alone.
    after: After,
    /// The ended jobs that this call resumes, each with the position of the job that does.
    resumed: Vec<(JobRef, usize)>,
}

/// What `--after` means for one submission.
#[derive(Clone, Default)]
pub struct After {
    /// The jobs that have yet to finish.
    pub prerequisites: Prerequisites,
    /// The run directory of the job, if there is just one.
    pub dir: Option<PathBuf>,
    /// The same for the same jobs, in any state and by any name. `None` without any.
    pub key: Option<String>,
}

impl Awaited {
    /// Looks up the jobs, and fails if a job of the plan could never start because of one.
    pub fn find(plan: &Plan, reporter: &dyn Reporter) -> Result<Self> {
        let mut finder = Finder::new(reporter);
        let mut by_words = HashMap::new();
        let mut resumed_so_far = HashMap::new();
        let mut previous: Option<&PlannedJob> = None;
        for (position, planned) in plan.jobs.iter().enumerate() {
            let words = &planned.job.options().after;
            if !by_words.contains_key(words) {
                let found = finder.find_all(words, &plan.options.read_stdin)?;
                let jobs = found.into_iter().map(|found| found.job);
                let named = AfterList::new(jobs, planned, &resumed_so_far, reporter)?;
                by_words.insert(words.clone(), named);
            }
            if !previous.is_some_and(|previous| previous.shares_settings_with(&planned.job)) {
                check_can_wait(planned, &by_words[words].after.prerequisites)?;
            }
            if !words.is_empty() {
                by_words[words].check_placeholders(planned)?;
            }
            if let Some(resume) = &planned.job.spec.resume {
                resumed_so_far.insert(resume.key.as_str(), position);
            }
            previous = Some(planned);
        }
        Ok(Self(by_words))
    }

    /// What one of the plan's jobs waits for, apart from other jobs of the plan.
    pub fn before_call(&self, planned: &PlannedJob) -> &After {
        &self.named_by(planned).after
    }

    /// All that it waits for, once the jobs before it have been queued.
    pub fn in_full(
        &self,
        planned: &PlannedJob,
        progress: &Progress,
        reporter: &dyn Reporter,
    ) -> Result<After> {
        let named = self.named_by(planned);
        if named.resumed.is_empty() {
            return Ok(named.after.clone());
        }
        let mut jobs = named.existing.clone();
        for (old, position) in &named.resumed {
            jobs.push(progress.job_at(*position).unwrap_or(old).clone());
        }
        let after = After::of(jobs, reporter)?;
        check_can_wait(planned, &after.prerequisites)?;
        Ok(after)
    }

    /// Its `--after` as words that mean the same in a later call, which `last` and `-` would not.
    pub fn lasting_words(&self, planned: &PlannedJob) -> Vec<String> {
        let named = self.named_by(planned);
        let resumed = named.resumed.iter().map(|(old, _)| old);
        named
            .existing
            .iter()
            .chain(resumed)
            .map(JobRef::label)
            .collect()
    }

    fn named_by(&self, planned: &PlannedJob) -> &AfterList {
        &self.0[&planned.job.options().after]
    }
}

impl AfterList {
    /// `resumed_so_far` has the key of each run that a job before `planned` resumes, with that
    /// job's position.
    fn new(
        jobs: impl Iterator<Item = JobRef>,
        planned: &PlannedJob,
        resumed_so_far: &HashMap<&str, usize>,
        reporter: &dyn Reporter,
    ) -> Result<Self> {
        let mut existing = Vec::new();
        let mut resumed = Vec::new();
        let position_of = |job: &JobRef| resumed_so_far.get(job.run()?.key().as_str()).copied();
        for mut job in jobs {
            // Its record names what the old job waited for, which may have been resumed since.
            if planned.job.spec.resume.is_some() && position_of(&job).is_none() {
                job = continuation::latest(job, reporter);
            }
            match position_of(&job) {
                Some(position) => resumed.push((job, position)),
                None => existing.push(job),
            }
        }
        Ok(Self {
            after: After::of(existing.clone(), reporter)?,
            existing,
            resumed,
        })
    }

    /// Fails if `planned` uses an `{after.…}` placeholder that these jobs give no value.
    fn check_placeholders(&self, planned: &PlannedJob) -> Result<()> {
        let used = planned.job.spec.after_placeholders(planned.job.options());
        let Some(name) = used.first() else {
            return Ok(());
        };
        let count = self.existing.len() + self.resumed.len();
        if count != 1 {
            usage_error!(
                "{{{name}}} needs one job, and --after names {}",
                text::count(count, "job"),
                hint = "submit a job for each of them"
            );
        }
        if let [job @ JobRef::Foreign(..)] = &self.existing[..] {
            fail!(
                "{{{name}}} has no value: slurmline did not start job {}",
                job.label(),
                hint = "write the path itself"
            );
        }
        Ok(())
    }
}

impl After {
    fn of(jobs: Vec<JobRef>, reporter: &dyn Reporter) -> Result<Self> {
        if jobs.is_empty() {
            return Ok(Self::default());
        }
        let dir = match &jobs[..] {
            [JobRef::Run(run)] => Some(run.dir.clone()),
            [JobRef::Done(dir)] => Some(dir.clone()),
            _ => None,
        };
        let mut names: Vec<_> = jobs.iter().map(JobRef::unique_name).collect();
        names.sort_unstable();
        let hash = blake3::hash(names.join("\0").as_bytes());
        Ok(Self {
            dir,
            key: Some(hash.to_hex()[..KEY_DIGITS].to_owned()),
            prerequisites: prerequisites(jobs, reporter)?,
        })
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
        _ if let Some(next) = job.run().and_then(continuation::id_of) => fail!(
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
