//! A batch script that calls `slurm-run` needs no supervisor above it. Two would each
//! restart the job.

use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use anyhow::{Error, Result};
use slurmline_core::run::Run;
use slurmline_core::{paths, placeholder};
use slurmline_jobs::after_values;
use slurmline_slurm::environment;

use crate::plan::{self, Outputs};

/// Until `slurm-run` listens, Slurm's warning would kill the script.
const IGNORING_WARNINGS: &str = r#"trap '' USR1; exec "$@""#;

/// Becomes the script of `run`, whose submission is in `dir`. It returns only if that fails.
pub fn to_script(run: Run, dir: &Path) -> Error {
    match command(run, dir) {
        Ok(mut command) => command.exec().into(),
        Err(failure) => failure,
    }
}

fn command(mut run: Run, dir: &Path) -> Result<Command> {
    run.create()?;
    let options = run.options()?;
    let spec = &run.job.spec;
    let text = options.script.as_deref().unwrap_or_default();
    plan::store_script(&run, text)?;
    let after_values = after_values::of(&run)?;
    let expand = |text: &String| {
        placeholder::expand(text, |name| match name {
            "run_dir" => Some(paths::text(&run.dir)),
            _ if after_values.contains_key(name) => after_values.get(name).cloned(),
            _ => spec.param(name).map(str::to_owned),
        })
    };
    let cwd = spec
        .cwd
        .join(options.chdir.as_ref().map(expand).unwrap_or_default());
    let mut command = Command::new("bash");
    command.args(["-c", IGNORING_WARNINGS, "bash"]);
    command.args(plan::script_command(&run, text));
    command.args(spec.command.iter().skip(1).map(expand));
    command.envs(
        options
            .env
            .iter()
            .map(|pair| (&pair.name, expand(&pair.value))),
    );
    command
        .env("SLURMLINE_RUN_DIR", &run.dir)
        .env("SLURM_SUBMIT_DIR", &spec.cwd);
    // Several calls make runs of their own, as under sbatch.
    if options.slurm_run_calls() == 1 {
        command.env(environment::SUBMISSION, dir);
    }
    if let Outputs {
        stdout: Some(stdout),
        stderr: Some(stderr),
    } = Outputs::of(&run, options, &cwd, 0)
    {
        command
            .stdout(Outputs::open(&stdout)?)
            .stderr(Outputs::open(&stderr)?);
    }
    command.current_dir(cwd);
    Ok(command)
}
