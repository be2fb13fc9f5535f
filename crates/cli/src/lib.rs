//! The programs of slurmline: each module has one program's `Args` and its `run`.
//!
//! They parse, call and print. What they decide is in the crates below.

pub mod cancel;
pub mod checkpoint;
pub mod dispatch;
pub mod env;
pub mod logs;
mod pipe;
pub mod resume;
pub mod run;
mod selection;
mod settings;
pub mod snapshot;
pub mod stage;
pub mod status;
pub mod submit;
pub mod sweep;
pub mod wait;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::{Command, CommandFactory, Parser};

/// Parses the command line, runs a program and reports its error.
pub fn main<A: Parser>(run: fn(A) -> Result<ExitCode>) -> ExitCode {
    slurmline_core::error::finish(run(A::parse()))
}

/// Every program's command line, for completions, man pages and the reference.
pub fn commands() -> Vec<Command> {
    vec![
        submit::Args::command(),
        resume::Args::command(),
        snapshot::Args::command(),
        sweep::Args::command(),
        status::Args::command(),
        logs::Args::command(),
        wait::Args::command(),
        cancel::Args::command(),
        checkpoint::Args::command(),
        stage::Args::command(),
        env::Args::command(),
        run::Args::command(),
        dispatch::Args::command(),
    ]
}

/// The program called `name`: the one beside this one, so that a suite stays together, else one on `PATH`.
fn find_program(name: &str) -> Option<PathBuf> {
    let beside = std::env::current_exe()
        .ok()
        .map(|own| own.with_file_name(name));
    beside
        .and_then(|path| which::which(path).ok())
        .or_else(|| which::which(name).ok())
}
