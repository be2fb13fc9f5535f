//! The queue's loop.

use std::path::PathBuf;
use std::sync::mpsc;
use std::time::Duration;

use anyhow::{Context, Result};
use rustix::process::Signal;
use slurmline_core::history::{Outcome, State};
use slurmline_core::index::Index;
use slurmline_core::report::Reporter;
use slurmline_core::run::Run;
use slurmline_core::{error, paths, process};

use super::admission::{self, Demand, Load};
use super::gpu_claims::{GpuClaim, GpuClaims};
use super::gpus::{self, Gpu};
use super::started::{self, Phase, Started};
use super::waiting::{Readiness, Waiting};
use crate::owner::Owner;
use crate::{end, status};

/// How often the queue looks at what no signal tells it: cancel marks, other jobs and free GPUs.
const POLL_INTERVAL: Duration = Duration::from_millis(250);

struct Queue<'a> {
    started: Vec<Started>,
    total_cpus: usize,
    /// The GPUs that the submitter could see. Empty if no job wants one.
    visible_gpus: Vec<Gpu>,
    reporter: &'a dyn Reporter,
}

/// Whether there is room for a job.
enum Room {
    /// There is, and these GPUs have been claimed for it.
    Granted(Option<GpuClaim>),
    NotNow,
}

/// Runs the jobs of the submissions in `dirs`, as many at once as fit, until all have ended.
pub fn run_queue(dirs: &[PathBuf], reporter: &dyn Reporter) -> Result<()> {
    let (sender, signals) = mpsc::channel();
    process::listen_for_signals(move |signal| {
        // The receiver is gone only when the queue is ending.
        let _ = sender.send(signal);
    })?;
    process::adopt_orphans();
    let mut submissions = Vec::new();
    for dir in dirs {
        submissions.push(Waiting::take_over(dir)?);
    }
    let wants_gpus = submissions.iter().any(|waiting| waiting.demand.gpus > 0);
    let mut queue = Queue {
        started: Vec::new(),
        total_cpus: std::thread::available_parallelism().map_or(1, usize::from),
        visible_gpus: if wants_gpus {
            gpus::identified()
        } else {
            Vec::new()
        },
        reporter,
    };
    loop {
        queue.collect_ended();
        for job in &mut queue.started {
            job.poll();
        }
        for waiting in &mut submissions {
            queue.start_what_fits(waiting);
        }
        submissions.retain(|waiting| !waiting.runs.is_empty());
        if submissions.is_empty() && queue.started.is_empty() {
            process::kill_and_reap_descendants(&[]);
            return Ok(());
        }
        let signal = if !submissions.is_empty() || queue.started.iter().any(Started::needs_polling)
        {
            signals.recv_timeout(POLL_INTERVAL).ok()
        } else {
            Some(signals.recv().context("the queue no longer gets signals")?)
        };
        if signal == Some(Signal::TERM) {
            queue.terminate(&mut submissions);
        }
    }
}

impl Queue<'_> {
    fn collect_ended(&mut self) {
        for (pid, status) in process::reap().ended {
            // Any other child is an orphan that a job has left.
            if let Some(position) = self.started.iter().position(|job| job.pid == pid)
                && !self.started[position].replace_if_killed(status)
            {
                let job = self.started.swap_remove(position);
                let outcome = job.on_exit(status);
                drop(job.gpus);
                self.record_end(job.run, outcome);
            }
        }
    }

    fn start_what_fits(&mut self, waiting: &mut Waiting) {
        match waiting.readiness(self.reporter) {
            Readiness::Ready => {}
            Readiness::NotYet => return waiting.skip_cancelled(),
            Readiness::Never(outcome) => return self.end_all(waiting, &outcome),
        }
        loop {
            waiting.skip_cancelled();
            let Some(run) = waiting.runs.pop_front() else {
                return;
            };
            match self.make_room(waiting.demand) {
                Ok(Room::Granted(gpus)) => self.start(run, gpus, waiting),
                Ok(Room::NotNow) => return waiting.runs.push_front(run),
                Err(failure) => self.fail(run, &failure.context("cannot claim a GPU")),
            }
        }
    }

    fn make_room(&self, mut demand: Demand) -> Result<Room> {
        // With --no-check a job may ask for more GPUs than there are. It would wait for ever.
        demand.gpus = demand.gpus.min(self.visible_gpus.len());
        if demand.gpus == 0 {
            let may_start = admission::may_start(demand, self.load(0));
            return Ok(if may_start {
                Room::Granted(None)
            } else {
                Room::NotNow
            });
        }
        let claims = GpuClaims::open(Index::open()?.files().gpu_claims(&paths::hostname()))?;
        let mut free = claims.free_among(&self.visible_gpus)?;
        if !admission::may_start(demand, self.load(free.len())) {
            return Ok(Room::NotNow);
        }
        free.truncate(demand.gpus);
        match claims.claim(free, &Owner::process(std::process::id()))? {
            Some(claim) => Ok(Room::Granted(Some(claim))),
            None => Ok(Room::NotNow),
        }
    }

    fn load(&self, free_gpus: usize) -> Load {
        Load {
            running_jobs: self.started.len(),
            busy_cpus: self.started.iter().map(|job| job.cpus).sum(),
            total_cpus: self.total_cpus,
            free_gpus,
        }
    }

    fn start(&mut self, run: Run, mut gpus: Option<GpuClaim>, waiting: &Waiting) {
        let phase = if waiting.has_setup {
            Phase::MaybeInSetup
        } else {
            Phase::Supervised
        };
        let cpus = waiting.demand.cpus;
        match started::spawn(&run, gpus.as_mut()) {
            Ok(pid) => self.started.push(Started {
                run,
                cpus,
                pid,
                phase,
                gpus,
                replaced: 0,
            }),
            Err(failure) => self.fail(run, &failure),
        }
    }

    /// Cancels the jobs that are waiting, and tells those that run to end.
    fn terminate(&mut self, submissions: &mut [Waiting]) {
        let outcome = Outcome::new(State::Cancelled, "the local queue was sent TERM".to_owned());
        for waiting in submissions {
            self.end_all(waiting, &outcome);
        }
        for job in &mut self.started {
            job.terminate();
        }
    }

    fn end_all(&self, waiting: &mut Waiting, outcome: &Outcome) {
        for run in waiting.runs.drain(..) {
            self.record_end(run, outcome.clone());
        }
    }

    fn fail(&self, run: Run, failure: &anyhow::Error) {
        self.record_end(run, Outcome::new(State::Failed, error::one_line(failure)));
    }

    /// Records `outcome`, unless the job's supervisor has recorded one.
    fn record_end(&self, run: Run, outcome: Outcome) {
        if let Err(failure) = end::abandon(run.clone(), outcome.clone(), self.reporter) {
            self.reporter.warn(&format!("{failure:#}"));
            // Where even this cannot be written, the job shows as lost once the queue is gone.
            status::remember(&run, 0, &outcome);
        }
    }
}
