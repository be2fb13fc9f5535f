//! `--bin` and `--example`: build with Cargo, and freeze the executable.

use std::collections::HashMap;
use std::io::BufReader;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use cargo_metadata::{Message, MetadataCommand, Package};
use slurmline_core::options::{Layer, Options};
use slurmline_core::submission::STORE;
use slurmline_core::{fail, files, output, paths, placeholder, usage_error};
use slurmline_tree::executable;

use super::Planned;

const KEYS: [&str; 5] = ["bin", "example", "package", "features", "debug"];

pub fn is_wanted(options: &Layer) -> bool {
    KEYS[..3].iter().any(|key| options.get(key).is_some())
}

/// The manifest of the workspace's package of that name, else of the one that has `target`.
/// What goes wrong here is for the build to report.
pub fn manifest_of(package: Option<&str>, target: Option<&str>, cwd: &Path) -> Option<PathBuf> {
    package.or(target)?;
    let workspace = MetadataCommand::new()
        .no_deps()
        .current_dir(cwd)
        .exec()
        .ok()?;
    let has_target = |member: &Package| {
        member
            .targets
            .iter()
            .any(|built| Some(built.name.as_str()) == target)
    };
    let is_meant =
        |member: &Package| package.map_or_else(|| has_target(member), |name| *member.name == name);
    workspace
        .packages
        .into_iter()
        .find(is_meant)
        .map(|member| member.manifest_path.into())
}

/// Puts the frozen executable before each job's arguments. A resumed job then needs no build.
pub fn build(jobs: &mut [Planned]) -> Result<()> {
    let mut built = HashMap::new();
    for Planned {
        record, settings, ..
    } in jobs
        .iter_mut()
        .filter(|job| is_wanted(&job.settings.effective))
    {
        let key = (
            arguments(&settings.options)?,
            record.cwd.clone(),
            settings.root.join(STORE),
        );
        if !built.contains_key(&key) {
            let program = compile(&key.0, &key.1)?;
            let frozen = executable::place(&program, &key.2)?;
            super::queue::create_root(settings)?;
            files::create_ignored(&key.2)?;
            executable::freeze(&program, &frozen)?;
            built.insert(key.clone(), placeholder::escape(&paths::text(&frozen)));
        }
        record.command.insert(0, built[&key].clone());
        for key in KEYS {
            record.settings.remove(key);
            record.options.remove(key);
        }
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
