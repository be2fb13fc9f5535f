//! Queueing checked jobs: a sweep as arrays, and anything else singly.

use std::collections::VecDeque;
use std::path::PathBuf;

use anyhow::{Context, Result};
use slurmline_core::id::JobId;
use slurmline_core::index::Index;
use slurmline_core::job::{Program, StoredJob};
use slurmline_core::record::Record;
use slurmline_core::resolve::Location;
use slurmline_core::run::Run;
use slurmline_core::submission::Submission;
use slurmline_core::{error, fail, files, manifest, output, paths};
use slurmline_jobs::scheduler::{self, Request, SubmitError};
use slurmline_jobs::status::JobRef;
use slurmline_tree::executable;

use super::after::Awaited;
use super::{Call, Planned, arrays, summary};
use slurmline_jobs::lookup;

/// Each element reads its array's manifest up to its own line, which this keeps short.
const LARGEST_ARRAY: usize = 10_000;

struct Queuer<'a> {
    jobs: &'a [Planned],
    awaited: &'a Awaited,
    call: &'a Call,
    program: PathBuf,
    /// What became of each job so far.
    queued: Vec<Option<JobRef>>,
    printed: usize,
    /// The first submission of this call.
    first: Option<uuid::Uuid>,
    /// With `--max-parallel`, the job that last took each place.
    lanes: VecDeque<JobId>,
    local: Vec<(PathBuf, Submission)>,
    /// Jobs that Slurm may have taken without saying so.
    uncertain: Vec<usize>,
}

/// Queues the jobs that are not `finished`, and prints a line for each job in input order.
pub fn all(
    jobs: &[Planned],
    finished: &[bool],
    awaited: &Awaited,
    call: &Call,
) -> Result<Vec<JobRef>> {
    let Some(program) = crate::find_program("slurm-run") else {
        fail!("slurm-run is neither beside this program nor on PATH";
            "install all of slurmline's programs together");
    };
    let queued = vec![None; jobs.len()];
    let mut queuer = Queuer {
        jobs,
        awaited,
        call,
        program,
        queued,
        printed: 0,
        first: None,
        lanes: VecDeque::new(),
        local: Vec::new(),
        uncertain: Vec::new(),
    };
    for at in (0..jobs.len()).filter(|at| finished[*at]) {
        let dir = jobs[at].job.run_dir("");
        output::note(format!(
            "{} is finished already; no job is queued for it",
            dir.display()
        ));
        if !call.dry_run {
            lookup::mark_done(&dir)?;
        }
        queuer.queued[at] = Some(JobRef::Done(dir));
    }
    let result = arrays::groups(jobs, finished)?
        .iter()
        .try_for_each(|group| queuer.group(group));
    let started = queuer.local.first().map_or(Ok(()), |(supervisor, origin)| {
        scheduler::of_submission(origin).start(
            supervisor,
            &Vec::from_iter(queuer.local.iter().map(|(_, origin)| origin.clone())),
        )
    });
    let printed = if call.dry_run {
        Ok(())
    } else {
        queuer.print(true)
    };
    result.map_err(|failure| queuer.save_the_rest(failure))?;
    started
        .and(printed)
        .map(|()| queuer.queued.into_iter().flatten().collect())
}

/// Makes the run root. The project's own `runs/` is told to ignore itself in git.
pub(crate) fn create_root(location: &Location) -> Result<()> {
    if location.run_root == location.config.project.join("runs") {
        files::create_ignored(&location.run_root)?;
    }
    Ok(())
}

impl Queuer<'_> {
    fn group(&mut self, group: &[usize]) -> Result<()> {
        let (mut rest, mut most) = (group, LARGEST_ARRAY);
        while !rest.is_empty() {
            let part = &rest[..most.min(rest.len())];
            if self.part(part, group.len() > 1 && most > 1)? {
                rest = &rest[part.len()..];
            } else {
                // The limit is asked for only now, so that most sweeps cost one call.
                most = scheduler::here(self.jobs[part[0]].backend)
                    .array_limit()
                    .filter(|limit| *limit < part.len())
                    .unwrap_or(part.len() / 2)
                    .max(1);
            }
            // A reader that has gone must not stop the jobs that are still to be queued.
            let _ = (!self.call.dry_run).then(|| self.print(false));
        }
        Ok(())
    }

    /// False if the array is too large for the site.
    fn part(&mut self, part: &[usize], array: bool) -> Result<bool> {
        let first = &self.jobs[part[0]];
        let (settings, location, backend) = (&first.job.settings, &first.location, first.backend);
        let scheduler = scheduler::here(backend);
        let cluster = scheduler.cluster().to_owned();
        let mut origin = Submission {
            array,
            ..Submission::new(
                backend,
                cluster,
                location.run_root.clone(),
                location.config.project.clone(),
            )
        };
        origin.call = *self.first.get_or_insert(origin.uuid);
        let supervisor = executable::place(&self.program, origin.run_root())?;
        let request = Request {
            options: &settings.options,
            name: &self.name(part),
            jobs: part.len(),
            supervisor: &supervisor,
            cwd: &first.job.spec.cwd,
            after: &self.awaited[&settings.options.after],
            takes_turn_after: &self.turns(part, &origin),
        };
        let script = scheduler.script(&origin, &request)? + &self.comment(part)?;
        if self.call.dry_run {
            summary::planned(first, part.len());
            return output::bytes(script.as_bytes()).map(|()| true);
        }
        let jobs: Vec<_> = part.iter().map(|at| &self.jobs[*at].job).collect();
        let (index, existed) = (
            Index::open()?,
            paths::existing(&origin.run_root().store()).to_owned(),
        );
        let written = create_root(location)
            .and_then(|()| manifest::write(&origin, &jobs, &script))
            .and_then(|()| executable::freeze(&self.program, &supervisor));
        let marked = written.and_then(|()| {
            jobs.iter()
                .any(|job| job.settings.run_dir.is_fixed())
                .then(|| index.mark_fixed(&origin))
                .transpose()
        });
        let withdraw = |origin: &Submission| {
            index.unmark_fixed(origin);
            origin.withdraw(&existed);
        };
        marked
            .inspect_err(|_| withdraw(&origin))
            .context("cannot write the submission; no job was queued")?;
        let id = match scheduler.submit(&mut origin, &request, &output::Stderr) {
            Ok(id) => id,
            Err(SubmitError::Failed(failure)) => {
                withdraw(&origin);
                return Err(failure);
            }
            Err(SubmitError::ArrayTooLarge) if array => {
                withdraw(&origin);
                return Ok(false);
            }
            Err(SubmitError::Uncertain(said)) => {
                self.uncertain.extend(part);
                fail!("{said}; the job may or may not be queued";
                        "look for {} in `squeue --me -o '%i %o'` before submitting it again", origin.script().display())
            }
            Err(refusal) => {
                withdraw(&origin);
                fail!("{refusal}"; "no job was queued for it; --dry-run shows what was asked for")
            }
        };
        self.adopt(part, &origin, id, &index);
        if !scheduler.properties().runs_on_other_nodes {
            self.local.push((supervisor, origin));
        }
        Ok(true)
    }

    /// Records a job that exists. Nothing may fail now: the job repeats all of this when it starts.
    fn adopt(&mut self, part: &[usize], origin: &Submission, id: JobId, index: &Index) {
        let tolerate = |result: Result<()>| {
            result.unwrap_or_else(|failure| output::warn(error::one_line(&failure)))
        };
        let first = origin.claim_job_id(id).unwrap_or(id);
        if first != id {
            // An earlier call of sbatch got through after all.
            tolerate(scheduler::of_submission(origin).cancel(&[id]));
        }
        tolerate(index.add(origin, first));
        for (element, at) in (0..).zip(part) {
            let (id, record) = (
                JobId {
                    index: origin.array.then_some(element),
                    ..first
                },
                StoredJob::from(self.jobs[*at].job.clone()),
            );
            tolerate(
                record
                    .spec
                    .resume
                    .as_ref()
                    .map_or(Ok(()), |resume| index.mark_resumed(&resume.key, id)),
            );
            let looks = !origin.array
                || self.call.format.wants_records()
                || self.call.wait
                || self.call.follow;
            let mut run = if looks {
                Run::locate(origin.clone(), id, record)
            } else {
                Run::expected(origin.clone(), id, record)
            };
            if !origin.array {
                tolerate(run.create().map(drop));
            }
            self.queued[*at] = Some(JobRef::Run(Box::new(run)));
        }
        if let Some(most) = self.jobs[part[0]]
            .job
            .settings
            .options
            .max_parallel
            .map(|most| self.jobs.len().min(most as usize))
        {
            self.lanes.extend(std::iter::repeat_n(
                first,
                if origin.array { most } else { 1 },
            ));
            self.lanes.drain(..self.lanes.len().saturating_sub(most));
        }
        if let Some(run) = self.queued[part[0]].as_ref().and_then(JobRef::run) {
            summary::queued(&self.jobs[part[0]], run, part.len());
        }
    }

    fn comment(&self, part: &[usize]) -> Result<String> {
        let record = &self.jobs[part[0]].job.spec;
        let command =
            output::single_line(&shlex::try_join(record.command.iter().map(String::as_str))?);
        Ok(format!(
            "# The command, from the manifest: {}\n",
            &command[..command.floor_char_boundary(2000)]
        ))
    }

    fn turns(&self, part: &[usize], origin: &Submission) -> Vec<JobId> {
        let options = self.jobs[part[0]].job.options();
        // Slurm throttles only within an array, so the parts of one call take turns.
        let is_full = options
            .max_parallel
            .is_some_and(|most| self.lanes.len() >= most as usize);
        let taken = self.lanes.iter().take(if origin.array {
            usize::MAX
        } else {
            usize::from(is_full)
        });
        taken.copied().collect()
    }

    fn name(&self, part: &[usize]) -> String {
        let job = &self.jobs[part[0]].job;
        let stem = job
            .name_pattern()
            .and_then(|pattern| pattern.split('{').next())
            .map(|stem| stem.trim_end_matches(['-', '_', '=', ' ']));
        match stem.filter(|stem| !stem.is_empty()) {
            _ if part.iter().all(|at| self.jobs[*at].job.name == job.name) => job.name.clone(),
            Some(stem) => stem.to_owned(),
            None => Program::of(&job.spec.command).default_name(),
        }
    }

    /// Prints the lines that are known, up to the first job that is not queued; past it `at_last`.
    fn print(&mut self, at_last: bool) -> Result<()> {
        while let Some(slot) = self
            .queued
            .get(self.printed)
            .filter(|slot| at_last || slot.is_some())
        {
            if let Some(job) = slot {
                let format = &self.call.format;
                let record = || match job.run() {
                    Some(run) => run.to_record(),
                    None => slurmline_jobs::records::record_of(
                        job,
                        Some(&self.jobs[self.printed].job.to_record()),
                    ),
                };
                output::line(if format.wants_records() {
                    format.render(&record())?
                } else {
                    job.label()
                })?;
            }
            self.printed += 1;
        }
        output::flush()
    }

    /// When some jobs are queued and others are not, running the pipeline again would make doubles.
    fn save_the_rest(&self, failure: anyhow::Error) -> anyhow::Error {
        let rest = (0..self.jobs.len())
            .filter(|at| self.queued[*at].is_none() && !self.uncertain.contains(at));
        let rest: Vec<_> = rest
            .map(|at| Record::from(self.jobs[at].job.to_spec()))
            .collect();
        let Some(run) = self
            .queued
            .iter()
            .flatten()
            .find_map(JobRef::run)
            .filter(|_| !rest.is_empty())
        else {
            return failure;
        };
        let path = run.submission.run_root().unsubmitted(run.submission.call);
        let count = output::count(rest.len(), "job");
        let line = |record: Record| record.to_line().map(|line| line + "\n");
        let hint = match rest
            .into_iter()
            .map(line)
            .collect::<Result<String>>()
            .and_then(|text| files::replace(&path, text))
        {
            Ok(()) => format!(
                "the printed ids are queued; submit the other {count} with: slurm-submit - < {}",
                slurmline_jobs::shell::quoted(&path)
            ),
            Err(unwritten) => {
                format!("the printed ids are queued and {count} are not ({unwritten:#})")
            }
        };
        error::advice(format!("{failure:#}"), hint, false)
    }
}
