//! submitit, the launcher that the benchmark compares slurmline with.

use std::process::Command;

use anyhow::Result;

use crate::{cluster, tools};

const REQUIREMENT: &str = "submitit==1.5.4";

/// Installs submitit and with_submitit.py in the home of the cluster's user.
pub fn install() -> Result<()> {
    let environment = cluster::home().join("submitit");
    let mut create = Command::new("/usr/bin/python3");
    create.args(["-m", "venv"]).arg(&environment);
    tools::run(&mut create)?;

    let mut pip = Command::new(environment.join("bin/pip"));
    pip.args(["install", "--disable-pip-version-check", REQUIREMENT]);
    // Only the table goes to stdout.
    pip.stdout(std::io::stderr());
    tools::run(&mut pip)?;

    fs_err::copy(
        tools::repository().join("xtask/with_submitit.py"),
        cluster::home().join("with_submitit.py"),
    )?;
    Ok(())
}

/// The command line that runs with_submitit.py with these arguments.
pub fn command(arguments: &str) -> String {
    let home = cluster::home();
    let home = home.display();
    format!("{home}/submitit/bin/python {home}/with_submitit.py {arguments}")
}
