//! A supervisor in a Slurm allocation.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use rustix::process::Signal;
use slurmline_core::history::EndCause;
use slurmline_core::job::Shape;
use slurmline_core::options::{Key, Restart};
use slurmline_core::paths;
use slurmline_jobs::owner::Owner;
use slurmline_jobs::resubmit::{self, SlurmJob};
use slurmline_slurm::allocation::{AllocationState, Avoidance};
use slurmline_slurm::srun;

use super::interface::{Host, Started, StartedKind};
use crate::machine::{Input, RestartAnswer, RestartMode, RestartRequest};
use crate::plan::{Plan, WrapperMode};
use crate::protocol::JobSignal;

/// Starts the wrappers through srun, and restarts the job by requeueing or resubmitting it.
pub struct SlurmHost {
    job: SlurmJob,
    restart_mode: RestartMode,
    shape: Shape,
    task_count: u32,
    /// The user's `--srun` options, with their placeholders.
    srun_options: Vec<String>,
    wrapper: PathBuf,
}

impl SlurmHost {
    pub fn new(job: SlurmJob, wrapper: &Path) -> Result<Self> {
        let run = &job.run;
        let settings = run.settings()?;
        // A hand-written script may have asked for a number of tasks that nodes do not share evenly.
        let follows_script = run.submission.hand_written
            && !settings.options.per_node
            && !run.job.spec.options.is_set(Key::NtasksPerNode);
        let task_count = match job.allocation.tasks() {
            Some(tasks) if follows_script => tasks,
            _ => settings.shape.tasks(),
        };
        Ok(Self {
            restart_mode: match settings.options.restart {
                Restart::Requeue => RestartMode::Requeue,
                Restart::Resubmit => RestartMode::Resubmit,
            },
            shape: settings.shape,
            task_count,
            srun_options: settings.options.srun.clone(),
            wrapper: wrapper.to_owned(),
            job,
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
        Owner::job(&self.job.allocation)
    }

    fn nodes(&self) -> String {
        paths::variable("SLURM_JOB_NODELIST").unwrap_or_else(paths::hostname)
    }

    fn restart_mode(&self) -> RestartMode {
        self.restart_mode
    }

    fn restart_count(&self) -> u32 {
        self.job.restart_count()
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
        // srun refuses to start in a directory that was removed.
        if std::env::current_dir().is_err() {
            command.current_dir(paths::existing(&self.job.run.job.spec.cwd));
        }
        Ok(vec![Started::with_pipes(&mut command, StartedKind::Srun)?])
    }

    fn state(&self) -> AllocationState {
        self.job.allocation.state()
    }

    fn can_avoid(&self, nodes: &[String]) -> Avoidance {
        if self.job.run.submission.rehearsal {
            return Avoidance::Impossible("a rehearsal has one allocation".to_owned());
        }
        let options = self.job.run.options();
        options.map_or(Avoidance::Unknown, |it| {
            self.job.allocation.can_avoid(nodes, it)
        })
    }

    fn restart(&self, request: &RestartRequest) -> RestartAnswer {
        if self.restart_mode == RestartMode::Resubmit {
            return match self.job.hand_over(&request.excluded_nodes, &[]) {
                Ok(next) => RestartAnswer::Resubmitted(next.to_string()),
                Err(error) => RestartAnswer::Error(error),
            };
        }
        if let Err(error) = self.job.allocation.requeue(request.scope) {
            return RestartAnswer::Error(error);
        }
        if !request.excluded_nodes.is_empty() {
            // If this fails and the job gets one of the nodes again, it gives that back.
            let _ = self.job.allocation.exclude(&request.excluded_nodes);
        }
        RestartAnswer::Accepted
    }

    fn kill_wait(&self) -> Option<Duration> {
        self.job.allocation.kill_wait().ok()
    }

    fn earlier_end(&self, running_at: f64) -> Option<EndCause> {
        let allocation = &self.job.allocation;
        let id = match self.job.continuation {
            Some(continuation) if allocation.restart == 0 => continuation.previous,
            _ => allocation.id,
        };
        allocation.earlier_end(id, &self.job.run.submission, running_at)
    }

    fn cancel(&self) {
        // The history already keeps the job from running again.
        self.job.cancel_successor();
        let _ = self.job.allocation.cancel();
    }

    fn release_dependents(&self) {
        // If this fails, Slurm's word on the job decides.
        let _ = resubmit::release_dependents(&self.job.run.submission, self.job.allocation.id);
    }

    // Slurm tracks a step's processes and the job's, and ends them itself.
    fn end_leftovers(&self, _attempt: u32) {}

    fn end_all_processes(&self) {}
}
