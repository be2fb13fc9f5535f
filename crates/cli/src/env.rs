//! `slurm-env`: distributed-training variables, for scripts written by hand.

use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};

use anyhow::Result;
use serde_json::{Map, Value};
use slurmline_core::error::suggest;
use slurmline_core::paths::variable;
use slurmline_core::world::{self, World};
use slurmline_core::{fail, output, placeholder, usage_error};
use slurmline_slurm::allocation::Allocation;
use slurmline_slurm::task;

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
    /// A command to exec; takes placeholders such as {rank} and {dist_url}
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

pub fn run(args: Args) -> Result<ExitCode> {
    let supervised =
        variable("SLURMLINE_RUN_DIR").and_then(|_| World::inherited(variable, args.per_node));
    let world = supervised.map_or_else(|| task::world(variable, args.per_node), Ok)?;
    let mut variables = world.variables();
    if world.task.is_some() {
        variables.extend(world.defaults());
    }
    if !args.command.is_empty() {
        return exec(&args.command, &world, variables);
    }
    if let Some(name) = &args.get {
        match variables
            .iter()
            .find(|(known, _)| known.eq_ignore_ascii_case(name))
        {
            Some((_, value)) => output::line(value)?,
            None if world::VARIABLES.contains(&name.to_uppercase().as_str()) => {
                fail!("{name} is not set here";
                    "ranks exist only in a task started by srun, and not with --per-node")
            }
            None => {
                let names: Vec<_> = world::VARIABLES
                    .iter()
                    .map(|name| name.to_lowercase())
                    .collect();
                let otherwise = format!("the variables are {}", world::VARIABLES.join(", "));
                usage_error!("there is no variable `{name}`";
                    "{}", suggest(name, names.iter().map(String::as_str), &otherwise))
            }
        }
    } else if args.json {
        output::line(Value::Object(Map::from_iter(
            variables
                .into_iter()
                .map(|(name, value)| (name.into(), value.into())),
        )))?;
    } else {
        variables.iter().try_for_each(|(name, value)| {
            output::line(format!("export {name}={}", shlex::try_quote(value)?))
        })?;
    }
    Ok(ExitCode::SUCCESS)
}

fn exec(words: &[String], world: &World, variables: Vec<(&str, String)>) -> Result<ExitCode> {
    let allocation = Allocation::from_environment();
    let value = |name: &str| match name {
        "job_id" => allocation
            .as_ref()
            .map(|allocation| allocation.id.to_string()),
        "name" => variable("SLURM_JOB_NAME"),
        "attempt" => Some(
            allocation
                .as_ref()
                .map_or(0, |allocation| allocation.restart)
                .to_string(),
        ),
        "gpus_per_node" => variable("SLURM_GPUS_ON_NODE").or(Some("0".into())),
        _ => world.placeholder(name),
    };
    for name in words
        .iter()
        .flat_map(|word| placeholder::names(word))
        .filter(|name| value(name).is_none())
    {
        if placeholder::BUILT_IN.contains(&name) {
            usage_error!("{{{name}}} has no value here";
                "ranks need `srun slurm-env`, and run directories need slurm-run or slurm-submit");
        } else if let Some(near) = placeholder::near_miss(name) {
            output::warn(format!(
                "{{{name}}} is no placeholder and stays as it is; did you mean {{{near}}}?"
            ));
        }
    }
    let words: Vec<_> = words
        .iter()
        .map(|word| placeholder::expand(word, value))
        .collect();
    let mut command = Command::new(&words[0]);
    world::VARIABLES
        .iter()
        .for_each(|name| _ = command.env_remove(name));
    let error = command.args(&words[1..]).envs(variables).exec();
    output::labelled("error", format!("cannot run {}: {error}", words[0]));
    Ok(ExitCode::from(
        if error.kind() == std::io::ErrorKind::NotFound {
            127
        } else {
            126
        },
    ))
}
