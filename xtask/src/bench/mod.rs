//! The benchmark: slurmline beside submitit and beside the floor, in one run on the test cluster.

mod jobs;
mod timing;
mod trees;

use std::process::Command;

use anyhow::Result;

use crate::cluster::{self, Cluster, Setup};
use crate::tools;

#[derive(clap::Args)]
pub struct Args {
    /// Measure only these parts
    #[arg(long, value_delimiter = ',', value_parser = PARTS.map(|(name, _)| name))]
    part: Vec<String>,
    #[command(flatten)]
    setup: Setup,
    /// This process is on the login host already
    #[arg(long, hide = true)]
    inside: bool,
}

type Part = (&'static str, fn() -> Result<()>);

const PARTS: [Part; 6] = [
    ("submit", jobs::submitting),
    ("start", jobs::starting),
    ("stop", jobs::stopping),
    ("status", jobs::status),
    ("snapshot", trees::snapshots),
    ("stage", trees::staging),
];

pub fn run(args: &Args) -> Result<()> {
    if args.inside {
        timing::row(["Work", "Floor", "slurmline", "Target", "submitit"])?;
        timing::row(["---"; 5])?;
        let mut wanted = PARTS
            .iter()
            .filter(|(name, _)| args.part.is_empty() || args.part.iter().any(|part| part == name));
        return wanted.try_for_each(|(_, measure)| measure());
    }
    let mut programs = crate::dist::build(&tools::target().join("dist"))?;
    programs.push(std::env::current_exe()?);
    let _cluster = Cluster::up(&args.setup, &programs)?;
    let environment = cluster::home().join("submitit");
    tools::run(
        Command::new("/usr/bin/python3")
            .args(["-m", "venv"])
            .arg(&environment),
    )?;
    tools::run(
        Command::new(environment.join("bin/pip"))
            .args(["install", "--disable-pip-version-check", "submitit"])
            .stdout(std::io::stderr()),
    )?;
    fs_err::copy(
        tools::repository().join("xtask/with_submitit.py"),
        cluster::home().join("with_submitit.py"),
    )?;
    let parts = args.part.iter().map(|part| format!("--part={part}"));
    tools::run(cluster::script(["run", "xtask", "bench", "--inside"]).args(parts))
}

fn submitit(arguments: &str) -> String {
    format!(
        "{0}/submitit/bin/python {0}/with_submitit.py {arguments}",
        cluster::home().display()
    )
}
