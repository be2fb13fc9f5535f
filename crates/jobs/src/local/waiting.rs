//! The jobs of a submission that the queue has not started.

use std::collections::VecDeque;
use std::path::Path;

use anyhow::{Context, Result};
use slurmline_core::history::{Outcome, State};
use slurmline_core::job::Shape;
use slurmline_core::manifest;
use slurmline_core::report::Reporter;
use slurmline_core::run::Run;
use slurmline_core::submission::Submission;

use super::admission::Demand;
use super::{after, gpus, keeper};
use crate::status::Watch;

/// The jobs of one submission that have not started. They all ask for the same.
pub struct Waiting {
    /// In the order in which they start.
    pub runs: VecDeque<Run>,
    pub demand: Demand,
    /// Whether the script runs `--setup` lines before the supervisor.
    pub has_setup: bool,
    prerequisites: Watch,
}

/// What has become of the jobs that a submission waits for.
pub enum Readiness {
    /// All have finished.
    Ready,
    /// Some are still live.
    NotYet,
    /// One did not finish, so the submission's jobs end in this way.
    Never(Outcome),
}

impl Waiting {
    /// Reads the submission in `dir`, and makes this process its keeper.
    pub fn take_over(dir: &Path) -> Result<Self> {
        let submission = Submission::read(dir)?;
        // The submitter does this too, unless it was killed first.
        keeper::set(&submission, std::process::id())?;
        let id = submission.job_id().context("the submission has no id")?;
        let runs = manifest::runs(&submission, id)?;
        let options = runs
            .first()
            .context("the submission is empty")?
            .options()?
            .clone();
        let shape = Shape::of(&options)?;
        Ok(Self {
            runs: runs.into(),
            demand: Demand {
                cpus: shape.tasks() as usize * shape.cpus_per_task.unwrap_or(1) as usize,
                gpus: gpus::needed_by(&shape),
                max_parallel: options.max_parallel,
            },
            has_setup: !options.setup.is_empty(),
            prerequisites: Watch::new(after::read(&submission)?),
        })
    }

    /// Looks at the jobs that the submission waits for.
    pub fn readiness(&mut self, reporter: &dyn Reporter) -> Readiness {
        for (job, status) in self.prerequisites.poll(reporter) {
            if status.state != State::Finished {
                let label = job.label();
                let reason = format!(
                    "job {label}, which it waited for, ended as {}",
                    status.state
                );
                return Readiness::Never(Outcome::new(State::Cancelled, reason));
            }
        }
        if self.prerequisites.live().is_empty() {
            Readiness::Ready
        } else {
            Readiness::NotYet
        }
    }

    /// Drops cancelled jobs until the next in line is not one. The mark is their only record.
    pub fn skip_cancelled(&mut self) {
        while self
            .runs
            .front()
            .is_some_and(|run| run.cancellation().is_some())
        {
            self.runs.pop_front();
        }
    }
}
