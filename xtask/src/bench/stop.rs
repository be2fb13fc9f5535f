//! How soon a job gives its nodes back, after a crash and after a save.

use std::time::Duration;

use anyhow::Result;
use slurmline_core::clock;

use super::shell::{CANCEL_ALL, shell, write_script};
use super::submitit;
use super::table::Row;
use super::timing::Samples;

const ROUNDS: usize = 7;
const GIVE_UP_AFTER_SECONDS: f64 = 30.0;
const POLL_INTERVAL: Duration = Duration::from_millis(10);

/// Shell lines with which a trainer starts the clock: they write the time into the file `mark`.
const WRITE_MARK: &str = "date +%s.%N > mark.tmp; mv mark.tmp mark";

/// Tells whether what is being waited for has happened.
type Condition = fn() -> Result<bool>;

/// Prints the rows for a crash and for a requeue.
pub fn measure() -> Result<()> {
    after_a_crash()?;
    after_a_save()
}

fn after_a_crash() -> Result<()> {
    let rank_1_dies = format!(
        "[ $SLURM_PROCID = 0 ] && exec sleep 600
         sleep 1
         {WRITE_MARK}
         exit 1"
    );
    write_script("dies", "/bin/bash", &rank_1_dies)?;
    let theirs = submitit::command("run 2 true ./dies");
    let [ours, theirs] =
        samples_since_mark(["slurm-submit -N 2 -- ./dies", &theirs], queue_is_empty)?;
    Row {
        work: "A rank dies, until the nodes are free",
        slurmline: &format!("**{}**", ours.describe()),
        target: "3 s",
        submitit: &theirs.describe(),
        ..Row::default()
    }
    .print()
}

fn after_a_save() -> Result<()> {
    let rank_1_saves_last = format!(
        "trap 'if [ $RANK != 0 ]; then sleep 1; {WRITE_MARK}; fi; exit' USR1
         while :; do sleep .1; done"
    );
    write_script("saves", "/bin/bash", &rank_1_saves_last)?;
    let submit = "slurm-submit -N 2 -t 1 --warn 58s --max-timeouts 1 -- ./saves";
    let [ours] = samples_since_mark([submit], job_is_requeued)?;
    Row {
        work: "Last rank has saved, until the requeue",
        slurmline: &format!("**{}**", ours.describe()),
        target: "1 s",
        ..Row::default()
    }
    .print()
}

fn queue_is_empty() -> Result<bool> {
    Ok(shell("squeue --me -h")?.is_empty())
}

fn job_is_requeued() -> Result<bool> {
    Ok(shell("squeue --me -h -O RestartCnt")? == "1")
}

/// Several rounds of [`time_since_mark`], in turns. One that was given up counts as endless.
fn samples_since_mark<const N: usize>(
    submits: [&str; N],
    has_happened: Condition,
) -> Result<[Samples; N]> {
    let mut times = [const { Vec::new() }; N];
    for _ in 0..ROUNDS {
        for (submit, times) in submits.iter().zip(&mut times) {
            times.push(time_since_mark(submit, has_happened)?.unwrap_or(f64::INFINITY));
        }
    }
    Ok(times.map(Samples::new))
}

/// Submits a job, and returns the milliseconds from its mark until the condition holds.
/// `None` if that takes too long.
fn time_since_mark(submit: &str, has_happened: Condition) -> Result<Option<f64>> {
    let mark = shell(&format!(
        "rm -f mark
         {submit} >/dev/null
         until [ -e mark ]; do sleep .02; done
         cat mark"
    ))?;
    let mark: f64 = mark.parse()?;
    while !has_happened()? && clock::now() < mark + GIVE_UP_AFTER_SECONDS {
        std::thread::sleep(POLL_INTERVAL);
    }
    let seconds = clock::now() - mark;
    shell(CANCEL_ALL)?;
    if seconds < GIVE_UP_AFTER_SECONDS {
        Ok(Some(seconds * 1000.0))
    } else {
        Ok(None)
    }
}
