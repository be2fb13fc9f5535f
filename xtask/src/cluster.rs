//! The test cluster. `cluster.sh` builds it; this installs the programs on it.

use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use anyhow::Result;
use slurmline_core::{error, files, output};

use crate::tools;

pub const STATE: &str = "/var/tmp/slurmline-cluster";

#[derive(clap::Subcommand)]
pub enum Action {
    /// Install what is missing, start the cluster, and put the programs on its PATH
    Up(Setup),
    /// Run a command on the login host, as an unprivileged user
    Run {
        #[arg(required = true, trailing_var_arg = true, allow_hyphen_values = true)]
        command: Vec<String>,
    },
    /// Stop the cluster and remove its state
    Down,
}

#[derive(clap::Args, Clone)]
pub struct Setup {
    /// Slurm's release: this machine's Debian package, or 24.11 in a Debian 13 tree
    #[arg(long, value_parser = ["host", "24.11"], default_value = "host")]
    release: String,
    /// How Slurm finds a job's processes
    #[arg(long, value_parser = ["cgroup", "linuxproc"], default_value = "cgroup")]
    tracking: String,
    /// Another line for slurm.conf; repeatable
    #[arg(long, value_name = "LINE")]
    conf: Vec<String>,
}

/// A running cluster, which is taken down when this is dropped.
pub struct Cluster;

pub fn run(action: Action) -> Result<ExitCode> {
    match action {
        Action::Up(setup) => std::mem::forget(Cluster::up(&setup, &tools::build(false)?)?),
        Action::Run { command } => {
            return Ok((script(["run"]).args(command).status()?.code().unwrap_or(1) as u8).into());
        }
        Action::Down => tools::run(&mut script(["down"]))?,
    }
    Ok(ExitCode::SUCCESS)
}

impl Cluster {
    pub fn up(setup: &Setup, programs: &[PathBuf]) -> Result<Self> {
        let cluster = Self;
        tools::run(script(["up", &setup.release, &setup.tracking]).args(&setup.conf))?;
        for program in programs {
            let installed = Path::new(STATE)
                .join("bin")
                .join(program.file_name().unwrap_or_default());
            files::replace_with(&installed, |temporary| {
                Ok(fs_err::copy(program, temporary).map(drop)?)
            })?;
        }
        tools::run(
            Command::new("cp")
                .arg("-r")
                .arg(tools::repository().join("examples"))
                .arg(home()),
        )?;
        Ok(cluster)
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        tools::run(&mut script(["down"]))
            .unwrap_or_else(|failure| output::warn(error::one_line(&failure)));
    }
}

pub fn home() -> PathBuf {
    Path::new(STATE).join("home")
}

pub fn script<'a>(arguments: impl IntoIterator<Item = &'a str>) -> Command {
    let mut command = Command::new(tools::repository().join("xtask/cluster.sh"));
    command.args(arguments);
    command
}

/// Runs shell lines as root on a host.
pub fn as_root(host: &str, lines: &str) -> Result<String> {
    tools::read(&mut script(["on", host, "bash", "-c", lines]))
}
