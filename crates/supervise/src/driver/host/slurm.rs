//! A supervisor in a Slurm allocation.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::Result;
use rustix::process::Signal;
use slurmline_core::history::EndCause;
use slurmline_core::options::{Key, Restart};
use slurmline_core::paths;
use slurmline_jobs::owner::Owner;
use slurmline_jobs::resubmit::{self, SlurmJob};
use slurmline_slurm::allocation::{AllocationState, Avoidance, Layout};
use slurmline_slurm::hostlist;

use super::interface::{Host, Started, StartedKind};
use super::step::Step;
use crate::machine::{Input, RestartAnswer, RestartMode, RestartRequest};
use crate::plan::{Plan, WrapperMode};
use crate::protocol::JobSignal;

/// Starts the wrappers through srun, and restarts the job by requeueing or resubmitting it.
pub struct SlurmHost {
    job: SlurmJob,
    restart_mode: RestartMode,
    step: Step,
}

impl SlurmHost {
    pub fn new(job: SlurmJob, wrapper: &Path) -> Result<Self> {
        let run = &job.run;
        let settings = run.settings()?;
        let options = &settings.options;
        // A hand-written script may have asked for a number of tasks that nodes do not share evenly.
        let follows_script = run.submission.hand_written
            && !options.per_node
            && !run.job.spec.options.is_set(Key::NtasksPerNode);
        let layout = match job.allocation.tasks() {
            _ if options.script.is_some() => Layout::by_slurm(1, 1),
            Some(tasks) if follows_script && tasks != settings.shape.tasks() => {
                Layout::by_slurm(settings.shape.nodes, tasks)
            }
            _ => job.allocation.layout(settings)?,
        };
        Ok(Self {
            restart_mode: match options.restart {
                Restart::Requeue => RestartMode::Requeue,
                Restart::Resubmit => RestartMode::Resubmit,
            },
            step: Step {
                layout,
                wrapper: wrapper.to_owned(),
            },
            job,
        })
    }
}

impl Host for SlurmHost {
    fn task_count(&self) -> u32 {
        self.step.layout.tasks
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

    fn cpus(&self) -> Option<u32> {
        let of_each_node = hostlist::expand_counts(&paths::variable("SLURM_JOB_CPUS_PER_NODE")?);
        Some(of_each_node.ok()?.iter().sum())
    }

    fn restart_mode(&self) -> RestartMode {
        self.restart_mode
    }

    fn restart_count(&self) -> u32 {
        self.job.restart_count()
    }

    fn start_wrappers(&self, plan: &Plan, fail_if_busy: bool) -> Result<Vec<Started>> {
        if !plan.is_script {
            return Ok(vec![self.step.start(&self.job.run, plan, fail_if_busy)?]);
        }
        // Outside any step, so that the script's own have the whole allocation.
        let mode = WrapperMode::Local {
            rank: 0,
            local_rank: 0,
            node: paths::variable("SLURMD_NODENAME").unwrap_or_else(paths::hostname),
        };
        let mut command = Command::new(&self.step.wrapper);
        command.args(mode.arguments());
        Ok(vec![Started::with_pipes(
            &mut command,
            StartedKind::Wrapper { rank: 0 },
        )?])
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
