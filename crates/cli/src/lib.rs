//! The programs of slurmline. Each has a module with its `Args` and its `run`.
//!
//! A program parses its arguments, calls a library crate and prints the result. What it decides is
//! in `slurmline_jobs`.

mod arguments;
pub mod cancel;
pub mod checkpoint;
pub mod clean;
mod columns;
mod describe;
pub mod dispatch;
pub mod env;
pub mod exit;
mod installed;
pub mod logs;
pub mod output;
mod pipe;
pub mod progress;
pub mod rehearse;
pub mod resume;
pub mod run;
mod selection;
mod settings;
pub mod snapshot;
pub mod stage;
pub mod status;
pub mod submit;
mod suite;
pub mod sweep;
mod timeline;
pub mod wait;

use std::process::ExitCode;

use anyhow::Result;
use clap::{Command, CommandFactory, Parser};

/// Parses the command line, runs a program and reports its error.
pub fn main<A: Parser>(run: fn(A) -> Result<ExitCode>) -> ExitCode {
    let command = A::command();
    let words = arguments::as_clap_takes_them(&command, std::env::args_os());
    exit::finish(words.and_then(|words| {
        let arguments = A::from_arg_matches(&command.get_matches_from(words));
        run(arguments.unwrap_or_else(|error| error.exit()))
    }))
}

/// Every program's command line, for man pages and the reference.
pub fn commands() -> Vec<Command> {
    let mut commands = suite::commands();
    commands.push(dispatch::Args::command());
    commands
}
