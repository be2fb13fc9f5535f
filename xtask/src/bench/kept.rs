//! The work that is kept: one trainer through time limits and preemptions, under three launchers.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use slurmline_core::clock;

use super::picture::{self, Curve};
use super::shell::{shell, write_script};
use super::submitit;
use super::table::Row;

use crate::journal::{self, AttemptLog, Event};

/// The picture, in the home of the cluster's user and then in `docs`.
pub const PICTURE: &str = "work-kept.svg";

/// Each kind of trainer, and the toy trainer's arguments for it.
const TRAINERS: [(&str, &str); 3] = [
    ("numbered saves", "--layout numbered"),
    ("saves in place", "--layout in-place"),
    ("a handler", "--layout numbered --handler --handler-on TERM"),
];
const STEPS: u64 = 3000;
/// The steps between two saves, for each run. They differ, also between the kinds of trainer, so
/// that interruptions come at all points of an interval.
const INTERVALS: [u64; 8] = [162, 172, 182, 192, 202, 212, 222, 232];
/// When an urgent job takes all nodes, from the first start.
const PREEMPTIONS: [Duration; 2] = [Duration::from_secs(50), Duration::from_secs(220)];

/// An attempt that ends within this many seconds of one was ended by it.
const PREEMPTION_TIME: f64 = 5.0;

/// The trainer resumes from its newest checkpoint by itself, so every launcher runs the same line.
const TRAIN: &str = r#"
    export RANK=0 WORLD_SIZE=1 MASTER_ADDR=localhost MASTER_PORT=0
    export SLURMLINE_ATTEMPT=${SLURMLINE_ATTEMPT:-${SLURM_RESTART_COUNT:-0}}
    mkdir -p "$1"
    newest=$(ls -v "$1"/{step_*.safetensors,checkpoint.pt} 2>/dev/null | tail -1)
    exec toy_trainer --out "$1" --journal "$1.jsonl" ${newest:+--resume "$newest"} "${@:2}""#;

/// The usual script: pass Slurm's signals on, let the trainer save if it can, and requeue.
const REQUEUEING_SCRIPT: &str = r#"
    trap 'kill -USR1 $!; wait; scontrol requeue $SLURM_JOB_ID' USR1
    trap 'kill -TERM $!; wait' TERM
    "$@" &
    wait $!"#;

#[derive(Clone, Copy)]
enum Launcher {
    Sbatch,
    Slurmline,
    Submitit,
}

/// What the journal of one run says.
struct Training(Vec<AttemptLog>);

/// Prints a row for each kind of trainer, and draws the picture. All the runs go side by side.
pub fn measure() -> Result<()> {
    write_script("train", "/bin/bash", TRAIN)?;
    write_script("requeueing.sh", "/bin/bash", REQUEUEING_SCRIPT)?;
    for (trainer, (_, arguments)) in TRAINERS.iter().enumerate() {
        for (run, interval) in INTERVALS.iter().enumerate() {
            let interval = interval + 3 * trainer as u64;
            let arguments = format!(
                "--steps {STEPS} --step-time 100 --save-every {interval} --save-time 1000 {arguments}"
            );
            for launcher in Launcher::ALL {
                shell(&launcher.submit_held(&launcher.dir(trainer, run), &arguments))?;
            }
        }
    }
    let preemptions = run_with_preemptions()?;

    for (trainer, (name, _)) in TRAINERS.iter().enumerate() {
        let describe = |launcher| describe(launcher, trainer, &preemptions);
        Row {
            work: &format!("Work kept, {name}"),
            baseline: &format!("`sbatch`, {}", describe(Launcher::Sbatch)?),
            slurmline: &describe(Launcher::Slurmline)?,
            target: "none lost",
            submitit: &describe(Launcher::Submitit)?,
        }
        .print()?;
    }
    draw()
}

/// Returns the times of the preemptions.
fn run_with_preemptions() -> Result<Vec<f64>> {
    shell("squeue --me -h -o %i | xargs scontrol release")?;
    let started = Instant::now();
    let mut times = Vec::new();
    for time in PREEMPTIONS {
        std::thread::sleep(time.saturating_sub(started.elapsed()));
        let running = shell("squeue --me -h -t running")?;
        ensure!(!running.is_empty(), "there is no job to preempt");
        times.push(clock::now());
        shell("sbatch -o /dev/null -p urgent -N 2 --exclusive --wrap true")?;
    }
    let left = shell(
        r#"while [ -n "$(squeue --me -h)" ] && ((SECONDS < 1200)); do sleep 5; done
           squeue --me -h"#,
    )?;
    ensure!(left.is_empty(), "these jobs do not end: {left}");
    Ok(times)
}

/// What a time limit and a preemption cost on average, and how many runs stopped short of their end.
fn describe(launcher: Launcher, trainer: usize, preemptions: &[f64]) -> Result<String> {
    let (mut at_limits, mut at_preemptions) = (Vec::new(), Vec::new());
    let mut lost = 0;
    for run in 0..INTERVALS.len() {
        let training = Training::read(&launcher.dir(trainer, run))?;
        for (log, steps) in journal::steps_redone(&training.0) {
            let (_, ended) = log.span();
            if preemptions
                .iter()
                .any(|time| (ended - time).abs() < PREEMPTION_TIME)
            {
                at_preemptions.push(steps);
            } else {
                at_limits.push(steps);
            }
        }
        lost += usize::from(!training.has_finished());
    }
    let mean = |steps: &[u64]| steps.iter().sum::<u64>() as f64 / steps.len() as f64;
    Ok(format!(
        "steps redone: **{:.0}** at each of {} limits, **{:.0}** at each of {} preemptions; \
         **{lost} of {} runs lost**",
        mean(&at_limits),
        at_limits.len(),
        mean(&at_preemptions),
        at_preemptions.len(),
        INTERVALS.len()
    ))
}

/// Draws the first run with numbered saves that no launcher lost, since a loss is mostly chance.
fn draw() -> Result<()> {
    for run in 0..INTERVALS.len() {
        let mut curves = Vec::new();
        for launcher in Launcher::ALL {
            let training = Training::read(&launcher.dir(0, run))?;
            if training.has_finished() {
                curves.push(Curve {
                    label: format!(
                        "{}: {} steps redone",
                        launcher.name(),
                        training.steps_redone()
                    ),
                    points: training.progress(),
                });
            }
        }
        if curves.len() == Launcher::ALL.len() {
            return Ok(fs_err::write(PICTURE, picture::draw(&curves))?);
        }
    }
    bail!("there is no run to draw, since each was lost by some launcher")
}

impl Launcher {
    const ALL: [Self; 3] = [Self::Sbatch, Self::Submitit, Self::Slurmline];

    fn name(self) -> &'static str {
        match self {
            Self::Sbatch => "sbatch",
            Self::Slurmline => "slurmline",
            Self::Submitit => "submitit",
        }
    }

    fn dir(self, trainer: usize, run: usize) -> PathBuf {
        crate::cluster::home().join(format!("kept/{}-{trainer}-{run}", self.name()))
    }

    /// Each has two minutes at a time, and asks for a warning 30 s before their end. Slurm sends its
    /// own, which the other two launchers rely on, up to 30 s earlier than that.
    fn submit_held(self, dir: &Path, arguments: &str) -> String {
        let dir = dir.display();
        let command = format!("./train {dir} {arguments}");
        match self {
            Self::Sbatch => format!(
                "sbatch --hold -p scavenge -t 2 --requeue --signal B:USR1@30 -o /dev/null \
                 requeueing.sh {command}"
            ),
            Self::Slurmline => {
                format!("slurm-submit --hold -p scavenge -t 2 --run-dir {dir} -- {command}")
            }
            Self::Submitit => submitit::command(&format!("train {command}")),
        }
    }
}

impl Training {
    fn read(dir: &Path) -> Result<Self> {
        let logs = journal::read(&dir.with_extension("jsonl"))?;
        ensure!(!logs.is_empty(), "{} never trained", dir.display());
        Ok(Self(logs))
    }

    fn has_finished(&self) -> bool {
        self.0.iter().any(|log| log.has(Event::Done))
    }

    fn steps_redone(&self) -> u64 {
        journal::steps_redone(&self.0).iter().map(|it| it.1).sum()
    }

    /// The step that it was at, by the seconds from its first start.
    fn progress(&self) -> Vec<(f64, u64)> {
        let (began, _) = self.0[0].span();
        let mut points = Vec::new();
        for log in &self.0 {
            let Some(start) = log.last(Event::Start) else {
                continue;
            };
            // What the attempt before did not save was lost when that one ended.
            if let Some(&(ended, _)) = points.last() {
                points.push((ended, start.step));
            }
            points.push((start.time - began, start.step));
            let saves = log.all(Event::Saved).chain(log.entries.last());
            points.extend(saves.map(|entry| (entry.time - began, entry.step)));
        }
        points
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::journal::tests::journal_text;

    #[test]
    fn progress_falls_back_to_the_last_save_at_an_interruption() {
        let text = journal_text("1 start 0, 3 saved 20, 4 step 27 | 9 start 20, 12 done 40");
        let training = Training(journal::parse(&text).unwrap());
        assert_eq!(
            training.progress(),
            [
                (0.0, 0),
                (2.0, 20),
                (3.0, 27),
                (3.0, 20),
                (8.0, 20),
                (11.0, 40)
            ]
        );
        assert_eq!(training.steps_redone(), 7);
        assert!(training.has_finished());
    }
}
