//! Taking one trial from its submit, through its faults and resumes, to its checks.

use std::time::Duration;

use anyhow::{Context, Result};

use super::fault::Fault;
use super::processes::{self, Role};
use super::status::{State, Status};
use super::trial::Trial;
use super::{checks, inject};

const FAULTS_PER_TRIAL: usize = 4;
/// How many times as likely as another fault one is that only some trials can have.
const WEIGHT_OF_RARE_FAULTS: usize = 4;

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
    let submit = submit_line(trial, "", 0);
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
        if wait_for_moment(trial, moment)? == State::Finished {
            break;
        }
        if inject::try_fault(trial, fault)? {
            trial.faults.push(fault);
            if moment == Moment::DuringRecovery {
                trial.faults_during_recovery += 1;
            }
        }
    }
    trial.wait_for("the last job to finish", |trial| {
        Ok(resume_if_ended(trial)?.state == State::Finished)
    })?;
    checks::check_finished_trial(trial, expected_weights)
}

fn draw_fault(trial: &mut Trial) -> Fault {
    let mut possible = Fault::ANYWHERE.to_vec();
    if trial.on_cluster() {
        possible.extend(Fault::ON_CLUSTER);
    }
    if trial.token.is_some() {
        possible.extend([Fault::Preemption; WEIGHT_OF_RARE_FAULTS]);
    }
    if trial.uses_third_node {
        possible.extend([Fault::NodeDown; WEIGHT_OF_RARE_FAULTS]);
    }
    possible[trial.random.usize(..possible.len())]
}

/// A third of the faults after the first come during a recovery.
fn draw_moment(trial: &mut Trial) -> Moment {
    if !trial.faults.is_empty() && trial.random.u8(..3) == 0 {
        Moment::DuringRecovery
    } else {
        Moment::DuringTraining
    }
}

fn submit_first_job(trial: &mut Trial, faults: &[Fault]) -> Result<()> {
    // A limit on Slurm is shortened when its fault is due. A local one cannot be changed later.
    let submit = if trial.on_cluster() {
        submit_line(trial, "-t 10 --warn 55s", 100)
    } else if faults.contains(&Fault::TimeLimit) {
        submit_line(trial, "-t 4s --warn 2s --max-timeouts 99", 25)
    } else {
        submit_line(trial, "", 25)
    };
    if faults.contains(&Fault::SubmitterKilled) {
        let queued = inject::kill_submitter(trial, &submit)?;
        trial.faults.push(Fault::SubmitterKilled);
        if let Some(job) = queued {
            trial.jobs.push(job);
            return Ok(());
        }
    }
    let job = trial.shell_with_retries(&submit)?;
    trial.jobs.push(job);
    Ok(())
}

/// The line that submits the toy trainer on four ranks, with random options.
fn submit_line(trial: &mut Trial, time_limit: &str, step_milliseconds: u32) -> String {
    let mut options = vec![trial.common_options(), time_limit.to_owned()];
    if let Some(token) = trial.token {
        let partition = ["scavenge", "grace"][trial.random.usize(..2)];
        options.push(format!("-p {partition} --gres {token}:1"));
    }
    if trial.uses_third_node {
        options.push("-p whole -w n1,n3".to_owned());
    }
    let options = options.join(" ");
    let listener = ["--handler", "--stop-file {stop_file}", ""][trial.random.usize(..3)];
    let retries = trial.random.u8(..3);
    let save_milliseconds = 2 * step_milliseconds;
    format!(
        "slurm-submit {options} -N 2 --ntasks-per-node 2 --retries {retries} \
         --resume-arg=--resume={{checkpoint}} \
         -- toy_trainer --out {{run_dir}} --steps 200 --save-every 10 \
         --step-time {step_milliseconds} --save-time {save_milliseconds} {listener}"
    )
}

/// Waits until that moment of an attempt, or until the training is over. Returns the job's state.
fn wait_for_moment(trial: &mut Trial, moment: Moment) -> Result<State> {
    let awaited = match moment {
        Moment::DuringRecovery => Role::Supervisor,
        Moment::DuringTraining => Role::Trainer,
    };
    let mut state = State::Pending;
    trial.wait_for("an attempt", |trial| {
        let status = resume_if_ended(trial)?;
        state = status.state;
        if state == State::Finished {
            return Ok(true);
        }
        Ok(status.has_open_attempt() && !processes::find(&trial.home, awaited)?.is_empty())
    })?;
    if moment == Moment::DuringTraining {
        let longest = if trial.on_cluster() { 3000 } else { 800 };
        std::thread::sleep(Duration::from_millis(trial.random.u64(300..longest)));
    }
    Ok(state)
}

/// Returns the latest job's status. If that job has ended short of the finish, its cause is checked
/// and it is resumed.
fn resume_if_ended(trial: &mut Trial) -> Result<Status> {
    let status = trial.status(trial.job())?;
    if matches!(
        status.state,
        State::Pending | State::Running | State::Finished
    ) {
        return Ok(status);
    }
    checks::check_cause(trial, &status)?;
    let resume = format!("slurm-resume {} --fresh --submit", trial.job());
    let job = trial
        .shell_with_retries(&resume)
        .context("it cannot be resumed")?;
    trial.jobs.push(job);
    trial.faults_of_earlier_jobs = trial.faults.len();
    Ok(status)
}
