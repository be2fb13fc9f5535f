//! Asking about the job that this process runs in, and acting on it.

use std::time::Duration;

use std::str::FromStr;

use rustix::process::Signal;
use slurmline_core::history::EndCause;
use slurmline_core::id::JobId;
use slurmline_core::paths::variable;
use slurmline_core::submission::Submission;

use super::state::AllocationState;
use crate::client::Client;
use crate::error::SlurmError;
use crate::state::JobState;

/// Slurm's default for `KillWait`, in seconds.
const DEFAULT_KILL_WAIT: u64 = 30;
/// Slurm waits at least this many seconds, whatever `KillWait` is.
const MIN_KILL_WAIT: u64 = 5;

/// One allocation of the Slurm job that this process runs in.
#[derive(Clone, Debug)]
pub struct Allocation {
    /// The job's id, with the index if it is an element of an array.
    pub id: JobId,
    /// The job's own number. An element's is not its array's.
    pub raw_id: u64,
    /// How often the job was requeued before this allocation.
    pub restart: u32,
    pub(super) client: Client,
}

/// In which states a job is requeued.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RequeueScope {
    /// Only while it is running or suspended. For any other job the call succeeds and does
    /// nothing, so this cannot undo an scancel.
    OnlyIfRunning,
    /// Also once it has ended, as is needed after the time limit. This undoes an scancel too.
    EvenIfEnded,
}

/// Why a job was not requeued. Each variant holds what Slurm said.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum RequeueError {
    /// Asking again cannot help.
    #[error("{0}")]
    Forbidden(String),
    /// Asking again may help. The job may even have been requeued.
    #[error("{0}")]
    Failed(String),
}

impl Allocation {
    /// The allocation that Slurm's variables describe. `None` outside a job.
    pub fn from_environment() -> Option<Self> {
        let raw_id = number("SLURM_JOB_ID")?;
        let index = number("SLURM_ARRAY_TASK_ID");
        // One element has the array's id as its own, and requeueing that id restarts them all.
        // So an element always goes by its array and its index.
        let job_number = match index {
            Some(_) => number("SLURM_ARRAY_JOB_ID").unwrap_or(raw_id),
            None => raw_id,
        };
        Some(Self {
            id: JobId {
                local: false,
                number: job_number,
                index,
            },
            raw_id,
            restart: number("SLURM_RESTART_COUNT").unwrap_or(0),
            client: Client::default(),
        })
    }

    /// Asks the controller what it is doing to the job.
    pub fn state(&self) -> AllocationState {
        let Ok(jobs) = self.client.queue(&[self.id]) else {
            return AllocationState::Unknown;
        };
        match jobs.into_iter().find(|job| job.id == self.id) {
            Some(job) => AllocationState::from_row(&job.into(), self.restart),
            None => AllocationState::Unknown,
        }
    }

    /// Puts the job back in the queue, which at once starts to end this allocation. It is no error
    /// if the job is in the queue already.
    pub fn requeue(&self, scope: RequeueScope) -> Result<(), RequeueError> {
        let id = self.id.to_string();
        let arguments: &[&str] = match scope {
            RequeueScope::OnlyIfRunning => &["requeue", "Incomplete", &id],
            RequeueScope::EvenIfEnded => &["requeue", &id],
        };
        match self.client.run("scontrol", arguments) {
            Ok(_) | Err(SlurmError::AlreadyPending(_)) => Ok(()),
            Err(error @ (SlurmError::Disabled(_) | SlurmError::Denied(_))) => {
                Err(RequeueError::Forbidden(error.to_string()))
            }
            Err(error) => Err(RequeueError::Failed(error.to_string())),
        }
    }

    /// Sends `signal` to the tasks of the job's steps, and not to its batch script.
    pub fn signal_steps(&self, signal: Signal) -> Result<(), SlurmError> {
        let arguments = [format!("--signal={}", signal.as_raw()), self.id.to_string()];
        self.client.run("scancel", arguments).map(drop)
    }

    /// Cancels the job.
    pub fn cancel(&self) -> Result<(), SlurmError> {
        self.client.cancel(&[self.id])
    }

    /// Asks the controller for the time between its TERM and its KILL.
    pub fn kill_wait(&self) -> Result<Duration, SlurmError> {
        let configured = self.client.settings()?.number("KillWait");
        let seconds = configured.unwrap_or(DEFAULT_KILL_WAIT).max(MIN_KILL_WAIT);
        Ok(Duration::from_secs(seconds))
    }

    /// Why the allocation that job `id` had at `time` ended, if accounting has heard of that yet.
    pub fn earlier_end(&self, id: JobId, submission: &Submission, time: f64) -> Option<EndCause> {
        let rows = self.client.accounting(&[id]).ok()?;
        // Each requeue resets the submit time.
        let row = rows
            .iter()
            .rfind(|row| row.id == id && row.is_of(submission) && row.submitted <= time)?;
        match row.state {
            JobState::Preempted => Some(EndCause::Preempted),
            JobState::NodeFail => Some(EndCause::NodeFailure),
            JobState::Timeout => Some(EndCause::Timeout),
            JobState::Cancelled => Some(EndCause::Cancelled),
            JobState::Running | JobState::Pending => None,
            _ => Some(EndCause::Requeued),
        }
    }

    /// The number of tasks that the job asked for, if it did.
    pub fn tasks(&self) -> Option<u32> {
        number("SLURM_NTASKS")
    }
}

/// The number in the variable called `name`.
pub(super) fn number<T: FromStr>(name: &str) -> Option<T> {
    variable(name)?.parse().ok()
}
