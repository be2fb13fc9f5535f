//! What is known of the jobs that are to be resumed.

use slurmline_core::history::State;
use slurmline_core::options::Backend;
use slurmline_core::report::Reporter;
use slurmline_core::run::Run;

use crate::job_ref::JobRef;
use crate::lookup::Found;
use crate::scheduler::{self, Description};
use crate::status;

/// A job that the user wants to continue.
pub struct OldJob {
    /// The job, and how it was named.
    pub found: Found,
    /// Its id, or its directory if it has none.
    pub label: String,
    /// Its state. `None` if neither we nor Slurm know the job.
    pub state: Option<State>,
    /// What its scheduler knows of it.
    pub description: Description,
}

impl OldJob {
    /// Finds out about all the jobs together, with few calls of Slurm.
    pub fn all(found: Vec<Found>, reporter: &dyn Reporter) -> Vec<Self> {
        let jobs: Vec<&JobRef> = found.iter().map(|found| &found.job).collect();
        // The description of a job that we did not submit has its state too.
        let mut ours = Vec::new();
        for &job in &jobs {
            if !matches!(job, JobRef::Foreign(..)) {
                ours.push(job.clone());
            }
        }
        let mut statuses = status::of(&ours, reporter).into_iter();
        let descriptions = scheduler::describe(&jobs, reporter);

        let mut old_jobs = Vec::with_capacity(found.len());
        for (found, description) in found.into_iter().zip(descriptions) {
            let state = match found.job {
                JobRef::Foreign(..) => description.state,
                JobRef::Run(_) | JobRef::Done(_) => statuses.next().map(|status| status.state),
            };
            old_jobs.push(Self {
                label: found.job.label(),
                found,
                state,
                description,
            });
        }
        old_jobs
    }

    /// Its run, if we submitted it.
    pub fn run(&self) -> Option<&Run> {
        self.found.job.run()
    }

    /// Names it uniquely, so that it is not resumed twice.
    pub fn key(&self) -> String {
        match self.run() {
            Some(run) => run.key(),
            None => {
                let slurm = scheduler::here(Backend::Slurm);
                format!("{}.{}", slurm.cluster(), self.label)
            }
        }
    }
}
