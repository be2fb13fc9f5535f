//! The demo: a real training on four ranks that hits its time limit, restarts and finishes.

use anyhow::{Result, ensure};
use slurmline_core::output;

use crate::tools;

#[derive(clap::Args, Default)]
pub struct Args {
    /// Submit to the Slurm of this machine; the checkout must be on a file system that its nodes share
    #[arg(long)]
    slurm: bool,
}

pub fn run(args: &Args) -> Result<()> {
    let (path, dir) = (
        tools::path_with(&tools::build(false)?)?,
        tools::target().join("demo"),
    );
    fs_err::create_dir_all(&dir)?;
    // Slurm's shortest limit is a minute.
    let (place, step_time) = if args.slurm {
        ("--backend slurm -t 1 --warn 45s", 100)
    } else {
        ("--backend local -t 5s --warn 2s", 20)
    };
    let pipeline = format!(
        "slurm-submit {place} -N 2 --ntasks-per-node 2 --run-dir runs/%j \\\n    --resume-arg=--resume={{checkpoint}} \\\n    \
         -- toy_trainer --out {{run_dir}} --handler --steps 200 --save-every 40 --step-time {step_time} | slurm-wait"
    );
    let shell = |line: &str| {
        let mut command = tools::bash(line);
        command
            .env("PATH", &path)
            .env("XDG_STATE_HOME", dir.join("state"))
            .current_dir(&dir);
        command
    };
    for line in [&pipeline, "slurm-logs last", "slurm-status last"] {
        output::line(format!("$ {line}"))?;
        tools::run(&mut shell(line))?;
    }
    ensure!(
        tools::read(&mut shell("slurm-status last --get attempts.0.end"))? == "timeout",
        "the training met no time limit"
    );
    Ok(())
}
