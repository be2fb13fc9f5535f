//! What there is to know of one run beyond its status, and what to do about it next.

use std::fmt;

use slurmline_checkpoint::Checkpoint;
use slurmline_core::history::State;
use slurmline_core::id::JobId;
use slurmline_core::run::Run;

use crate::checkpoints;
use crate::logs::{self, LogTail};
use crate::status::Status;

/// What a run's directory adds to its status.
#[derive(Clone, Debug)]
pub struct Details {
    /// The checkpoint that it would resume from.
    pub checkpoint: Option<Checkpoint>,
    /// The ends of the logs that may say why it did not finish. Empty if it is live or finished.
    pub log_tails: Vec<LogTail>,
    /// What the user probably wants to do now.
    pub next_step: NextStep,
}

/// Something to do about a job. It is displayed as the command that does it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NextStep {
    /// Let the held job start.
    Release(JobId),
    /// Watch the live job.
    FollowLog(JobId),
    /// See what the finished job printed.
    ReadLog(JobId),
    /// Continue from its checkpoint.
    Resume(JobId),
    /// Start again, since it has no checkpoint.
    StartAgain(JobId),
}

impl Details {
    /// Scans the run's checkpoints once, and reads the ends of its logs if they matter.
    pub fn read(run: &Run, status: &Status) -> Self {
        let checkpoint = checkpoints::to_resume_from(run);
        let log_tails = if status.state.is_live() || status.state == State::Finished {
            Vec::new()
        } else {
            logs::failure_tails(run, status)
        };
        Self {
            next_step: next_step(run.id, status, checkpoint.as_ref()),
            checkpoint,
            log_tails,
        }
    }
}

fn next_step(id: JobId, status: &Status, checkpoint: Option<&Checkpoint>) -> NextStep {
    if status.held {
        return NextStep::Release(id);
    }
    match status.state {
        State::Pending | State::Running => NextStep::FollowLog(id),
        State::Finished => NextStep::ReadLog(id),
        State::Failed | State::Timeout | State::Cancelled | State::Lost => match checkpoint {
            Some(_) => NextStep::Resume(id),
            None => NextStep::StartAgain(id),
        },
    }
}

impl fmt::Display for NextStep {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Release(id) => write!(f, "scontrol release {id}"),
            Self::FollowLog(id) => write!(f, "slurm-logs -f {id}"),
            Self::ReadLog(id) => write!(f, "slurm-logs {id}"),
            Self::Resume(id) => write!(f, "slurm-resume {id} | slurm-submit"),
            Self::StartAgain(id) => write!(f, "slurm-resume {id} --fresh | slurm-submit"),
        }
    }
}
