//! What Slurm is doing to a job, worked out from the job's row in squeue.

use slurmline_core::history::EndCause;

use crate::queue::Queued;
use crate::state::{JobState, Reason};

/// What Slurm is doing to the job. Its signals are the same in every case, so we have to ask.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum AllocationState {
    /// It is running, or suspended.
    Running {
        /// When its time is up, in seconds since the epoch.
        end: Option<f64>,
        /// Its time limit in seconds.
        limit: Option<f64>,
    },
    /// It has been preempted, and may run on for a grace time.
    Grace {
        /// When the grace time is up, in seconds since the epoch.
        end: Option<f64>,
    },
    /// Its processes are being ended.
    Ending {
        /// Why.
        cause: EndCause,
        /// Whether Slurm has already requeued it.
        returns: bool,
    },
    /// The controller did not answer.
    Unknown,
}

/// The columns of a job's row in squeue that tell what Slurm is doing to it.
#[derive(Clone, Debug, PartialEq)]
pub struct StateRow {
    /// The `State` column.
    pub state: JobState,
    /// The `Reason` column.
    pub reason: Reason,
    /// Whether the `PreemptTime` column is set.
    pub preempted: bool,
    /// The `RestartCnt` column.
    pub restarts: u32,
    /// The `EndTime` column, in seconds since the epoch. `None` without a time limit.
    pub end: Option<f64>,
    /// The `TimeLimit` column, in seconds.
    pub limit: Option<f64>,
}

impl From<Queued> for StateRow {
    fn from(job: Queued) -> Self {
        Self {
            state: job.state,
            reason: job.reason,
            preempted: job.preempted,
            restarts: job.restarts,
            end: job.end,
            limit: job.limit,
        }
    }
}

impl AllocationState {
    /// What `row` means for the allocation that began after the job's `restart`-th requeue.
    pub fn from_row(row: &StateRow, restart: u32) -> Self {
        let returns =
            row.restarts > restart || row.state == JobState::Pending || row.state.is_requeue();
        let is_running = row.state != JobState::Completing && row.state.meaning().is_live();
        if returns || !is_running {
            let cause = end_cause(row, returns);
            Self::Ending { cause, returns }
        } else if row.preempted {
            Self::Grace { end: row.end }
        } else {
            Self::Running {
                end: row.end,
                limit: row.limit,
            }
        }
    }
}

/// COMPLETING hides the state under it, so the other columns often have to tell.
fn end_cause(row: &StateRow, returns: bool) -> EndCause {
    if row.state == JobState::Cancelled {
        EndCause::Cancelled
    } else if row.state == JobState::NodeFail {
        EndCause::NodeFailure
    } else if row.state == JobState::Preempted || row.preempted {
        EndCause::Preempted
    } else if returns {
        EndCause::Requeued
    } else if row.state == JobState::Timeout || row.reason == Reason::TimeLimit {
        EndCause::Timeout
    } else if row.reason == Reason::NodeDown {
        EndCause::NodeFailure
    } else {
        // scancel is the one cause that leaves no trace in the columns.
        EndCause::Cancelled
    }
}

#[cfg(test)]
mod tests {
    use EndCause::{Cancelled, NodeFailure, Preempted, Requeued, Timeout};

    use super::*;

    /// The state of a first allocation, from `STATE REASON RESTARTS [preempted]`.
    fn state_of(columns: &str) -> AllocationState {
        let words: Vec<&str> = columns.split(' ').collect();
        let row = StateRow {
            state: JobState::parse(words[0]),
            reason: Reason::parse(words[1]),
            restarts: words[2].parse().unwrap(),
            preempted: words.contains(&"preempted"),
            end: Some(90.0),
            limit: Some(60.0),
        };
        AllocationState::from_row(&row, 0)
    }

    #[test]
    fn a_running_or_suspended_job_runs_until_its_end() {
        let end = Some(90.0);
        let running = AllocationState::Running {
            end,
            limit: Some(60.0),
        };
        assert_eq!(state_of("RUNNING None 0"), running);
        assert_eq!(state_of("SUSPENDED None 0"), running);
        assert_eq!(
            state_of("RUNNING None 0 preempted"),
            AllocationState::Grace { end }
        );
    }

    #[test]
    fn the_cause_of_a_final_end_comes_from_the_other_columns() {
        for (columns, cause) in [
            ("COMPLETING None 0", Cancelled),
            ("COMPLETING TimeLimit 0", Timeout),
            ("COMPLETING NodeDown 0", NodeFailure),
            ("COMPLETING None 0 preempted", Preempted),
        ] {
            let expected = AllocationState::Ending {
                cause,
                returns: false,
            };
            assert_eq!(state_of(columns), expected, "{columns}");
        }
    }

    #[test]
    fn a_higher_restart_count_means_that_the_job_returns() {
        for (columns, cause) in [
            ("COMPLETING None 1", Requeued),
            ("COMPLETING None 1 preempted", Preempted),
            ("PENDING BeginTime 1", Requeued),
            ("RUNNING None 1", Requeued),
        ] {
            let expected = AllocationState::Ending {
                cause,
                returns: true,
            };
            assert_eq!(state_of(columns), expected, "{columns}");
        }
    }
}
