//! Guessing why a trainer did not load the checkpoint that it was offered.

use std::io::Read;
use std::path::{Path, PathBuf};

use slurmline_core::run::Run;
use slurmline_core::{paths, placeholder};

/// How much of a script is read.
const MAX_SCRIPT_BYTES: u64 = 1 << 20;

/// How a framework is recognised, and how it is told to resume.
struct Framework {
    name: &'static str,
    /// One of these is in its training scripts.
    in_script: &'static [&'static str],
    /// Its checkpoints' names start and end like one of these.
    checkpoints: &'static [(&'static str, &'static str)],
    /// The value for `--resume-arg`.
    argument: &'static str,
}

/// The first that fits is taken.
const FRAMEWORKS: &[Framework] = &[
    Framework {
        name: "nanoGPT",
        in_script: &["init_from == 'resume'", "init_from == \"resume\""],
        checkpoints: &[("ckpt.pt", "")],
        argument: "--init_from=resume",
    },
    Framework {
        name: "timm",
        in_script: &["CheckpointSaver"],
        checkpoints: &[
            ("last", ".pth.tar"),
            ("checkpoint-", ".pth.tar"),
            ("recovery-", ".pth.tar"),
        ],
        argument: "--resume={checkpoint}",
    },
    Framework {
        name: "transformers",
        in_script: &["resume_from_checkpoint", "TrainingArguments"],
        checkpoints: &[("checkpoint-", "")],
        argument: "--resume_from_checkpoint={checkpoint}",
    },
    Framework {
        name: "Lightning's CLI",
        in_script: &["LightningCLI"],
        checkpoints: &[],
        argument: "--ckpt_path={checkpoint}",
    },
    Framework {
        name: "Lightning with Hydra",
        in_script: &["ckpt_path=cfg"],
        checkpoints: &[("epoch", ".ckpt"), ("last", ".ckpt"), ("hpc_ckpt", ".ckpt")],
        argument: "ckpt_path='{checkpoint}'",
    },
    Framework {
        name: "detectron2",
        in_script: &["detectron2"],
        checkpoints: &[("model_0", ".pth")],
        argument: "--resume",
    },
    Framework {
        name: "mmengine",
        in_script: &["mmengine"],
        checkpoints: &[("epoch_", ".pth"), ("iter_", ".pth")],
        argument: "--resume",
    },
];

/// A value for `--resume-arg`, and what suggests it.
#[derive(Debug, PartialEq)]
struct Guess {
    argument: String,
    evidence: String,
}

/// What the user should try, since the trainer of `run` did not load `checkpoint`. It is one line
/// that starts in lower case and has no full stop. This reads the job's script, and no checkpoint.
pub fn likely_fix(run: &Run, checkpoint: &Path) -> String {
    if run
        .submission
        .private
        .iter()
        .any(|name| name == "resume-arg")
    {
        // This line goes to the logs, which teammates may read.
        return "--resume-arg had no effect; check that the script acts on it".to_owned();
    }
    let given = given_arguments(run);
    let guess = guess(&script_of(run), checkpoint);
    if !given.is_empty() {
        let flags: Vec<_> = given.iter().map(|argument| as_flag(argument)).collect();
        let problem = format!("{} had no effect", flags.join(" "));
        return match guess {
            Some(guess) if !is_given(&guess, given) => {
                let flag = as_flag(&guess.argument);
                format!("{problem}; try {flag} ({})", guess.evidence)
            }
            _ => format!("{problem}; check that the script acts on it, and see its log"),
        };
    }
    let problem = if names_checkpoint(run) {
        "the trainer was given {checkpoint} and did not open it"
    } else {
        "the job has no --resume-arg and no {checkpoint}"
    };
    match guess {
        Some(guess) => {
            let flag = as_flag(&guess.argument);
            format!("{problem}; try {flag} ({})", guess.evidence)
        }
        None => format!(
            "{problem}; give the trainer's own option for resuming, as in \
             --resume-arg=--resume={{checkpoint}}"
        ),
    }
}

/// The flag that the job probably lacks, as it is typed in a shell. `None` if nothing suggests one,
/// or if the job has a `--resume-arg` already.
pub fn missing_flag(run: &Run, checkpoint: &Path) -> Option<String> {
    if !given_arguments(run).is_empty() {
        return None;
    }
    Some(as_flag(&guess(&script_of(run), checkpoint)?.argument))
}

fn given_arguments(run: &Run) -> &[String] {
    run.options().map_or(&[], |options| &options.resume_arg)
}

/// An option and its value may have been given as one argument or as two.
fn is_given(guess: &Guess, given: &[String]) -> bool {
    given.contains(&guess.argument) || given.join("=").contains(&guess.argument)
}

fn names_checkpoint(run: &Run) -> bool {
    let Ok(options) = run.options() else {
        return false;
    };
    let texts = options.texts(&run.job.spec.command);
    let mut names = texts.flat_map(placeholder::names);
    names.any(|name| name == "checkpoint")
}

/// The best evidence comes first: an option of the script, its text, the checkpoint's name.
fn guess(script: &str, checkpoint: &Path) -> Option<Guess> {
    if let Some(argument) = resume_option(script) {
        let evidence = "the script has this option".to_owned();
        return Some(Guess { argument, evidence });
    }
    let of = |framework: &Framework, what: &str| Guess {
        argument: framework.argument.to_owned(),
        evidence: format!("the {what} suggests {}", framework.name),
    };
    for framework in FRAMEWORKS {
        if framework.in_script.iter().any(|text| script.contains(text)) {
            return Some(of(framework, "script"));
        }
    }
    let name = checkpoint.file_name()?.to_string_lossy();
    for framework in FRAMEWORKS {
        let mut forms = framework.checkpoints.iter();
        if forms.any(|(start, end)| name.starts_with(start) && name.ends_with(end)) {
            return Some(of(framework, "checkpoint's name"));
        }
    }
    None
}

/// The shortest quoted option in `script` with "resume" in its name, or else Lightning's
/// `--ckpt_path`. It has `{checkpoint}` as its value if it takes one.
fn resume_option(script: &str) -> Option<String> {
    let mut options = Vec::new();
    for (start, _) in script.match_indices("--") {
        if !script[..start].ends_with(['"', '\'']) {
            continue;
        }
        let is_in_name = |c: char| c.is_ascii_alphanumeric() || c == '-' || c == '_';
        let rest = script[start..].trim_start_matches(is_in_name);
        let name = &script[start..script.len() - rest.len()];
        let is_negation = name.starts_with("--no-") || name.starts_with("--no_");
        let is_for_resuming = name.contains("resume") || name.replace('-', "_") == "__ckpt_path";
        if is_for_resuming && !is_negation && rest.starts_with(['"', '\'']) {
            options.push((name, rest));
        }
    }
    let (name, rest) = options
        .into_iter()
        .min_by_key(|(name, _)| (!name.contains("resume"), name.len()))?;
    let declaration = rest.split(')').next().unwrap_or(rest);
    let switches = ["store_true", "is_flag", "BooleanOptionalAction"];
    if switches.iter().any(|word| declaration.contains(word)) {
        Some(name.to_owned())
    } else {
        Some(format!("{name}={{checkpoint}}"))
    }
}

/// The text of the scripts that the command names. It is empty if none can be read.
fn script_of(run: &Run) -> String {
    let command = &run.job.spec.command;
    let mut text = String::new();
    for (position, word) in command.iter().enumerate() {
        // Any other file in the command may be a checkpoint, and opening one counts as a load.
        let file = if position > 0 && command[position - 1] == "-m" {
            format!("{}.py", word.replace('.', "/"))
        } else if position == 0 || word.ends_with(".py") || word.ends_with(".sh") {
            word.clone()
        } else {
            continue;
        };
        text += &read_text(&as_the_job_sees_it(run, &file)).unwrap_or_default();
    }
    text
}

fn as_the_job_sees_it(run: &Run, file: &str) -> PathBuf {
    let spec = &run.job.spec;
    let path = paths::absolute(file, &spec.cwd);
    if let Some(snapshot) = &spec.snapshot
        && let Ok(relative) = path.strip_prefix(&snapshot.source)
    {
        return snapshot.path.join(relative);
    }
    path
}

/// `None` for a compiled program, and for a named pipe, which would never answer.
fn read_text(path: &Path) -> Option<String> {
    if !path.is_file() {
        return None;
    }
    let mut bytes = Vec::new();
    let file = std::fs::File::open(path).ok()?;
    file.take(MAX_SCRIPT_BYTES).read_to_end(&mut bytes).ok()?;
    if bytes.contains(&0) {
        return None;
    }
    Some(String::from_utf8_lossy(&bytes).into_owned())
}

/// `--resume-arg=ARGUMENT`, with quotes only where a shell needs them.
fn as_flag(argument: &str) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_=./{}".contains(c);
    if argument.chars().all(is_plain) {
        return format!("--resume-arg={argument}");
    }
    let quoted = shlex::try_quote(argument).unwrap_or(argument.into());
    format!("--resume-arg={quoted}")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn argument(script: &str, checkpoint: &str) -> Option<String> {
        guess(script, Path::new(checkpoint)).map(|guess| guess.argument)
    }

    #[test]
    fn the_checkpoints_name_suggests_its_framework() {
        for (name, expected) in [
            ("out/ckpt.pt", "--init_from=resume"),
            ("checkpoint-500", "--resume_from_checkpoint={checkpoint}"),
            ("checkpoint-3.pth.tar", "--resume={checkpoint}"),
            ("epoch=1-step=20.ckpt", "ckpt_path='{checkpoint}'"),
            ("model_0004999.pth", "--resume"),
            ("iter_800.pth", "--resume"),
        ] {
            assert_eq!(argument("", name).as_deref(), Some(expected), "{name}");
        }
        assert_eq!(argument("", "state.npz"), None);
    }

    #[test]
    fn the_script_outranks_the_checkpoints_name() {
        for (script, expected) in [
            ("LightningCLI(Model)", "--ckpt_path={checkpoint}"),
            ("add('--ckpt_path')", "--ckpt_path={checkpoint}"),
            (
                "add('--ckpt-path')\nadd('--resume_training')",
                "--resume_training={checkpoint}",
            ),
            ("add('--resume', action='store_true')", "--resume"),
            (
                "add('--no-resume')\nadd(\"--resume-from\")\nadd('--x', action='store_true')",
                "--resume-from={checkpoint}",
            ),
        ] {
            assert_eq!(argument(script, "ckpt.pt").as_deref(), Some(expected));
        }
    }

    #[test]
    fn an_option_is_found_in_any_text_and_is_safe_to_type() {
        let pieces = ["--", "resume", "'", "\"", "é", ")", "no-", " ", "$x", "\n"];
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..5000 {
            let noise = (0..random.usize(..12)).map(|_| pieces[random.usize(..pieces.len())]);
            let script = format!("{} '--resume_it'", String::from_iter(noise));
            let option = resume_option(&script).unwrap();
            assert!(option.contains("resume"), "{script}");
            assert_eq!(as_flag(&option), format!("--resume-arg={option}"));
        }
    }
}
