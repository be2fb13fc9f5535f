//! Warnings about what a shell script does.

use std::collections::HashSet;
use std::path::PathBuf;

use slurmline_core::input::{CONFIG_LIMIT, Input};
use slurmline_core::job::{Job, Program};
use slurmline_core::{batch_script, fresh, placeholder, shell_text};

use super::warnings::Warnings;

/// Reads each script once.
#[derive(Default)]
pub struct ScriptChecker {
    seen: HashSet<PathBuf>,
}

impl ScriptChecker {
    pub fn check(&mut self, job: &Job, program: &Program, warnings: &mut Warnings) {
        let Some(file) = program
            .script
            .or(job.spec.command.first().map(String::as_str))
        else {
            return;
        };
        if !self.seen.insert(job.spec.cwd.join(file)) {
            return;
        }
        if let Some(text) = &job.options().script {
            if shell_text::commands(text)
                .any(|words| words.first().is_some_and(|it| it == "sbatch"))
            {
                warnings.warn(
                    "the script calls sbatch; if that is to continue itself, remove the call, or \
                     two jobs will go on after the time limit",
                );
            }
            return warn_of_unseen_checkpoints(job, text, warnings);
        }
        if program.inline_shell {
            return warn_of_launchers(job, "the command", &job.spec.command.join("\n"), warnings);
        }
        let path = job.spec.cwd.join(file);
        if program.script.is_some() && batch_script::has_directives(&path) {
            let interpreter = &job.spec.command[0];
            return warnings.warn(&format!(
                "{file} runs once in each task, and its #SBATCH lines count for nothing; to run it \
                 as sbatch does, leave out `{interpreter}`"
            ));
        }
        if !file.ends_with(".py")
            && fresh::metadata(&path).is_ok_and(|it| it.is_file() && it.len() <= CONFIG_LIMIT)
            && let Ok(input) = Input::file(&path, CONFIG_LIMIT)
        {
            warn_of_launchers(job, file, &input.text, warnings);
        }
    }
}

/// A batch script has to be told where to save, or to tell us.
fn warn_of_unseen_checkpoints(job: &Job, text: &str, warnings: &mut Warnings) {
    let options = job.options();
    let mut names = options
        .texts(&job.spec.command)
        .flat_map(placeholder::names);
    let knows_place = text.contains("SLURMLINE_RUN_DIR")
        || names.any(|name| name == "run_dir")
        || options
            .checkpoint_dir
            .as_ref()
            .is_some_and(|dir| dir.is_absolute())
        || job.settings.run_dir.is_fixed()
        || options.script_supervises_itself();
    let is_ours_to_requeue =
        options.allows_requeue() && !options.here && !text.contains("scontrol requeue");
    if is_ours_to_requeue && !knows_place {
        warnings.warn(
            "the script does not use $SLURMLINE_RUN_DIR; if it saves checkpoints elsewhere, name \
             that place with --checkpoint-dir /ABSOLUTE/PATH, or it is not requeued at its time limit",
        );
    }
}

/// `text` is run by every task.
fn warn_of_launchers(job: &Job, name: &str, text: &str, warnings: &mut Warnings) {
    let tasks = job.settings.shape.tasks_per_node;
    for words in shell_text::commands(text) {
        if words.first().is_some_and(|word| word == "srun") {
            warnings.warn(&format!(
                "{name} calls srun, which waits for ever inside a task; a file with an #SBATCH \
                 line, or --wrap, runs once and has the whole allocation"
            ));
        } else if let Some(launcher) = Program::of(&words).launcher
            && tasks > 1
        {
            warnings.warn(&format!(
                "{name} calls {launcher}, which starts its own workers, and would be run {tasks} \
                 times on each node; add --per-node"
            ));
        }
    }
}
