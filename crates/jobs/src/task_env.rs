//! The variables of distributed training, for a task that a hand-written script starts.

use std::process::Command;

use anyhow::Result;
use slurmline_core::paths::variable;
use slurmline_core::report::Reporter;
use slurmline_core::world::{self, World};
use slurmline_core::{fail, placeholder, text, usage_error};
use slurmline_slurm::allocation::Allocation;
use slurmline_slurm::task;

use crate::near_miss;

/// This process's place in its job.
pub struct TaskEnvironment {
    world: World,
    variables: Vec<(&'static str, String)>,
}

impl TaskEnvironment {
    /// Works it out from what our supervisor has set, or else from what Slurm has.
    ///
    /// With `per_node`, the task is a launcher that gives ranks to its own workers.
    pub fn read(per_node: bool) -> Result<Self> {
        let is_supervised = variable("SLURMLINE_RUN_DIR").is_some();
        let world = if is_supervised && let Some(world) = World::inherited(variable, per_node) {
            world
        } else {
            task::world(variable, per_node)?
        };
        let mut variables = world.variables();
        if world.task.is_some() {
            variables.extend(world.defaults());
        }
        Ok(Self { world, variables })
    }

    /// The name and value of each variable to set.
    pub fn variables(&self) -> &[(&'static str, String)] {
        &self.variables
    }

    /// The value of one variable, whose `name` may be in any case.
    pub fn get(&self, name: &str) -> Result<&str> {
        for (known, value) in &self.variables {
            if known.eq_ignore_ascii_case(name) {
                return Ok(value);
            }
        }
        if world::VARIABLES.contains(&name.to_uppercase().as_str()) {
            fail!(
                "{name} is not set here",
                hint = "ranks exist only in a task started by srun, and not with --per-node"
            );
        }
        let lower_case: Vec<String> = world::VARIABLES
            .iter()
            .map(|known| known.to_lowercase())
            .collect();
        let list = format!("the variables are {}", world::VARIABLES.join(", "));
        usage_error!(
            "there is no variable `{name}`",
            hint = "{}",
            text::suggest(name, lower_case.iter().map(String::as_str), &list)
        )
    }

    /// The command that runs `program` with these variables, and with placeholders filled in.
    ///
    /// `reporter` is warned of placeholders that look misspelled.
    pub fn command(
        &self,
        program: &str,
        arguments: &[String],
        reporter: &dyn Reporter,
    ) -> Result<Command> {
        let placeholders = Placeholders {
            world: &self.world,
            allocation: Allocation::from_environment(),
        };
        let mut command = Command::new(placeholders.expand(program, reporter)?);
        for argument in arguments {
            command.arg(placeholders.expand(argument, reporter)?);
        }
        for name in world::VARIABLES {
            command.env_remove(name);
        }
        for (name, value) in &self.variables {
            command.env(name, value);
        }
        Ok(command)
    }
}

/// The placeholders that have a value without a run.
struct Placeholders<'a> {
    world: &'a World,
    allocation: Option<Allocation>,
}

impl Placeholders<'_> {
    /// Fails if `word` has a placeholder of ours that has no value here.
    fn expand(&self, word: &str, reporter: &dyn Reporter) -> Result<String> {
        for name in placeholder::names(word) {
            if self.value(name).is_some() {
                continue;
            }
            if placeholder::BUILT_IN.contains(&name) {
                usage_error!(
                    "{{{name}}} has no value here",
                    hint = "ranks need `srun slurm-env`, \
                            and run directories need slurm-run or slurm-submit"
                );
            }
            if let Some(warning) = near_miss::warning(name) {
                reporter.warn(&warning);
            }
        }
        Ok(placeholder::expand(word, |name| self.value(name)))
    }

    fn value(&self, name: &str) -> Option<String> {
        let allocation = self.allocation.as_ref();
        match name {
            "job_id" => Some(allocation?.id.to_string()),
            "name" => variable("SLURM_JOB_NAME"),
            "attempt" => {
                let restarts = allocation.map_or(0, |allocation| allocation.restart);
                Some(restarts.to_string())
            }
            "gpus_per_node" => Some(variable("SLURM_GPUS_ON_NODE").unwrap_or("0".to_owned())),
            _ => self.world.placeholder(name),
        }
    }
}
