//! Taking one trial from its submit, through its faults and resumes, to its checks.

use std::time::Duration;

use anyhow::{Context, Result};
use slurmline_core::clock;

use super::evidence::Strike;
use super::fault::Fault;
use super::status::{State, Status};
use super::trainer::{Listener, Trainer};
use super::trial::Trial;
use super::{checks, inject};
use crate::journal::Event;
use crate::processes::{self, Role};

const FAULTS_PER_TRIAL: usize = 4;

/// The milliseconds of a step with which a training outlasts Slurm's shortest limit, one minute.
const LONG_STEP_TIME: u64 = 500;
/// The most milliseconds that trainers run before a fault. With more, a job might have used up its
/// minute before its limit is shortened.
const LONGEST_CALM: u64 = 8000;

/// When in an attempt a fault comes.
#[derive(Clone, Copy, PartialEq)]
enum Moment {
    /// As soon as there is a supervisor, while it still recovers from the fault before.
    DuringRecovery,
    /// Once the trainers have run for a while.
    DuringTraining,
}

/// Trains with nothing in the way, and returns the final weights.
pub fn without_faults(trial: &mut Trial) -> Result<Vec<u8>> {
    let options = trial.common_options();
    let submit = format!("slurm-submit {options} {}", Trainer::plain_command());
    let job = trial.shell(&format!("{submit} | slurm-wait"))?;
    trial.jobs.push(job);
    trial.final_weights()
}

/// Trains to the finish under random faults, and checks the result.
pub fn with_faults(trial: &mut Trial, expected_weights: &[u8]) -> Result<()> {
    let mut faults = Vec::new();
    for _ in 0..FAULTS_PER_TRIAL {
        faults.push(draw_fault(trial));
    }
    submit_first_job(trial, &faults)?;
    faults.retain(|fault| *fault != Fault::SubmitterKilled);

    for fault in faults {
        let moment = draw_moment(trial);
        if !wait_for_moment(trial, moment)? {
            break;
        }
        if inject::try_fault(trial, fault)? && moment == Moment::DuringRecovery {
            trial.faults_during_recovery += 1;
        }
    }
    trial.wait_for("the last job to finish", |trial| {
        let status = trial.status(trial.job())?;
        Ok(!status.is_live() && finish_or_resume(trial, status)?)
    })?;
    checks::check_finished_trial(trial, expected_weights)
}

fn draw_fault(trial: &mut Trial) -> Fault {
    let mut possible = Fault::ANYWHERE.to_vec();
    if trial.on_cluster() {
        possible.extend(trial.setting.faults());
    }
    possible[trial.random.usize(..possible.len())]
}

/// A third of the faults after the first come during a recovery.
fn draw_moment(trial: &mut Trial) -> Moment {
    if !trial.faults().is_empty() && trial.random.u8(..3) == 0 {
        Moment::DuringRecovery
    } else {
        Moment::DuringTraining
    }
}

fn submit_first_job(trial: &mut Trial, faults: &[Fault]) -> Result<()> {
    let time_limit = plan_time_limit(trial, faults.contains(&Fault::TimeLimit));
    let submit = submit_line(trial, &time_limit);
    trial.submit_line.clone_from(&submit);
    if faults.contains(&Fault::SubmitterKilled) {
        let from = clock::now();
        let queued = inject::kill_submitter(trial, &submit)?;
        note_hit(
            trial,
            Fault::SubmitterKilled,
            queued.as_deref().unwrap_or_default(),
            from,
        );
        if let Some(job) = queued {
            trial.jobs.push(job);
            return Ok(());
        }
    }
    let job = trial.shell_with_retries(&submit)?;
    trial.jobs.push(job);
    Ok(())
}

/// Notes a fault that struck the submit of `job`.
fn note_hit(trial: &mut Trial, fault: Fault, job: &str, from: f64) {
    trial.strikes.push(Strike {
        fault,
        has_hit: true,
        job: job.to_owned(),
        attempt: 0,
        from,
        until: clock::now(),
    });
}

/// Returns the options for the time limit, and sees to it that one that `is_due` can be reached.
fn plan_time_limit(trial: &mut Trial, is_due: bool) -> String {
    // A limit on Slurm is shortened when its fault is due. A local one cannot be changed later.
    if trial.on_cluster() {
        let runs_to_the_end = matches!(trial.trainer.listener, Listener::Nothing | Listener::Term);
        if is_due && runs_to_the_end {
            trial.trainer.step_time = LONG_STEP_TIME;
        }
        return "-t 10 --warn 55s".to_owned();
    }
    if !is_due {
        return String::new();
    }
    trial.has_short_limit = true;
    if trial.trainer.saves_slowly {
        format!("-t {}s --warn 6s", trial.random.u8(12..=15))
    } else {
        format!("-t {}s --warn 4s", trial.random.u8(7..=9))
    }
}

/// The line that submits the trial's trainer, with random options.
fn submit_line(trial: &mut Trial, time_limit: &str) -> String {
    let mut options = vec![trial.common_options(), time_limit.to_owned()];
    if trial.on_cluster() {
        options.push(trial.setting.options(&mut trial.random));
    }
    let options = options.join(" ");
    let retries = trial.retries;
    format!(
        "slurm-submit {options} --retries {retries} {} --journal {}",
        trial.trainer.command(),
        trial.journal_path().display()
    )
}

/// Waits until that moment of an attempt. Returns false if the training finishes first.
fn wait_for_moment(trial: &mut Trial, moment: Moment) -> Result<bool> {
    let awaited = match moment {
        Moment::DuringRecovery => Role::Supervisor,
        Moment::DuringTraining => Role::Trainer,
    };
    let mut has_finished = false;
    trial.wait_for("an attempt", |trial| {
        let status = trial.status(trial.job())?;
        if !status.is_live() {
            has_finished = finish_or_resume(trial, status)?;
            return Ok(has_finished);
        }
        Ok(status.has_open_attempt() && !processes::find(&trial.home, awaited)?.is_empty())
    })?;
    if moment == Moment::DuringTraining && !has_finished {
        // A fault may come before the attempt's first save, or after it, or in its second.
        let longest = LONGEST_CALM.min(2 * trial.trainer.save_interval());
        std::thread::sleep(Duration::from_millis(trial.random.u64(300..longest)));
    }
    Ok(!has_finished)
}

/// Checks the latest job, which has ended with `status`. Returns true if it has finished, and
/// otherwise continues the training in a new job.
fn finish_or_resume(trial: &mut Trial, status: Status) -> Result<bool> {
    let has_finished = status.state == State::Finished;
    let saves = checks::check_ended_job(trial, status)?;
    if has_finished {
        return Ok(true);
    }

    let resume = format!("slurm-resume {} --submit", trial.job());
    let logs = trial.journal()?;
    let was_refused = logs.last().is_some_and(|log| log.has(Event::Refused));
    let line = if !saves.may_start_over() {
        resume
    } else {
        trial.fresh_starts += 1;
        if was_refused {
            // Even `--fresh` would carry along the part of a first save that the trainer refused.
            trial.submit_line.clone()
        } else {
            format!("{resume} --fresh")
        }
    };
    let job = if line != trial.submit_line && trial.random.bool() {
        let from = clock::now();
        let job = inject::resume_twice(trial, &line)?;
        note_hit(trial, Fault::TwoResumes, &job, from);
        job
    } else {
        trial
            .shell_with_retries(&line)
            .context("it cannot be resumed")?
    };
    trial.jobs.push(job);
    Ok(false)
}
