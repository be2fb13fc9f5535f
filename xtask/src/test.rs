//! The linters and the tests.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::cluster::{self, Cluster, Setup};
use crate::tools::{self, Profile, cargo};
use crate::{chaos, demo, dist, released};

/// The test programs that a plain `cargo test` leaves out.
const OPTIONAL_TESTS: &str = "--test cluster --test install --test frameworks";

/// The Python environment of the frameworks, which is kept between runs.
const FRAMEWORKS_ENVIRONMENT: &str = "/var/tmp/slurmline-frameworks";
/// What pip adds to conda-forge's torch there.
const FRAMEWORKS: [&str; 4] = ["lightning", "hydra-core", "transformers", "accelerate"];

/// The same for MPI and Apptainer.
const RUNTIMES: &str = "/var/tmp/slurmline-runtimes";

/// The arguments of `cargo xtask test`.
#[derive(clap::Args)]
pub struct Args {
    /// Also test on a real Slurm cluster, which is started for it (Debian, as root)
    #[arg(long)]
    cluster: bool,
    /// Also install from git and from the wheel, and run a job with each (needs python3)
    #[arg(long)]
    install: bool,
    /// Also test Lightning, Hydra, transformers, torchrun, MPI and Apptainer on that cluster (needs micromamba)
    #[arg(long)]
    frameworks: bool,
    /// Run only the tests that the flags above add
    #[arg(long)]
    only: bool,
    #[command(flatten)]
    setup: Setup,
}

/// Runs what the arguments ask for, and stops at the first step that fails.
pub fn run(args: &Args) -> Result<()> {
    if !args.only {
        lint()?;
    }
    let programs = tools::build(Profile::Debug)?;
    if !args.only {
        test_without_slurm(&programs)?;
    }
    if args.install {
        dist::run()?;
        cargo_test("--test install", 1)?;
    }
    if args.cluster || args.frameworks {
        let _cluster = Cluster::up(&args.setup, &programs)?;
        if args.cluster {
            released::build()?;
            cargo_test("--test cluster", 16)?;
        }
        if args.frameworks {
            install_frameworks()?;
            install_runtimes()?;
            cargo_test("--test frameworks", 2)?;
        }
    }
    Ok(())
}

fn lint() -> Result<()> {
    tools::run(&mut cargo("fmt --all --check"))?;
    tools::run(&mut cargo(&format!(
        "clippy --locked --workspace --all-targets {OPTIONAL_TESTS} -- --deny warnings"
    )))
}

fn test_without_slurm(programs: &[PathBuf]) -> Result<()> {
    released::build()?;
    cargo_test("", 8)?;
    demo::run(&demo::Args::default())?;
    chaos::short_local_campaign(programs)
}

/// Most tests wait, for a clock or for Slurm, so `threads` may well exceed the number of cores.
fn cargo_test(selection: &str, threads: u32) -> Result<()> {
    tools::run(&mut cargo(&format!(
        "test --locked --workspace {selection} -- --test-threads {threads}"
    )))
}

/// Installs the current CPU builds, prints their versions, and links them where the tests look.
fn install_frameworks() -> Result<()> {
    let environment = Path::new(FRAMEWORKS_ENVIRONMENT);
    let pip = environment.join("bin/pip");
    if !pip.exists() {
        let mut create = Command::new("micromamba");
        create.args(["create", "--quiet", "--yes", "--channel", "conda-forge"]);
        create.arg("--prefix").arg(environment);
        create.args(["python=3.12", "pytorch-cpu", "pip"]);
        tools::run(&mut create).context("cannot install conda-forge's torch with micromamba")?;
    }
    let mut install = Command::new(&pip);
    install.args(["install", "--quiet", "--upgrade"]);
    tools::run(install.args(FRAMEWORKS))?;

    let names = FRAMEWORKS.join("|");
    let show_versions = format!("{} list | grep -E '^(torch|{names}) '", pip.display());
    tools::run(&mut tools::bash(&show_versions))?;
    fs_err::os::unix::fs::symlink(environment, cluster::home().join("frameworks"))?;
    Ok(())
}

fn install_runtimes() -> Result<()> {
    tools::run(Command::new(tools::repository().join("xtask/runtimes.sh")).arg(RUNTIMES))?;
    Ok(fs_err::os::unix::fs::symlink(
        RUNTIMES,
        cluster::home().join("runtimes"),
    )?)
}
