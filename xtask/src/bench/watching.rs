//! The CPU time that a wrapper takes while its trainer writes and reads many data files.

use std::ffi::OsStr;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use procfs::process::Process;

use super::table::Row;
use crate::processes::{self, Role};
use crate::{journal, tools};

/// The steps that are measured. They come after a few in which the wrapper settles.
const STEPS: u64 = 1000;
const FIRST_STEP: u64 = 50;

const POLL_INTERVAL: Duration = Duration::from_millis(50);
const GIVE_UP_AFTER: Duration = Duration::from_secs(150);

/// Prints a row for data files in a directory of their own, and one for files beside the
/// checkpoints, where no watcher can avoid their events.
pub fn measure(path: &OsStr) -> Result<()> {
    let baseline = format!("no data files, {}", cost(path, 0, ".")?);
    for (place, dir) in [("in `cache/`", "cache"), ("beside the checkpoints", ".")] {
        let some = cost(path, 10_000, dir)?;
        let many = cost(path, 100_000, dir)?;
        Row {
            work: &format!("A wrapper's CPU time, data files {place}"),
            baseline: &baseline,
            slurmline: &format!("10,000 files, {some}; 100,000 files, {many}"),
            target: "no growth",
            ..Row::default()
        }
        .print()?;
    }
    Ok(())
}

/// Trains one rank that writes and reads so many `files` in `dir`, and describes what that cost.
fn cost(path: &OsStr, files: u64, dir: &str) -> Result<String> {
    // On a disk, removing so many files takes several times as long as the measurement.
    let home = tempfile::tempdir_in("/dev/shm")?;
    let home = home.path();
    let files_per_step = files / STEPS;
    let submit = format!(
        "slurm-submit --backend local -t 10 \
         -- toy_trainer --out {{run_dir}} --journal ~/journal.jsonl --steps 1000000 \
         --step-time 10 --save-every 200 --layout in-place \
         --cache-files {files_per_step} --cache-dir {dir}"
    );
    let job = tools::read_at_home(home, path, &submit)?;
    let cost = cost_of_steps(home);
    let cancel = format!("slurm-cancel {job}; slurm-wait {job} || true");
    tools::read_at_home(home, path, &cancel)?;
    cost
}

fn cost_of_steps(home: &Path) -> Result<String> {
    wait_for_step(home, FIRST_STEP)?;
    let wrappers = processes::find(home, Role::Wrapper)?;
    let wrapper = Process::new(*wrappers.first().context("the job has no wrapper")?)?;
    let before = cpu_seconds(&wrapper)?;
    let started = Instant::now();

    wait_for_step(home, FIRST_STEP + STEPS)?;
    let used = cpu_seconds(&wrapper)? - before;
    let seconds = started.elapsed().as_secs_f64();
    Ok(format!(
        "**{:.1} ms** in {seconds:.0} s ({:.3}% of a core)",
        1000.0 * used,
        100.0 * used / seconds
    ))
}

fn wait_for_step(home: &Path, step: u64) -> Result<()> {
    let started = Instant::now();
    loop {
        let logs = journal::read(&home.join("journal.jsonl"))?;
        if logs.iter().any(|log| log.highest_step() >= step) {
            return Ok(());
        }
        ensure!(
            started.elapsed() < GIVE_UP_AFTER,
            "the trainer did not reach step {step}"
        );
        std::thread::sleep(POLL_INTERVAL);
    }
}

/// The CPU time of all threads of a process so far.
fn cpu_seconds(process: &Process) -> Result<f64> {
    let mut nanoseconds = 0;
    for thread in process.tasks()?.flatten() {
        // A thread may end while the others are read.
        nanoseconds += thread.schedstat().map_or(0, |it| it.sum_exec_runtime);
    }
    // That sum is exact but lacks the threads that have ended. This one has them, in whole ticks.
    let stat = process.stat()?;
    let in_ticks = (stat.utime + stat.stime) as f64 / procfs::ticks_per_second() as f64;
    Ok(in_ticks.max(nanoseconds as f64 / 1e9))
}
