//! The two back ends, as far as a supervisor can tell them apart: who holds the clock, and how a job restarts.

use std::sync::mpsc;
use std::time::Duration;

use slurmline_core::clock;
use slurmline_core::history::EndCause;
use slurmline_slurm::allocation::{Allocation, AllocationState, RequeueError, RequeueScope};

use slurmline_jobs::owner::Owner;

/// A controller that takes longer than this must not keep the ranks from being looked after.
const ANSWER_WITHIN: Duration = Duration::from_secs(6);
/// How long to keep asking a controller that is down to requeue.
const REQUEUE_WITHIN: f64 = 900.0;

pub enum Host {
    Slurm(Allocation),
    Local {
        limit: Option<f64>,
        started: f64,
        restart: u32,
        cancelled: bool,
    },
}

/// What came of asking for a restart.
pub(crate) enum Restart {
    /// The job will be started again; this process has no more to do.
    Queued,
    /// This process carries on with a new time limit.
    Here,
    Cancelled,
    Refused(String),
}

impl Host {
    pub fn local(limit: Option<f64>) -> Self {
        Self::Local {
            limit,
            started: clock::now(),
            restart: 0,
            cancelled: false,
        }
    }

    pub(crate) fn owner(&self) -> Owner {
        match self {
            Self::Slurm(allocation) => Owner::job(allocation),
            Self::Local { .. } => Owner::process(std::process::id()),
        }
    }

    pub(crate) fn restart_count(&self) -> u32 {
        match self {
            Self::Slurm(allocation) => allocation.restart,
            Self::Local { restart, .. } => *restart,
        }
    }

    pub(crate) fn standing(&self) -> AllocationState {
        match self {
            Self::Slurm(allocation) => {
                let allocation = allocation.clone();
                patiently(move || allocation.state()).unwrap_or(AllocationState::Unknown)
            }
            Self::Local {
                cancelled: true, ..
            } => AllocationState::Ending {
                cause: EndCause::Cancelled,
                returns: false,
            },
            Self::Local { limit, started, .. } => AllocationState::Running {
                end: limit.map(|limit| started + limit),
                limit: *limit,
            },
        }
    }

    /// The supervisor got TERM. With no scheduler, that can only mean "cancel".
    pub(crate) fn note_term(&mut self) {
        if let Self::Local { cancelled, .. } = self {
            *cancelled = true;
        }
    }

    /// Seconds that ranks may take to stop once the job is being torn down.
    pub(crate) fn teardown_time(&self) -> f64 {
        match self {
            Self::Slurm(allocation) => {
                let allocation = allocation.clone();
                // What is left is for the history and for removing staged data.
                patiently(move || allocation.kill_wait()).unwrap_or(30.0) - 2.0
            }
            Self::Local { .. } => 10.0,
        }
    }

    /// Makes Slurm's word for the job the same as ours.
    pub(crate) fn cancel(&self) {
        if let Self::Slurm(allocation) = self {
            // The history already keeps the job from running again.
            let _ = allocation.cancel();
        }
    }

    /// `standing` is the latest that is known.
    pub(crate) fn restart(&mut self, mut standing: AllocationState) -> Restart {
        let allocation = match self {
            Self::Slurm(allocation) => allocation,
            Self::Local {
                started, restart, ..
            } => {
                (*started, *restart) = (clock::now(), *restart + 1);
                return Restart::Here;
            }
        };
        let deadline = clock::now() + REQUEUE_WITHIN;
        for tries in 0.. {
            let asked = match standing {
                AllocationState::Ending { returns: true, .. } => break,
                AllocationState::Ending {
                    cause: EndCause::Cancelled,
                    ..
                } => return Restart::Cancelled,
                AllocationState::Ending {
                    cause: EndCause::Timeout,
                    ..
                } => allocation.requeue(RequeueScope::EvenIfEnded),
                AllocationState::Ending { cause, .. } => {
                    return Restart::Refused(format!("Slurm ended the job for good ({cause})"));
                }
                _ => allocation.requeue(RequeueScope::OnlyIfRunning),
            };
            match asked {
                Err(error)
                    if clock::now() > deadline || matches!(error, RequeueError::Forbidden(_)) =>
                {
                    return Restart::Refused(format!("the job cannot be requeued ({error})"));
                }
                Ok(()) if clock::now() > deadline => {
                    return Restart::Refused("Slurm does not requeue the job".into());
                }
                _ => std::thread::sleep(Duration::from_secs(tries.min(10))),
            }
            // A requeue that comes just after a cancel or the time limit succeeds and does nothing.
            standing = allocation.state();
        }
        Restart::Queued
    }
}

fn patiently<T: Send + 'static>(ask: impl FnOnce() -> T + Send + 'static) -> Option<T> {
    let (answer, inbox) = mpsc::channel();
    std::thread::spawn(move || answer.send(ask()).ok());
    inbox.recv_timeout(ANSWER_WITHIN).ok()
}
