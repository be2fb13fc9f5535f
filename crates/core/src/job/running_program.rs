//! Which known program a living process is.

use super::known_programs::AMBIGUOUS_NAMES;
use super::known_programs::ProgramKind;
use super::program::{Program, is_python};

/// The kind of the process with this command line. `None` if it is no known program.
///
/// Unlike [`Program::of`], this does not look through `uv run` and its like: they are the process.
pub fn kind_of_process(command: &[String]) -> Option<ProgramKind> {
    let first_word = command.first()?;
    let name = file_name(first_word);
    if is_python(name) {
        return kind_of_python(command);
    }
    // Those launchers are Python scripts, so this is a user's own program.
    if AMBIGUOUS_NAMES.contains(&name) {
        return None;
    }
    ProgramKind::named(name).or_else(|| kind_of_title(first_word))
}

fn kind_of_python(command: &[String]) -> Option<ProgramKind> {
    let program = Program::of(command);
    if let Some(launcher) = program.launcher {
        return ProgramKind::named(launcher);
    }
    if let Some(module) = program.module {
        return ProgramKind::of_module(module);
    }
    let Some(script) = program.script else {
        // multiprocessing starts its helpers as `python -c 'from MODULE import main; ...'`.
        let code = command
            .iter()
            .find(|word| word.starts_with("from multiprocessing."))?;
        return ProgramKind::of_module(code.split(' ').nth(1)?);
    };
    // A library may start one of its own files by its path.
    if let Some((_, path)) = script.rsplit_once("-packages/") {
        return ProgramKind::of_module(&path.trim_end_matches(".py").replace('/', "."));
    }
    // A program that is written in Python shows as `python /env/bin/torchrun`.
    ProgramKind::named(file_name(script))
}

/// A process can replace its command line by a title, such as `wandb-service(2-71-s-40)`.
fn kind_of_title(title: &str) -> Option<ProgramKind> {
    if title.starts_with("ray::") {
        return Some(ProgramKind::Helper);
    }
    let (first_word, _) = title.split_once([' ', ':', '('])?;
    if first_word.contains('/') {
        // It is the path of a program in a directory with such a character in its name.
        return None;
    }
    ProgramKind::named(first_word)
}

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

#[cfg(test)]
mod tests {
    use ProgramKind::*;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn kind(line: &str) -> Option<ProgramKind> {
        let command: Vec<_> = line.split('|').map(String::from).collect();
        kind_of_process(&command)
    }

    #[test]
    fn a_process_is_known_by_its_file_its_module_or_its_title() {
        let cases = [
            ("/bin/bash|go.sh", Shell),
            ("uv|run|torchrun", Prefix),
            ("python3|-u|/env/bin/torchrun|t.py", WorkerLauncher),
            ("python|-m|torch.distributed.run|t.py", WorkerLauncher),
            ("python|-u|-m|deepspeed.launcher.launch|t.py", Parent),
            ("Apptainer runtime parent: torch.sif", Parent),
            ("/usr/libexec/apptainer/bin/squashfuse_ll|-f", Helper),
            ("wandb-service(2-71-s-40)", Helper),
            ("ray::IDLE", Helper),
            (
                "python|/env/site-packages/torch/_inductor/compile_worker/__main__.py",
                Helper,
            ),
            (
                "python|-B|-c|from multiprocessing.resource_tracker import main;main(12)",
                Helper,
            ),
        ];
        for (line, expected) in cases {
            assert_eq!(kind(line), Some(expected), "{line}");
        }
    }

    #[test]
    fn a_users_program_is_not_taken_for_one_that_it_mentions() {
        for line in [
            "python|t.py|--with|deepspeed",
            "python|deepspeed.py",
            "python|-m|env.train",
            "python|-c|from accelerate import Accelerator",
            "python|-c|from multiprocessing.spawn import spawn_main",
            "./train|torchrun",
            "/home/dd (old)/train",
        ] {
            assert_eq!(kind(line), None, "{line}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(7),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn the_arguments_never_change_the_kind(
            start in "python\\|t.py|python\\|-m\\|wandb.sdk.x|rsync|\\./train",
            arguments in "(\\|(-m|-c|torchrun|rsync|from multiprocessing\\.|[é./ :(]{0,4})){0,6}",
        ) {
            prop_assert_eq!(kind(&format!("{start}{arguments}")), kind(&start));
            kind(&format!("python{arguments}"));
        }
    }
}
