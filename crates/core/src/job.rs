//! What a job's options and command amount to: its shape, its clock and its default name.

use std::path::Path;

use anyhow::Result;

use crate::options::Options;
use crate::units::{TimeSpan, digits};
use crate::{placeholder, usage_error};

/// How many of everything a job has.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Shape {
    pub nodes: u32,
    pub tasks_per_node: u32,
    pub gpus_per_node: u32,
    pub cpus_per_task: Option<u32>,
}

/// What a command runs, seen through `env`, `uv run`, `python` and their like.
#[derive(Debug, Default, PartialEq)]
pub struct Program<'a> {
    /// The file that an interpreter is given.
    pub script: Option<&'a str>,
    /// The launcher that starts its own workers, if there is one.
    pub launcher: Option<&'a str>,
    /// A shell that runs a `-c` string.
    pub inline_shell: bool,
    /// Something before the script may change the directory or the file system it is looked up in.
    pub wrapped: bool,
    name: Option<&'a str>,
}

pub const SHELLS: &[&str] = &["sh", "bash", "dash", "zsh", "ksh", "ash"];
const LAUNCHERS: &[&str] = &[
    "torchrun",
    "accelerate",
    "deepspeed",
    "torch.distributed.run",
    "torch.distributed.launch",
    "accelerate.commands.launch",
    "deepspeed.launcher.runner",
];
const WRAPPERS: &[&str] = &[
    "env",
    "uv",
    "uvx",
    "poetry",
    "pixi",
    "conda",
    "mamba",
    "micromamba",
    "time",
    "nice",
    "nohup",
    "apptainer",
    "singularity",
];

impl Shape {
    /// Checks that the options agree with each other.
    pub fn of(options: &Options) -> Result<Self> {
        let asked = options
            .gpus_per_node
            .as_deref()
            .and_then(|gpus| digits::<u32>(gpus.rsplit(':').next()?));
        let in_gres = options.gres.as_deref().and_then(gpus_in_gres);
        if asked.is_some() && in_gres.is_some() {
            usage_error!("GPUs are asked for by both --gpus-per-node and --gres";
                "keep one; `--gres ''` unsets a --gres from a config file");
        }
        let gpus_per_node = asked.or(in_gres).unwrap_or(0);
        let tasks_per_node = match options.ntasks_per_node {
            Some(tasks) if options.per_node && tasks > 1 => {
                usage_error!("--per-node means one task per node, but --ntasks-per-node is {tasks}"; "keep one")
            }
            Some(tasks) => tasks,
            None if options.per_node => 1,
            None => gpus_per_node.max(1),
        };
        if [options.mem, options.mem_per_gpu, options.mem_per_cpu]
            .iter()
            .flatten()
            .count()
            > 1
        {
            usage_error!("--mem, --mem-per-gpu and --mem-per-cpu exclude one another"; "keep one");
        }
        if gpus_per_node == 0 && (options.cpus_per_gpu.is_some() || options.mem_per_gpu.is_some()) {
            usage_error!("--cpus-per-gpu and --mem-per-gpu need GPUs"; "add --gpus-per-node, or use -c and --mem");
        }
        let cpus_per_task = match (options.cpus_per_task, options.cpus_per_gpu) {
            (Some(_), Some(_)) => {
                usage_error!("--cpus-per-task and --cpus-per-gpu exclude each other"; "keep one")
            }
            (_, Some(per_gpu)) => Some(
                per_gpu
                    .saturating_mul(gpus_per_node)
                    .div_ceil(tasks_per_node),
            ),
            (per_task, None) => per_task,
        };
        let nodes = options.nodes.unwrap_or(1);
        if u64::from(nodes) * u64::from(tasks_per_node) > 1_000_000 {
            usage_error!("{nodes} nodes of {tasks_per_node} tasks are over a million tasks";
                "check -N and the tasks per node");
        }
        Ok(Self {
            nodes,
            tasks_per_node,
            gpus_per_node,
            cpus_per_task,
        })
    }

    pub fn tasks(&self) -> u32 {
        self.nodes * self.tasks_per_node
    }
}

/// Seconds before the end at which the trainer is warned.
pub fn warning_time(warn: Option<TimeSpan>, limit: Option<f64>) -> f64 {
    match (warn, limit) {
        (Some(warn), Some(limit)) if (warn.0 as f64) < limit => warn.0 as f64,
        (Some(warn), None) => warn.0 as f64,
        (_, limit) => limit.map_or(120.0, |limit| (limit / 4.0).min(120.0)),
    }
}

/// The GPUs in a gres list such as `gpu:a100:2,VRAM:12GB`, if it names any.
pub fn gpus_in_gres(gres: &str) -> Option<u32> {
    let count = |item: &str| {
        let item = item.trim_start_matches("gres:").trim_start_matches("gres/");
        (item.split(':').next() == Some("gpu"))
            .then(|| item.rsplit(':').next().and_then(digits).unwrap_or(1))
    };
    gres.split(',')
        .filter_map(count)
        .reduce(u32::saturating_add)
}

impl<'a> Program<'a> {
    pub fn of(command: &'a [String]) -> Self {
        let mut program = Self::default();
        let mut words = command.iter().map(String::as_str);
        while let Some(word) = words.next() {
            let base = word.rsplit('/').next().unwrap_or(word);
            if LAUNCHERS.contains(&base) {
                program.launcher = Some(base);
                program.name = words.find(|word| word.ends_with(".py")).or(Some(base));
            } else if is_python(base) || SHELLS.contains(&base) {
                program.interpret(is_python(base), &mut words);
            } else if WRAPPERS.contains(&base) {
                program.wrapped = true;
                continue;
            } else if program.wrapped && !word.ends_with(".py") && !word.starts_with("./") {
                let is_own =
                    word.starts_with('-') || word.contains('=') || matches!(word, "run" | "exec");
                program.name = program.name.or((!is_own).then_some(word));
                continue;
            } else {
                program.name = Some(word);
            }
            break;
        }
        program
    }

    /// The script's name without directory or extension. Lightning takes a job named `bash` or
    /// `interactive` for a terminal session, so those are never used.
    pub fn default_name(&self) -> String {
        let stem = self
            .name
            .and_then(|name| Path::new(name).file_name()?.to_str())
            .unwrap_or_default();
        let stem = [".py", ".sh"]
            .iter()
            .find_map(|extension| stem.strip_suffix(extension))
            .unwrap_or(stem);
        let unfit = stem.is_empty()
            || stem == "interactive"
            || SHELLS.contains(&stem)
            || stem.contains(char::is_control);
        if unfit || placeholder::names(stem).next().is_some() {
            "job".to_owned()
        } else {
            stem.to_owned()
        }
    }

    fn interpret(&mut self, python: bool, words: &mut impl Iterator<Item = &'a str>) {
        self.name = python.then_some("python");
        while let Some(word) = words.next() {
            let letters = word
                .strip_prefix('-')
                .filter(|letters| !letters.starts_with('-'))
                .unwrap_or_default();
            if python && letters.ends_with('m') {
                self.name = words.next();
                self.launcher = self.name.filter(|module| LAUNCHERS.contains(module));
                self.name = self
                    .launcher
                    .and_then(|_| words.find(|word| word.ends_with(".py")))
                    .or(self.name);
            } else if python && letters.starts_with('m') {
                self.name = Some(&letters[1..]);
                self.launcher = self.name.filter(|module| LAUNCHERS.contains(module));
            } else if letters.starts_with('c')
                || (letters.contains('c') && !letters.starts_with(['W', 'X']))
            {
                self.inline_shell = !python;
                let mut inside = words
                    .next()
                    .unwrap_or_default()
                    .split([' ', ';', '\n', '&'])
                    .filter(|_| !python);
                self.launcher = inside
                    .clone()
                    .find(|word| LAUNCHERS.contains(word) && *word == "torchrun");
                self.name = inside.find(|word| word.ends_with(".py")).or(self.name);
            } else if matches!(letters, "W" | "X") || (!python && letters.ends_with(['o', 'O'])) {
                words.next();
                continue;
            } else if word.starts_with(['-', '+']) {
                continue;
            } else {
                (self.script, self.name) = (Some(word), Some(word));
            }
            return;
        }
    }
}

pub fn is_python(program: &str) -> bool {
    program
        .strip_prefix("python")
        .is_some_and(|version| version.chars().all(|c| c.is_ascii_digit() || c == '.'))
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

    #[test]
    fn gpus_in_gres_count_as_tasks() {
        let options = Options {
            gres: Some("gpu:a100:2,VRAM:12GB".into()),
            cpus_per_gpu: Some(5),
            ..Options::default()
        };
        let shape = Shape::of(&options).unwrap();
        assert_eq!((shape.tasks_per_node, shape.cpus_per_task), (2, Some(5)));
        assert_eq!(
            Shape::of(&Options {
                per_node: true,
                ..options
            })
            .unwrap()
            .cpus_per_task,
            Some(10)
        );
    }

    #[test]
    fn the_lead_is_two_minutes_or_a_quarter_of_the_limit() {
        assert_eq!(warning_time(None, Some(60.0)), 15.0);
        assert_eq!(warning_time(None, Some(3600.0)), 120.0);
        assert_eq!(warning_time(Some(TimeSpan(50)), Some(60.0)), 50.0);
    }
}
