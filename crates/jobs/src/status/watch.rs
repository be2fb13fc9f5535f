//! Following jobs until they end.

use std::time::{Duration, Instant};

use slurmline_core::history::State;
use slurmline_core::report::Reporter;

use super::read::{self, Recorded};
use super::summary::Status;
use crate::job_ref::JobRef;

/// The time between the first two costly queries. It doubles with each one.
const FIRST_INTERVAL: Duration = Duration::from_secs(1);
const MAX_INTERVAL: Duration = Duration::from_secs(30);

/// The files of this many pending jobs are read at each poll. Jobs mostly start in their order.
const PENDING_JOBS_TO_READ: usize = 8;

/// Jobs that are followed until they end.
pub struct Watch {
    live: Vec<JobRef>,
    /// One for each live job, or none before the first poll.
    statuses: Vec<Status>,
    next_costly_query: Instant,
    interval: Duration,
}

impl Watch {
    /// Follows `jobs`. Nothing is read before the first [`poll`](Self::poll).
    pub fn new(jobs: Vec<JobRef>) -> Self {
        Self {
            live: jobs,
            statuses: Vec::new(),
            next_costly_query: Instant::now(),
            interval: FIRST_INTERVAL,
        }
    }

    /// Takes out the jobs that have ended, each with its final status.
    ///
    /// It reads the files of the jobs that run or will start soon, and asks Slurm ever more rarely.
    pub fn poll(&mut self, reporter: &dyn Reporter) -> Vec<(JobRef, Status)> {
        let is_query_due = Instant::now() >= self.next_costly_query;
        let statuses = if self.statuses.is_empty() {
            read::of(&self.live, reporter)
        } else {
            self.updated_statuses(is_query_due, reporter)
        };
        if is_query_due {
            self.next_costly_query = Instant::now() + self.interval;
            self.interval = MAX_INTERVAL.min(self.interval * 2);
        }
        let mut ended = Vec::new();
        for (job, status) in std::mem::take(&mut self.live).into_iter().zip(statuses) {
            if status.state.is_live() {
                self.live.push(job);
                self.statuses.push(status);
            } else {
                ended.push((job, status));
            }
        }
        ended
    }

    /// Polls with such pauses until all jobs have ended, or until `deadline`.
    pub fn until_ended(
        mut self,
        pause: Duration,
        deadline: Option<Instant>,
        reporter: &dyn Reporter,
    ) {
        self.poll(reporter);
        while !self.live.is_empty() && deadline.is_none_or(|it| Instant::now() < it) {
            std::thread::sleep(pause);
            self.poll(reporter);
        }
    }

    /// Makes the next poll ask Slurm, so that it is current for every job.
    pub fn ask_at_next_poll(&mut self) {
        self.next_costly_query = Instant::now();
    }

    /// The jobs that have not been seen to end.
    pub fn live(&self) -> &[JobRef] {
        &self.live
    }

    /// The live jobs, each with its status at the last poll. Empty before the first.
    pub fn statuses(&self) -> impl Iterator<Item = (&JobRef, &Status)> {
        self.live.iter().zip(&self.statuses)
    }

    /// Takes the statuses of the last poll, and brings them up to date.
    fn updated_statuses(&mut self, is_query_due: bool, reporter: &dyn Reporter) -> Vec<Status> {
        let mut recorded = self.read_files();
        for group in read::group_live(self.live.iter().zip(&mut recorded)) {
            if is_query_due || !group.scheduler.properties().queries_are_costly {
                read::ask(&*group.scheduler, group.items, reporter);
            }
        }
        let mut statuses = Vec::with_capacity(recorded.len());
        for (known, fresh) in self.statuses.drain(..).zip(recorded) {
            statuses.push(if is_query_due {
                fresh.status
            } else {
                more_telling(known, fresh.status)
            });
        }
        statuses
    }

    /// What the files of each live job say. A job far down Slurm's queue is taken to be there still,
    /// until Slurm says otherwise.
    fn read_files(&self) -> Vec<Recorded> {
        let mut pending = 0;
        let mut all = Vec::with_capacity(self.live.len());
        for (job, known) in self.statuses() {
            let is_in_slurms_queue = known.state == State::Pending
                && known.is_confirmed
                && job.id().is_some_and(|id| !id.local);
            let recorded = if is_in_slurms_queue && pending >= PENDING_JOBS_TO_READ {
                Recorded::unchanged(known)
            } else {
                read::from_files(job)
            };
            pending += usize::from(is_in_slurms_queue && recorded.status.state == State::Pending);
            all.push(recorded);
        }
        all
    }
}

/// The scheduler says more than the files: why a job waits, or that its set-up is running. So the
/// files are news only once an attempt or the job has begun or ended.
fn more_telling(known: Status, fresh: Status) -> Status {
    let stage = |it: &Status| {
        (
            it.attempts.len(),
            it.attempts.last().is_some_and(|last| last.ended.is_some()),
        )
    };
    if !fresh.state.is_live() || stage(&fresh) > stage(&known) {
        fresh
    } else {
        known
    }
}
