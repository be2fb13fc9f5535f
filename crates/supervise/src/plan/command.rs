//! The command line and the environment of one rank's trainer.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use slurmline_core::world::{self, World};
use slurmline_core::{paths, placeholder};
use slurmline_jobs::owner;
use slurmline_slurm::environment::ADDED;

use super::data::Plan;
use super::variables;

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
    let on_node = expander
        .node_paths
        .values()
        .filter_map(|path| Path::new(path).parent());
    let mut dirs: Vec<&Path> = plan
        .linked_dirs
        .iter()
        .map(PathBuf::as_path)
        .chain(on_node)
        .collect();
    dirs.dedup();
    let mut for_containers = variables::for_containers(&dirs);
    if let Some(path) = &plan.python_path
        && !path.is_empty()
    {
        let path = with_nodes_entries(expander.expand(path), plan);
        for_containers.extend(variables::python_path_in_container(&path));
        command.env("PYTHONPATH", path);
    }
    set_our_variables(&mut command, plan, world, for_containers);
    for pair in &plan.env {
        // A snapshot's `PYTHONPATH` has the user's in it.
        if pair.name != "PYTHONPATH" || plan.python_path.is_none() {
            command.env(&pair.name, expander.expand(&pair.value));
        }
    }
    Ok(command)
}

/// Adds to `path` what a task prolog or an image has put on this task's `PYTHONPATH`.
fn with_nodes_entries(mut path: String, plan: &Plan) -> String {
    if plan.env.iter().any(|pair| pair.name == "PYTHONPATH") {
        return path;
    }
    let inherited: Vec<_> = plan.inherited_python_path.split(':').collect();
    for entry in paths::variable("PYTHONPATH").unwrap_or_default().split(':') {
        if !entry.is_empty() && !inherited.contains(&entry) {
            path = format!("{path}:{entry}");
        }
    }
    path
}

fn set_our_variables(
    command: &mut Command,
    plan: &Plan,
    world: &World,
    for_containers: Vec<(&'static str, String)>,
) {
    let mut defaults = world.defaults();
    if plan.is_script {
        // The script's own steps would inherit a rank.
        defaults.retain(|(name, _)| *name == "PYTHONUNBUFFERED");
    } else {
        for name in world::VARIABLES {
            command.env_remove(name);
        }
        command.envs(world.variables());
    }
    command
        .envs(plan.variables.iter().cloned())
        .env("SLURMLINE_RUN_DIR", &plan.run_dir)
        .env("SLURMLINE_ATTEMPT", plan.attempt.to_string())
        .env(
            "SLURMLINE_CHECKPOINT",
            plan.checkpoint.clone().unwrap_or_default(),
        )
        .env(owner::VARIABLE, &plan.owner);
    // Each task would start a thread for every core of the node.
    if world.task.is_some_and(|task| task.local_size > 1)
        && std::env::var_os("OMP_NUM_THREADS").is_none()
    {
        let cpus = plan.cpus_per_task.map(|cpus| cpus.to_string());
        let cpus = cpus.or(paths::variable("SLURM_CPUS_PER_TASK"));
        defaults.push(("OMP_NUM_THREADS", cpus.unwrap_or("1".into())));
    }
    // In a copy of the code, `uv run` would point the user's own environment at the snapshot.
    if plan.code_dir.is_some() && std::env::var_os("UV_NO_SYNC").is_none() {
        defaults.push(("UV_NO_SYNC", "1".into()));
    }
    defaults.extend(for_containers);
    // A job that the trainer submits does not inherit these.
    let mut names: Vec<_> = defaults.iter().map(|(name, _)| *name).collect();
    names.retain(|name| std::env::var_os(name).is_none());
    command.env(ADDED, names.join(",")).envs(defaults);
}

impl Expander<'_> {
    fn command_line(&self) -> Vec<String> {
        let mut words = Vec::new();
        for word in &self.plan.command {
            // `--{params}` puts its dashes before each, and so does Hydra's `+{params}`.
            let rest = word.trim_start_matches(['-', '+']);
            let prefix = &word[..word.len() - rest.len()];
            let name = rest.strip_prefix('{').and_then(|it| it.strip_suffix('}'));
            match name.and_then(|name| self.list(name)) {
                Some(list) => words.extend(list.iter().map(|item| format!("{prefix}{item}"))),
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
        if self.plan.has_open_shape && !self.plan.is_script {
            let granted = match name {
                "nodes" => self.world.placeholder(name),
                "gpus_per_node" => paths::variable("SLURM_GPUS_ON_NODE"),
                _ => None,
            };
            if granted.is_some() {
                return granted;
            }
        }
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
