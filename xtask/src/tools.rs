//! Running cargo and other programs.

use std::env;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use slurmline::output;
use slurmline_core::paths;

/// How the programs are compiled.
#[derive(Clone, Copy)]
pub enum Profile {
    /// Quickly, with no optimization.
    Debug,
    /// As for users.
    Release,
}

/// Which programs a command runs.
#[derive(clap::Args)]
pub struct Programs {
    /// Build nothing, and run the programs and examples/toy_trainer of DIR, such as target/debug
    #[arg(long = "programs", value_name = "DIR")]
    dir: Option<PathBuf>,
}

impl Programs {
    /// Whether a directory was named.
    pub fn are_given(&self) -> bool {
        self.dir.is_some()
    }

    /// The paths of the programs and the toy trainer. They are built as for users unless given.
    pub fn find_or_build(&self) -> Result<Vec<PathBuf>> {
        let Some(dir) = &self.dir else {
            return build(Profile::Release);
        };
        let programs = programs_and_trainer_in(&std::path::absolute(dir)?);
        for program in &programs {
            ensure!(
                program.exists(),
                "{} is missing; build it with `cargo build --workspace --bins --examples`",
                program.display()
            );
        }
        Ok(programs)
    }
}

/// The root of the repository.
pub fn repository() -> &'static Path {
    let xtask = Path::new(env!("CARGO_MANIFEST_DIR"));
    xtask.parent().expect("xtask is inside the repository")
}

/// Cargo's target directory.
pub fn target() -> PathBuf {
    repository().join(paths::variable("CARGO_TARGET_DIR").unwrap_or("target".into()))
}

/// `cargo` with these space-separated arguments, in the repository.
pub fn cargo(arguments: &str) -> Command {
    let mut command = build_tool(paths::variable("CARGO").unwrap_or("cargo".into()));
    command.args(arguments.split_whitespace());
    command
}

/// A program that builds, set up to start in the repository as it would from a shell.
pub fn build_tool(program: impl Into<OsString>) -> Command {
    let mut command = Command::new(program.into());
    command.current_dir(repository());
    for (name, _) in env::vars_os() {
        // `cargo run` describes xtask in these, and build scripts rerun when they change.
        let text = name.to_string_lossy();
        if text.starts_with("CARGO_PKG_") || text.starts_with("CARGO_MANIFEST_") {
            command.env_remove(&name);
        }
    }
    command
}

/// Builds the programs and the toy trainer, and returns their paths.
pub fn build(profile: Profile) -> Result<Vec<PathBuf>> {
    let mut build = cargo("build --locked --workspace --bins --examples --quiet");
    let dir = match profile {
        Profile::Debug => target().join("debug"),
        Profile::Release => {
            build.arg("--release");
            target().join("release")
        }
    };
    run(&mut build)?;
    Ok(programs_and_trainer_in(&dir))
}

/// Builds just the toy trainer, whose own speed does not matter, and returns its path.
pub fn build_toy_trainer() -> Result<PathBuf> {
    run(&mut cargo(
        "build --locked --workspace --example toy_trainer --quiet",
    ))?;
    Ok(target().join("debug/examples/toy_trainer"))
}

fn programs_and_trainer_in(dir: &Path) -> Vec<PathBuf> {
    let mut programs = programs_in(dir);
    programs.push(dir.join("examples/toy_trainer"));
    programs
}

/// The path of each of our programs in `dir`.
pub fn programs_in(dir: &Path) -> Vec<PathBuf> {
    let mut programs = Vec::new();
    for command in slurmline::commands() {
        programs.push(dir.join(command.get_name()));
    }
    programs
}

/// `PATH` with the directories of `programs` first.
pub fn path_with(programs: &[PathBuf]) -> Result<OsString> {
    let mut dirs = Vec::new();
    for program in programs {
        dirs.push(program.with_file_name(""));
    }
    dirs.dedup();
    let inherited = env::var_os("PATH").unwrap_or_default();
    dirs.extend(env::split_paths(&inherited));
    Ok(env::join_paths(dirs)?)
}

/// Runs a command that has to succeed, with our stdout and stderr.
pub fn run(command: &mut Command) -> Result<()> {
    output::flush()?;
    let program = command.get_program().display().to_string();
    let status = command
        .status()
        .with_context(|| format!("cannot run {program}"))?;
    let arguments: Vec<_> = command
        .get_args()
        .map(|word| word.to_string_lossy())
        .collect();
    ensure!(
        status.success(),
        "{program} {} failed ({status})",
        arguments.join(" ")
    );
    Ok(())
}

/// The trimmed stdout of a command that has to succeed.
pub fn read(command: &mut Command) -> Result<String> {
    let output = command
        .stdin(Stdio::null())
        .output()
        .with_context(|| format!("cannot run {}", command.get_program().display()))?;
    // Most of these commands are a shell, whose last argument is its script.
    let script = command.get_args().last().unwrap_or(command.get_program());
    ensure!(
        output.status.success(),
        "`{}` failed ({}): {}",
        script.display(),
        output.status,
        String::from_utf8_lossy(&output.stderr).trim()
    );
    Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

/// A bash that runs `script`, and stops at the first command that fails.
pub fn bash(script: &str) -> Command {
    let mut command = Command::new("bash");
    command.args(["-euo", "pipefail", "-c", script]);
    command
}

/// Runs shell lines in `home`, with only `HOME` and this `PATH` set, and returns their stdout.
pub fn read_at_home(home: &Path, path: &OsStr, lines: &str) -> Result<String> {
    fs_err::create_dir_all(home)?;
    let mut bash = bash(lines);
    bash.current_dir(home).env_clear();
    read(bash.env("HOME", home).env("PATH", path))
}

/// The `bin` directory of a Python environment under `target` that has `requirement`.
pub fn python_tool(requirement: &str) -> Result<PathBuf> {
    let environment = target().join("python-tools");
    let pip = environment.join("bin/pip");
    if !pip.exists() {
        run(Command::new("python3")
            .args(["-m", "venv"])
            .arg(&environment))?;
    }
    let mut install = Command::new(pip);
    install.args(["install", "--quiet", "--disable-pip-version-check"]);
    run(install.arg(requirement))?;
    Ok(environment.join("bin"))
}
