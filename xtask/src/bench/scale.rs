//! Work that must not grow with a directory, a queue or a job: finding, waiting and stopping.

use anyhow::{Result, ensure};
use slurmline_core::clock;

use super::shell::{CANCEL_ALL, shell, write_script};
use super::table::Row;
use super::timing::{Samples, count_system_calls};

const RANKS: u32 = 1000;
const SHAPE: &str = "-N 2 --ntasks-per-node 500";
const ROUNDS: usize = 3;

/// Prints a row for each.
pub fn measure() -> Result<()> {
    finding()?;
    waiting()?;
    stopping()
}

fn finding() -> Result<()> {
    let mut counts = Vec::new();
    for (place, dir) in [("beside it", "found"), ("in `cache/`", "found/cache")] {
        let found = shell(&format!(
            "rm -rf found; mkdir -p {dir}
             echo weights > found/checkpoint.pt
             seq -f {dir}/%05g.pt 50000 | xargs touch
             slurm-checkpoint found"
        ))?;
        ensure!(found.ends_with("checkpoint.pt"), "it found {found}");
        let calls = system_calls("slurm-checkpoint found")?;
        counts.push(format!("**{calls} system calls** {place}"));
    }
    Row {
        work: "Find the checkpoint, with 50,000 `.pt` data files",
        slurmline: &counts.join("; "),
        target: "2,000",
        ..Row::default()
    }
    .print()
}

fn waiting() -> Result<()> {
    let few = calls_per_second_of_wait(100)?;
    let many = calls_per_second_of_wait(10_000)?;
    Row {
        work: "`slurm-wait` on 10,000 pending jobs",
        baseline: &format!("our own 100, {few} system calls a second"),
        slurmline: &format!("**{many} system calls a second**"),
        target: "no growth",
        ..Row::default()
    }
    .print()
}

/// The difference between a long wait and a short one leaves out the first look at each job.
fn calls_per_second_of_wait(jobs: u32) -> Result<u64> {
    const SHORT: u64 = 5;
    const LONG: u64 = 25;
    shell(&format!(
        "slurm-sweep n=1..{jobs} -- true {{n}} | slurm-submit --hold > ids"
    ))?;
    let wait = |seconds| {
        system_calls(&format!(
            "slurm-wait --timeout {seconds}s < ids || [ $? = 124 ]"
        ))
    };
    let (long, short) = (wait(LONG)?, wait(SHORT)?);
    ensure!(long > short, "a longer wait made no more calls");
    shell(CANCEL_ALL)?;
    Ok((long - short) / (LONG - SHORT))
}

/// The calls of a program's own threads. Those of Slurm's programs do not count.
fn system_calls(line: &str) -> Result<u64> {
    count_system_calls("-b execve", line)
}

fn stopping() -> Result<()> {
    let notes_a_signal = "trap 'echo $EPOCHREALTIME >> told; kill $!; exit' USR1 TERM
                          sleep 600 &
                          echo >> ready
                          wait";
    write_script("listens", "/bin/bash", notes_a_signal)?;
    let plain = format!("sbatch --parsable -o /dev/null {SHAPE} --wrap 'srun ./listens'");
    let ours = format!("slurm-submit {SHAPE} -- ./listens");
    let mut times = [const { Vec::new() }; 3];
    for _ in 0..ROUNDS {
        times[0].push(time_to_tell_all(&plain, "scancel")?);
        times[1].push(time_to_tell_all(&ours, "slurm-cancel --save")?);
        times[2].push(time_to_tell_all(&ours, "slurm-cancel")?);
    }
    let [scancel, warn, cancel] = times.map(|times| Samples::new(times).describe());
    Row {
        work: "Warn 1,000 ranks; cancel them",
        baseline: &format!("`scancel`, {scancel}"),
        slurmline: &format!("**{warn}**; **{cancel}**"),
        target: "1 s",
        ..Row::default()
    }
    .print()
}

/// The milliseconds from the start of `stop` until the last rank's handler runs.
fn time_to_tell_all(submit: &str, stop: &str) -> Result<f64> {
    let until_all_are_in = |file| {
        format!("until (($(wc -l < {file}) >= {RANKS})); do ((SECONDS < 180)); sleep 1; done")
    };
    let job = shell(&format!(
        ": > ready; : > told
         {submit}
         {}
         sleep 3",
        until_all_are_in("ready")
    ))?;
    let started = clock::now();
    let last = shell(&format!(
        "{stop} {job} >/dev/null
         {}
         sort -n told | tail -1",
        until_all_are_in("told")
    ))?;
    shell(CANCEL_ALL)?;
    Ok((last.parse::<f64>()? - started) * 1000.0)
}
