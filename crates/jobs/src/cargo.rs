//! `--bin` and `--example`: building with Cargo, and keeping a copy of the executable.

use std::collections::HashMap;
use std::io::BufReader;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use cargo_metadata::{Message, MetadataCommand, Package};
use slurmline_core::options::{Key, Layer, Options};
use slurmline_core::resolve::{CargoTarget, Location};
use slurmline_core::store::RunRoot;
use slurmline_core::{fail, paths, sharing, text, usage_error};
use slurmline_tree::executable;

use crate::planned::{PlannedJob, create_default_run_root};

/// What decides a build. Jobs that agree on it share one.
#[derive(PartialEq, Eq, Hash)]
struct Build {
    arguments: Vec<String>,
    cwd: PathBuf,
    run_root: PathBuf,
}

/// Whether these options name something for Cargo to build, so that a job needs no command.
pub fn is_wanted(options: &Layer) -> bool {
    options.is_set(Key::Bin) || options.is_set(Key::Example) || options.is_set(Key::Package)
}

/// The `Cargo.toml` of the workspace's package that is, or has, `target`.
///
/// What goes wrong here is for the build to report.
pub(crate) fn manifest_of(target: CargoTarget, cwd: &Path) -> Option<PathBuf> {
    let workspace = MetadataCommand::new()
        .no_deps()
        .current_dir(cwd)
        .exec()
        .ok()?;
    for package in workspace.packages {
        if provides(&package, target) {
            return Some(package.manifest_path.into());
        }
    }
    None
}

fn provides(package: &Package, target: CargoTarget) -> bool {
    match target {
        CargoTarget::Package(name) => *package.name == name,
        CargoTarget::Executable(name) => package.targets.iter().any(|built| built.name == name),
    }
}

/// Whether the job's program has to be built.
pub(crate) fn needs_build(planned: &PlannedJob) -> bool {
    planned.job.options().cargo_target().is_some()
}

/// Builds what the jobs ask for, and puts a copy of the executable before each job's arguments.
pub(crate) fn build_for(jobs: &mut [PlannedJob]) -> Result<()> {
    let mut copies: HashMap<Build, PathBuf> = HashMap::new();
    for planned in jobs {
        if !needs_build(planned) {
            continue;
        }
        let PlannedJob { job, location, .. } = planned;
        let build = Build {
            arguments: arguments(job.options())?,
            cwd: job.spec.cwd.clone(),
            run_root: location.run_root.clone(),
        };
        if let Some(copy) = copies.get(&build) {
            job.use_built_program(copy);
            continue;
        }
        let copy = copy_into_run_root(&compile(&build)?, location)?;
        job.use_built_program(&copy);
        copies.insert(build, copy);
    }
    Ok(())
}

fn arguments(options: &Options) -> Result<Vec<String>> {
    if options.bin.is_some() && options.example.is_some() {
        usage_error!("--bin and --example exclude each other", hint = "keep one");
    }
    let mut arguments = Vec::new();
    if let Some(bin) = &options.bin {
        arguments.push(format!("--bin={bin}"));
    }
    if let Some(example) = &options.example {
        arguments.push(format!("--example={example}"));
    }
    if let Some(package) = &options.package {
        arguments.push(format!("--package={package}"));
    }
    for features in &options.features {
        arguments.push(format!("--features={features}"));
    }
    if !options.debug {
        arguments.push("--release".to_owned());
    }
    Ok(arguments)
}

/// Runs `cargo build`, whose own messages go to stderr, and returns the executable that it made.
fn compile(build: &Build) -> Result<PathBuf> {
    let mut child = Command::new(find_cargo()?)
        .args(["build", "--message-format=json-render-diagnostics"])
        .args(&build.arguments)
        .current_dir(&build.cwd)
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .spawn()
        .context("cannot run cargo")?;
    let stdout = BufReader::new(child.stdout.take().expect("stdout is piped"));
    let mut executables = Vec::new();
    for message in Message::parse_stream(stdout) {
        if let Ok(Message::CompilerArtifact(artifact)) = message {
            executables.extend(artifact.executable);
        }
    }
    let status = child.wait()?;
    if !status.success() {
        fail!(
            "cargo build failed ({status})",
            hint = "fix what it reports above; no job was queued"
        );
    }
    let [executable] = &executables[..] else {
        fail!(
            "cargo built {}: {}",
            text::count(executables.len(), "executable"),
            text::short_list(&executables),
            hint = "name one with --bin, and its package with --package"
        );
    };
    Ok(executable.into())
}

fn find_cargo() -> Result<PathBuf> {
    // Cargo sets this for `cargo slurm`, so the build uses the same toolchain.
    if let Some(cargo) = paths::variable("CARGO") {
        return Ok(cargo.into());
    }
    let Ok(cargo) = which::which("cargo") else {
        fail!(
            "--bin and --example need cargo, which is not on PATH",
            hint = "build elsewhere, and give the executable after --"
        );
    };
    Ok(cargo)
}

/// The job runs a copy, so that the next build cannot change it.
fn copy_into_run_root(program: &Path, location: &Location) -> Result<PathBuf> {
    let run_root = RunRoot::new(&location.run_root);
    let copy = executable::place(program, run_root)?;
    create_default_run_root(location)?;
    sharing::create_store(run_root)?;
    executable::ensure_copy(program, &copy)?;
    Ok(copy)
}
