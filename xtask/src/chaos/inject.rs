//! Making each fault happen.
//!
//! A function that returns a `bool` tells whether its fault hit. One misses when, for example, its
//! target has just ended.

use std::fs::File;
use std::io;
use std::path::Path;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};

use super::fault::Fault;
use super::processes::{self, Role};
use super::status::{End, State, Status};
use super::trial::{CancelledJob, Trial};
use crate::cluster::{self, STATE};

const CONTROLLER_DOWNTIME: Duration = Duration::from_secs(2);
const ACCOUNTING_DOWNTIME: Duration = Duration::from_secs(6);
const FULL_DISK_TIME: Duration = Duration::from_secs(3);

/// The toy trainer writes a header, pauses, and then writes this many bytes of weights. Its header
/// is shorter, so a smaller checkpoint is incomplete.
const BYTES_OF_WEIGHTS: u64 = 192;
const LOOKS_FOR_A_SAVE: u32 = 600;
const PAUSE_BETWEEN_LOOKS: Duration = Duration::from_millis(5);

/// Held while a daemon is down.
static DAEMONS: Mutex<()> = Mutex::new(());

/// Aims a fault at the trial's latest job, and returns whether it hit.
pub fn try_fault(trial: &mut Trial, fault: Fault) -> Result<bool> {
    // Attempts count from 0, so this is also the number of the one that runs.
    let attempt = trial.status(trial.job())?.ended_attempts();
    match fault {
        Fault::TimeLimit if trial.on_cluster() => shorten_time_limit(trial, attempt),
        Fault::TimeLimit => Ok(wait_for_end(trial, attempt)? == Some(End::Timeout)),
        Fault::Preemption => preempt(trial, attempt),
        Fault::NodeDown => set_third_node_down(trial, attempt),
        Fault::RankKilled => kill_one(trial, Role::Trainer),
        Fault::WrapperKilled => kill_one(trial, Role::Wrapper),
        Fault::SupervisorKilled => kill_one(trial, Role::Supervisor),
        Fault::KilledMidSave => kill_trainers_mid_save(trial),
        Fault::Cancel => cancel(trial),
        Fault::ControllerRestart => restart_daemon("slurmctld", CONTROLLER_DOWNTIME),
        Fault::AccountingStopped => restart_daemon("slurmdbd", ACCOUNTING_DOWNTIME),
        Fault::FullDisk => fill_disk(trial),
        Fault::SubmitterKilled => bail!("a submitter can be killed only while it submits"),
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

    let job = trial.shell("cat queued")?;
    if job.is_empty() {
        return Ok(None);
    }
    trial.wait_for("the killed submitter's job to start", |trial| {
        Ok(trial.run_root.join(&job).exists())
    })?;
    Ok(Some(job))
}

/// Waits until this attempt of the latest job has ended, and returns how.
fn wait_for_end(trial: &mut Trial, attempt: usize) -> Result<Option<End>> {
    trial.wait_for("the attempt to end", |trial| {
        Ok(trial.status(trial.job())?.ended_attempts() > attempt)
    })?;
    let status = trial.status(trial.job())?;
    Ok(status.attempts.get(attempt).and_then(|attempt| attempt.end))
}

fn shorten_time_limit(trial: &mut Trial, attempt: usize) -> Result<bool> {
    let job = trial.job().to_owned();
    // The signal makes the supervisor look at the limit again.
    let shortened = trial.shell(&format!(
        "scontrol update job {job} TimeLimit=1; scancel --batch --signal USR1 {job}"
    ));
    let has_hit = shortened.is_ok() && wait_for_end(trial, attempt)? == Some(End::Timeout);
    // This fails if the job has ended, and then it needs no time.
    let _ = cluster::as_root("login", &format!("scontrol update job {job} TimeLimit=10"));
    Ok(has_hit)
}

fn preempt(trial: &mut Trial, attempt: usize) -> Result<bool> {
    let token = trial.token.context("this trial cannot be preempted")?;
    trial.shell_with_retries(&format!(
        "sbatch -o /dev/null -p urgent -w n1 --gres {token}:1 --wrap true"
    ))?;
    Ok(wait_for_end(trial, attempt)? == Some(End::Preempted))
}

fn set_third_node_down(trial: &mut Trial, attempt: usize) -> Result<bool> {
    let down_and_back = "scontrol update node=n3 state=down reason=chaos || exit
                         scontrol update node=n3 state=resume || true";
    if cluster::as_root("login", down_and_back).is_err() {
        return Ok(false);
    }
    Ok(wait_for_end(trial, attempt)? == Some(End::NodeFailure))
}

fn kill_one(trial: &mut Trial, role: Role) -> Result<bool> {
    let candidates = processes::find(&trial.home, role)?;
    match trial.random.choice(candidates) {
        Some(pid) => Ok(processes::kill(pid)),
        None => Ok(false),
    }
}

fn kill_trainers_mid_save(trial: &Trial) -> Result<bool> {
    for _ in 0..LOOKS_FOR_A_SAVE {
        std::thread::sleep(PAUSE_BETWEEN_LOOKS);
        if has_incomplete_checkpoint(&trial.run_dir()) {
            let mut has_hit = false;
            for pid in processes::find(&trial.home, Role::Trainer)? {
                has_hit |= processes::kill(pid);
            }
            return Ok(has_hit);
        }
    }
    Ok(false)
}

fn has_incomplete_checkpoint(run_dir: &Path) -> bool {
    let Ok(entries) = std::fs::read_dir(run_dir) else {
        return false;
    };
    for entry in entries.flatten() {
        let is_checkpoint = entry.file_name().to_string_lossy().starts_with("step_");
        if is_checkpoint
            && entry
                .metadata()
                .is_ok_and(|file| file.len() < BYTES_OF_WEIGHTS)
        {
            return true;
        }
    }
    false
}

fn cancel(trial: &mut Trial) -> Result<bool> {
    let id = trial.job().to_owned();
    let program = if trial.on_cluster() && trial.random.bool() {
        "scancel"
    } else {
        "slurm-cancel"
    };
    trial.shell_with_retries(&format!("{program} {id}"))?;
    let record = trial.shell(&format!("slurm-wait {id} --json || true"))?;
    let status: Status = serde_json::from_str(&record)?;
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
