//! The test cluster. `cluster.sh` builds it; this installs the programs on it.

use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use anyhow::Result;
use slurmline::output;
use slurmline_core::{error, files};

use crate::tools::{self, Profile};

/// The directory with all of the cluster's files, which every host sees.
pub const STATE: &str = "/var/tmp/slurmline-cluster";

/// The subcommands of `cargo xtask cluster`.
#[derive(clap::Subcommand)]
pub enum Action {
    /// Install what is missing, start the cluster, and put the programs on its PATH
    Up(Setup),
    /// Run a command on the login host, as an unprivileged user
    Run {
        /// Run it as the second user, who shares the group `team` with the first
        #[arg(long)]
        teammate: bool,
        /// The program and its arguments
        #[arg(required = true, trailing_var_arg = true, allow_hyphen_values = true)]
        command: Vec<String>,
    },
    /// Take a node's network link down; its processes run on, and still reach the file systems
    CutOff {
        /// The node, such as s1
        node: String,
    },
    /// Bring a node's link back up
    Reconnect {
        /// The node
        node: String,
    },
    /// Stop the cluster and remove its state
    Down,
}

/// Which Slurm the cluster runs, and with which settings.
#[derive(clap::Args, Clone)]
pub struct Setup {
    /// Slurm's release: this machine's Debian package, or a later one in a tree of a later Debian
    #[arg(long, value_parser = ["host", "24.11", "26.05"], default_value = "host")]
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

/// Carries out a subcommand. `run` exits with its command's code.
pub fn run(action: Action) -> Result<ExitCode> {
    match action {
        Action::Up(setup) => {
            let programs = tools::build(Profile::Debug)?;
            Cluster::up(&setup, &programs)?.leave_running();
        }
        Action::Run { teammate, command } => {
            let run = if teammate { "run-as-teammate" } else { "run" };
            let status = script([run]).args(command).status()?;
            let code = status.code().unwrap_or(1);
            return Ok(ExitCode::from(code as u8));
        }
        Action::CutOff { node } => tools::run(&mut script(["cut-off", &node]))?,
        Action::Reconnect { node } => tools::run(&mut script(["reconnect", &node]))?,
        Action::Down => tools::run(&mut script(["down"]))?,
    }
    Ok(ExitCode::SUCCESS)
}

impl Cluster {
    /// Starts a fresh cluster with `programs` on its `PATH`, and the examples in its user's home.
    pub fn up(setup: &Setup, programs: &[PathBuf]) -> Result<Self> {
        // This comes first, so that a start that fails halfway is taken down too.
        let cluster = Self;
        tools::run(script(["up", &setup.release, &setup.tracking]).args(&setup.conf))?;
        for program in programs {
            install(program)?;
        }
        let examples = tools::repository().join("examples");
        tools::run(Command::new("cp").arg("-r").arg(examples).arg(home()))?;
        Ok(cluster)
    }

    fn leave_running(self) {
        std::mem::forget(self);
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        if let Err(failure) = tools::run(&mut script(["down"])) {
            output::warn(error::one_line(&failure));
        }
    }
}

/// The home directory of the cluster's unprivileged user.
pub fn home() -> PathBuf {
    Path::new(STATE).join("home")
}

/// `cluster.sh` with these arguments.
pub fn script<'a>(arguments: impl IntoIterator<Item = &'a str>) -> Command {
    let mut command = Command::new(tools::repository().join("xtask/cluster.sh"));
    command.args(arguments);
    command
}

/// Runs shell lines as root on a host, and returns their stdout.
pub fn as_root(host: &str, lines: &str) -> Result<String> {
    tools::read(&mut script(["on", host, "bash", "-c", lines]))
}

/// Copies a program onto the cluster's `PATH`.
pub fn install(program: &Path) -> Result<()> {
    let name = program.file_name().unwrap_or_default();
    let installed = Path::new(STATE).join("bin").join(name);
    files::replace_with(&installed, |temporary| {
        fs_err::copy(program, temporary)?;
        Ok(())
    })
}

/// Runs shell lines as root on the login host until they succeed, since the controller may be down.
pub fn as_admin(lines: &str) -> Result<String> {
    as_root(
        "login",
        &format!("until {{ {lines}; }}; do ((SECONDS < 120)) || exit; sleep 1; done"),
    )
}
