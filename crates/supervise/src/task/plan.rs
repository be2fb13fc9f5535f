//! All that a task needs to know to start its trainer.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};
use fs_err as fs;
use serde::{Deserialize, Serialize};
use slurmline_core::options::{Pair, WarnSignal};
use slurmline_core::run::ATTEMPT_HEADER;
use slurmline_core::world::{self, World};
use slurmline_core::{clock, fail, files, paths, placeholder};
use slurmline_slurm::environment::ADDED;
use slurmline_tree::stage::{Scratch, Source};

use slurmline_jobs::owner;

/// NFS clients remember for up to a minute that a name did not exist.
const VISIBILITY: f64 = 65.0;

/// Each `stage.NAME` with the path of its copy.
pub(crate) type Staged = BTreeMap<String, String>;

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Plan {
    pub command: Vec<String>,
    /// Empty unless there is a checkpoint.
    pub resume_args: Vec<String>,
    pub env: Vec<Pair>,
    pub cwd: String,
    /// The placeholders that are the same for all ranks, sweep parameters too.
    pub values: BTreeMap<String, String>,
    /// `k=v` for each sweep parameter.
    pub params: Vec<String>,
    pub run_dir: PathBuf,
    pub attempt: u32,
    pub checkpoint: Option<PathBuf>,
    /// Why this attempt starts, for the log.
    pub occasion: String,
    pub per_node: bool,
    pub python_path: Option<String>,
    pub warn_signal: WarnSignal,
    pub uses_stop_file: bool,
    /// Seconds between looks at the log, if stalls are watched for.
    pub heartbeat: Option<f64>,
    pub stages: Vec<(String, Source)>,
    pub stage_dir: Option<String>,
    pub owner: String,
}

impl Plan {
    pub fn scratch(&self) -> Scratch {
        // Where a variable is not set, the node's usual directory serves.
        let dir = self
            .stage_dir
            .as_deref()
            .and_then(paths::expand_variables)
            .map(|dir| PathBuf::from(self.expand(&dir)));
        Scratch::new(dir.as_deref(), &self.owner)
    }

    /// Waits until this node sees what the supervisor made, and stages the data.
    pub(crate) fn ready_node(&self, sweeps: bool) -> Result<Staged> {
        let code = self
            .values
            .get("code_dir")
            .map(PathBuf::from)
            .filter(|dir| dir.starts_with(&self.run_dir));
        let deadline = clock::now() + VISIBILITY;
        for path in [&self.run_dir]
            .into_iter()
            .chain(&code)
            .chain(&self.checkpoint)
        {
            while !path.exists() {
                if clock::now() > deadline {
                    fail!("{} cannot see {}", paths::hostname(), path.display();
                        "put --run-dir on a file system that all nodes share");
                }
                std::thread::sleep(Duration::from_millis(200));
            }
        }
        let scratch = self.scratch();
        if let Some(base) = scratch
            .base()
            .filter(|_| sweeps && (self.uses_stop_file || !self.stages.is_empty()))
        {
            owner::remove_stale(base, &self.owner);
        }
        let mut staged = Staged::new();
        if self.uses_stop_file {
            staged.insert("stop_file".into(), paths::text(&self.stop_file()?));
        }
        for (name, source) in &self.stages {
            staged.insert(
                format!("stage.{name}"),
                paths::text(&scratch.stage(source, &slurmline_core::output::Stderr)?),
            );
        }
        Ok(staged)
    }

    pub(crate) fn create_stop_file(&self) -> Result<()> {
        Ok(fs::write(self.stop_file()?, "")?)
    }

    /// Opens a rank's log. Whatever is not a run's plain beginning gets a line that says what it is.
    pub(crate) fn open_log(&self, path: &Path, node: &str) -> Result<fs::File> {
        let mut log = files::appender(path).or_else(|_| {
            fs::create_dir_all(path.parent().unwrap_or(path))?;
            files::appender(path)
        })?;
        if self.attempt > 0 || self.checkpoint.is_some() || log.metadata()?.len() > 0 {
            let gap = if files::ends_mid_line(path) { "\n" } else { "" };
            let line = format!(
                "{gap}{ATTEMPT_HEADER}{} at {} on {node}: {}\n",
                self.attempt,
                clock::stamp(clock::now()),
                self.occasion
            );
            log.write_all(line.as_bytes())?;
        }
        Ok(log)
    }

    /// Expands `text` with what is known before the tasks start.
    pub(crate) fn expand(&self, text: &str) -> String {
        placeholder::expand(text, |name| self.values.get(name).cloned())
    }

    /// The trainer's command for one task of `world`.
    pub(crate) fn command(&self, world: &World, staged: &Staged) -> Result<Command> {
        let single = |name: &str| {
            self.values
                .get(name)
                .or_else(|| staged.get(name))
                .cloned()
                .or_else(|| world.placeholder(name))
        };
        let resume_args: Vec<_> = self
            .resume_args
            .iter()
            .map(|argument| placeholder::expand(argument, single))
            .collect();
        let list = |name: &str| match name {
            "resume_args" => Some(&resume_args),
            "params" => Some(&self.params),
            _ => None,
        };
        // Inside a longer argument, as after `sh -c`, the words of a list stay words by being quoted.
        let quoted = |name: &str| shlex::try_join(list(name)?.iter().map(String::as_str)).ok();
        let expand =
            |text: &str| placeholder::expand(text, |name| single(name).or_else(|| quoted(name)));
        let mut words = Vec::new();
        for word in &self.command {
            match word
                .strip_prefix('{')
                .and_then(|word| list(word.strip_suffix('}')?))
            {
                Some(list) => words.extend(list.iter().cloned()),
                None => words.push(expand(word)),
            }
        }
        if !self
            .command
            .iter()
            .flat_map(|word| placeholder::names(word))
            .any(|name| name == "resume_args")
        {
            words.extend(resume_args.iter().cloned());
        }
        let cwd = PathBuf::from(expand(&self.cwd));
        if cwd.starts_with(&self.run_dir) {
            fs::create_dir_all(&cwd)?;
        } else if !cwd.is_dir() {
            fail!("{} has no directory {}", paths::hostname(), cwd.display();
                "submit from a shared file system, or add --snapshot");
        }
        let (program, arguments) = words.split_first().context("the command is empty")?;
        let mut command = Command::new(program);
        command.args(arguments).current_dir(&cwd).env("PWD", &cwd);
        self.set_variables(&mut command, world);
        command.envs(
            self.env
                .iter()
                .map(|pair| (&pair.name, expand(&pair.value))),
        );
        command.envs(
            self.python_path
                .iter()
                .filter(|path| !path.is_empty())
                .map(|path| ("PYTHONPATH", expand(path))),
        );
        Ok(command)
    }

    fn set_variables(&self, command: &mut Command, world: &World) {
        world::VARIABLES
            .iter()
            .for_each(|name| _ = command.env_remove(name));
        command.envs(world.variables());
        command
            .env("SLURMLINE_RUN_DIR", &self.run_dir)
            .env("SLURMLINE_ATTEMPT", self.attempt.to_string());
        command
            .env(
                "SLURMLINE_CHECKPOINT",
                self.checkpoint.clone().unwrap_or_default(),
            )
            .env(owner::VARIABLE, &self.owner);
        let mut added = world.defaults();
        // `uv run` in frozen code would point the user's own environment at the snapshot.
        if self.python_path.is_some() && std::env::var_os("UV_NO_SYNC").is_none() {
            added.push(("UV_NO_SYNC", "1".into()));
        }
        command
            .env(
                ADDED,
                added
                    .iter()
                    .map(|(name, _)| *name)
                    .collect::<Vec<_>>()
                    .join(","),
            )
            .envs(added);
    }

    fn stop_file(&self) -> Result<PathBuf> {
        Ok(self.scratch().create()?.stop_file(self.attempt))
    }
}

/// The exit code that a shell gives for a command that it could not start.
pub fn exit_code(error: &anyhow::Error) -> i32 {
    let is_spawn = error.to_string().starts_with("cannot run");
    match error
        .downcast_ref::<std::io::Error>()
        .filter(|_| is_spawn)
        .map(std::io::Error::kind)
    {
        Some(std::io::ErrorKind::NotFound) => 127,
        Some(_) => 126,
        None => 1,
    }
}
