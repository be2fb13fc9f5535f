//! `--bin` and `--example`: build with Cargo, and freeze the executable.

use std::collections::HashMap;
use std::io::BufReader;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use cargo_metadata::{Message, MetadataCommand, Package};
use slurmline_core::options::{Key, Layer, Options};
use slurmline_core::resolve::CargoTarget;
use slurmline_core::store::STORE_DIR as STORE;
use slurmline_core::{fail, files, output, paths, usage_error};
use slurmline_tree::executable;

use super::Planned;

pub fn is_wanted(options: &Layer) -> bool {
    [Key::Bin, Key::Example, Key::Package]
        .into_iter()
        .any(|key| options.is_set(key))
}

/// The manifest of the workspace's package of that name, else of the one that has `target`.
/// What goes wrong here is for the build to report.
pub fn manifest_of(target: CargoTarget, cwd: &Path) -> Option<PathBuf> {
    let workspace = MetadataCommand::new()
        .no_deps()
        .current_dir(cwd)
        .exec()
        .ok()?;
    let is_meant = |member: &Package| match target {
        CargoTarget::Package(name) => *member.name == name,
        CargoTarget::Executable(name) => member.targets.iter().any(|built| built.name == name),
    };
    workspace
        .packages
        .into_iter()
        .find(is_meant)
        .map(|member| member.manifest_path.into())
}

/// Puts the frozen executable before each job's arguments. A resumed job then needs no build.
pub fn build(jobs: &mut [Planned]) -> Result<()> {
    let mut built = HashMap::new();
    for Planned { job, location, .. } in jobs
        .iter_mut()
        .filter(|job| job.job.options().cargo_target().is_some())
    {
        let key = (
            arguments(job.options())?,
            job.spec.cwd.clone(),
            location.run_root.join(STORE),
        );
        if !built.contains_key(&key) {
            let program = compile(&key.0, &key.1)?;
            let frozen = executable::place(
                &program,
                slurmline_core::store::RunRoot::new(&location.run_root),
            )?;
            super::queue::create_root(location)?;
            files::create_ignored(&key.2)?;
            executable::freeze(&program, &frozen)?;
            built.insert(key.clone(), frozen);
        }
        job.use_built_program(&built[&key]);
    }
    Ok(())
}

fn arguments(options: &Options) -> Result<Vec<String>> {
    if options.bin.is_some() && options.example.is_some() {
        usage_error!("--bin and --example exclude each other"; "keep one");
    }
    let valued = [
        ("bin", &options.bin),
        ("example", &options.example),
        ("package", &options.package),
    ];
    let valued = valued
        .into_iter()
        .filter_map(|(flag, value)| Some(format!("--{flag}={}", value.as_ref()?)));
    let features = options
        .features
        .iter()
        .map(|list| format!("--features={list}"));
    Ok(valued
        .chain(features)
        .chain((!options.debug).then(|| "--release".to_owned()))
        .collect())
}

fn compile(arguments: &[String], cwd: &Path) -> Result<PathBuf> {
    let Some(cargo) = paths::variable("CARGO")
        .map(PathBuf::from)
        .or_else(|| which::which("cargo").ok())
    else {
        fail!("--bin and --example need cargo, which is not on PATH";
            "build elsewhere, and give the executable after --");
    };
    let mut command = Command::new(cargo);
    command
        .args(["build", "--message-format=json-render-diagnostics"])
        .args(arguments)
        .current_dir(cwd);
    let mut child = command
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .spawn()
        .context("cannot run cargo")?;
    let messages = Message::parse_stream(BufReader::new(
        child.stdout.take().expect("stdout is piped"),
    ));
    let executable = |message| match message {
        Ok(Message::CompilerArtifact(artifact)) => artifact.executable,
        _ => None,
    };
    let executables: Vec<_> = messages.filter_map(executable).collect();
    let status = child.wait()?;
    match &executables[..] {
        _ if !status.success() => {
            fail!("cargo build failed ({status})"; "mend what it reports above; no job was queued")
        }
        [one] => Ok(one.into()),
        several => {
            fail!("cargo built {}: {}", output::count(several.len(), "executable"), output::some_of(several);
            "name one with --bin, and its package with --package")
        }
    }
}
