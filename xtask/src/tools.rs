//! Running cargo and other programs.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use slurmline_core::{output, paths};

pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .parent()
        .expect("xtask is inside the repository")
}

pub fn target() -> PathBuf {
    repository().join(paths::variable("CARGO_TARGET_DIR").unwrap_or("target".into()))
}

/// `cargo` with these space-separated arguments, in the repository.
pub fn cargo(arguments: &str) -> Command {
    let mut command = Command::new(paths::variable("CARGO").unwrap_or("cargo".into()));
    outside_xtask(command.args(arguments.split(' ')));
    command
}

/// Makes a build start in the repository as it would from a shell.
pub fn outside_xtask(command: &mut Command) -> &mut Command {
    // `cargo run` describes xtask in these, and build scripts would rerun on seeing them change.
    let of_xtask = std::env::vars_os().map(|(name, _)| name).filter(|name| {
        ["CARGO_PKG_", "CARGO_MANIFEST_"]
            .iter()
            .any(|start| name.to_string_lossy().starts_with(start))
    });
    of_xtask.for_each(|name| _ = command.env_remove(name));
    command.current_dir(repository())
}

/// Builds the programs and the toy trainer, and returns their paths.
pub fn build(release: bool) -> Result<Vec<PathBuf>> {
    run(
        cargo("build --locked --workspace --bins --examples --quiet")
            .args(release.then_some("--release")),
    )?;
    let dir = target().join(if release { "release" } else { "debug" });
    Ok(slurmline::commands()
        .iter()
        .map(|command| dir.join(command.get_name()))
        .chain([dir.join("examples/toy_trainer")])
        .collect())
}

/// `PATH` with the directories of `programs` first.
pub fn path_with(programs: &[PathBuf]) -> Result<std::ffi::OsString> {
    let mut dirs: Vec<_> = programs
        .iter()
        .filter_map(|program| program.parent().map(Path::to_owned))
        .collect();
    dirs.dedup();
    dirs.extend(std::env::split_paths(
        &std::env::var_os("PATH").unwrap_or_default(),
    ));
    Ok(std::env::join_paths(dirs)?)
}

pub fn run(command: &mut Command) -> Result<()> {
    output::flush()?;
    let status = command
        .status()
        .with_context(|| format!("cannot run {}", command.get_program().display()))?;
    let arguments: Vec<_> = command
        .get_args()
        .map(|argument| argument.to_string_lossy())
        .collect();
    ensure!(
        status.success(),
        "{} {} failed ({status})",
        command.get_program().display(),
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
    let last = command
        .get_args()
        .last()
        .unwrap_or(command.get_program())
        .display();
    ensure!(
        output.status.success(),
        "`{last}` failed ({}): {}",
        output.status,
        String::from_utf8_lossy(&output.stderr).trim()
    );
    Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

pub fn bash(script: &str) -> Command {
    let mut command = Command::new("bash");
    command.args(["-euo", "pipefail", "-c", script]);
    command
}

/// The `bin` directory of a Python environment under `target` that has `requirement`.
pub fn python_tool(requirement: &str) -> Result<PathBuf> {
    let environment = target().join("python-tools");
    if !environment.join("bin/pip").exists() {
        run(Command::new("python3")
            .args(["-m", "venv"])
            .arg(&environment))?;
    }
    run(Command::new(environment.join("bin/pip")).args([
        "install",
        "--quiet",
        "--disable-pip-version-check",
        requirement,
    ]))?;
    Ok(environment.join("bin"))
}
