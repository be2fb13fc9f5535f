//! The command line and the environment of one rank's trainer.

use std::collections::BTreeMap;
use std::process::Command;

use anyhow::{Context, Result};
use slurmline_core::placeholder;
use slurmline_core::world::{self, World};
use slurmline_jobs::owner;
use slurmline_slurm::environment::ADDED;

use super::data::Plan;

/// The placeholders for paths on a node's own disk: `stop_file` and each `stage.NAME`.
pub type NodePaths = BTreeMap<String, String>;

/// Expands placeholders for one task.
struct Expander<'a> {
    plan: &'a Plan,
    world: &'a World,
    node_paths: &'a NodePaths,
}

/// The trainer's command for the task that `world` describes. Touches no file.
pub fn trainer_command(plan: &Plan, world: &World, node_paths: &NodePaths) -> Result<Command> {
    let expander = Expander {
        plan,
        world,
        node_paths,
    };
    command_of(&expander.command_line(), &expander)
}

/// `line` in bash, with the trainer's variables. Placeholders are not filled, since their values
/// would become shell.
pub fn shell_command(line: &str, plan: &Plan, world: &World) -> Result<Command> {
    let expander = Expander {
        plan,
        world,
        node_paths: &NodePaths::new(),
    };
    command_of(&["bash", "-c", line].map(str::to_owned), &expander)
}

fn command_of(words: &[String], expander: &Expander<'_>) -> Result<Command> {
    let Expander { plan, world, .. } = expander;
    let (program, arguments) = words.split_first().context("the command is empty")?;
    let cwd = expander.expand(&plan.cwd);
    let mut command = Command::new(program);
    command.args(arguments).current_dir(&cwd).env("PWD", &cwd);
    set_our_variables(&mut command, plan, world);
    for pair in &plan.env {
        command.env(&pair.name, expander.expand(&pair.value));
    }
    if let Some(path) = &plan.python_path
        && !path.is_empty()
    {
        command.env("PYTHONPATH", expander.expand(path));
    }
    Ok(command)
}

fn set_our_variables(command: &mut Command, plan: &Plan, world: &World) {
    for name in world::VARIABLES {
        command.env_remove(name);
    }
    command
        .envs(world.variables())
        .env("SLURMLINE_RUN_DIR", &plan.run_dir)
        .env("SLURMLINE_ATTEMPT", plan.attempt.to_string())
        .env(
            "SLURMLINE_CHECKPOINT",
            plan.checkpoint.clone().unwrap_or_default(),
        )
        .env(owner::VARIABLE, &plan.owner);
    let mut defaults = world.defaults();
    // In a copy of the code, `uv run` would point the user's own environment at the snapshot.
    if plan.code_dir.is_some() && std::env::var_os("UV_NO_SYNC").is_none() {
        defaults.push(("UV_NO_SYNC", "1".into()));
    }
    let names: Vec<_> = defaults.iter().map(|(name, _)| *name).collect();
    command.env(ADDED, names.join(",")).envs(defaults);
}

impl Expander<'_> {
    fn command_line(&self) -> Vec<String> {
        let mut words = Vec::new();
        for word in &self.plan.command {
            let name = word
                .strip_prefix('{')
                .and_then(|rest| rest.strip_suffix('}'));
            match name.and_then(|name| self.list(name)) {
                Some(list) => words.extend(list),
                None => words.push(self.expand(word)),
            }
        }
        let mut names = self
            .plan
            .command
            .iter()
            .flat_map(|word| placeholder::names(word));
        if !names.any(|name| name == "resume_args") {
            words.extend(self.resume_args());
        }
        words
    }

    fn expand(&self, text: &str) -> String {
        placeholder::expand(text, |name| {
            self.value(name).or_else(|| self.quoted_list(name))
        })
    }

    /// The value of a placeholder that stands for one text.
    fn value(&self, name: &str) -> Option<String> {
        let known = self.plan.values.get(name).or(self.node_paths.get(name));
        known.cloned().or_else(|| self.world.placeholder(name))
    }

    /// The value of a placeholder that stands for several arguments.
    fn list(&self, name: &str) -> Option<Vec<String>> {
        match name {
            "resume_args" => Some(self.resume_args()),
            "params" => Some(self.plan.params.clone()),
            _ => None,
        }
    }

    /// Inside a longer argument, as after `sh -c`, the words of a list stay words by being quoted.
    fn quoted_list(&self, name: &str) -> Option<String> {
        let list = self.list(name)?;
        shlex::try_join(list.iter().map(String::as_str)).ok()
    }

    fn resume_args(&self) -> Vec<String> {
        let expand = |argument: &String| placeholder::expand(argument, |name| self.value(name));
        self.plan.added_args.iter().map(expand).collect()
    }
}
