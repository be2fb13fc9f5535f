//! What a command runs, seen through `env`, `uv run`, `python` and their like.

use std::path::Path;

use super::known_programs::AMBIGUOUS_NAMES;
use super::known_programs::ProgramKind;
use crate::placeholder;

/// The name of a job whose command suggests no better one.
const FALLBACK_NAME: &str = "job";

/// What a command runs.
#[derive(Debug, Default, PartialEq)]
pub struct Program<'a> {
    /// The file that an interpreter is given.
    pub script: Option<&'a str>,
    /// The module that Python is given with `-m`, unless that is a launcher.
    pub module: Option<&'a str>,
    /// The launcher that starts its own workers, if there is one.
    pub launcher: Option<&'a str>,
    /// Whether it is a shell that runs a `-c` string.
    pub inline_shell: bool,
    /// Whether something before the script may change the directory or the file system in which
    /// the script is looked up.
    pub wrapped: bool,
    /// The word that best says what runs.
    name: Option<&'a str>,
}

impl<'a> Program<'a> {
    /// Looks through the words of `command` until it finds what is run.
    pub fn of(command: &'a [String]) -> Self {
        let mut program = Self::default();
        let mut words = command.iter().map(String::as_str);
        while let Some(word) = words.next() {
            let file_name = word.rsplit('/').next().unwrap_or(word);
            let kind = ProgramKind::named(file_name);
            if kind == Some(ProgramKind::Prefix) {
                program.wrapped = true;
                continue;
            }
            // These have other subcommands, and names that a user's own program may have.
            let needs_run = matches!(file_name, "fabric" | "tune");
            if kind == Some(ProgramKind::WorkerLauncher)
                && (!needs_run || words.clone().next() == Some("run"))
            {
                program.read_launcher_arguments(file_name, words);
            } else if is_python(file_name) {
                program.read_python_arguments(words);
            } else if kind == Some(ProgramKind::Shell) {
                program.read_shell_arguments(words);
            } else if program.wrapped && !is_python_file(word) && !word.starts_with("./") {
                // This may be the program, or the value of an option. A better word may follow.
                if program.name.is_none() && !is_argument_of_prefix_command(word) {
                    program.name = Some(word);
                }
                continue;
            } else {
                program.name = Some(word);
            }
            break;
        }
        program
    }

    /// The script's name without directory or extension.
    pub fn default_name(&self) -> String {
        let path = Path::new(self.name.unwrap_or_default());
        let file_name = path.file_name().and_then(|name| name.to_str());
        let file_name = file_name.unwrap_or_default();
        let stem = file_name
            .strip_suffix(".py")
            .or(file_name.strip_suffix(".sh"))
            .unwrap_or(file_name);
        if is_usable_as_name(stem) {
            stem.to_owned()
        } else {
            FALLBACK_NAME.to_owned()
        }
    }

    fn read_launcher_arguments(
        &mut self,
        launcher: &'a str,
        mut words: impl Iterator<Item = &'a str>,
    ) {
        self.launcher = Some(launcher);
        let script = words.find(|word| is_python_file(word));
        self.name = Some(script.unwrap_or(launcher));
    }

    fn read_python_arguments(&mut self, mut words: impl Iterator<Item = &'a str>) {
        self.name = Some("python");
        while let Some(word) = words.next() {
            let letters = short_option_letters(word);
            // `-m MODULE`, `-um MODULE` or `-mMODULE`. After the other three letters comes a value.
            if let Some((before, attached)) = letters.split_once('m')
                && !before.contains(['c', 'W', 'X'])
            {
                let module = if attached.is_empty() {
                    words.next()
                } else {
                    Some(attached)
                };
                match module {
                    Some(module) if is_launcher(module) => {
                        self.read_launcher_arguments(module, words)
                    }
                    _ => {
                        self.name = module;
                        self.module = module;
                    }
                }
                return;
            }
            if has_inline_code_option(letters) {
                return;
            }
            if matches!(letters, "W" | "X") {
                // The next word is the option's value.
                words.next();
            } else if !word.starts_with(['-', '+']) {
                self.set_script(word);
                return;
            }
        }
    }

    fn read_shell_arguments(&mut self, mut words: impl Iterator<Item = &'a str>) {
        self.name = None;
        while let Some(word) = words.next() {
            let letters = short_option_letters(word);
            if has_inline_code_option(letters) {
                self.read_shell_code(words.next().unwrap_or_default());
                return;
            }
            if letters.ends_with(['o', 'O']) {
                // The next word is the option's value, as in `-euo pipefail`.
                words.next();
            } else if !word.starts_with(['-', '+']) {
                self.set_script(word);
                return;
            }
        }
    }

    fn read_shell_code(&mut self, code: &'a str) {
        self.inline_shell = true;
        let mut words = code.split([' ', ';', '\n', '&']);
        // The other launchers' names are also those of packages and options, which code may hold.
        self.launcher = words.clone().find(|word| *word == "torchrun");
        self.name = words.find(|word| is_python_file(word));
    }

    fn set_script(&mut self, script: &'a str) {
        self.script = Some(script);
        self.name = Some(script);
    }
}

/// Whether `program` is `python`, with or without a version.
pub(super) fn is_python(program: &str) -> bool {
    let Some(version) = program.strip_prefix("python") else {
        return false;
    };
    version.chars().all(|c| c.is_ascii_digit() || c == '.')
}

fn is_launcher(module: &str) -> bool {
    !AMBIGUOUS_NAMES.contains(&module)
        && ProgramKind::named(module) == Some(ProgramKind::WorkerLauncher)
}

fn is_python_file(word: &str) -> bool {
    word.ends_with(".py")
}

fn is_argument_of_prefix_command(word: &str) -> bool {
    word.starts_with('-') || word.contains('=') || matches!(word, "run" | "exec")
}

/// The `abc` of `-abc`. It is empty for any other word.
fn short_option_letters(word: &str) -> &str {
    match word.strip_prefix('-') {
        Some(letters) if !letters.starts_with('-') => letters,
        _ => "",
    }
}

/// Whether `-c` is among the options. After Python's `-W` and `-X`, the letters are a value.
fn has_inline_code_option(letters: &str) -> bool {
    letters.contains('c') && !letters.starts_with(['W', 'X'])
}

fn is_usable_as_name(name: &str) -> bool {
    // Lightning takes a job named `bash` or `interactive` for a terminal session.
    let looks_interactive =
        name == "interactive" || ProgramKind::named(name) == Some(ProgramKind::Shell);
    let has_placeholder = placeholder::names(name).next().is_some();
    !name.is_empty() && !looks_interactive && !has_placeholder && !name.contains(char::is_control)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_program_is_seen_through_interpreters_and_wrappers() {
        let cases = [
            (
                "python3 -u -W ignore src/train.py --x",
                "train",
                Some("src/train.py"),
                None,
            ),
            ("bash -euo pipefail go.sh", "go", Some("go.sh"), None),
            ("bash -lc true", "job", None, None),
            (
                "uv run --frozen torchrun --nnodes 2 t.py",
                "t",
                None,
                Some("torchrun"),
            ),
            (
                "python -m torch.distributed.run t.py",
                "t",
                None,
                Some("torch.distributed.run"),
            ),
            (
                "env A=1 accelerate launch t.py",
                "t",
                None,
                Some("accelerate"),
            ),
            ("python -mvllm serve", "vllm", None, None),
            (
                "python -umtorch.distributed.run t.py",
                "t",
                None,
                Some("torch.distributed.run"),
            ),
            ("python t.py --with deepspeed", "t", Some("t.py"), None),
            ("./prepare.sh torchrun", "prepare", None, None),
        ];
        for (line, name, script, launcher) in cases {
            let command: Vec<_> = line.split(' ').map(String::from).collect();
            let program = Program::of(&command);
            assert_eq!(
                (
                    program.default_name().as_str(),
                    program.script,
                    program.launcher
                ),
                (name, script, launcher)
            );
        }
    }
}
