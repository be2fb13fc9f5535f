//! What a Slurm job has to settle before it may train.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use anyhow::Result;
use slurmline_core::chain;
use slurmline_core::history::{Outcome, State};
use slurmline_core::id::JobId;
use slurmline_core::report::Reporter;
use slurmline_slurm::allocation::RequeueError;
use slurmline_slurm::successor;

use super::handover::SlurmJob;
use crate::{awaited, status};

/// How long to keep asking a controller that is down.
const MAX_ASKING_TIME: Duration = Duration::from_secs(900);
const ASKING_PAUSE: Duration = Duration::from_secs(2);

/// How often a job goes back into the queue for its `--after` runs. Each time, one of them has
/// gone on as a new job, or its state could not be found out.
const MAX_WAITS: u32 = 200;
/// How long it waits there if such a state is not known.
const PAUSE_MINUTES: u32 = 5;
/// A dependency names at most this many jobs. The rest are waited for at the next start.
const MAX_AWAITED_IDS: usize = 2000;

/// What a job that has just started is to do.
#[derive(Debug)]
pub enum Start {
    /// Supervise the run.
    Supervise,
    /// Exit, since the run goes on in another job.
    Leave,
    /// End the run.
    End(Outcome),
}

/// Decides what the job does. It asks nothing of Slurm for a job that neither resubmits itself nor
/// waits for one that does.
pub fn before_start(job: &SlurmJob, reporter: &dyn Reporter) -> Result<Start> {
    let run = &job.run;
    let is_handing_over = chain::has_script(&run.submission, job.allocation.id)?;
    let must_check = awaited::is_check_required(&run.submission.files())?;
    if !is_handing_over && !must_check && job.continuation.is_none() {
        return Ok(Start::Supervise);
    }
    let history = run.history()?;
    if history.outcome.is_some() || run.cancellation().is_some() {
        // The supervisor knows how to end such a job.
        return Ok(Start::Supervise);
    }
    if is_handing_over {
        // The supervisor before us was killed, or Slurm has requeued the job after all.
        return Ok(hand_over(job, &[], reporter));
    }
    if let Some(previous) = cancelled_predecessor(job) {
        let reason = format!("job {previous} was cancelled");
        return Ok(Start::End(Outcome::new(State::Cancelled, reason)));
    }
    if must_check && history.attempts.is_empty() {
        return check_awaited(job, reporter);
    }
    Ok(Start::Supervise)
}

/// A job cannot see an scancel in its last moment, nor tell one from the end of its grace time.
fn cancelled_predecessor(job: &SlurmJob) -> Option<JobId> {
    let previous = job.continuation?.previous;
    let deadline = Instant::now() + MAX_ASKING_TIME;
    loop {
        match successor::was_cancelled(&job.run, previous) {
            Ok(was_cancelled) => return was_cancelled.then_some(previous),
            Err(_) if Instant::now() >= deadline => return None,
            Err(_) => std::thread::sleep(ASKING_PAUSE),
        }
    }
}

fn check_awaited(job: &SlurmJob, reporter: &dyn Reporter) -> Result<Start> {
    let mut jobs = Vec::new();
    for run in awaited::read(&job.run.submission.files())? {
        jobs.extend(run.jobs()?);
    }
    let mut unfinished = None;
    let mut after = BTreeSet::new();
    for (other, status) in jobs.iter().zip(status::of(&jobs, reporter)) {
        let state = status.state;
        if status.is_unexplained {
            // Slurm has no job to wait for, so a pause takes its place.
            after.insert(format!("after:{}+{PAUSE_MINUTES}", job.allocation.id));
            unfinished = Some(other.label());
        } else if state.is_live() {
            after.extend(
                other
                    .run()
                    .map(|run| format!("afterany:{}", chain::latest(run))),
            );
            unfinished = Some(other.label());
        } else if state != State::Finished {
            let id = other.label();
            let reason = format!("a job that it waited for did not finish: {id} ended as {state}");
            return Ok(Start::End(Outcome::new(State::Cancelled, reason)));
        }
    }
    let Some(id) = unfinished else {
        return Ok(Start::Supervise);
    };
    if job.restart_count() >= MAX_WAITS {
        let reason = format!("it started {MAX_WAITS} times, and job {id} had not ended");
        return Ok(Start::End(Outcome::new(State::Failed, reason)));
    }
    reporter.note(&format!("slurmline: job {id} has to finish first"));
    let after = Vec::from_iter(after.into_iter().take(MAX_AWAITED_IDS));
    Ok(hand_over(job, &after, reporter))
}

fn hand_over(job: &SlurmJob, after: &[String], reporter: &dyn Reporter) -> Start {
    let deadline = Instant::now() + MAX_ASKING_TIME;
    loop {
        match job.hand_over(&[], after) {
            Ok(next) => {
                reporter.note(&format!("slurmline: the run goes on as job {next}"));
                return Start::Leave;
            }
            Err(RequeueError::Failed(_)) if Instant::now() < deadline => {
                std::thread::sleep(ASKING_PAUSE);
            }
            Err(why) => {
                let reason = format!("the job could not be resubmitted ({why})");
                return Start::End(Outcome::new(State::Failed, reason));
            }
        }
    }
}
