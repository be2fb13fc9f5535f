//! The linters and the tests.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};

use crate::cluster::{self, Cluster, Setup};
use crate::tools::{self, cargo};
use crate::{chaos, demo, released};

/// The test programs that a plain `cargo test` leaves out.
const NEEDY: &str = "--test cluster --test install --test frameworks";

#[derive(clap::Args)]
pub struct Args {
    /// Also test on a real Slurm cluster, which is started for it (Debian, as root)
    #[arg(long)]
    cluster: bool,
    /// Also install from git and from the wheel, and run a job with each (needs python3)
    #[arg(long)]
    install: bool,
    /// Also take Lightning, Hydra, transformers and torchrun through a time limit (needs micromamba)
    #[arg(long)]
    frameworks: bool,
    /// Run only the tests that the flags above add
    #[arg(long)]
    only: bool,
    #[command(flatten)]
    setup: Setup,
}

pub fn run(args: &Args) -> Result<()> {
    if !args.only {
        tools::run(&mut cargo("fmt --all --check"))?;
        tools::run(&mut cargo(&format!(
            "clippy --locked --workspace --all-targets {NEEDY} -- --deny warnings"
        )))?;
    }
    let programs = tools::build(false)?;
    if !args.only || args.cluster {
        released::build()?;
    }
    // The tests mostly wait, for a clock or for Slurm.
    let test = |which: &str, threads: u32| {
        tools::run(&mut cargo(&format!(
            "test --locked --workspace {which}-- --test-threads {threads}"
        )))
    };
    if !args.only {
        test("", 8)?;
        demo::run(&demo::Args::default())?;
        chaos::short_local_campaign(&programs)?;
    }
    if args.install {
        crate::dist::run()?;
        test("--test install ", 1)?;
    }
    if args.cluster || args.frameworks {
        let _cluster = Cluster::up(&args.setup, &programs)?;
        if args.cluster {
            test("--test cluster ", 16)?;
        }
        if args.frameworks {
            install_frameworks()?;
            test("--test frameworks ", 2)?;
        }
    }
    Ok(())
}

/// Current CPU builds, kept between runs and linked where the tests look.
fn install_frameworks() -> Result<()> {
    let environment = Path::new("/var/tmp/slurmline-frameworks");
    if !environment.join("bin/pip").exists() {
        let mut create = Command::new("micromamba");
        create
            .args([
                "create",
                "--quiet",
                "--yes",
                "--channel",
                "conda-forge",
                "--prefix",
            ])
            .arg(environment);
        tools::run(create.args(["python=3.12", "pytorch-cpu", "pip"]))
            .context("conda-forge's torch is installed with micromamba")?;
    }
    let pip = || Command::new(environment.join("bin/pip"));
    tools::run(pip().args([
        "install",
        "--quiet",
        "--upgrade",
        "lightning",
        "hydra-core",
        "transformers",
        "accelerate",
    ]))?;
    tools::run(&mut tools::bash(&format!(
        "{}/bin/pip list | grep -E '^(torch|lightning|hydra-core|transformers|accelerate) '",
        environment.display()
    )))?;
    Ok(fs_err::os::unix::fs::symlink(
        environment,
        cluster::home().join("frameworks"),
    )?)
}
