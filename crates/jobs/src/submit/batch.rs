//! The jobs that become one submission, and their batch script.

use std::path::PathBuf;

use anyhow::Result;
use slurmline_core::id::JobId;
use slurmline_core::job::{Job, Program};
use slurmline_core::options::ArrayIndices;
use slurmline_core::submission::Submission;
use slurmline_core::text;
use slurmline_tree::executable;

use super::after::After;
use super::plan::Plan;
use crate::planned::PlannedJob;
use crate::scheduler::{self, Prerequisites, Request, Scheduler};

/// How much of the command a script's comment shows.
const MAX_COMMENT_BYTES: usize = 2000;

/// One job or one array, with all that its scheduler needs to know.
pub struct Batch<'a> {
    /// The first job. The others agree with it on all that goes into the script.
    pub first: &'a PlannedJob,
    /// All the jobs, at least one.
    pub jobs: Vec<&'a Job>,
    /// The scheduler that is to take them.
    pub scheduler: Box<dyn Scheduler>,
    /// Their submission, which has not been written.
    pub submission: Submission,
    /// Where the copy of `slurm-run` belongs that the script starts.
    pub supervisor: PathBuf,
    /// The earlier submissions of the call that have to end first.
    pub takes_turn_after: Vec<JobId>,
    name: String,
    prerequisites: &'a Prerequisites,
}

impl<'a> Batch<'a> {
    /// The batch of the plan's jobs at `positions`. So far it takes no turns, and is an array only
    /// with `--array`.
    pub fn new(plan: &'a Plan, positions: &[usize], after: &'a After) -> Result<Self> {
        let first = &plan.jobs[positions[0]];
        let jobs: Vec<&Job> = positions
            .iter()
            .map(|&position| &plan.jobs[position].job)
            .collect();
        let scheduler = first.scheduler();
        let mut submission = Submission::new(
            first.backend,
            scheduler.cluster().to_owned(),
            first.location.run_root.clone(),
            first.location.config.project.clone(),
        );
        if !scheduler.is_here() {
            submission.sent_from = Some(scheduler::here(first.backend).cluster().to_owned());
        }
        if first.job.options().array.is_some() && !scheduler.properties().runs_in_foreground {
            let indices = jobs.iter().filter_map(|job| job.spec.options.array_index());
            let array = ArrayIndices {
                indices: indices.collect(),
                max_parallel: None,
            };
            submission.array = true;
            submission.indices = Some(array.to_string());
        }
        submission.rehearsal = plan.is_rehearsal;
        submission.after_dir.clone_from(&after.dir);
        submission.after_key.clone_from(&after.key);
        Ok(Self {
            supervisor: executable::place(&plan.options.supervisor, submission.run_root())?,
            takes_turn_after: Vec::new(),
            name: common_name(&jobs),
            prerequisites: &after.prerequisites,
            first,
            jobs,
            scheduler,
            submission,
        })
    }

    /// What is asked of the scheduler.
    pub fn request(&self) -> Request<'_> {
        Request {
            options: self.first.job.options(),
            name: &self.name,
            jobs: self.jobs.len(),
            supervisor: &self.supervisor,
            cwd: &self.first.job.spec.cwd,
            after: self.prerequisites,
            takes_turn_after: &self.takes_turn_after,
        }
    }

    /// The batch script. It does not run the command itself, so a comment shows it to a reader.
    pub fn script(&self) -> Result<String> {
        let script = self.scheduler.script(&self.submission, &self.request())?;
        let words = self.first.job.spec.command.iter().map(String::as_str);
        let mut command = text::single_line(&shlex::try_join(words)?);
        command.truncate(command.floor_char_boundary(MAX_COMMENT_BYTES));
        Ok(format!(
            "{script}# The command, from the manifest: {command}\n"
        ))
    }
}

/// One name for all the jobs, since Slurm has only one for an array.
fn common_name(jobs: &[&Job]) -> String {
    let first = jobs[0];
    if jobs.iter().all(|job| job.name == first.name) {
        return first.name.clone();
    }
    // The names of a sweep differ from their first parameter on: `dino-{lr}` gives `dino`.
    let pattern = first.name_pattern().unwrap_or_default();
    let before_parameters = pattern.split('{').next().unwrap_or_default();
    let stem = before_parameters.trim_end_matches(['-', '_', '=', ' ']);
    if stem.is_empty() {
        Program::of(&first.spec.command).default_name()
    } else {
        stem.to_owned()
    }
}
