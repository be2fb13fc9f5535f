//! The work that a time limit makes a trainer do again, if the trainer cannot be warned.

use std::ffi::OsStr;
use std::path::PathBuf;

use anyhow::{Result, ensure};

use super::table::Row;
use crate::{journal, tools};

/// Each way to save, and the toy trainer's arguments for it. Every save takes [`SAVE_TIME`].
const LAYOUTS: [(&str, &str); 3] = [
    ("numbered saves", "--layout numbered --save-time 300"),
    ("saves in place", "--layout in-place --save-time 300"),
    (
        "two files per save",
        "--layout pair --save-time 100 --file-pause 100",
    ),
];
/// The milliseconds of a save, and of a step.
const SAVE_TIME: f64 = 300.0;
const STEP_TIME: f64 = 30.0;

const LIMIT_SECONDS: u32 = 24;
/// With the default warning, a trainer is killed after this share of its limit at the latest.
const DEADLINE_SHARE: f64 = 7.0 / 8.0;
/// How many whole save intervals come before that deadline.
const WHOLE_INTERVALS: f64 = 5.0;
/// How many jobs there are of each kind. Each meets the deadline at another point of an interval.
const PHASES: u32 = 8;
/// How many limits of each job are measured. The attempt after the last shows what that one cost.
const LIMITS_PER_JOB: usize = 4;

/// One job, with a home of its own.
struct Training {
    home: PathBuf,
    job: String,
    save_every: u32,
}

/// Prints a row for each way to save. All jobs run at once, so that a busy moment hits them alike.
pub fn measure(path: &OsStr) -> Result<()> {
    let homes = tempfile::tempdir()?;
    let mut rows = Vec::new();
    for (index, (name, arguments)) in LAYOUTS.into_iter().enumerate() {
        let mut never = Vec::new();
        let mut auto = Vec::new();
        for phase in 0..PHASES {
            for (mode, trainings) in [("never", &mut never), ("auto", &mut auto)] {
                let home = homes.path().join(format!("{index}-{mode}-{phase}"));
                trainings.push(Training::submit(home, path, mode, arguments, phase)?);
            }
        }
        rows.push((name, never, auto));
    }
    for (name, never, auto) in rows {
        Row {
            work: &format!("Work redone at a time limit, {name}"),
            baseline: &format!("`--stop-after-save never`, {}", describe(&never, path)?),
            slurmline: &describe(&auto, path)?,
            target: "5%",
            ..Row::default()
        }
        .print()?;
    }
    Ok(())
}

/// Waits for the trainings, and returns the mean and the worst of what their limits cost.
fn describe(trainings: &[Training], path: &OsStr) -> Result<String> {
    let mut percents = Vec::new();
    let mut ended_early = 0;
    for training in trainings {
        let own = training.percents_redone(path)?;
        if own.len() < LIMITS_PER_JOB {
            ended_early += 1;
        }
        percents.extend(own);
    }
    ensure!(!percents.is_empty(), "no job ran on after a time limit");

    let limits = percents.len();
    let mean = percents.iter().sum::<f64>() / limits as f64;
    let worst = percents.iter().copied().fold(0.0, f64::max);
    let mut text = format!("**{mean:.1}%** over {limits} limits, at worst {worst:.0}%");
    if ended_early > 0 {
        text += &format!("; **{ended_early} of {PHASES} jobs could not go on**");
    }
    Ok(text)
}

impl Training {
    fn submit(home: PathBuf, path: &OsStr, mode: &str, layout: &str, phase: u32) -> Result<Self> {
        // Limits are whole seconds, so the phase is set by the length of the interval.
        let deadline = f64::from(LIMIT_SECONDS) * DEADLINE_SHARE * 1000.0;
        let intervals = WHOLE_INTERVALS + (f64::from(phase) + 0.5) / f64::from(PHASES);
        let save_every = ((deadline / intervals - SAVE_TIME) / STEP_TIME).round() as u32;
        let submit = format!(
            "slurm-submit --backend local -t {LIMIT_SECONDS}s --max-timeouts {LIMITS_PER_JOB} \
             --stop-after-save {mode} --resume-arg=--resume={{checkpoint}} \
             -- toy_trainer --out {{run_dir}} --journal ~/journal.jsonl --steps 1000000 \
             --step-time {STEP_TIME} --save-every {save_every} {layout}"
        );
        let job = tools::read_at_home(&home, path, &submit)?;
        Ok(Self {
            home,
            job,
            save_every,
        })
    }

    /// Waits for the job, and returns the steps that each limit cost, in percent of an interval's.
    fn percents_redone(&self, path: &OsStr) -> Result<Vec<f64>> {
        // The job ends unfinished, when it has used its requeues.
        let wait = format!("slurm-wait {} || true", self.job);
        tools::read_at_home(&self.home, path, &wait)?;

        let logs = journal::read(&self.home.join("journal.jsonl"))?;
        let mut percents = Vec::new();
        for (_, steps) in journal::steps_redone(&logs) {
            percents.push(100.0 * steps as f64 / f64::from(self.save_every));
        }
        Ok(percents)
    }
}
