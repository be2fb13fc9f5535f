//! What a job in the foreground changes about a trainer's command, since no batch script runs before it.

use std::process::Command;

use crate::plan::Plan;

/// Runs the first N arguments as lines of bash, and then becomes the rest. So neither the lines
/// nor the command are ever part of this script's text.
const SETUP_SCRIPT: &str = r#"lines=("${@:2:$1}"); words=("${@:$1+2}"); set --
for line in "${lines[@]}"; do eval "$line" || exit; done
exec "${words[@]}""#;

/// `command`, after the `--setup` lines and without the variables of a surrounding Slurm job
/// unless it is to run there.
pub fn adapt(mut command: Command, plan: &Plan) -> Command {
    if !plan.setup.is_empty() {
        command = after_setup(&command, &plan.setup);
    }
    if plan.console.is_some() {
        return command;
    }
    for (name, _) in std::env::vars_os() {
        if name.to_string_lossy().starts_with("SLURM_")
            && !plan.variables.iter().any(|(own, _)| name == **own)
        {
            command.env_remove(name);
        }
    }
    command
}

fn after_setup(command: &Command, setup: &[String]) -> Command {
    let mut shell = Command::new("bash");
    shell
        .args(["-c", SETUP_SCRIPT, "slurmline", &setup.len().to_string()])
        .args(setup)
        .arg(command.get_program())
        .args(command.get_args());
    for (name, value) in command.get_envs() {
        match value {
            Some(value) => shell.env(name, value),
            None => shell.env_remove(name),
        };
    }
    if let Some(dir) = command.get_current_dir() {
        shell.current_dir(dir);
    }
    shell
}
