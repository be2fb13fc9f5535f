//! `slurm-env`: distributed-training variables, for scripts written by hand.

use std::io::ErrorKind;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};

use anyhow::Result;
use serde_json::{Map, Value};
use slurmline_jobs::task_env::TaskEnvironment;

use crate::output;

// The exit codes that a shell gives to a command which it cannot start.
const NOT_FOUND_CODE: u8 = 127;
const NOT_EXECUTABLE_CODE: u8 = 126;

/// Print the variables of distributed training, or run a command with them
#[derive(clap::Parser)]
#[command(
    name = "slurm-env",
    version,
    after_help = "\
Examples:
  srun slurm-env -- python train.py --dist-url {dist_url}
  eval \"$(slurm-env)\""
)]
pub struct Args {
    /// A command to run; takes placeholders such as {rank} and {dist_url}
    #[arg(last = true, conflicts_with_all = ["json", "get"])]
    command: Vec<String>,
    /// One task per node: leave RANK, LOCAL_RANK and the world sizes to its launcher
    #[arg(long)]
    per_node: bool,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    /// Print the value of one variable
    #[arg(long, value_name = "NAME", conflicts_with = "json")]
    get: Option<String>,
}

/// Runs the program.
pub fn run(args: Args) -> Result<ExitCode> {
    let environment = TaskEnvironment::read(args.per_node)?;
    if let Some((program, arguments)) = args.command.split_first() {
        let command = environment.command(program, arguments, &output::Stderr)?;
        return Ok(exec(command));
    }
    if let Some(name) = &args.get {
        output::line(environment.get(name)?)?;
    } else if args.json {
        let mut object = Map::new();
        for (name, value) in environment.variables() {
            object.insert((*name).to_owned(), value.as_str().into());
        }
        output::line(Value::Object(object))?;
    } else {
        for (name, value) in environment.variables() {
            output::line(format!("export {name}={}", shlex::try_quote(value)?))?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

/// Replaces this process with `command`. It returns only if that fails.
fn exec(mut command: Command) -> ExitCode {
    let error = command.exec();
    let program = command.get_program().display();
    output::labelled("error", format!("cannot run {program}: {error}"));
    match error.kind() {
        ErrorKind::NotFound => ExitCode::from(NOT_FOUND_CODE),
        _ => ExitCode::from(NOT_EXECUTABLE_CODE),
    }
}
