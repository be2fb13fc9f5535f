//! The demo: a real training on four ranks that hits its time limit, restarts and finishes.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Result, ensure};
use slurmline::output;

use crate::tools::{self, Profile};

/// The arguments of `cargo xtask demo`.
#[derive(clap::Args, Default)]
pub struct Args {
    /// Submit to the Slurm of this machine; its nodes must share the checkout's file system
    #[arg(long)]
    slurm: bool,
}

/// A shell with the programs that were just built, and with runs and an index of its own.
struct DemoShell {
    path: OsString,
    dir: PathBuf,
}

impl DemoShell {
    fn command(&self, line: &str) -> Command {
        let mut command = tools::bash(line);
        command
            .env("PATH", &self.path)
            .env("XDG_STATE_HOME", self.dir.join("state"))
            .current_dir(&self.dir);
        command
    }

    /// Prints a line after a prompt, and runs it.
    fn show(&self, line: &str) -> Result<()> {
        output::line(format!("$ {line}"))?;
        tools::run(&mut self.command(line))
    }
}

/// Builds the programs, trains, and shows the log and the status.
pub fn run(args: &Args) -> Result<()> {
    let programs = tools::build(Profile::Debug)?;
    let shell = DemoShell {
        path: tools::path_with(&programs)?,
        dir: tools::target().join("demo"),
    };
    fs_err::create_dir_all(&shell.dir)?;

    // Slurm's shortest limit is a minute.
    let training = if args.slurm {
        training_line("--backend slurm -t 1 --warn 45s", 100)
    } else {
        training_line("--backend local -t 5s --warn 2s", 20)
    };
    shell.show(&training)?;
    shell.show("slurm-logs last")?;
    shell.show("slurm-status last")?;

    let first_end = tools::read(&mut shell.command("slurm-status last --get attempts.0.end"))?;
    ensure!(first_end == "timeout", "the training met no time limit");
    Ok(())
}

fn training_line(options: &str, step_milliseconds: u32) -> String {
    let parts = [
        &format!("slurm-submit {options} -N 2 --ntasks-per-node 2 --run-dir runs/%j"),
        "--resume-arg=--resume={checkpoint}",
        &format!(
            "-- toy_trainer --out {{run_dir}} --handler --steps 200 --save-every 40 \
             --step-time {step_milliseconds} | slurm-wait"
        ),
    ];
    parts.join(" \\\n    ")
}
