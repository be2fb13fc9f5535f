//! What has to be true of a training, whatever was done to it.

use anyhow::{Result, ensure};
use serde_json::Value;
use slurmline_core::run::Run;

use super::fault::Fault;
use super::progress::{self, Saves};
use super::status::{State, Status};
use super::trial::Trial;
use super::{causes, observed};
use crate::cluster;
use crate::processes::{self, Role};

/// Checks all that has happened up to the end of the latest job, whose status this is.
///
/// Returns what the next job can resume from.
pub fn check_ended_job(trial: &mut Trial, status: Status) -> Result<Saves> {
    let job = trial.job().to_owned();
    trial.statuses.insert(job.clone(), status);
    let status = &trial.statuses[&job];
    let evidence = trial.evidence()?;

    let saves = Saves::check_starts(&evidence)?;
    causes::check_job(trial, &evidence, &saves, status)?;
    causes::check_attempts(trial, &evidence, status)?;
    progress::check_one_writer(&evidence)?;
    progress::check_warnings(&evidence)?;
    observed::check(&evidence)?;
    Ok(saves)
}

/// Makes all the checks of a trial whose latest job has finished.
pub fn check_finished_trial(trial: &mut Trial, expected_weights: &[u8]) -> Result<()> {
    ensure!(
        trial.final_weights()? == expected_weights,
        "the final weights differ from an undisturbed training's"
    );
    trial.wait_for("its processes to end", |trial| {
        Ok(processes::find(&trial.home, Role::Any)?.is_empty())
    })?;
    check_cancelled_jobs(trial)?;
    if trial.on_cluster() {
        check_slurms_view(trial)?;
    }
    for job in &trial.jobs {
        check_job(trial, job)?;
    }
    check_nothing_is_left(trial)
}

/// The faults, the journal, the status and the batch logs of a trial that failed a check.
///
/// It also cancels the trial's jobs, since the worker's next trial needs their disk.
pub fn collect_evidence_and_cancel(trial: &Trial) -> String {
    let run_root = trial.true_run_root.display();
    let jobs = trial.jobs.join(" ");
    let script = format!(
        "set +e
         exec 2>&1
         for job in {jobs}; do slurm-status $job; done
         tail -n 25 {run_root}/.slurmline/*/batch.log
         slurm-cancel {jobs}
         true"
    );
    let mut lines = Vec::new();
    for strike in &trial.strikes {
        lines.push(format!("{strike:?}"));
    }
    for log in trial.journal().unwrap_or_default() {
        lines.push(log.describe());
    }
    lines.push(trial.shell(&script).unwrap_or_default());
    lines.join("\n")
}

fn check_cancelled_jobs(trial: &Trial) -> Result<()> {
    for job in &trial.cancelled {
        let status = trial.status(&job.id)?;
        let is_unchanged =
            status.state == State::Cancelled && status.attempts.len() == job.attempts;
        ensure!(is_unchanged, "cancelled job {} came back", job.id);
    }
    Ok(())
}

/// Only the latest job is finished, and every job's files can be read.
fn check_job(trial: &Trial, job: &str) -> Result<()> {
    let state = trial.status(job)?.state;
    let is_latest = job == trial.job();
    ensure!(
        (state == State::Finished) == is_latest,
        "job {job} is {state:?}"
    );

    let run_dir = trial.true_run_root.join(job);
    ensure!(Run::open(&run_dir)?.is_some(), "job {job} has no record");
    if trial.faults().contains(&Fault::FullDisk) {
        return Ok(());
    }
    // A job that never started an attempt may have no history.
    let history = std::fs::read_to_string(run_dir.join("slurmline/history.jsonl"));
    for line in history.unwrap_or_default().lines() {
        let is_complete = serde_json::from_str::<Value>(line).is_ok();
        ensure!(
            is_complete,
            "the history of job {job} has an incomplete line"
        );
    }
    Ok(())
}

/// Slurm has each job once, and calls only the finished one COMPLETED.
fn check_slurms_view(trial: &mut Trial) -> Result<()> {
    trial.wait_for("Slurm to be done with it", |trial| {
        let live_states = ["COMPLETING", "RUNNING", "PENDING"];
        let jobs = trial.slurm_jobs()?;
        Ok(!jobs
            .iter()
            .any(|(_, state)| live_states.contains(&state.as_str())))
    })?;
    let jobs = trial.slurm_jobs()?;
    let successors = jobs.iter().filter(|(id, _)| !trial.jobs.contains(id));
    let restarts = trial.statuses.values().map(Status::restarts).sum();
    ensure!(
        successors.count() <= if trial.setting.resubmits { restarts } else { 0 },
        "some of these jobs are duplicates: {jobs:?}"
    );
    ensure!(
        jobs.last().is_some_and(|(_, state)| state == "COMPLETED"),
        "Slurm does not call the finished job COMPLETED: {jobs:?}"
    );
    for (job, state) in jobs.iter().rev().skip(1) {
        ensure!(
            state != "COMPLETED",
            "Slurm calls the unfinished job {job} COMPLETED"
        );
    }
    Ok(())
}

/// After one more job on every node, no staged copy or rendezvous file is left.
fn check_nothing_is_left(trial: &Trial) -> Result<()> {
    let partition = if trial.on_cluster() {
        format!("-p {}", trial.setting.partition())
    } else {
        String::new()
    };
    let options = trial.common_options();
    let job =
        trial.shell_with_retries(&format!("slurm-submit {partition} -N 3 {options} -- true"))?;
    trial.shell(&format!("slurm-wait {job}"))?;

    let stage_dir = trial.stage_dir.display();
    let list_staged = format!("find {stage_dir} -mindepth 2 2>/dev/null || true");
    let mut staged = String::new();
    if trial.on_cluster() {
        for node in trial.setting.nodes() {
            staged += &cluster::as_root(node, &list_staged)?;
        }
    } else {
        staged = trial.shell(&list_staged)?;
    }
    ensure!(staged.is_empty(), "staged data is left: {staged}");

    let run_root = trial.true_run_root.display();
    let rendezvous = trial.shell(&format!("ls {run_root}/.slurmline/rendezvous"))?;
    ensure!(
        rendezvous.is_empty(),
        "rendezvous files are left: {rendezvous}"
    );
    Ok(())
}
