//! A supervisor in a Slurm allocation.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use rustix::process::Signal;
use slurmline_core::history::EndCause;
use slurmline_core::job::Shape;
use slurmline_core::options::Key;
use slurmline_core::paths;
use slurmline_core::run::Run;
use slurmline_core::submission::Submission;
use slurmline_jobs::owner::Owner;
use slurmline_slurm::allocation::{Allocation, AllocationState};
use slurmline_slurm::srun;

use super::interface::{Host, Started, StartedKind};
use crate::machine::{Input, RestartAnswer, RestartMode, RestartRequest};
use crate::plan::{Plan, WrapperMode};
use crate::protocol::JobSignal;

/// Starts the wrappers through srun, and restarts the job by requeueing it.
pub struct SlurmHost {
    allocation: Allocation,
    submission: Submission,
    shape: Shape,
    task_count: u32,
    /// The user's `--srun` options, with their placeholders.
    srun_options: Vec<String>,
    wrapper: PathBuf,
}

impl SlurmHost {
    pub fn new(allocation: Allocation, run: &Run, wrapper: &Path) -> Result<Self> {
        let settings = run.settings()?;
        // A hand-written script may have asked for a number of tasks that nodes do not share evenly.
        let follows_script = run.submission.hand_written
            && !settings.options.per_node
            && !run.job.spec.options.is_set(Key::NtasksPerNode);
        let task_count = match allocation.tasks() {
            Some(tasks) if follows_script => tasks,
            _ => settings.shape.tasks(),
        };
        Ok(Self {
            allocation,
            submission: run.submission.clone(),
            shape: settings.shape,
            task_count,
            srun_options: settings.options.srun.clone(),
            wrapper: wrapper.to_owned(),
        })
    }
}

impl Host for SlurmHost {
    fn task_count(&self) -> u32 {
        self.task_count
    }

    fn meaning_of(&self, signal: Signal) -> Input {
        Input::Signal(JobSignal::of(signal))
    }

    fn owner(&self) -> Owner {
        Owner::job(&self.allocation)
    }

    fn nodes(&self) -> String {
        paths::variable("SLURM_JOB_NODELIST").unwrap_or_else(paths::hostname)
    }

    fn restart_mode(&self) -> RestartMode {
        RestartMode::Requeue
    }

    fn restart_count(&self) -> u32 {
        self.allocation.restart
    }

    fn start_wrappers(&self, plan: &Plan, fail_if_busy: bool) -> Result<Vec<Started>> {
        let mut options: Vec<_> = self.srun_options.iter().map(|it| plan.expand(it)).collect();
        if fail_if_busy {
            options.push(srun::FAIL_IF_BUSY.to_owned());
        }
        let mut command = srun::command(&self.shape, self.task_count, &options)?;
        command
            .arg(&self.wrapper)
            .args(WrapperMode::Slurm.arguments());
        Ok(vec![Started::with_pipes(&mut command, StartedKind::Srun)?])
    }

    fn state(&self) -> AllocationState {
        self.allocation.state()
    }

    fn restart(&self, request: &RestartRequest) -> RestartAnswer {
        match self.allocation.requeue(request.scope) {
            Ok(()) => RestartAnswer::Accepted,
            Err(error) => RestartAnswer::Error(error),
        }
    }

    fn kill_wait(&self) -> Option<Duration> {
        self.allocation.kill_wait().ok()
    }

    fn earlier_end(&self, running_at: f64) -> Option<EndCause> {
        self.allocation.earlier_end(&self.submission, running_at)
    }

    fn cancel(&self) {
        // The history already keeps the job from running again.
        let _ = self.allocation.cancel();
    }

    // Slurm tracks a step's processes and the job's, and ends them itself.
    fn end_leftovers(&self, _attempt: u32) {}

    fn end_all_processes(&self) {}
}
