//! Making each fault happen.
//!
//! A function that returns a `bool` tells whether its fault hit. One misses when, for example, its
//! target has just ended. Whether it ended for a true cause is checked with every other attempt.

use std::fs::File;
use std::io;
use std::path::Path;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use slurmline_core::clock;

use super::evidence::Strike;
use super::fault::Fault;
use super::own_nodes::{self, CUT_OFF, FROZEN};
use super::status::{End, State, Status};
use super::trial::{CancelledJob, Trial};
use crate::cluster::{self, STATE};
use crate::journal::{AttemptLog, Event};
use crate::processes::{self, Role};

const CONTROLLER_DOWNTIME: Duration = Duration::from_secs(2);
const ACCOUNTING_DOWNTIME: Duration = Duration::from_secs(6);
const FULL_DISK_TIME: Duration = Duration::from_secs(3);
const STALE_TIME: Duration = Duration::from_secs(3);
const HANG_TIME: Duration = Duration::from_secs(8);
const SUSPENSION_TIME: Duration = Duration::from_secs(5);

const PAUSE_BETWEEN_LOOKS: Duration = Duration::from_millis(20);

/// The seconds for which a trainer may train on after its job was cancelled.
const TIME_TO_CANCEL: f64 = 2.0;

/// Held while a daemon is down.
static DAEMONS: Mutex<()> = Mutex::new(());

/// Aims a fault at the trial's latest job, notes that in the trial, and returns whether it hit.
pub fn try_fault(trial: &mut Trial, fault: Fault) -> Result<bool> {
    // Attempts count from 0, so this is also the number of the one that runs.
    let attempt = trial.status(trial.job())?.ended_attempts();
    let from = clock::now();
    let has_hit = strike(trial, fault, attempt)?;

    let missed_the_save = fault == Fault::KilledMidSave && start_of_open_save(trial)?.is_none();
    trial.strikes.push(Strike {
        fault: if missed_the_save {
            Fault::RankKilled
        } else {
            fault
        },
        has_hit,
        job: trial.job().to_owned(),
        attempt,
        from,
        until: clock::now(),
    });
    Ok(has_hit)
}

fn strike(trial: &mut Trial, fault: Fault, attempt: usize) -> Result<bool> {
    match fault {
        Fault::TimeLimit if trial.on_cluster() => shorten_time_limit(trial, attempt),
        Fault::TimeLimit => Ok(trial.wait_for_end(attempt)? == Some(End::Timeout)),
        Fault::Preemption => preempt(trial, attempt),
        Fault::NodeDown => set_third_node_down(trial, attempt),
        Fault::NodeCutOff => own_nodes::lose_and_return(trial, attempt, CUT_OFF),
        Fault::NodeFrozen => own_nodes::lose_and_return(trial, attempt, FROZEN),
        Fault::BadNode => own_nodes::make_one_bad(trial, attempt),
        Fault::Suspension => suspend(trial),
        Fault::RankKilled => kill_one(trial, Role::Trainer),
        Fault::WrapperKilled => kill_one(trial, Role::Wrapper),
        Fault::SupervisorKilled => kill_one(trial, Role::Supervisor),
        Fault::KilledMidSave => kill_trainers_mid_save(trial),
        Fault::Cancel => cancel(trial),
        Fault::ControllerRestart => restart_daemon("slurmctld", CONTROLLER_DOWNTIME),
        Fault::AccountingStopped => restart_daemon("slurmdbd", ACCOUNTING_DOWNTIME),
        Fault::FullDisk => fill_disk(trial),
        Fault::StaleHandles => disturb_opens(trial, "stale", STALE_TIME),
        Fault::HungMount => disturb_opens(trial, "hang", HANG_TIME),
        Fault::SubmitterKilled | Fault::TwoResumes => bail!("{fault:?} can only strike a submit"),
    }
}

/// Runs `submit`, and kills it just before or just after its sbatch. Returns the job, if one was
/// queued.
pub fn kill_submitter(trial: &mut Trial, submit: &str) -> Result<Option<String>> {
    let fake_sbatch = if trial.random.bool() {
        r#"/usr/bin/sbatch "$@" > ~/queued; kill -9 $PPID"#
    } else {
        "kill -9 $PPID"
    };
    trial.shell(&format!(
        ": > queued
         mkdir fake
         printf '#!/bin/bash\n%s\n' '{fake_sbatch}' > fake/sbatch
         chmod +x fake/sbatch"
    ))?;
    let submitted = trial.shell(&format!("PATH=~/fake:$PATH {submit}"));
    ensure!(submitted.is_err(), "the submitter was not killed");
    // A job that submits its successor has this `PATH`.
    trial.shell("rm -r fake")?;

    let job = trial.shell("cat queued")?;
    if job.is_empty() {
        return Ok(None);
    }
    trial.wait_for("the killed submitter's job to start", |trial| {
        Ok(trial.true_run_root.join(&job).exists())
    })?;
    Ok(Some(job))
}

/// Runs `resume` twice at once, and returns the one job that may come of it.
pub fn resume_twice(trial: &Trial, resume: &str) -> Result<String> {
    let jobs = trial.shell_with_retries(&format!(
        "{{ {resume} & {resume} || true; wait; }} | grep ."
    ))?;
    ensure!(
        jobs.lines().count() == 1,
        "two resumes at once made the jobs {jobs:?}"
    );
    Ok(jobs)
}

fn shorten_time_limit(trial: &mut Trial, attempt: usize) -> Result<bool> {
    let job = trial.slurm_job()?;
    // The signal makes the supervisor look at the limit again.
    let shortened = trial.shell(&format!(
        "scontrol update job {job} TimeLimit=1; scancel --batch --signal USR1 {job}"
    ));
    let has_hit = shortened.is_ok() && trial.wait_for_end(attempt)? == Some(End::Timeout);
    // This fails if the job has ended, and then it needs no time.
    let _ = cluster::as_root("login", &format!("scontrol update job {job} TimeLimit=10"));
    Ok(has_hit)
}

fn preempt(trial: &mut Trial, attempt: usize) -> Result<bool> {
    let token = trial
        .setting
        .token
        .context("this trial cannot be preempted")?;
    trial.shell_with_retries(&format!(
        "sbatch -o /dev/null -p urgent -w n1 --gres {token}:1 --wrap true"
    ))?;
    Ok(trial.wait_for_end(attempt)? == Some(End::Preempted))
}

fn set_third_node_down(trial: &mut Trial, attempt: usize) -> Result<bool> {
    let down_and_back = "scontrol update node=n3 state=down reason=chaos || exit
                         scontrol update node=n3 state=resume || true";
    if cluster::as_root("login", down_and_back).is_err() {
        return Ok(false);
    }
    Ok(trial.wait_for_end(attempt)? == Some(End::NodeFailure))
}

fn suspend(trial: &Trial) -> Result<bool> {
    let job = trial.slurm_job()?;
    if cluster::as_root("login", &format!("scontrol suspend {job}")).is_err() {
        return Ok(false);
    }
    std::thread::sleep(SUSPENSION_TIME);
    // Another trial's urgent job may have taken its place.
    cluster::as_admin(&format!(
        "scontrol resume {job}; state=$(squeue -h -t all -j {job} -o %T) && [ $state != SUSPENDED ]"
    ))?;
    Ok(true)
}

fn kill_one(trial: &mut Trial, role: Role) -> Result<bool> {
    let candidates = processes::find(&trial.home, role)?;
    match trial.random.choice(candidates) {
        Some(pid) => Ok(processes::kill(pid)),
        None => Ok(false),
    }
}

/// Kills every trainer at a random point of a save: in one of its files, or between two.
fn kill_trainers_mid_save(trial: &mut Trial) -> Result<bool> {
    let save_seconds = trial.trainer.save_time() as f64 / 1000.0;
    let give_up = Instant::now() + Duration::from_millis(2 * trial.trainer.save_interval());
    while Instant::now() < give_up {
        // An older save is one in which the last attempt died.
        let open_save = start_of_open_save(trial)?;
        let Some(began) = open_save.filter(|began| clock::now() < began + save_seconds) else {
            std::thread::sleep(PAUSE_BETWEEN_LOOKS);
            continue;
        };
        let trainers = processes::find(&trial.home, Role::Trainer)?;
        let kill_time = began + save_seconds * trial.random.f64();
        std::thread::sleep(clock::duration(kill_time - clock::now()));
        let mut has_hit = false;
        for pid in trainers {
            has_hit |= processes::kill(pid);
        }
        return Ok(has_hit);
    }
    Ok(false)
}

/// When the latest attempt began the save that it has not completed, if there is one.
fn start_of_open_save(trial: &Trial) -> Result<Option<f64>> {
    let logs = trial.journal()?;
    let open = logs.last().and_then(AttemptLog::open_save);
    Ok(open.map(|save| save.time))
}

/// A cancel misses only if the job was ending anyway. It is an error if the job trains on.
fn cancel(trial: &mut Trial) -> Result<bool> {
    let id = trial.job().to_owned();
    // scancel takes one Slurm job, which may just have submitted its successor.
    let program = if trial.on_cluster() && !trial.setting.resubmits && trial.random.bool() {
        "scancel"
    } else {
        "slurm-cancel"
    };
    trial.shell_with_retries(&format!("{program} {id}"))?;
    let cancelled = clock::now();
    let record = trial.shell(&format!("slurm-wait {id} --json || true"))?;
    let status: Status = serde_json::from_str(&record)?;

    for log in trial.journal()? {
        // A save that was under way gets to end.
        let begun = log.all(Event::Saving).filter(|it| it.time < cancelled);
        let saved = log.all(Event::Saved).take(begun.count()).last();
        let free_at = saved.map_or(cancelled, |it| it.time.max(cancelled));
        let seconds = log.last(Event::Step).map_or(0.0, |it| it.time - free_at);
        ensure!(
            seconds <= TIME_TO_CANCEL,
            "job {id} trained for {seconds:.1} s after `{program}`, and is {:?}",
            status.state
        );
    }
    if status.state != State::Cancelled {
        return Ok(false);
    }
    let attempts = status.attempts.len();
    trial.cancelled.push(CancelledJob { id, attempts });
    Ok(true)
}

fn restart_daemon(daemon: &str, downtime: Duration) -> Result<bool> {
    let _turn = DAEMONS.lock().unwrap_or_else(PoisonError::into_inner);
    let seconds = downtime.as_secs();
    let restart = format!(
        "pid=$(cat {STATE}/run/{daemon}.pid)
         kill $pid
         while grep -qs '^State:.[^Z]' /proc/$pid/status; do sleep .1; done
         sleep {seconds}
         {daemon} >/dev/null 2>&1
         until scontrol ping | grep -q UP && sacctmgr -n list cluster; do sleep .2; done"
    );
    cluster::as_root("login", &restart)?;
    Ok(true)
}

/// Turns on an `action` of tests/faulty_disk.c for the run root. It hits if a file is opened there.
fn disturb_opens(trial: &Trial, action: &str, time: Duration) -> Result<bool> {
    trial.shell(&format!("rm -f struck; echo {action} /runs/ > fault"))?;
    std::thread::sleep(time);
    fs_err::remove_file(trial.home.join("fault"))?;
    Ok(trial.home.join("struck").exists())
}

/// Fills the worker's own small disk, and frees it again.
fn fill_disk(trial: &Trial) -> Result<bool> {
    let filler = trial.run_root.with_file_name("filler");
    let filled = write_until_error(&filler);
    std::thread::sleep(FULL_DISK_TIME);
    fs_err::remove_file(filler)?;
    Ok(filled.is_err())
}

fn write_until_error(path: &Path) -> io::Result<u64> {
    io::copy(&mut io::repeat(0), &mut File::create(path)?)
}
