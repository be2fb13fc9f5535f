//! `cargo-slurm`: one name for the suite, and for others' `slurm-*` programs.

mod config;

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::process::{self, ExitCode};

use anyhow::{Context, Result};
use clap::{Command, CommandFactory};
use clap_complete::Shell;
use slurmline_core::{error, paths, text};

use crate::installed::{self, PROGRAM_PREFIX};
use crate::settings::Sources;
use crate::{output, suite};

/// Run slurm-X as `cargo slurm X`
#[derive(clap::Parser)]
#[command(
    name = "cargo-slurm",
    version,
    arg_required_else_help = true,
    disable_help_subcommand = true,
    after_help = "\
Any other COMMAND runs slurm-COMMAND, found beside this program or on PATH.

Example:
  cargo slurm submit --bin train -- --epochs 10"
)]
pub struct Args {
    /// List every command that is installed
    #[arg(long)]
    list: bool,
    #[command(subcommand)]
    command: Option<Subcommand>,
}

#[derive(clap::Subcommand)]
enum Subcommand {
    /// Print completions of all the programs for a shell
    Completions { shell: Shell },
    /// Show each setting that is in force here, and where it comes from
    Config(Sources),
    #[command(external_subcommand)]
    Other(Vec<OsString>),
}

/// Runs the program.
pub fn run(args: Args) -> Result<ExitCode> {
    match args.command {
        Some(Subcommand::Completions { shell }) => output::bytes(&completions(shell))?,
        Some(Subcommand::Config(sources)) => config::print(&sources)?,
        Some(Subcommand::Other(words)) => run_other(&words)?,
        None => list()?,
    }
    Ok(ExitCode::SUCCESS)
}

/// The script that completes every program's arguments in `shell`.
pub fn completions(shell: Shell) -> Vec<u8> {
    let mut commands = suite::commands();
    let mut own = Args::command();
    for command in &commands {
        own = own.subcommand(command.clone().name(short_name(command).to_owned()));
    }
    commands.push(own);

    let mut script = Vec::new();
    for mut command in commands {
        let name = command.get_name().to_owned();
        clap_complete::generate(shell, &mut command, name, &mut script);
    }
    script
}

/// What follows `cargo slurm` to run this command.
fn short_name(command: &Command) -> &str {
    command.get_name().trim_start_matches(PROGRAM_PREFIX)
}

fn run_other(words: &[OsString]) -> Result<()> {
    match words {
        [] => list(),
        [help] if help == "help" => output::line(Args::command().render_help()),
        [help, name] if help == "help" => exec(&name.to_string_lossy(), &["--help".into()]),
        [name, arguments @ ..] => exec(&name.to_string_lossy(), arguments),
    }
}

/// Replaces this process with `slurm-NAME`. It returns only if that fails.
fn exec(name: &str, arguments: &[OsString]) -> Result<()> {
    // With a slash, the name would be taken for a path.
    if name.contains('/') {
        return Err(no_such_command(name));
    }
    let Some(program) = installed::find_program(&format!("{PROGRAM_PREFIX}{name}")) else {
        return Err(no_such_command(name));
    };
    let error = process::Command::new(&program).args(arguments).exec();
    Err(error).with_context(|| format!("cannot run {}", program.display()))
}

fn no_such_command(name: &str) -> anyhow::Error {
    let known = command_names();
    error::usage(
        format!("there is no command `{name}`"),
        text::suggest(
            name,
            known.iter().map(String::as_str),
            "`cargo slurm --list` shows them",
        ),
    )
}

/// The short names of the installed programs, and this program's own commands.
fn command_names() -> BTreeSet<String> {
    let mut names = installed::short_names();
    for command in Args::command().get_subcommands() {
        names.insert(command.get_name().to_owned());
    }
    names
}

fn list() -> Result<()> {
    let mut ours = suite::commands();
    ours.extend(Args::command().get_subcommands().cloned());
    for name in command_names() {
        output::line(format!("{name:<12} {}", description(&name, &ours)))?;
    }
    Ok(())
}

/// What the command does if it is one of `ours`, else where its program is.
fn description(name: &str, ours: &[Command]) -> String {
    let command = ours.iter().find(|command| short_name(command) == name);
    if let Some(about) = command.and_then(Command::get_about) {
        return about.to_string();
    }
    match installed::find_program(&format!("{PROGRAM_PREFIX}{name}")) {
        Some(program) => paths::text(&program),
        None => String::new(),
    }
}
