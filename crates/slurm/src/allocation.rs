//! The job that this process runs in: what Slurm is doing to it, and requeueing it.

use anyhow::{Context, Result};
use slurmline_core::history::EndCause;
use slurmline_core::id::JobId;
use slurmline_core::options::{Key, Layer};
use slurmline_core::paths::variable;
use slurmline_core::submission::Submission;

use crate::client::Client;
use crate::queue::Queued;

#[derive(Clone, Debug)]
pub struct Allocation {
    pub id: JobId,
    pub raw_id: u64,
    pub restart: u32,
    client: Client,
}

/// What the scheduler is doing to the job. Its signals are the same in every case.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum AllocationState {
    Running {
        end: Option<f64>,
        limit: Option<f64>,
    },
    /// Preempted, and running until `end`.
    Grace { end: Option<f64> },
    /// Being torn down. `returns` if Slurm has already requeued it.
    Ending { cause: EndCause, returns: bool },
    /// The controller did not answer.
    Unknown,
}

impl Allocation {
    pub fn from_environment() -> Option<Self> {
        let number = |name| variable(name)?.parse::<u64>().ok();
        let raw_id = number("SLURM_JOB_ID")?;
        let index = number("SLURM_ARRAY_TASK_ID").map(|index| index as u32);
        // One element shares the array's own id, and requeueing that id restarts them all.
        let id = JobId {
            local: false,
            number: index.and(number("SLURM_ARRAY_JOB_ID")).unwrap_or(raw_id),
            index,
        };
        Some(Self {
            id,
            raw_id,
            restart: number("SLURM_RESTART_COUNT").unwrap_or(0) as u32,
            client: Client::default(),
        })
    }

    pub fn standing(&self) -> AllocationState {
        match self.client.queue(&[self.id]) {
            Ok(jobs) => jobs
                .iter()
                .find(|job| job.id == self.id)
                .map_or(AllocationState::Unknown, |job| standing(job, self.restart)),
            Err(_) => AllocationState::Unknown,
        }
    }

    /// Requeues the job if it is running; with `even_ended`, also after its time limit has struck.
    /// Only the first is safe against undoing an scancel.
    pub fn requeue(&self, even_ended: bool) -> Result<()> {
        let id = self.id.to_string();
        let arguments = ["requeue", "Incomplete", &id]
            .into_iter()
            .filter(|word| !even_ended || *word != "Incomplete");
        match self.client.run("scontrol", arguments) {
            Err(error) if !error.to_string().contains("pending execution") => Err(error),
            _ => Ok(()),
        }
    }

    /// Seconds between Slurm's TERM and its KILL.
    pub fn kill_wait(&self) -> f64 {
        self.client.setting("KillWait").unwrap_or(30).max(5) as f64
    }

    /// Why the job's run that was going at `time` ended, where accounting has heard of that yet.
    pub fn earlier_end(&self, origin: &Submission, time: f64) -> Option<EndCause> {
        let rows = self.client.accounting(&[self.id]).ok()?;
        // Each requeue resets the submit time.
        let row = rows
            .iter()
            .rfind(|row| row.id == self.id && row.is_of(origin) && row.submitted <= time)?;
        match row.state.0.as_str() {
            "PREEMPTED" => Some(EndCause::Preempted),
            "NODE_FAIL" => Some(EndCause::NodeFailure),
            "TIMEOUT" => Some(EndCause::Timeout),
            "CANCELLED" => Some(EndCause::Cancelled),
            "RUNNING" | "PENDING" => None,
            _ => Some(EndCause::Requeued),
        }
    }

    /// What a hand-written script asked for, as our options, so that it can be resumed.
    pub fn options(&self) -> Layer {
        let megabytes = |name| variable(name).map(|size| size + "M");
        let gpus = variable("SLURM_GPUS_PER_NODE").or_else(|| variable("SLURM_GPUS_ON_NODE"));
        let limit = match self.standing() {
            AllocationState::Running {
                limit: Some(limit), ..
            } => Some(format!("{limit}s")),
            _ => None,
        };
        let nodes = variable("SLURM_JOB_NUM_NODES");
        let spread = || {
            Some(
                self.tasks()?
                    .div_ceil(nodes.as_ref()?.parse().ok()?)
                    .to_string(),
            )
        };
        let wanted = [
            (Key::Partition, variable("SLURM_JOB_PARTITION")),
            (Key::Account, variable("SLURM_JOB_ACCOUNT")),
            (Key::Qos, variable("SLURM_JOB_QOS")),
            (
                Key::NtasksPerNode,
                variable("SLURM_NTASKS_PER_NODE")
                    .or_else(spread)
                    .or(Some("1".into())),
            ),
            (Key::Nodes, nodes),
            (Key::CpusPerTask, variable("SLURM_CPUS_PER_TASK")),
            (Key::GpusPerNode, gpus),
            (Key::Mem, megabytes("SLURM_MEM_PER_NODE")),
            (
                Key::MemPerCpu,
                megabytes("SLURM_MEM_PER_CPU").filter(|_| variable("SLURM_MEM_PER_NODE").is_none()),
            ),
            (Key::Time, limit),
        ];
        let mut layer = Layer::default();
        for (key, value) in wanted
            .into_iter()
            .filter_map(|(key, value)| Some((key, value?)))
        {
            // A site may give these in forms that we have no option for; they then stay unset.
            let _ = layer.set(key, &value, "/".as_ref());
        }
        layer
    }

    /// The number of tasks that the job asked for, if it did.
    pub fn tasks(&self) -> Option<u32> {
        variable("SLURM_NTASKS")?.parse().ok()
    }

    /// The batch script as Slurm holds it.
    pub fn script(&self) -> Result<String> {
        self.client.run(
            "scontrol",
            ["write", "batch_script", &self.id.to_string(), "-"],
        )
    }

    /// The `#SBATCH` lines that a hand-written script lacks, each with what it is for.
    pub fn missing_directives(&self, script: &str) -> Result<Vec<&'static str>> {
        let job = self
            .client
            .run("scontrol", ["show", "job", &self.id.to_string()])
            .context("cannot look at the job")?;
        let signal = script.lines().any(|line| {
            line.starts_with("#SBATCH") && line.contains("--signal") && line.contains("B:")
        });
        let checks = [
            (
                job.split_whitespace().any(|word| word == "Requeue=1"),
                "#SBATCH --requeue            # or it cannot restart",
            ),
            (
                variable("SLURM_OPEN_MODE").is_some_and(|mode| mode.starts_with('a')),
                "#SBATCH --open-mode=append   # or each restart wipes this file",
            ),
            (
                signal,
                "#SBATCH --signal=B:USR1@120  # or a shortened time limit goes unnoticed",
            ),
        ];
        Ok(checks
            .into_iter()
            .filter(|(present, _)| !present)
            .map(|(_, line)| line)
            .collect())
    }
}

/// COMPLETING hides the state under it, so the other columns have to tell.
fn standing(job: &Queued, restart: u32) -> AllocationState {
    let returns =
        job.restarts > restart || job.state.is("PENDING") || job.state.0.starts_with("REQUEUE");
    let is_running = !job.state.is("COMPLETING") && job.state.meaning().is_live();
    let cause = match job.state.0.as_str() {
        _ if is_running && !returns && job.preempted => {
            return AllocationState::Grace { end: job.end };
        }
        _ if is_running && !returns => {
            return AllocationState::Running {
                end: job.end,
                limit: job.limit,
            };
        }
        "CANCELLED" => EndCause::Cancelled,
        "NODE_FAIL" => EndCause::NodeFailure,
        _ if job.preempted => EndCause::Preempted,
        "PREEMPTED" => EndCause::Preempted,
        _ if returns => EndCause::Requeued,
        "TIMEOUT" => EndCause::Timeout,
        _ if job.reason == "TimeLimit" => EndCause::Timeout,
        _ if job.reason == "NodeDown" => EndCause::NodeFailure,
        _ => EndCause::Cancelled,
    };
    AllocationState::Ending { cause, returns }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::state::JobState;

    #[test]
    fn the_cause_comes_from_the_controllers_columns() {
        let ending = |cause, returns| AllocationState::Ending { cause, returns };
        let cases = [
            (
                "RUNNING",
                "None",
                false,
                0,
                AllocationState::Running {
                    end: None,
                    limit: None,
                },
            ),
            (
                "RUNNING",
                "None",
                true,
                0,
                AllocationState::Grace { end: None },
            ),
            (
                "COMPLETING",
                "None",
                false,
                0,
                ending(EndCause::Cancelled, false),
            ),
            (
                "COMPLETING",
                "TimeLimit",
                false,
                0,
                ending(EndCause::Timeout, false),
            ),
            (
                "COMPLETING",
                "None",
                false,
                1,
                ending(EndCause::Requeued, true),
            ),
            (
                "COMPLETING",
                "None",
                true,
                1,
                ending(EndCause::Preempted, true),
            ),
            (
                "COMPLETING",
                "None",
                true,
                0,
                ending(EndCause::Preempted, false),
            ),
            (
                "PENDING",
                "BeginTime",
                false,
                1,
                ending(EndCause::Requeued, true),
            ),
            (
                "RUNNING",
                "None",
                false,
                1,
                ending(EndCause::Requeued, true),
            ),
        ];
        for (state, reason, preempted, restarts, expected) in cases {
            let job = Queued {
                id: JobId::parse("1").unwrap(),
                raw_id: 1,
                state: JobState::parse(state),
                reason: reason.into(),
                preempted,
                restarts,
                end: None,
                limit: None,
                exit_status: 0,
                script: String::new(),
                name: String::new(),
                uid: 0,
            };
            assert_eq!(
                standing(&job, 0),
                expected,
                "{state} {reason} {preempted} {restarts}"
            );
        }
    }
}
